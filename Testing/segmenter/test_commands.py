"""Scoring a segmenter on a lab's own masks, and tuning one on them."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from segmenter.shapes import ball, image_of, thresholding, write_vessels
from typer.testing import CliRunner

import merit_training.cli.evaluate  # noqa: F401 (adds the command)
from merit_staging.cli.app import app
from merit_staging.core.archive import write_archive
from merit_staging.core.errors import MeritError
from merit_staging.core.onnx import open_session
from merit_staging.read.scan import read_scan
from merit_staging.report.table import read_csv, write_csv
from merit_staging.segment.plausibility import dice
from merit_staging.segment.segmenter import load_segmenter
from merit_training.segmenter import train
from merit_training.segmenter.degrade import DEGRADATIONS, ORIGINAL
from merit_training.segmenter.evaluate import SUMMARY, TABLE, evaluate_segmenter
from merit_training.segmenter.pretrained import from_onnx
from merit_training.simulate.patient import simulate_patient


@pytest.fixture
def boxes(tmp_path):
    """A segmenter that finds a box of 8 mL; masks of all and of half of it, and of something else; and no mask."""
    image, half = np.zeros((2, 20, 20, 20), np.uint8)
    image[5:15, 5:15, 5:15], half[5:10, 5:15, 5:15] = 1, 1
    for name, array in {"box": image, "half": half, "far": ball(image.shape, 2, 2).astype(np.uint8)}.items():
        sitk.WriteImage(image_of(array, (2, 2, 2)), tmp_path / f"{name}.nrrd")
    sitk.WriteImage(
        image_of(100 * image + np.random.default_rng(0).random(image.shape), (2, 2, 2)), tmp_path / "i.nrrd"
    )
    masks = {"all": "box.nrrd", "half": "half.nrrd", "none": "", "far": "far.nrrd"}
    write_csv(
        tmp_path / "cohort.csv", [{"case": case, "image": "i.nrrd", "mask": mask} for case, mask in masks.items()]
    )
    segmenter = thresholding((0.4, 0.6))
    write_archive(tmp_path / "box.merit", segmenter.card, segmenter.graphs)
    return tmp_path


def test_a_segmenter_is_scored_by_hand_and_a_miss_counts(boxes):
    metrics = evaluate_segmenter(boxes / "cohort.csv", boxes / "out", segmenter=boxes / "box.merit", degrade=True)
    rows = read_csv(boxes / "out" / TABLE)
    assert len(rows) == 3 * len(DEGRADATIONS)
    scored = {row["case"]: row for row in rows if row["scan"] == ORIGINAL}
    assert [float(row["blob_dice"]) for row in scored.values()] == pytest.approx([1, 2 / 3, 0], abs=1e-4)
    assert (float(scored["half"]["blob_volume_ml"]), float(scored["half"]["blob_volume_ml_reference"])) == (8, 4)
    assert (metrics["cases"], metrics["without_mask"], metrics["blob_dice_worst"]) == (3, 1, 0)
    assert metrics["blob_dice"] == pytest.approx(5 / 9, abs=1e-4) and metrics["blob_volume_ml_coverage"] < 0.5
    assert json.loads((boxes / "out" / SUMMARY).read_bytes()).items() > metrics.items()


def test_an_unreadable_case_costs_only_itself_and_fails_the_command(boxes):
    (boxes / "far.nrrd").write_text("torn")
    options = ["--segmenter", str(boxes / "box.merit"), "--out", str(boxes / "out")]
    ran = CliRunner().invoke(app, ["evaluate-segmenter", str(boxes / "cohort.csv"), *options])
    assert ran.exit_code != 0 and "blob dice: 0.8333" in ran.output
    assert [row["status"] for row in read_csv(boxes / "out" / TABLE)] == ["ok", "ok", "unreadable"]


@pytest.mark.parametrize(
    ("mask", "structures", "code"), [("", None, "mask_missing"), ("box.nrrd", "liver=1", "structures_invalid")]
)
def test_what_cannot_be_scored_is_refused_before_anything_is_written(boxes, mask, structures, code):
    write_csv(boxes / "cohort.csv", [{"case": "a", "image": "i.nrrd", "mask": mask}])
    with pytest.raises(MeritError) as refusal:
        evaluate_segmenter(boxes / "cohort.csv", boxes / "out", segmenter=boxes / "box.merit", structures=structures)
    assert refusal.value.code == code and not (boxes / "out").exists()


def test_a_bundled_member_is_read_back_exactly():
    graph, image = load_segmenter().graphs["member1.onnx"], torch.rand(1, 1, 16, 32, 32)
    expected = open_session(graph).run(None, {"image": image.numpy()})[0]
    assert from_onnx(graph, 3, 3)(image).detach().numpy() == pytest.approx(expected, abs=1e-3)


def test_tuning_learns_a_labs_liver_and_keeps_the_spleen_and_the_terms(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "DEGRADATIONS", dict.fromkeys([ORIGINAL, "noise"]))
    bundled, rows = load_segmenter(), [{"case": "undrawn", "image": "0.nrrd", "patient": "0"}]
    one = bundled.card.model_copy(update={"samples": 1})
    write_archive(tmp_path / "start.merit", one, {"member1.onnx": bundled.graphs["member1.onnx"]})
    for n in range(2):
        patient = simulate_patient(5, n)
        liver = sitk.BinaryErode(patient.scan.grid.to_image((patient.labels == 1).astype(np.uint8)), (4, 4, 1))
        for name, image in (f"{n}.nrrd", patient.scan.grid.to_image(patient.scan.voxels)), (f"m{n}.nrrd", liver):
            sitk.WriteImage(sitk.Shrink(image, (2, 2, 1)), tmp_path / name)
        rows.append({"case": n, "image": f"{n}.nrrd", "mask": f"m{n}.nrrd", "patient": n})
    write_csv(tmp_path / "cohort.csv", rows)
    choices = {"init": tmp_path / "start.merit", "epochs": 1, "patch": 48, "learning_rate": 1e-3, "device": "cpu"}
    tuned = load_segmenter(train.train_segmenter(tmp_path / "cohort.csv", tmp_path / "run", **choices))
    card, scan = tuned.card, read_scan(tmp_path / "0.nrrd")
    assert card.validation["liver_dice"] > card.validation["liver_dice_before_tuning"] + 0.02
    assert dice(tuned.sample(scan).labels == 2, bundled.sample(scan).labels == 2) > 0.85
    assert (card.licence, card.credits, card.preprocessing) == (one.licence, one.credits, one.preprocessing)
    assert card.interval_widths["spleen_volume_ml"] == one.interval_widths["spleen_volume_ml"]
    assert "1 case(s) without a mask skipped" in card.training


@pytest.mark.parametrize(
    ("choices", "code"),
    [
        ({"structures": "lumen,plaque"}, "structures_invalid"),
        ({"structures": "liver=1,spleen=2"}, "settings_invalid"),  # the cohort is of single slices
        ({"method": "dropout"}, "settings_invalid"),
        ({"init": "absent.merit"}, "model_missing"),
    ],
)
def test_what_cannot_be_tuned_is_refused(tmp_path, choices, code):
    with pytest.raises(MeritError) as refusal:
        train.train_segmenter(write_vessels(tmp_path), tmp_path / "run", **{"init": "bundled"} | choices)
    assert refusal.value.code == code and not (tmp_path / "run").exists()
