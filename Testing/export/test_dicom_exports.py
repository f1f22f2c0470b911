"""The exports are read back with pydicom and GDCM alone, never with highdicom, which wrote them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from read.samples import (
    NAME,
    PATIENT_ID,
    STUDY,
    VOXEL_ML,
    abdomen,
    image_of,
    refused,
    rewrite,
    save_dicom,
    save_enhanced,
)

from merit_staging import measure, stage
from merit_staging.data.segmentation import Segmentation
from merit_staging.read.scan import read_scan
from merit_staging.report.dicom.write import write_dicom

VOXELS, LABELS = abdomen()


def labels_in(path, scan):
    """Place each frame's pixels by its own position and orientation."""
    seg = pydicom.dcmread(path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    row_mm, column_mm = shared.PixelMeasuresSequence[0].PixelSpacing
    labels = np.zeros(scan.voxels.shape, np.uint8)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        points = np.argwhere(pixels) @ [down * row_mm, across * column_mm]
        points += np.subtract(frame.PlanePositionSequence[0].ImagePositionPatient, scan.grid.affine[:, 3])
        voxels = np.linalg.solve(scan.grid.affine[:, :3], points.T)
        assert np.allclose(voxels, voxels.round(), atol=0.01)
        segment = frame.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence  # if only one
        labels[tuple(voxels.round().astype(int))] = segment[0].ReferencedSegmentNumber
    return labels


def items(dataset):
    for item in dataset.get("ContentSequence", ()):
        yield item
        yield from items(item)


def named(dataset, meaning):
    return [i for i in items(dataset) if meaning in [c.CodeMeaning for c in i.get("ConceptNameCodeSequence", ())]]


def numbers(dataset, meaning):
    return [float(item.MeasuredValueSequence[0].NumericValue) for item in named(dataset, meaning)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dicom")
    sources = save_dicom(VOXELS, folder / "in")
    samples = [LABELS, LABELS * (np.arange(12) != 2)[:, None, None], LABELS * (np.arange(12) != 3)[:, None, None]]
    result = stage(folder / "in", "demo", Segmentation(LABELS, samples=samples))
    return result, sources, write_dicom(result, result.images, folder / "out")


def test_the_seg_holds_the_masks_and_points_to_its_slices(exported):
    result, sources, (path, _) = exported
    assert np.array_equal(labels_in(path, result.images.scan), LABELS)
    assert np.count_nonzero(sitk.GetArrayFromImage(sitk.ReadImage(str(path)))) == np.count_nonzero(LABELS)
    seg = pydicom.dcmread(path)
    assert [s.SegmentedPropertyTypeCodeSequence[0].CodeValue for s in seg.SegmentSequence] == ["10200004", "78961009"]
    places = {image.SOPInstanceUID: image.ImagePositionPatient for image in map(pydicom.dcmread, sources)}
    for frame in seg.PerFrameFunctionalGroupsSequence:
        source = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert frame.PlanePositionSequence[0].ImagePositionPatient == places[source]


def test_both_belong_to_the_patients_study_and_say_simulated(exported):
    for dataset in map(pydicom.dcmread, exported[2]):
        assert (dataset.PatientName, dataset.PatientID, dataset.StudyInstanceUID) == (NAME, PATIENT_ID, STUDY)
        assert "simulated" in dataset.SeriesDescription


def test_the_report_is_tid_1500_with_the_results_numbers(exported):
    result, _, paths = exported
    seg, report = map(pydicom.dcmread, paths)
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert numbers(report, "Volume") == pytest.approx([VOXEL_ML * (label == LABELS).sum() for label in (1, 2)])
    liver = named(report, "Volume")[0]
    assert liver.MeasuredValueSequence[0].MeasurementUnitsCodeSequence[0].CodeValue == "ml"
    assert numbers(liver, "Lower limit of 90% interval") == pytest.approx([result.measurements["liver_volume_ml"].low])
    for name, probability in result.probabilities.items():
        assert numbers(report, f"Probability of {name} (needs review, simulated)") == pytest.approx([probability])
    links = [item.ReferencedSOPSequence[0] for item in named(report, "Referenced Segment")]
    assert [(i.ReferencedSOPInstanceUID, i.ReferencedSegmentNumber) for i in links] == [
        (seg.SOPInstanceUID, n) for n in (1, 2)
    ]
    assert any("simulated patients" in item.TextValue for item in named(report, "Comment"))


@pytest.mark.parametrize(("status", "given"), [("ok", "S3"), ("review", None)])
def test_the_report_has_a_stage_only_where_the_result_has(exported, tmp_path, status, given):
    result = exported[0].model_copy(update={"status": status, "stage": given, "flags": []})
    report = pydicom.dcmread(write_dicom(result, result.images, tmp_path)[1])
    found = [item.ConceptCodeSequence[0].CodeValue for item in named(report, "Fibrosis stage (simulated)")]
    assert found == ([given] if given else [])


def test_one_echo_of_an_enhanced_file_with_no_spleen(tmp_path):
    liver = (LABELS == 1).astype(np.uint8)
    result = measure(save_enhanced([VOXELS, VOXELS + 1], tmp_path / "a"), image_of(liver), series="7b")
    path, _ = write_dicom(result, result.images, tmp_path)
    assert np.array_equal(labels_in(path, result.images.scan), liver)
    seg = pydicom.dcmread(path)
    assert len(seg.SegmentSequence) == 1
    frames = pydicom.dcmread(tmp_path / "a").PerFrameFunctionalGroupsSequence
    for frame in seg.PerFrameFunctionalGroupsSequence:
        source = frames[frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber - 1]
        assert source.PlanePositionSequence == frame.PlanePositionSequence


@pytest.mark.parametrize("name", ["ge", "philips", "philips_enhanced", "siemens_multiframe", "compressed_jpeg"])
def test_vendors_oblique_and_anonymised_series(shared_data, tmp_path, name):
    scan = read_scan(shared_data / "formats/dicom2nifti" / name)
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[1:30, 1:20, 2:9] = 1
    result = measure(scan, Segmentation(labels))
    path, _ = write_dicom(result, result.images, tmp_path)
    assert np.array_equal(labels_in(path, scan), labels)
    assert all(frame.DerivationImageSequence for frame in pydicom.dcmread(path).PerFrameFunctionalGroupsSequence)


def test_a_scan_that_is_not_dicom_has_no_study_to_join(tmp_path):
    with refused("dicom_export"):
        result = measure(image_of(VOXELS), image_of(LABELS))
        write_dicom(result, result.images, tmp_path)


def export(folder, labels=LABELS):
    result = measure(folder, Segmentation(labels))
    return result, write_dicom(result, result.images, folder / "out")


@pytest.mark.parametrize(
    "raw",
    [
        {"PatientSex": b"U", "PatientBirthDate": b"00000000", "StudyTime": b"15:10:18", "StudyDate": b"2024.02.29"},
        {
            "PatientWeight": b"71,5",
            "PatientAge": b"old",
            "PatientName": NAME.encode("latin-1") + b"\\Alias",
            "SliceThickness": b"n/a",
            "InstanceNumber": b"x",
        },
        {"StudyID": b"1" * 40, "Manufacturer": b"a\\b" * 40, "ReferringPhysicianName": b"A\\B", "StudyTime": b"?"},
        {"Modality": b"", "LossyImageCompression": b"no", "FrameOfReferenceUID": b"1.02.x", "PatientSex": b"male"},
        {"PixelSpacing": b"5,0\\4,0", "ImageOrientationPatient": b"0.99999999999999999999\\0\\0\\0\\1\\0"},
    ],
)
def test_flaws_in_other_tags_do_not_stop_an_export(tmp_path, raw):
    rewrite(save_dicom(VOXELS, tmp_path), **raw)
    result, paths = export(tmp_path)
    assert np.array_equal(labels_in(paths[0], result.images.scan), LABELS)
    for dataset in map(pydicom.dcmread, paths):
        assert (dataset.PatientName, dataset.StudyDate, dataset.PatientSex) == (NAME, "20240229", "")


def test_cosines_that_differ_in_their_last_digits(tmp_path):
    turns = [0.01, 0.01000001]
    save_dicom(
        VOXELS, tmp_path, ImageOrientationPatient=lambda k: [0.99995, turns[k % 2], 0, -turns[k % 2], 0.99995, 0]
    )
    result, (path, _) = export(tmp_path)
    assert np.array_equal(labels_in(path, result.images.scan), LABELS)
    assert all(frame.DerivationImageSequence for frame in pydicom.dcmread(path).PerFrameFunctionalGroupsSequence)


@pytest.mark.parametrize(
    ("characters", "name"), [(["", "ISO 2022 IR 87"], "Test^Case=試験^例"), (["", "ISO 2022 IR 149"], "Hong^Gil=홍^길")]
)
def test_names_in_iso_2022_are_written_as_utf_8(tmp_path, characters, name):
    save_dicom(VOXELS, tmp_path, SpecificCharacterSet=characters, PatientName=name, StudyDescription=name[-1])
    for path in export(tmp_path)[1]:
        assert name.encode() in path.read_bytes()
        assert pydicom.dcmread(path).StudyDescription == name[-1]


@pytest.mark.parametrize("tag", ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"])
def test_an_export_that_cannot_be_made_names_the_tag(tmp_path, tag):
    rewrite(save_dicom(VOXELS, tmp_path), lambda dataset: dataset.pop(tag))
    with refused("dicom_export", tag):
        export(tmp_path)


def as_slicer_shows(path):
    """QuantitativeReporting's table: columns named after the first group's numbers, and rows filled by position."""
    groups = [
        [item for item in group.ContentSequence if item.ValueType == "NUM"]
        for group in named(pydicom.dcmread(path), "Measurement Group")
    ]
    columns = [item.ConceptNameCodeSequence[0].CodeMeaning for item in groups[0]]
    return [{columns[n]: item.MeasuredValueSequence[0].NumericValue for n, item in enumerate(row)} for row in groups]


def test_slicers_table_shows_each_number_under_its_own_name_and_with_the_status(exported, tmp_path):
    result, spleen_ml = exported[0], pytest.approx(VOXEL_ML * (LABELS == 2).sum())
    liver, spleen = as_slicer_shows(exported[2][1])
    assert (result.status, liver["Needs review (1 = yes)"], spleen) == ("review", 1, {"Volume": spleen_ml})
    assert {"needs review" in column for column in liver if "Probability" in column} == {True}
    cut_off = result.model_copy(
        update={"measurements": result.measurements | {"liver_volume_ml": None}, "status": "ok"}
    )
    (row,) = as_slicer_shows(write_dicom(cut_off, result.images, tmp_path)[1])
    assert row["Spleen volume"] == spleen_ml
    assert not [column for column in row if column == "Volume" or "review" in column]
