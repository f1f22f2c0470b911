"""The staging panel, clicked through on real MRML, with real jobs."""

import shutil
import tempfile
import types
import unittest

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
import vtk
from extension.test_inputs import rigid
from read import samples
from scipy import ndimage
from slicer_host import user, views

import merit_staging
from merit_staging.core.errors import MeritError
from merit_staging.core.records import Measurement
from merit_staging.data.measurements import LSVR
from MERITStagingLib import models
from MERITStagingLib.job import BackgroundJob
from MERITStagingLib.panel import published
from MERITStagingLib.scene import geometry, origin
from MERITStagingLib.scene.case import SceneCase

PATIENT = "Doe^Jane"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where jobs put their files."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def load(app, scan, mask):
    volume = app.core.load_volume(scan, PATIENT)
    app.settle()
    return volume, sitk.GetArrayFromImage(sitk.ReadImage(mask))


def run(panel):
    user.click(panel.ui.runButton)
    assert not user.text(panel.ui.headlineLabel)
    return user.wait(panel.jobBar)


def column(table, name):
    return list(slicer.util.arrayFromTableColumn(table, name))


def red_view():
    return slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode")


def overlay_shown(app):
    return app.core.red.GetSliceCompositeNode().GetForegroundVolumeID()


def is_outdated(app, panel):
    case = SceneCase.of(panel.logic.request.volume)
    signs = {
        bool(user.text(panel.ui.outdatedLabel)),
        not panel.ui.resultBox.isVisible(),
        "outdated" in case.node("measurements").GetName(),
        not overlay_shown(app),
    }
    assert len(signs) == 1, "the panel and the scene disagree"
    return signs.pop()


def test_the_demo_from_first_click_to_reopened_scene(app, panel, patient_files, tmp_path, scratch):
    ui, logic = panel.ui, panel.logic
    assert not ui.runButton.isEnabled()
    user.click(ui.demoButton)
    assert not user.wait(panel.jobBar) and not list(scratch.iterdir())
    volume = logic.request.volume
    case, result = SceneCase.of(volume), logic.result(volume)
    assert result.stage in user.text(ui.headlineLabel) and "Simulated" in user.text(ui.warningLabel)
    assert all("simulated" in node.GetName() for node in (volume, *case.nodes()) if "Series" not in node.GetID())
    assert all(
        case.node(role).GetTable().GetColumnByName("Note") for role in ("probabilities", "views", "measurements")
    )
    assert column(case.node("views"), "Uncertainty") == pytest.approx(
        [view.opinion.uncertainty for view in result.views], abs=1e-4
    )
    assert case.node("chart").GetNumberOfPlotSeriesNodes() == 5
    left, right = case.node("chart").GetXAxisRange()
    assert left < 1 and (right - len(result.views) - 0.5) / (right - left) > 0.25, "no room for the legend"
    segmentation = case.node("segmentation").GetSegmentation()
    assert "10200004" in segmentation.GetNthSegment(0).GetTerminology()
    assert segmentation.GetNthSegment(0).GetRepresentation("Closed surface").GetNumberOfPoints() > 1000

    red_view().SetSliceOffset(-400)
    user.click_row(ui.viewsTable, 2)
    corners = np.multiply(result.views[2].corners_lps_mm, (-1, -1, 1))
    assert red_view().GetSliceToRAS().GetElement(2, 3) == pytest.approx(corners[:, 2].mean(), abs=0.01)
    assert [case.node(f"box{view}").GetDisplayNode().GetFillVisibility() for view in range(4)] == [0, 0, 1, 0]
    user.choose(ui.overlaySelector, "View uncertainty")
    assert overlay_shown(app) == case.node("view_uncertainty").GetID()
    user.click(ui.chartButton)
    assert app.core.logic.GetSelectionNode().GetActivePlotChartID() == case.node("chart").GetID()

    shift = user.add_transform(rigid((0, 0, 0), (0, 30, 0)))
    volume.SetAndObserveTransformNodeID(shift.GetID())
    app.settle()
    assert all(case.node(role).GetParentTransformNode() is shift for role in ("segmentation", "evidence", "box2"))
    assert not is_outdated(app, panel)

    user.click(ui.prevalenceCheckBox)
    for box, share in zip(user.shown(ui.sharesBox, "QSpinBox"), (70, 20, 9, 1), strict=True):
        box.setValue(share)
        app.settle()
    assert not BackgroundJob.running
    odds = np.multiply(list(result.probabilities.values()), (70, 20, 9, 1)) / result.prevalence.calibration
    assert column(case.node("probabilities"), "Probability")[:4] == pytest.approx(odds / odds.sum(), abs=1e-4)

    shown, names = user.text(ui.headlineLabel), sorted(node.GetName() for node in case.nodes())
    evidence = slicer.util.arrayFromVolume(case.node("evidence")).copy()
    app.core.save_scene(tmp_path / "scene.mrb")
    slicer.mrmlScene.Clear(0)
    app.settle()
    assert not ui.resultBox.isVisible() and logic.request.model is None
    app.core.open_scene(tmp_path / "scene.mrb")
    app.settle()
    case = SceneCase.of(ui.volumeSelector.currentNode())
    assert user.text(ui.headlineLabel) == shown and user.shown(ui.sharesBox, "QSpinBox")[0].property("value") == 70
    assert sorted(node.GetName() for node in case.nodes()) == names
    assert np.array_equal(slicer.util.arrayFromVolume(case.node("evidence")), evidence)
    assert case.node("evidence").GetDisplayNode().GetColorNode().GetNumberOfColors() == 256
    assert column(case.node("probabilities"), "Probability")[:4] == pytest.approx(odds / odds.sum(), abs=1e-4)
    assert not case.editedSegmentation()
    app.answers.append(tmp_path / "report")
    user.click(ui.exportButton)
    assert not user.wait(panel.jobBar) and app.opened == [tmp_path / "report.html"]
    page = app.opened[0].read_text(encoding="utf-8")
    assert "S1 70%" in page and "data:image/" in page

    own, _ = load(app, *patient_files)
    assert ui.volumeSelector.currentNode() is own
    request = logic.request
    assert (request.model, request.segmentation, request.prevalence, models.default()) == (None,) * 4
    assert "needs a model" in user.text(ui.noModelLabel)
    assert user.text(ui.runButton) == "Segment and measure" and not ui.resultBox.isVisible()
    assert not overlay_shown(app) and not case.node("segmentation").GetDisplayVisibility()
    assert ui.cohortModelSelector.property("currentText").startswith("None")


def test_editing_the_found_mask_and_running_again(app, panel, patient_files, monkeypatch):
    ui, logic, opened = panel.ui, panel.logic, []
    volume, labels = load(app, *patient_files)
    user.choose(ui.modelSelector, "Demo")
    assert not run(panel)
    case, first = SceneCase.of(volume), logic.result(volume)
    found, nodes = case.node("segmentation"), {node.GetID() for node in case.nodes()}
    assert first.provenance.mask_source == "segmenter" and case.node("segmentation_uncertainty")

    user.choose(ui.modelSelector, "None")
    assert is_outdated(app, panel)
    user.choose(ui.modelSelector, "Demo")
    assert not is_outdated(app, panel)

    editor = types.SimpleNamespace(setSegmentationNode=opened.append, setSourceVolumeNode=opened.append)
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda _: types.SimpleNamespace(editor=editor))
    user.click(ui.editMaskButton)
    assert app.selected == ["SegmentEditor"] and opened == [found, volume]
    panel.exit()
    smaller = ndimage.binary_erosion(labels == 1, np.ones((1, 5, 5)))
    user.paint(found, "Segment_1", smaller, volume)
    assert not overlay_shown(app)
    with pytest.raises(MeritError, match="no result"):
        logic.exportReport(volume, "never.html")
    panel.enter()
    assert not user.wait(panel.jobBar) and not is_outdated(app, panel) and ui.maskSelector.currentNode() is found
    first = logic.result(volume)
    red_view().SetSliceOffset(red_view().GetSliceOffset() + volume.GetSpacing()[2])
    user.click(ui.redSliceButton)
    assert not run(panel) and not is_outdated(app, panel)
    second = logic.result(volume)
    assert abs(second.central_slice - first.central_slice) == 1
    assert second.measurements["liver_volume_ml"].value == pytest.approx(
        smaller.sum() * np.prod(volume.GetSpacing()) / 1000, rel=1e-3
    )
    assert {node.GetID() for node in case.nodes()} < nodes and not case.node("segmentation_uncertainty")

    ui.sliceSpinBox.setValue(9999)
    assert "no slice 9999" in run(panel)
    ui.sliceSpinBox.setValue(second.central_slice)
    app.settle()
    assert is_outdated(app, panel)

    logic.stage(volume, resegment=True)
    app.settle()
    assert user.text(ui.headlineLabel).startswith("Measurements") and case.node("segmentation") is not found
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(found)) == hierarchy.GetSceneItemID()
    assert not any(map(case.node, ("probabilities", "views", "chart", "evidence", "box0")))
    assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(found, "Segment_1", volume) > 0, smaller)


def test_overlays_lie_on_the_liver_of_a_real_scan_under_a_transform(app, logic, shared_data, tmp_path):
    folder = shared_data / "chaos_mr" / "t1dual" / "10"
    volume, labels = load(app, folder / "in_phase.nii.gz", folder / "liver.nii.gz")
    liver = labels > 0
    drawn = user.add_segmentation(volume, Leber=liver, Herd=ndimage.binary_erosion(liver, iterations=3))
    toWorld = rigid((8, -6, 20), (60, -45, 130))
    for node in (volume, drawn):
        node.SetAndObserveTransformNodeID(user.add_transform(toWorld).GetID())
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), PATIENT), "MRI")
    hierarchy.CreateItem(study, volume)

    result = logic.stage(volume, model="demo", mask=drawn, segment="Leber")
    case = SceneCase.of(volume)
    assert result.measurements["liver_volume_ml"].value == pytest.approx(1269, abs=1)  # the data set's own figure
    assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(drawn, "Leber", volume) > 0, liver)
    (results,) = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) for node in case.nodes()}
    assert hierarchy.GetItemParent(results) == study
    page = logic.exportReport(volume, tmp_path / "report.html").read_text(encoding="utf-8")
    assert not any(PATIENT in text for text in (page, result.model_dump_json(), *(n.GetName() for n in case.nodes())))

    # Each rendered pixel is traced back to its voxel by hand, through the transform as this test made it.
    def picture(overlay, managers=()):
        logic.showOverlay(volume, overlay)
        return views.render_slice(app.core, 256, 256, managers).astype(int)

    app.core.red.ResizeSliceNode(256, 256)
    app.core.red.FitSliceToBackground()
    logic.showView(volume, 4)
    plain = picture(None)
    y, x = np.indices((256, 256)).reshape(2, -1)
    toVoxels = np.linalg.inv(toWorld @ geometry.ijkToRas(volume)) @ slicer.util.arrayFromVTKMatrix(
        red_view().GetXYToRAS()
    )
    i, j, k, _ = toVoxels @ [x, y, 0 * x, 1 + 0 * x]
    assert np.abs(k - result.central_slice).max() < 0.01
    onLiver = ndimage.map_coordinates(liver, [k, j, i], order=0).reshape(256, 256)
    for overlay in ("evidence", "view_uncertainty"):
        coloured = np.abs(picture(overlay) - plain).sum(axis=2) > 0
        assert coloured[onLiver].mean() > 0.9 and coloured.mean() < 0.5
        assert np.abs(np.argwhere(coloured).mean(0) - np.argwhere(onLiver).mean(0)).max() < 3
    assert (picture("evidence", views.SLICE_MANAGERS[2:]) != picture("evidence")).any(), "no legend"
    drawn.SetDisplayVisibility(False)
    case.node("segmentation").GetDisplayNode().SetSegmentVisibility("Segment_2", False)  # the segmenter's spleen
    outlined = np.abs(picture(None, views.SLICE_MANAGERS[:1]) - plain).sum(axis=2) > 0
    assert 2 * (outlined & onLiver).sum() / (outlined.sum() + onLiver.sum()) > 0.9
    centre = np.linalg.inv(slicer.util.arrayFromVTKMatrix(red_view().GetXYToRAS())) @ [
        *case.node("box9").GetCenterWorld(),
        1,
    ]
    assert centre[:3] == pytest.approx([*np.argwhere(onLiver).mean(0)[::-1], 0], abs=3)


def test_a_t2_series_from_the_dicom_database_gets_no_stage(app, panel, patient_files, tmp_path, monkeypatch):
    file = samples.save_dicom(samples.abdomen()[0], tmp_path / "t2", EchoTime=90, RepetitionTime=2000)[0]
    database = types.SimpleNamespace(fileForInstance=lambda uid: str(file) * (uid == "1.2.3"))
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    volume, labels = load(app, *patient_files)
    assert not origin.dicomFile(volume)
    volume.SetAttribute("DICOM.instanceUIDs", "1.2.3 1.2.4")
    result = panel.logic.stage(volume, "demo", user.add_segmentation(volume, liver=labels == 1))
    app.settle()
    assert result.stage is None and [flag.code for flag in result.flags if flag.review] == ["wrong_sequence"]
    assert "The scan is MR T2" in user.text(panel.ui.reliabilityLabel)

    assert overlay_shown(app)
    slicer.mrmlScene.RemoveNode(volume)
    app.settle()
    assert panel.logic.request.volume is None and not overlay_shown(app), "an overlay has taken the scan's place"

    added = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")  # as by Add Data, without the database
    added.AddDefaultStorageNode(str(file))
    added.GetStorageNode().SetFileName(str(file))
    assert origin.dicomFile(added) == file


def test_couinaud_segments_make_the_liver_and_stand_beside_published_values(app, panel, tmp_path):
    voxels, labels = samples.abdomen()
    volume = app.core.load_volume(samples.save(voxels, tmp_path / "scan.nrrd"), "scan")
    eighth = 8 - np.clip((np.arange(voxels.shape[2]) - 8) // 4, 0, 7)  # 1 on the patient's left
    parts = {f"liver_segment_{n}": (labels == 1) & (eighth == n) for n in range(1, 9)}
    mask = user.add_segmentation(volume, spleen=labels == 2, **parts)
    measured = panel.logic.stage(volume, mask=mask).measurements
    app.settle()
    sizes = [part.sum() for part in parts.values()]
    assert measured["liver_volume_ml"].value == pytest.approx(sum(sizes) * samples.VOXEL_ML)
    assert measured[LSVR].value == pytest.approx(sum(sizes[:3]) / sum(sizes[3:]))
    assert panel.ui.segmentSelector.property("currentText") == "All Couinaud segments"
    assert SceneCase.of(volume).node("published").GetNumberOfRows() == 10
    assert "Pickhardt" in user.text(panel.ui.publishedLabel)

    picture = published.plot({"spleen_volume_ml": Measurement(value=650)}).toImage()  # half way to the axis's end
    line = [x for x in range(published.WIDTH) if picture.pixelColor(x, 40).name() == published.PATIENT]
    assert np.mean(line) == pytest.approx((published.LEFT + published.RIGHT) / 2, abs=1.5)
    user.paint(mask, "liver_segment_1", parts["liver_segment_1"] | parts["liver_segment_4"], volume)
    assert panel.logic.result(volume) is None


def test_dicom_is_exported_for_the_series_that_was_measured_alone(app, panel, tmp_path):
    voxels, labels = samples.abdomen()
    files, series = samples.save_dicom(voxels, tmp_path / "series"), vtk.vtkStringArray()
    for file in files:
        series.InsertNextValue(str(file))
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(files[0]), "series", 0, series)
    mask = user.add_segmentation(volume, liver=labels == 1)
    panel.logic.stage(volume, mask=mask)
    app.settle()
    app.answers.append(tmp_path / "exported")
    user.click(panel.ui.dicomButton)
    assert not user.wait(panel.jobBar)
    written = {each.Modality: each for each in map(pydicom.dcmread, (tmp_path / "exported").iterdir())}
    assert {each.StudyInstanceUID for each in written.values()} == {pydicom.dcmread(files[0]).StudyInstanceUID}
    assert written.keys() == {"SEG", "SR"} and np.count_nonzero(written["SEG"].pixel_array) == (labels == 1).sum()

    slicer.util.updateVolumeFromArray(volume, slicer.util.arrayFromVolume(volume) + 1)
    panel.logic.stage(volume, mask=mask)
    with pytest.raises(MeritError, match="not those of the DICOM series"):
        panel.logic.exportDicom(volume, tmp_path / "exported")


@pytest.mark.parametrize("interruption", ["close", "delete", "cancel"])
def test_a_run_can_be_interrupted(app, panel, patient_files, scratch, interruption):
    volume, _ = load(app, *patient_files)
    user.click(panel.ui.runButton)
    job = panel.jobBar.job
    app.wait_until(lambda: job._process)
    assert not any(PATIENT.encode() in path.read_bytes() or "Doe" in str(path) for path in scratch.rglob("*.*"))
    {
        "close": lambda: slicer.mrmlScene.Clear(0),
        "delete": lambda: slicer.mrmlScene.RemoveNode(volume),
        "cancel": lambda: user.click(panel.jobBar.ui.cancelButton),
    }[interruption]()
    assert job.cancelled and not user.wait(panel.jobBar)
    assert not SceneCase.all() and not list(scratch.iterdir())
    assert panel.ui.runButton.isEnabled() == (interruption == "cancel")


def test_models_are_checked_listed_and_forgotten(app, panel, tmp_path):
    ui = panel.ui
    good = shutil.copy(merit_staging.load_model("demo").path, tmp_path / "ours.merit")
    (tmp_path / "cut.merit").write_bytes(good.read_bytes()[:1000])
    app.answers += [tmp_path / "cut.merit", good]
    user.click(ui.addModelButton)
    assert "damaged" in user.wait(panel.jobBar) and not models.added()
    user.click(ui.addModelButton)
    assert not user.wait(panel.jobBar)
    assert ui.modelSelector.property("currentText").endswith("ours.merit (simulated)")
    assert ui.cardText.isVisible() and "four-stage" in ui.cardText.property("plainText")
    user.click(ui.forgetModelButton)
    assert not models.added() and panel.logic.request.model is None and good.exists()


def test_a_single_slice_through_the_console(logic, patient_files, tmp_path):
    scan, mask = map(sitk.ReadImage, patient_files)
    largest = int((sitk.GetArrayFromImage(mask) == 1).sum((1, 2)).argmax())
    for name, image in (("scan", scan), ("mask", mask)):
        sitk.WriteImage(image[:, :, largest], tmp_path / f"{name}.nrrd")
    (tmp_path / "cohort.csv").write_text("case,image,mask\nflat,scan.nrrd,mask.nrrd", encoding="utf-8")
    (row,) = logic.runCohort(tmp_path / "cohort.csv", tmp_path / "out", "demo")
    opened = logic.openCase(tmp_path / "out", row["case"])
    volume, segmentation = logic.request.volume, logic.request.segmentation
    assert logic.stage(volume, "demo", segmentation).probabilities == pytest.approx(opened.probabilities, abs=1e-4)
    assert logic.setPrevalence(volume, [97, 1, 1, 1]).probabilities["S1"] > opened.probabilities["S1"]


def test_the_least_certain_answer_leads_those_that_are_done(logic, tmp_path):
    lines = ["case,status,stage,p_S2,p_S4,ruling_S4", "sure,ok,S4,0,0.99,", "torn,ok,S2,0.3,0.3,"]
    lines += ["binary no,ok,,,0.1,", "binary yes,ok,,,0.6,", "flagged,review,,0,0.99,"]
    (tmp_path / "results.csv").write_text("\n".join(lines), encoding="utf-8")
    assert [row["case"] for row in logic.worklist(tmp_path)] == ["flagged", "torn", "binary yes", "binary no", "sure"]


def test_the_self_test(app):
    from MERITStaging import MERITStagingTest

    unittest.defaultTestLoader.loadTestsFromTestCase(MERITStagingTest).debug()
