import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from read.samples import IDENTIFIERS, ORIGIN, SPACING, STUDY, abdomen, refused, save_dicom, save_enhanced

from merit_staging.data.acquisition import Acquisition
from merit_staging.data.scan import Scan
from merit_staging.read.dicom import frames
from merit_staging.read.scan import read_scan

VOXELS = abdomen()[0][3:9]
T2 = {"EchoTime": 90, "RepetitionTime": 2000}
COMPRESSED = ["compressed_j2k", "compressed_jpeg", "compressed_jpegls", "compressed_rle"]


def offset_of(scan):
    """Test series differ from each other by a constant, so anything else is a mixture."""
    (offset,) = np.unique(scan.voxels - VOXELS)
    return offset


@pytest.mark.parametrize("name", [*COMPRESSED, "ge", "philips", "philips_enhanced", "siemens", "siemens_multiframe"])
def test_vendors_series_match_gdcm(shared_data, name):
    folder = shared_data / "formats/dicom2nifti" / name
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    scan, expected = read_scan(folder), Scan.of(sitk.ReadImage(files if files[1:] else files[0]))
    assert np.allclose(scan.voxels, expected.voxels, rtol=1e-6)
    assert scan.grid.affine == pytest.approx(expected.grid.affine, abs=1e-3)


def test_two_echoes_under_one_uid_are_listed_and_each_is_read_whole(shared_data):
    folder = shared_data / "chaos_mr/dicom/10"
    with refused("series_ambiguous", r"601a \(axial MR T1, 256 x 256 x 50, TE 2.3 ms\); 601b .* TE 4.6 ms"):
        read_scan(folder)
    for series, name in ("601a", "out_phase"), ("601b", "in_phase"):
        scan, expected = read_scan(folder, series), read_scan(shared_data / f"chaos_mr/t1dual/10/{name}.nii.gz")
        assert scan.fingerprint == expected.fingerprint
        assert scan.grid.affine == pytest.approx(expected.grid.affine, abs=1e-3)


def test_shuffled_nested_files_with_copies_and_strays(tmp_path):
    paths = save_dicom(VOXELS, tmp_path / "a/b", InstanceNumber=lambda k: k * 5 % 7)
    paths[2].rename(tmp_path / "moved.DCM")
    shutil.copy(paths[3], tmp_path / "a/copy")
    (tmp_path / "a/b/notes.txt").write_text("seen")
    (tmp_path / "a/b/._twin.dcm").write_bytes(bytes(4096))
    save_dicom(VOXELS[:1], tmp_path / "a/b", 99, SOPClassUID="1.2.840.10008.5.1.4.1.1.7", ImagePositionPatient=None)
    scan = read_scan(tmp_path)
    assert (offset_of(scan), scan.grid.spacing_mm, scan.grid.origin_mm) == (0, SPACING, ORIGIN)
    assert scan.acquisition == Acquisition(series="3", modality="MR", weighting="T1", echo_ms=1.5)


def test_old_files_without_a_preamble(tmp_path):
    for path in save_dicom(VOXELS, tmp_path):
        dataset = pydicom.Dataset(pydicom.dcmread(path))
        pydicom.dcmwrite(path, dataset, implicit_vr=True, little_endian=True)
        assert b"DICM" not in path.read_bytes()[:132]
    assert offset_of(read_scan(tmp_path)) == 0


def test_one_file_stands_for_its_series(tmp_path):
    save_dicom(VOXELS, tmp_path, 3)
    assert offset_of(read_scan(save_dicom(VOXELS + 1, tmp_path, 4)[2])) == 1


def test_of_two_files_with_one_header_the_named_one_is_read(tmp_path):
    dataset = pydicom.dcmread(save_enhanced([VOXELS], tmp_path / "a"))
    dataset.PixelData = (dataset.pixel_array + 1).tobytes()
    dataset.save_as(tmp_path / "b")
    assert [offset_of(read_scan(tmp_path / name)) for name in "aba"] == [0, 1, 0]


def test_series_that_share_a_folder_read_its_headers_once_until_it_changes(tmp_path, monkeypatch):
    series = [save_dicom(VOXELS + n, tmp_path, n + 1) for n in range(3)]
    read, read_header = [], frames.read_header
    monkeypatch.setattr(frames, "read_header", lambda path: read.append(path) or read_header(path))
    assert [offset_of(read_scan(paths[0])) for paths in series] == [0, 1, 2]
    assert len(read) == 18
    series[0][2].write_bytes(series[1][2].read_bytes() + bytes(8))
    with refused("slices_missing"):
        read_scan(series[0][0])


def test_a_read_that_failed_once_is_tried_again(tmp_path, monkeypatch):
    save_dicom(VOXELS, tmp_path)
    with monkeypatch.context() as patched, refused("scan_damaged"):
        patched.setattr(frames, "read_header", lambda path: (tmp_path / "unmounted").read_bytes())
        read_scan(tmp_path)
    assert offset_of(read_scan(tmp_path)) == 0


def test_the_same_bytes_are_read_in_each_files_own_character_set(tmp_path):
    for n, (characters, text) in enumerate([("ISO_IR 100", "ÐÑ"), ("ISO_IR 144", "аб")]):
        save_dicom(VOXELS + n, tmp_path, n + 1, SpecificCharacterSet=characters, SeriesDescription=text, PatientName="")
    assert [offset_of(read_scan(tmp_path, text)) for text in ("ÐÑ", "аб")] == [0, 1]


def test_each_slice_is_rescaled_by_its_own_tags(tmp_path):
    save_dicom(VOXELS, tmp_path, RescaleSlope=lambda k: k + 0.5, RescaleIntercept=-3)
    assert np.array_equal(read_scan(tmp_path).voxels, VOXELS * (np.arange(6) + 0.5)[:, None, None] - 3)


def test_enhanced_frames_are_parted_sorted_and_rescaled(tmp_path):
    path = save_enhanced([VOXELS, VOXELS + 1], tmp_path / "a", slope=lambda k: k + 1)
    with refused("series_ambiguous", "7a .* TE 1.2 ms.*7b"):
        read_scan(path)
    assert np.array_equal(read_scan(path, "7b").voxels, (VOXELS + 1) * np.arange(1, 7)[:, None, None])


@pytest.mark.parametrize(
    "tags",
    [
        lambda n: {"TemporalPositionIdentifier": 9 + n},
        lambda n: {"AcquisitionNumber": 9 + n},
        lambda n: {"TriggerTime": 9000.5 * n},
        lambda n: {"AcquisitionTime": f"10{n}000"},
        lambda n: {"InstanceNumber": lambda k: 1 + k + 6 * n, "AcquisitionNumber": lambda k: k},
        lambda n: {"InstanceNumber": lambda k: 1 + n + 3 * k},
    ],
)
def test_phases_under_one_uid_are_never_interleaved(tmp_path, tags):
    for n in range(3):
        save_dicom(VOXELS + n, tmp_path, **tags(n))
    with refused("series_ambiguous", "3 series"):
        read_scan(tmp_path)
    assert [offset_of(read_scan(tmp_path, name)) for name in ("3a", "3b", "3C")] == [0, 1, 2]


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 5, 6] * 2, [1, 9, 3, 12, 5, 6, 7, 2, 8, 4, 11, 10]])
def test_phases_that_nothing_tells_apart_are_refused(tmp_path, numbers):
    save_dicom(VOXELS, tmp_path, InstanceNumber=numbers.__getitem__)
    save_dicom(VOXELS + 1, tmp_path, InstanceNumber=numbers[6:].__getitem__)
    with refused("slices_repeated"):
        read_scan(tmp_path)


def test_of_one_dixon_acquisition_the_water_image_is_chosen_and_of_two_none(tmp_path):
    for n, kind in enumerate(["IN_PHASE", "OUT_PHASE", "WATER", "FAT"]):
        save_dicom(VOXELS + n, tmp_path, ImageType=["DERIVED", "PRIMARY", "DIXON", kind])
    scan = read_scan(tmp_path)
    assert (offset_of(scan), scan.flags[0].code) == (2, "series_chosen")
    assert offset_of(read_scan(tmp_path, "fat")) == 3
    save_dicom(VOXELS + 4, tmp_path, 4, ImageType=["DERIVED", "PRIMARY", "DIXON", "WATER"])
    with refused("series_ambiguous"):
        read_scan(tmp_path)


def test_a_whole_exam_is_narrowed_only_as_far_as_its_tags_go(tmp_path):
    save_dicom(VOXELS[:3], tmp_path / "1", 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_dicom(VOXELS + 2, tmp_path / "2", 2, **T2)
    save_dicom(VOXELS + 3, tmp_path / "3", 3, SeriesDescription="vibe portal", AcquisitionTime="100000")
    assert offset_of(read_scan(tmp_path)) == 3
    save_dicom(VOXELS + 4, tmp_path / "4", 4, SeriesDescription="vibe 5min", AcquisitionTime="100530")
    with refused("series_ambiguous", r"4 \(axial MR T1 delayed, 76 x 50 x 6, TE 1.5 ms, at 5.5 min\)"):
        read_scan(tmp_path)
    save_dicom(VOXELS + 5, tmp_path / "5", 5, SeriesDescription="vibe_20min")
    assert offset_of(read_scan(tmp_path)) == 5
    assert [offset_of(read_scan(tmp_path, name)) for name in ("2", "PORTAL", f"{STUDY}.4")] == [2, 3, 4]
    with refused("series_unknown"):
        read_scan(tmp_path, "20")


def test_two_patients_are_never_chosen_between_and_never_named(tmp_path):
    folder = tmp_path / "Müller"
    save_dicom(VOXELS, folder, 3)
    save_dicom(VOXELS, folder, 4, PatientID="other", **T2)
    with refused("series_ambiguous", "2 patients") as caught:
        read_scan(folder)
    assert not [word for word in IDENTIFIERS if word in str(caught.value)]


@pytest.mark.parametrize(("lost", "count"), [([2], "1 slice:"), ([1, 2, 4], "3 slices"), ([1, 3, 5], "2 slices")])
def test_missing_slices_are_refused(tmp_path, lost, count):
    paths = save_dicom(VOXELS, tmp_path, MRAcquisitionType="3D")
    for k in lost:
        paths[k].unlink()
    with refused("slices_missing", count):
        read_scan(tmp_path)


def test_a_missing_last_slice_shows_against_the_other_echo(tmp_path):
    save_dicom(VOXELS, tmp_path)[-1].unlink()
    save_dicom(VOXELS + 1, tmp_path, EchoTime=3)
    with refused("slices_missing", "3b"):
        read_scan(tmp_path, "3a")
    assert offset_of(read_scan(tmp_path, "3b")) == 1


def test_thin_slices_with_gaps_are_spaced_by_their_positions(tmp_path):
    save_dicom(VOXELS, tmp_path, SliceThickness=3)
    assert read_scan(tmp_path).grid.spacing_mm == SPACING


@pytest.mark.parametrize(
    ("position", "code"),
    [(lambda k: [0, 0, 8 * k + 2 * (k > 2)], "slices_uneven"), (lambda k: [0, 2 * k, 8 * k], "scan_sheared")],
)
def test_slices_off_one_grid_are_refused(tmp_path, position, code):
    save_dicom(VOXELS, tmp_path, ImagePositionPatient=position)
    with refused(code):
        read_scan(tmp_path)


@pytest.mark.parametrize("kept", [0, 100, 140, 200, 400, 700, 4000, -2])
def test_a_truncated_last_file_is_not_passed_over(tmp_path, kept):
    path = save_dicom(VOXELS, tmp_path)[-1]
    path.write_bytes(path.read_bytes()[:kept])
    with refused("scan_damaged"):
        read_scan(tmp_path)


@pytest.mark.parametrize("name", [*COMPRESSED, "philips_enhanced"])
def test_truncated_compressed_pixels_are_refused(shared_data, tmp_path, name):
    for path in sorted((shared_data / "formats/dicom2nifti" / name).iterdir()):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    (tmp_path / path.name).write_bytes(path.read_bytes()[:-5000])
    with refused("scan_damaged"):
        read_scan(tmp_path)


def test_a_damaged_file_of_another_series_does_no_harm(tmp_path):
    save_dicom(VOXELS, tmp_path / "3")
    save_dicom(VOXELS, tmp_path / "4", 4, **T2)[0].write_bytes(b"")
    assert offset_of(read_scan(tmp_path)) == 0


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (T2, ("MR", "T2")),
        ({"DiffusionBValue": 800.0}, ("MR", "DWI")),
        ({"EchoTime": None}, ("MR", None)),
        ({"Modality": "CT"}, ("CT", None)),
    ],
)
def test_the_tags_tell_what_a_scan_is(tmp_path, tags, expected):
    save_dicom(VOXELS, tmp_path, **tags)
    found = read_scan(tmp_path).acquisition
    assert (found.modality, found.weighting) == expected


def test_too_many_voxels_are_refused_from_the_headers_alone(tmp_path):
    save_dicom(VOXELS, tmp_path, Rows=60000, Columns=60000)
    with refused("scan_too_large"):
        read_scan(tmp_path)
