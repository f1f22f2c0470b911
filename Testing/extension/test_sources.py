"""A model of seven Ishak stages that reads two sequences, with five views of each, and a blood value."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from slicer_host import user
from training import tiny

from merit_staging import MeritError, stage
from merit_staging.batch.run import run_batch
from merit_staging.core.archive import BUNDLED
from merit_training import train
from MERITStagingLib import climodule, models
from MERITStagingLib.scene import boxes, load
from MERITStagingLib.scene.case import SceneCase

NAMES = [f"Ishak {n}" for n in range(7)]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Each patient's T2 is its slice, inverted."""
    folder = tmp_path_factory.mktemp("slices")
    rows = tiny.write_slices(folder, 14, seed=1)
    for n, row in enumerate(rows):
        image = sitk.ReadImage(row["image"])
        row |= {"stage": n % 7, "platelets": 300 - 30 * (n % 7) + n, "image_t2": folder / f"t2-{n}.nrrd"}
        row["mask_t2"] = row["mask"]
        sitk.WriteImage(sitk.InvertIntensity(image, 4000), row["image_t2"])
    return rows


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ishak")
    options = tiny.TINY | {"epochs": 1, "folds": 1, "device": "cpu", "views_per_side": 2, "variables": "platelets"}
    return train(tiny.table(folder / "cohort.csv", rows), out=folder / "run", **options)


def test_the_panel_takes_every_source_and_answers_in_the_models_words(app, panel, model, patient_files, tmp_path):
    ui, logic, (scan, mask) = panel.ui, panel.logic, patient_files
    sitk.WriteImage(sitk.InvertIntensity(sitk.ReadImage(scan), 4000), tmp_path / "t2.nrrd")
    t2, volume = app.core.load_volume(tmp_path / "t2.nrrd", "t2"), app.core.load_volume(scan, "hbp")
    app.settle()
    assert not ui.sourcesBox.isVisible() and not ui.sequenceSelector.isVisible()
    logic.selectModel(models.source(model))
    labels = sitk.GetArrayFromImage(sitk.ReadImage(mask))
    user.select(ui.maskSelector, user.add_segmentation(volume, liver=labels == 1, spleen=labels == 2))
    (selector,) = user.shown(ui.scansBox, "qMRMLNodeComboBox")
    user.select(selector, t2)
    ui.valuesEdit.setText("platelets=140")
    user.click(ui.runButton)
    assert not user.wait(panel.jobBar)
    case, result = SceneCase.of(volume), logic.result(volume)
    expected = stage(scan, model, mask, scans={"t2": tmp_path / "t2.nrrd"}, values={"platelets": 140}, brief=True)
    assert result.probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    assert [(each.name, each.status) for each in result.sources] == [(e.name, e.status) for e in expected.sources]
    assert [row[0] for row in user.rows(ui.sourcesTable)] == ["hbp", "t2", "values"] and case.node("sources")
    assert [user.text(label) for label in user.shown(ui.barsBox, "QLabel")[::2]] == NAMES
    assert [bar.property("value") for bar in user.shown(ui.barsBox, "QProgressBar")] == pytest.approx(
        [1000 * p for p in result.probabilities.values()], abs=1
    )
    assert [box.property("prefix") for box in user.shown(ui.sharesBox, "QSpinBox")] == [f"{n}: " for n in NAMES]
    assert len(user.rows(ui.viewsTable)) == len(boxes.of(case)) == 5
    assert len({case.node("chart").GetNthPlotSeriesNode(n).GetColor() for n in range(8)}) == 8

    slicer.util.setSliceViewerLayers(background=t2)
    app.settle()
    assert user.text(ui.patientLabel) == "hbp", "a look at the patient's T2 is no change of patient"
    user.type_path(ui.valuesEdit, "platelets=90")
    assert user.text(ui.outdatedLabel)
    ui.valuesEdit.setText("platelets=80")
    other = app.core.load_volume(scan, "another patient")
    app.settle()
    assert not (logic.request.values or logic.request.scans or user.text(ui.valuesEdit) or selector.currentNode())

    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for node in (other, t2):
        hierarchy.CreateItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), node.GetName()), node)
    with pytest.raises(MeritError, match="different patients"):
        logic.stage(other, model, scans={"t2": t2})


def test_a_batchs_case_opens_with_its_sources(logic, model, rows, tmp_path):
    cases = [rows[0], rows[1] | {"image": None, "mask": None}]
    run_batch(tiny.table(tmp_path / "cohort.csv", cases), tmp_path / "out", model, workers=1)
    models.add(models.source(model))
    logic.openCase(tmp_path / "out", cases[0]["case"])
    request = logic.request
    assert (request.sequence, request.values) == (None, {"platelets": "300"})
    t2 = sitk.GetArrayFromImage(sitk.ReadImage(cases[0]["image_t2"]))
    assert (slicer.util.arrayFromVolume(request.scans["t2"]) == t2).all()
    load.close(request.volume)
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")

    opened = logic.openCase(tmp_path / "out", cases[1]["case"])
    request = logic.request
    again = logic.stage(request.volume, model, request.segmentation, sequence=request.sequence, values=request.values)
    assert request.sequence == "t2" and again.probabilities == pytest.approx(opened.probabilities, abs=1e-4)


def test_the_cli_module_gives_no_labels_of_another_sequence_for_a_volume_that_it_dropped(model, tmp_path):
    noise = sitk.GetImageFromArray(np.random.default_rng(0).random((20, 64, 64), np.float32))
    noise.SetSpacing((4, 4, 8))
    sitk.WriteImage(noise, tmp_path / "noise.nrrd")
    files = {"volume": tmp_path / "noise.nrrd", "t2": BUNDLED / "demo_scan.nii.gz", "labels": tmp_path / "labels.nrrd"}
    options = files | {"model": model, "sequence": "hbp", "returnparameterfile": tmp_path / "returned"}
    climodule.main([f"--{name}={value}" for name, value in options.items()])
    assert "liverVolumeMl = none" not in (tmp_path / "returned").read_text("utf-8")
    assert sitk.ReadImage(files["labels"]).GetSize() == (1, 1, 1)
