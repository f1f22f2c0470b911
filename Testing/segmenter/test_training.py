import numpy as np
import pytest
import SimpleITK as sitk
from segmenter.shapes import image_of, scan_of, vessel, write_vessels
from typer.testing import CliRunner

import merit_staging
import merit_training.cli.train  # noqa: F401 (adds the command)
from merit_staging.cli.app import app
from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.segmentation import Segmentation
from merit_staging.report.volumes import write_segmentation
from merit_staging.segment.plausibility import dice
from merit_staging.segment.segmenter import load_segmenter
from merit_training.segmenter.examples import make_example, random_batch, survey
from merit_training.segmenter.learner import segmentation_loss
from merit_training.segmenter.plan import split
from merit_training.segmenter.raters import parse_structures, read_rater
from merit_training.segmenter.scoring import score
from merit_training.segmenter.train import train_segmenter

VESSELS = {"structures": "lumen,plaque", "batch_size": 4, "learning_rate": 0.01, "device": "cpu"}


def new_vessel():
    image, labels = vessel(np.random.default_rng(9), (32, 32))
    return scan_of(image[None]), labels[None]


@pytest.mark.parametrize("method", ["dropout", "neural-linear"])
def test_a_trained_file_finds_structures_and_samples_by_its_seed(tmp_path, method):
    model = train_segmenter(write_vessels(tmp_path), tmp_path / "run", method=method, epochs=4, **VESSELS)
    scan, labels = new_vessel()
    first, again, other = (load_segmenter(model).segment(scan, seed) for seed in (0, 0, 1))
    assert min(dice(first.labels == label, labels == label) for label in (1, 2)) > 0.85
    assert len(first.samples) == 8 and len({sample.tobytes() for sample in first.samples}) > 1
    assert np.array_equal(first.samples, again.samples) and not np.array_equal(first.samples, other.samples)

    result = merit_staging.measure(tmp_path / "image0.nii.gz", segmenter=model, ratios=[("plaque", "plaque+lumen")])
    burden, drawn = (
        result.measurements["plaque/plaque+lumen_ratio"],
        sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "mask0.nii.gz")),
    )
    assert burden.value == pytest.approx((drawn == 2).sum() / (drawn > 0).sum(), abs=0.08) and burden.sd > 0


def test_a_member_for_each_rater_keeps_their_disagreement_and_the_card_names_nobody(tmp_path):
    cohort = write_vessels(tmp_path, second_rater=True, simulated="true")
    model = train_segmenter(cohort, tmp_path / "run", per_rater=True, epochs=3, **VESSELS)
    segmenter, (scan, labels) = load_segmenter(model), new_vessel()
    first, second = segmenter.segment(scan).samples
    assert dice(first == 1, labels == 1) > 0.8 and not (second == 1).any()
    card = segmenter.card
    assert card.simulated and card.validation["plaque_dice"] > 0.7
    assert card.interval_widths["plaque_area_mm2"].patients == 1
    assert not [word for word in ("Doe-", "Jane", tmp_path.name, "nii.gz") if word.encode() in model.read_bytes()]


def test_a_stopped_run_resumes_to_the_same_file_and_a_finished_one_is_kept(tmp_path):
    def stop(step):
        if step.details:
            raise KeyboardInterrupt

    cohort, choices = write_vessels(tmp_path), VESSELS | {"method": "dropout", "epochs": 2}
    whole = train_segmenter(cohort, tmp_path / "whole", **choices)
    with pytest.raises(KeyboardInterrupt):
        train_segmenter(cohort, tmp_path / "run", progress=stop, **choices)
    with pytest.raises(MeritError, match="seed = 0"):
        train_segmenter(cohort, tmp_path / "run", seed=1, **choices)
    steps = []
    assert (
        train_segmenter(cohort, tmp_path / "run", progress=steps.append, **choices).read_bytes() == whole.read_bytes()
    )
    assert [step.details["epoch"] for step in steps if step.details] == [2]
    with pytest.raises(MeritError, match="finished run"):
        train_segmenter(cohort, tmp_path / "run", **choices)


def test_the_command_trains_on_volumes(tmp_path):
    cohort = write_vessels(tmp_path, cases=4, shape=(32, 32, 32))
    options = ["--structures", "plaque=2", "--epochs", "2", "--method", "neural-linear", "--learning-rate", "0.01"]
    ran = CliRunner().invoke(app, ["train-segmenter", str(cohort), "--out", str(tmp_path / "run"), *options])
    assert ran.exit_code == 0, ran.output
    card = load_segmenter(tmp_path / "run" / "model.merit").card
    assert (card.structures, card.solid, card.preprocessing.spacing_mm) == (["plaque"], [], [1, 1, 1])
    assert card.validation["plaque_dice"] > 0.7 and not card.simulated


@pytest.mark.parametrize("seed", range(8))
def test_neither_a_patient_nor_a_copied_scan_crosses_the_split(seed):
    owners = {"a1": ("a", 1), "a2": ("a", 2), "b": ("b", 2), "c": ("c", 3), "d": ("d", 4)}
    cases = [
        survey(Case(name, None, patient), scan_of(np.full((1, 2, 2), value)), {})
        for name, (patient, value) in owners.items()
    ]
    training, held_out = ({case.case.name for case in part} for part in split(cases, 0.34, seed))
    assert held_out in ({"a1", "a2", "b"}, {"c"}, {"d"}) and training == owners.keys() - held_out


def test_a_mask_of_the_liver_alone_says_nothing_of_the_spleen():
    image, labels = vessel(np.random.default_rng(0), (32, 32, 32))
    scan, liver = scan_of(image), (labels == 1).astype(np.uint8)

    def cost_of_finding_the_second(names):
        example = make_example(scan, {"mask": liver}, names, (1, 1, 1))
        target = random_batch(np.random.default_rng(0), [example], 2, (16, 16, 16), (1, 1, 1))[1]
        logits = 20 * target.clamp(min=0)
        return float(segmentation_loss(logits[:, [2, 1, 0]], target) - segmentation_loss(logits, target))

    assert cost_of_finding_the_second(("liver", "spleen")) == pytest.approx(0, abs=1e-4)
    assert cost_of_finding_the_second(("liver", "tumour")) > 1
    assert "spleen_dice" not in score(scan, Segmentation(labels, samples=[labels]), [liver])


def test_structures_are_read_by_value_or_by_a_segments_name(tmp_path):
    def read(name, text):
        return read_rater(tmp_path / name, scan, None, parse_structures(text))

    scan, labels = new_vessel()
    write_segmentation(Segmentation(labels, ("Lumen", "Plaque")), scan, tmp_path / "named.seg.nrrd")
    sitk.WriteImage(image_of(labels * 7), tmp_path / "plain.nrrd")
    sitk.WriteImage(image_of((labels == 1) * np.uint8(255)), tmp_path / "binary.nrrd")
    swapped = np.array([0, 2, 1])[labels]
    assert np.array_equal(read("named.seg.nrrd", "plaque, lumen"), swapped)
    assert np.array_equal(read("plain.nrrd", "plaque=14,lumen=7"), swapped)
    assert np.array_equal(read("binary.nrrd", "lumen"), labels == 1)
    for name in "plain.nrrd", "named.seg.nrrd":
        with pytest.raises(MeritError, match="does not account for"):
            read(name, "wall,core")


@pytest.mark.parametrize(
    ("cases", "choices", "code"),
    [
        (2, {}, "cohort_too_small"),
        (4, {"structures": "a,a"}, "structures_invalid"),
        (4, {"structures": "a=1,b"}, "structures_invalid"),
        (4, {"structures": "a/b"}, "structures_invalid"),
        (4, {"structures": "a,b,c"}, "structure_missing"),
        (4, {"structures": None}, "mask_ambiguous"),
        (4, {"per_rater": True}, "settings_invalid"),
        (4, {"dimensions": 3}, "settings_invalid"),
        (4, {"epochs": 0}, "settings_invalid"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, cases, choices, code):
    with pytest.raises(MeritError) as refusal:
        train_segmenter(write_vessels(tmp_path, cases), tmp_path / "run", **VESSELS | choices)
    assert refusal.value.code == code and not (tmp_path / "run").exists()
