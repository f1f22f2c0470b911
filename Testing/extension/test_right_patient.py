"""Two patients in one scene: whatever the user does, neither is shown the other's answer, mask or overlay."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import slicer
from scipy import ndimage
from slicer_host import user

from merit_staging import MeritError, stage
from merit_training.simulate.cohort import write_patient
from merit_training.simulate.patient import simulate_patient
from MERITStagingLib.job import BackgroundJob
from MERITStagingLib.request import Request
from MERITStagingLib.scene import load
from MERITStagingLib.scene.case import SceneCase
from MERITStagingLib.scene.signature import Signature


@pytest.fixture(scope="module")
def folders(patient_files, tmp_path_factory):
    """The scans and case folders of a mild and a cirrhotic patient."""
    folder = tmp_path_factory.mktemp("two")
    write_patient(simulate_patient(5, stage=0), folder / "mild.nii.gz", folder / "mask.nii.gz")
    pairs = {"mild": (folder / "mild.nii.gz", folder / "mask.nii.gz"), "severe": patient_files}
    return {name: (scan, stage(scan, "demo", mask).save(folder / name).parent) for name, (scan, mask) in pairs.items()}


@pytest.fixture
def add(app, panel, folders):
    """Load a patient, and give it its result as a run without a mask would."""

    def added(name):
        scan, folder = folders[name]
        request = Request(app.core.load_volume(scan, name), "demo")
        app.settle()
        BackgroundJob(load.loadResult(request, folder, Signature.of(request), np.eye(4))).wait()
        panel.selectVolume(request.volume)
        app.settle()
        return request.volume

    return added


def liver(volume):
    return (
        slicer.util.arrayFromSegmentBinaryLabelmap(SceneCase.of(volume).node("segmentation"), "Segment_1", volume) > 0
    )


def named(name):
    return slicer.mrmlScene.GetFirstNodeByName(name)


def test_each_patient_keeps_its_own_in_a_scene_saved_as_loose_files(app, panel, add, tmp_path):
    before = {name: (panel.logic.result(add(name)), liver(named(name))) for name in ("mild", "severe")}
    assert before["mild"][0].stage != before["severe"][0].stage
    app.core.open_scene(app.core.save_as_files(tmp_path / "scene.mrml"))
    app.settle()
    for name, (result, mask) in before.items():
        assert panel.logic.result(named(name)) == result and np.array_equal(liver(named(name)), mask)


@pytest.mark.parametrize("role", ["result", "evidence", "segmentation"])
def test_a_file_that_another_patients_has_replaced_withdraws_the_result(app, panel, add, tmp_path, role):
    mild, severe = (SceneCase.of(add(name)) for name in ("mild", "severe"))
    scene = app.core.save_as_files(tmp_path / "scene.mrml")
    shutil.copy(*(case.node(role).GetStorageNode().GetFullNameFromFileName() for case in (severe, mild)))
    app.core.open_scene(scene)
    app.settle()
    user.select(panel.ui.volumeSelector, named("mild"))
    assert user.text(panel.ui.outdatedLabel) and not panel.ui.resultBox.isVisible()
    assert panel.logic.request.segmentation is None, "the other patient's mask passes for a correction"
    assert bool(SceneCase.of(named("mild")).node("segmentation")) == (role != "segmentation")
    assert panel.logic.result(named("severe"))


def test_a_format_1_result_must_prove_itself_too(app, logic, folders, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "0.1.0.zip", tmp_path)
    app.core.open_scene(tmp_path / "scene.mrb")
    (case,) = SceneCase.all()
    case.node("result").SetText((folders["severe"][1] / "result.json").read_text("utf-8"))
    assert logic.result(case.volume) is None and "outdated" in case.node("evidence").GetName()


def test_a_correction_outlasts_a_look_at_another_patient(app, panel, add):
    severe, mild = add("severe"), add("mild")
    ui, found, whole = panel.ui, SceneCase.of(mild).node("segmentation"), liver(mild)
    user.paint(found, "Segment_1", ndimage.binary_erosion(whole), mild)
    user.select(ui.volumeSelector, severe)
    assert panel.logic.result(mild) is None and user.text(ui.patientLabel) == "severe"
    user.select(ui.volumeSelector, mild)
    assert ui.maskSelector.currentNode() is found and user.text(ui.outdatedLabel)
    user.select(ui.maskSelector, None)
    assert not ui.resultBox.isVisible(), "the old answer stands beside the corrected mask"
    user.select(ui.maskSelector, found)
    user.paint(found, "Segment_1", whole, mild)  # as Undo does
    assert ui.maskSelector.currentNode() is None and user.text(ui.patientLabel) == "mild"


@pytest.mark.parametrize("in_the_module", [True, False])
def test_everything_follows_the_scan_in_the_views(app, panel, add, folders, in_the_module):
    ui, mild, red = panel.ui, add("mild"), app.core.red.GetSliceCompositeNode()
    hierarchy, case = slicer.mrmlScene.GetSubjectHierarchyNode(), SceneCase.of(mild)
    hierarchy.CreateItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Doe^Jane"), mild)
    plot = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotViewNode")
    plot.SetPlotChartNodeID(case.node("chart").GetID())  # as the Chart button does
    if not in_the_module:
        panel.exit()
    second = app.core.load_volume(folders["severe"][0], "second")
    app.settle()
    assert ui.volumeSelector.currentNode() is second and not ui.exportButton.isVisible()
    assert not any(node.GetDisplayVisibility() for node in map(case.node, ("segmentation", "box0")))
    assert not red.GetForegroundVolumeID() and not plot.GetPlotChartNode()

    red.SetBackgroundVolumeID(mild.GetID())
    app.settle()
    assert user.text(ui.patientLabel) == "Doe^Jane: mild" and case.node("segmentation").GetDisplayVisibility()
    ui.opacitySlider.setValue(80)
    assert (red.GetForegroundVolumeID(), red.GetForegroundOpacity()) == (case.node("evidence").GetID(), 0.8)
    assert user.choices(ui.volumeSelector) == ["mild", "second"] and plot.GetPlotChartNode() is case.node("chart")


def test_another_patients_result_is_refused_as_the_mask(panel, add):
    hierarchy, (severe, mild) = slicer.mrmlScene.GetSubjectHierarchyNode(), map(add, ("severe", "mild"))
    for node in (severe, mild):
        hierarchy.CreateItem(hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), node.GetName()), node)
    with pytest.raises(MeritError, match="different patients"):
        panel.logic.stage(mild, "demo", SceneCase.of(severe).node("segmentation"))


def test_no_view_is_drawn_while_a_result_is_half_loaded(app, add, folders):
    request = Request(add("mild"), "demo")
    job, paused = BackgroundJob(load.loadResult(request, folders["mild"][1], Signature.of(request), np.eye(4))), []
    job.onProgress.append(lambda _step: paused.append(bool(app.render_pauses)) or (len(paused) == 5 and job.cancel()))
    app.wait_until(lambda: job.finished)
    assert paused == [True] * 5 and not app.render_pauses


def test_an_overlay_leaves_a_view_that_turns_to_another_patient(app, panel, add):
    green = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    severe, mild = add("severe"), add("mild")
    assert green.GetForegroundVolumeID() == SceneCase.of(mild).node("evidence").GetID()
    green.SetBackgroundVolumeID(severe.GetID())
    app.settle()
    assert not green.GetForegroundVolumeID() and user.text(panel.ui.patientLabel) == "mild"
