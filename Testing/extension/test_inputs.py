"""What leaves the scene for a job, and how a change to it is noticed. No job runs here."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from slicer_host import user
from vtk.util.numpy_support import vtk_to_numpy

from merit_staging.core.errors import MeritError
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan
from merit_staging.report.volumes import write_segmentation
from MERITStagingLib import worker
from MERITStagingLib.job import BackgroundJob
from MERITStagingLib.request import Request
from MERITStagingLib.scene import display, export, geometry, images
from MERITStagingLib.scene.case import SceneCase
from MERITStagingLib.scene.signature import Signature

SHAPE = (12, 40, 48)


def block(k=slice(3, 9), j=slice(10, 30), i=slice(8, 20)):
    mask = np.zeros(SHAPE, bool)
    mask[k, j, i] = True
    return mask


def rigid(degrees, shift_mm):
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift_mm])
    return matrix


def mask_on_grid(node, liver, volume):
    return BackgroundJob(export.maskOnGrid(node, export.liverSegment(node, liver), volume)).wait()


@pytest.fixture
def volume(app):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Doe^Jane 1970-01-01")
    slicer.util.updateVolumeFromArray(node, np.random.default_rng(0).integers(0, 999, SHAPE).astype(np.int16))
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(rigid((10, -5, 170), (30, 40, -50)) @ np.diag([3, 3, 8, 1])))
    return node


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(degrees=st.tuples(*[st.integers(-180, 180)] * 3), dtype=st.sampled_from(["u1", "i1", "u2", "i4", "f4", "f8"]))
def test_the_written_scan_lies_where_slicer_shows_it(volume, tmp_path, degrees, dtype):
    slicer.util.updateVolumeFromArray(volume, np.random.default_rng(0).integers(0, 99, SHAPE).astype(dtype))
    volume.SetAndObserveTransformNodeID(user.add_transform(rigid(degrees, (5, -70, 12))).GetID())
    list(export.writeScan(volume, tmp_path / "scan.nrrd"))
    image = sitk.ReadImage(tmp_path / "scan.nrrd")
    assert np.array_equal(sitk.GetArrayFromImage(image), slicer.util.arrayFromVolume(volume))
    own, world = vtk.vtkMatrix4x4(), [0, 0, 0]
    volume.GetIJKToRASMatrix(own)
    volume.TransformPointToWorld(own.MultiplyDoublePoint((7, 21, 5, 1))[:3], world)
    assert np.multiply(image.TransformIndexToPhysicalPoint((7, 21, 5)), (-1, -1, 1)) == pytest.approx(world, abs=1e-6)
    assert b"Doe" not in (tmp_path / "scan.nrrd").read_bytes()


def test_a_shearing_transform_is_left_out_and_a_simulated_scan_says_so(volume, tmp_path):
    shear = np.eye(4)
    shear[0, 1] = 0.3
    volume.SetAndObserveTransformNodeID(user.add_transform(shear).GetID())
    volume.SetAttribute(export.SIMULATED, "1")
    list(export.writeScan(volume, tmp_path / "scan.nrrd"))
    scan = read_scan(tmp_path / "scan.nrrd")
    assert scan.spacing_mm == pytest.approx((8, 3, 3)) and [flag.code for flag in scan.flags] == ["simulated_scan"]


def test_overlapping_segments_and_separate_transforms(volume):
    liver, spleen, tumour = block(), block(i=slice(18, 30)), block(j=slice(15, 20))
    node = user.add_segmentation(volume, Liver=liver, tumour=tumour, spleen=spleen)
    toWorld, fourVoxels = rigid((20, 30, 40), (9, 9, 9)), np.eye(4)
    fourVoxels[:3, 3] = geometry.ijkToRas(volume)[:3, 0] * 4
    volume.SetAndObserveTransformNodeID(user.add_transform(toWorld).GetID())
    node.SetAndObserveTransformNodeID(user.add_transform(toWorld @ fourVoxels).GetID())
    expected = np.roll(np.where(liver, 1, 2 * spleen), 4, axis=2)
    assert np.array_equal(mask_on_grid(node, None, volume), expected)


@pytest.mark.parametrize("warped", [False, True])
def test_a_mask_on_another_grid_is_resampled_as_slicer_does(volume, monkeypatch, warped):
    monkeypatch.setattr(export, "_CHUNK_BYTES", 4 * 5 * SHAPE[1] * SHAPE[2])
    node = user.add_segmentation(volume, liver=block(), spleen=block(i=slice(25, 30)))
    node.GetSegmentation().CollapseBinaryLabelmaps()
    volume.SetSpacing(2.3, 2.9, 6.1)
    if warped:
        corners = vtk.vtkPoints()
        for corner in np.random.default_rng(0).uniform(-200, 200, (6, 3)):
            corners.InsertNextPoint(corner)
        none = vtk.vtkThinPlateSplineTransform()
        none.SetSourceLandmarks(corners)
        none.SetTargetLandmarks(corners)
        node.SetAndObserveTransformNodeID(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode").GetID())
        node.GetParentTransformNode().SetAndObserveTransformFromParent(none)
    ours = mask_on_grid(node, None, volume)
    node.SetAndObserveTransformNodeID(None)
    for label, name in enumerate(("liver", "spleen"), 1):
        assert np.array_equal(ours == label, slicer.util.arrayFromSegmentBinaryLabelmap(node, name, volume) > 0)


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_cropped_segmentation_and_its_coarse_surface_stay_in_place(volume, tmp_path, monkeypatch, handedness):
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(geometry.ijkToRas(volume) @ np.diag([1, 1, handedness, 1])))
    list(export.writeScan(volume, tmp_path / "scan.nrrd"))
    list(export.writeMask(block().astype(np.uint8), volume, tmp_path / "mask.nrrd"))
    scan, path = read_scan(tmp_path / "scan.nrrd"), tmp_path / "segmentation.seg.nrrd"
    write_segmentation(replace(read_mask(tmp_path / "mask.nrrd", scan), structures=("liver", "spleen")), scan, path)
    worker._cropSegmentation(tmp_path)
    assert sitk.ReadImage(path).GetSize() == (12, 20, 6)
    case, source = SceneCase.create(Request(volume)), images.read(path, "vtkMRMLSegmentationNode")
    images.placeSegmentation(case, source.GetSegmentation(), np.eye(4))
    del source
    node = case.node("segmentation")
    assert np.array_equal(mask_on_grid(node, None, volume), block())

    monkeypatch.setattr(images, "_SURFACE_VOXELS", 400)
    images.addSurfaces(node)
    points = vtk_to_numpy(node.GetClosedSurfaceInternalRepresentation("Segment_1").GetPoints().GetData())
    ijk = geometry.mapped(np.linalg.inv(geometry.ijkToRas(volume)), points)
    assert len(points) < 600, "at full resolution there is one for each of the block's 866 outer corners"
    assert [*ijk.min(0), *ijk.max(0)] == pytest.approx([7.5, 9.5, 2.5, 19.5, 29.5, 8.5], abs=1)


def test_an_unclear_or_absent_liver_is_refused(volume):
    node = user.add_segmentation(volume, a=block(), b=block())
    assert export.liverSegment(node, "b") == "b"
    for wanted in (None, "c"):
        with pytest.raises(MeritError, match="which segment"):
            export.liverSegment(node, wanted)
    with pytest.raises(MeritError, match="which segment"):
        export.liverSegment(user.add_segmentation(volume, spleen=block()), None)
    node.SetAndObserveTransformNodeID(user.add_transform(rigid((0, 0, 0), (900, 0, 0))).GetID())
    with pytest.raises(MeritError, match="outside the volume"):
        mask_on_grid(node, "a", volume)


def test_a_signature_goes_by_content(volume):
    node = user.add_segmentation(volume, liver=block(), note=block())
    request = Request(volume, "demo", node)
    signature = Signature.parse(str(Signature.of(request)))
    volume.SetName("Renamed")
    user.paint(node, "note", block(k=slice(1, 2)), volume)
    assert signature.fits(replace(request, prevalence=[0.25] * 4, segmentId="liver"))
    for change in ({"model": None}, {"sliceIndex": 3}, {"segmentation": None}, {"segmentId": "note"}):
        assert not signature.fits(replace(request, **change))

    user.paint(node, "liver", np.roll(block(), 1, axis=1), volume)
    assert not signature.fits(request)
    user.paint(node, "liver", block(), volume)
    assert signature.fits(request)

    shift = user.add_transform(rigid((0, 0, 0), (0, 5, 0))).GetID()
    node.SetAndObserveTransformNodeID(shift)
    assert not signature.fits(request)
    volume.SetAndObserveTransformNodeID(shift)
    assert signature.fits(request)

    slicer.util.arrayFromVolume(volume)[0, 0, 0] += 1
    slicer.util.arrayFromVolumeModified(volume)
    assert not signature.fits(request)


def test_wrong_nodes_are_refused_before_any_job(logic, volume):
    labels = slicer.modules.volumes.logic().CreateAndAddLabelVolume(volume, "labels")
    empty = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemAttribute(hierarchy.CreateItem(hierarchy.GetSceneItemID(), volume), "DICOM.Modality", "CT")
    for scan, mask, code in (
        (labels, None, "no_scan"),
        (empty, None, "no_scan"),
        ("scan.nii", None, "wrong_node"),
        (volume, empty, "wrong_node"),
        (volume, None, "not_mri"),
    ):
        with pytest.raises(MeritError) as raised:
            logic.stage(scan, "demo", mask)
        assert raised.value.code == code


@pytest.mark.parametrize(("second", "names"), [(slice(30, 40), ["liver", "spleen"]), (slice(12, 16), None)])
def test_a_label_map_is_offered_as_a_mask(app, volume, panel, second, names):
    labels = np.where(block(i=second), 2, block()).astype(np.uint8)  # a spleen on the left, or a lesion
    labelmap = slicer.modules.volumes.logic().CreateAndAddLabelVolume(volume, "labels")
    slicer.util.updateVolumeFromArray(labelmap, labels)
    assert "labels" in user.choices(panel.ui.maskSelector)
    red = app.core.red.GetSliceCompositeNode()
    red.SetLabelVolumeID(labelmap.GetID())  # as loading it does
    user.select(panel.ui.maskSelector, labelmap)
    node = panel.logic.request.segmentation
    assert panel.ui.maskSelector.currentNode() is node and not red.GetLabelVolumeID()
    assert panel.ui.segmentSelector.property("currentText") == ("liver" if names else "Choose the liver")
    assert not names or np.array_equal(mask_on_grid(node, None, volume), labels)


def test_renaming_the_scan_or_the_mask_keeps_the_inputs(app, volume, panel):
    mask = user.add_segmentation(volume, liver=block(), remnant=block(i=slice(8, 12)))
    user.select(panel.ui.maskSelector, mask)
    user.choose(panel.ui.segmentSelector, "remnant")
    user.choose(panel.ui.modelSelector, "Demo")
    for node in (mask, volume):
        node.SetName("Renamed")
        app.settle()
        assert panel.logic.request == Request(volume, "demo", mask, "remnant")


def test_the_first_scan_is_taken_up_and_fitted_once_it_has_voxels(app, panel):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    app.settle()
    node.SetOrigin(500, 600, 700)
    slicer.util.updateVolumeFromArray(node, np.ones(SHAPE, np.int16))
    app.settle()
    assert panel.logic.request.volume is node
    assert display.redViewCentre() == pytest.approx((524, 620, 706), abs=1)


def test_a_loaded_file_of_the_simulator_stays_simulated(app, patient_files, volume, tmp_path):
    for node, codes in ((app.core.load_volume(patient_files[0], "scan"), ["simulated_scan"]), (volume, [])):
        list(export.writeScan(node, tmp_path / "scan.nrrd"))
        assert [flag.code for flag in read_scan(tmp_path / "scan.nrrd").flags] == codes
