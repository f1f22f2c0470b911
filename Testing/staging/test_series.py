"""What a series is decides whether it is staged and its signal measured, and goes in the result."""

import json
from dataclasses import replace

import pytest
from read.samples import VOXEL_ML, abdomen, save_dicom

from merit_staging import Result, measure, stage
from merit_staging.batch.check import check_cohort
from merit_staging.data.segmentation import Segmentation
from merit_staging.inference.model import load_model
from merit_staging.report.wording import notes

VOXELS, LABELS = abdomen()
MASK = Segmentation(LABELS)
T2 = {"EchoTime": 90, "RepetitionTime": 2000}


def wrong_sequence(result):
    return [flag.message for flag in result.flags if flag.code == "wrong_sequence"]


@pytest.mark.parametrize(
    ("tags", "cause", "measured"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "DIXON", "FAT"]}, "a fat-only image", False),
        ({"ImageType": ["DERIVED", "PRIMARY", "SUB"]}, "a subtraction", False),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "a phase map", False),
        ({"SeriesDescription": "localizer"}, "a localizer", False),
        ({"SeriesDescription": "vibe pre"}, "the pre-contrast phase", True),
        ({"SeriesDescription": "vibe arterial"}, "the arterial phase", True),
        (T2, "MR T2", True),
    ],
)
def test_a_lone_series_of_another_kind_gets_no_stage_and_no_signal_measurements(tmp_path, tags, cause, measured):
    save_dicom(VOXELS, tmp_path, **tags)
    staged = stage(tmp_path, "demo", MASK)
    (message,) = wrong_sequence(staged)
    assert cause in message
    assert (staged.status, staged.stage, staged.measurements["liver_spleen_signal_ratio"]) == ("review", None, None)
    taken = measure(tmp_path, MASK).measurements
    assert taken["liver_volume_ml"].value == pytest.approx(VOXEL_ML * (LABELS == 1).sum())
    assert (taken["liver_spleen_signal_ratio"] is not None) == measured


def test_the_result_says_which_series_was_read_and_what_it_is(tmp_path):
    save_dicom(VOXELS, tmp_path / "in", 1, SeriesDescription="vibe 1:20min", AcquisitionTime="151000")
    save_dicom(VOXELS, tmp_path / "in", 2, SeriesDescription="vibe late", AcquisitionTime="152900")
    stage(tmp_path / "in", "demo", MASK).save(tmp_path / "out")
    result = Result.load(tmp_path / "out")
    assert (result.provenance.acquisition.series, wrong_sequence(result)) == ("2", [])
    assert "Series 2 is, by its DICOM header, MR T1 hepatobiliary, 20.3 min after contrast." in notes(result)


@pytest.mark.parametrize(("sequence", "kinds", "read"), [("t2", ["MR T2"], "4"), ("hbp", ["MR T1", "MR T2"], "3")])
def test_a_model_reads_its_own_sequence_and_stages_what_it_was_trained_on(tmp_path, sequence, kinds, read):
    model = load_model("demo")
    card = json.loads(model.card.model_dump_json().replace('"hbp"', f'"{sequence}"'))
    card["calibration"]["limits"][sequence]["sequences"] = kinds
    model = replace(model, archive=replace(model.archive, card=type(model.card)(**card)))
    save_dicom(VOXELS, tmp_path / "t1", 3)
    save_dicom(VOXELS, tmp_path / "t2", 4, **T2)
    assert stage(tmp_path, model, MASK, brief=True).provenance.acquisition.series == read
    assert not wrong_sequence(stage(tmp_path / "t2", model, MASK, brief=True))


def test_checking_a_cohort_warns_of_a_series_of_another_kind(tmp_path):
    save_dicom(VOXELS, tmp_path / "a", SeriesDescription="vibe arterial")
    (tmp_path / "cohort.csv").write_text("case,image\na,a\n")
    assert [finding.code for finding in check_cohort(tmp_path / "cohort.csv", 1).warnings] == ["wrong_sequence"]
