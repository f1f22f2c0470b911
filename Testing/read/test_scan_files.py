import gzip
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from read.samples import ORIGIN, SPACING, abdomen, image_of, patch, refused, save, save_dicom

from merit_staging.data.scan import Scan
from merit_staging.read import itk_paths
from merit_staging.read.scan import read_scan

VOXELS, _ = abdomen()
FILES = [("a.nii", False), ("a.nii.gz", True)] + [
    (f"a.{end}", z) for end in ("nrrd", "mha", "mhd") for z in (False, True)
]
DIM, SCALE, QFORM_CODE, SROW = 40, 112, 252, 280  # offsets in a NIfTI header


def codes(scan):
    return [flag.code for flag in scan.flags]


@pytest.mark.parametrize(("name", "compress"), FILES)
def test_every_format_gives_the_same_scan(tmp_path, name, compress):
    scan = read_scan(save(VOXELS, tmp_path / "肝臓 é" / name, compress))
    assert scan.voxels.dtype == np.float32
    assert np.array_equal(scan.voxels, VOXELS)
    assert (scan.grid.spacing_mm, scan.grid.origin_mm, scan.flags) == (SPACING, ORIGIN, ())


@pytest.mark.parametrize(("name", "compress"), FILES)
@pytest.mark.parametrize("kept", [0, 0.001, 0.6, 0.999])
def test_a_truncated_file_is_never_read_as_zeros(tmp_path, capfd, name, compress, kept):
    path = save(VOXELS, tmp_path / name, compress)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    data.write_bytes(data.read_bytes()[: int(kept * data.stat().st_size)])
    with refused("scan_damaged", "truncated"):
        read_scan(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_changed_byte_in_compressed_voxels_is_noticed(tmp_path, name):
    path = save(VOXELS, tmp_path / name, True)
    middle = path.stat().st_size // 2
    patch(path, middle, "B", path.read_bytes()[middle] ^ 1)
    with refused("scan_damaged"):
        read_scan(path)


def test_a_sound_gzip_of_a_truncated_nifti_is_refused(tmp_path):
    (tmp_path / "b.nii.gz").write_bytes(gzip.compress(save(VOXELS, tmp_path / "a.nii").read_bytes()[:-2]))
    with refused("scan_damaged"):
        read_scan(tmp_path / "b.nii.gz")


@pytest.mark.parametrize("file", ["肝.nrrd", "a.mhd", "a.nhdr"])
def test_a_name_that_itk_cannot_open_on_windows_is_read_through_a_copy(tmp_path, monkeypatch, file):
    monkeypatch.setattr(itk_paths, "_ENCODING", "ascii")
    path = save(VOXELS, tmp_path / "Jürgen" / file)
    with itk_paths.readable(path) as name:
        assert name.isascii()
    assert np.array_equal(read_scan(path).voxels, VOXELS)


@given(st.permutations(["LR", "PA", "SI"]), st.tuples(*[st.booleans()] * 3))
def test_any_order_of_axes_gives_the_same_voxels_in_the_same_places(axes, flips):
    turned = sitk.DICOMOrient(image_of(VOXELS), "".join(pair[flip] for pair, flip in zip(axes, flips, strict=True)))
    scan = read_scan(turned)
    assert np.array_equal(scan.voxels, VOXELS)
    assert scan.grid.affine @ [0, 0, 0, 1] == pytest.approx(ORIGIN)


def test_an_oblique_coronal_nifti_keeps_its_geometry(tmp_path):
    image = sitk.DICOMOrient(image_of(VOXELS), "LIP")
    tilt = np.reshape(sitk.Euler3DTransform((0, 0, 0), 0.2, 0.1, -0.15).GetMatrix(), (3, 3))
    image.SetDirection((tilt @ np.reshape(image.GetDirection(), (3, 3))).ravel())
    scan = read_scan(save(image, tmp_path / "a.nii.gz"))
    assert np.array_equal(scan.voxels, VOXELS)
    assert scan.grid.affine == pytest.approx(Scan.of(image).grid.affine, abs=1e-3)


@pytest.mark.parametrize("qform_code", [0, 1])
def test_slight_shear_is_squared_up_and_real_shear_refused(tmp_path, qform_code):
    path = save(VOXELS, tmp_path / "a.nii")
    patch(path, QFORM_CODE, "<h", qform_code)
    patch(path, SROW + 8, "<f", 0.04)  # 0.3 degrees
    scan = read_scan(path)
    assert np.array_equal(scan.voxels, VOXELS)
    assert scan.grid.direction == pytest.approx(np.eye(3).ravel(), abs=0.01)
    assert scan.grid.spacing_mm == pytest.approx(SPACING, rel=1e-3)
    patch(path, SROW + 8, "<f", 2.0)
    with refused("scan_sheared", "14.0 degrees"):
        read_scan(path)


def test_a_nifti_without_orientation_needs_review(tmp_path):
    path = save(VOXELS, tmp_path / "a.nii")
    patch(path, QFORM_CODE, "<hh", 0, 0)
    assert [(flag.code, flag.review) for flag in read_scan(path).flags] == [("orientation_unknown", True)]


def test_a_nrrd_without_directions_needs_review(tmp_path):
    header = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 76 50 12\nendian: little\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + VOXELS.astype("<i2").tobytes())
    assert codes(read_scan(tmp_path / "a.nrrd")) == ["orientation_unknown"]


def test_scaled_integers_are_scaled(tmp_path):
    path = save(VOXELS, tmp_path / "a.nii")
    patch(path, SCALE, "<ff", 2.5, -10)
    assert np.array_equal(read_scan(path).voxels, VOXELS * 2.5 - 10)


def test_a_big_endian_nifti(tmp_path):
    path = save(VOXELS, tmp_path / "a.nii")
    fields = "i4,S28,i4,i2,S2,(8,)i2,(3,)f4,(4,)i2,(11,)f4,i2,S2,(4,)f4,(2,)i4,S104,(2,)i2,(18,)f4,S24"
    header = np.frombuffer(path.read_bytes()[:352], fields)
    path.write_bytes(header.byteswap().tobytes() + VOXELS.astype(">i2").tobytes())
    assert np.array_equal(read_scan(path).voxels, VOXELS)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_nans_become_background_and_are_counted(tmp_path, name):
    voxels = VOXELS.astype(np.float32)
    voxels[0, 0, :3] = np.nan, np.inf, -np.inf
    scan = read_scan(save(voxels, tmp_path / name))
    assert scan.voxels[0, 0, :4].tolist() == [0, 0, 0, VOXELS[0, 0, 3]]
    assert scan.flags[0].message.startswith("3 voxels")


def test_an_image_in_memory_is_copied_and_left_alone():
    image = image_of(np.where(VOXELS > 620, np.nan, VOXELS).astype(np.float32))
    assert np.isfinite(read_scan(image).voxels).all()
    assert np.isnan(sitk.GetArrayViewFromImage(image)).any()


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_scan_is_refused(value):
    with refused("scan_blank"):
        read_scan(image_of(np.full(VOXELS.shape, value, np.float32)))


@pytest.mark.parametrize(
    ("join", "name"),
    [(sitk.JoinSeries, "a.nii.gz"), (sitk.JoinSeries, "a.nrrd"), (sitk.Compose, "a.nrrd"), (sitk.Compose, "a.nii")],
)
def test_a_4d_file_needs_a_choice(tmp_path, join, name):
    path = save(join([image_of(VOXELS + n) for n in range(4)]), tmp_path / name)
    for series in (None, "0", "5", "late"):
        with refused("series_ambiguous", "--series 1 to 4"):
            read_scan(path, series)
    scan = read_scan(path, "3")
    assert np.array_equal(scan.voxels, VOXELS + 2)
    assert scan.grid.spacing_mm == SPACING


def test_a_4d_file_of_one_volume_needs_none(tmp_path):
    assert np.array_equal(read_scan(save(sitk.JoinSeries([image_of(VOXELS)]), tmp_path / "a.nii")).voxels, VOXELS)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("index", [6, slice(6, 7)])
def test_2d_images_and_volumes_one_slice_thick_are_axial_slices(tmp_path, name, index):
    scan = read_scan(save(image_of(VOXELS)[:, :, index], tmp_path / name))
    assert np.array_equal(scan.voxels, VOXELS[6:7])
    assert scan.spacing_mm[1:] == (5, 4)


def test_a_real_2d_file(shared_data):
    assert read_scan(shared_data / "mri_t1fs_slices_2d/amos_0507_z31/image.nii.gz").voxels.shape == (1, 290, 320)


def test_a_lone_coronal_slice_is_refused():
    with refused("scan_not_axial"):
        read_scan(image_of(VOXELS)[:, 20:21, :])


def test_too_many_voxels_are_refused_from_the_header_alone(tmp_path):
    nifti = save(VOXELS, tmp_path / "a.nii")
    patch(nifti, DIM, "<4h", 3, 30000, 30000, 30000)
    series = save(VOXELS, tmp_path / "b.nii")
    patch(series, DIM, "<5h", 4, 512, 512, 300, 300)
    nrrd = tmp_path / "a.nrrd"
    nrrd.write_text("NRRD0004\ntype: float\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: gzip\n\nx")
    for path in (nifti, series, nrrd):
        with refused("scan_too_large", "200,000,000"):
            read_scan(path)


@pytest.mark.parametrize("spacing", [(0.004, 0.005, 0.008), (400, 500, 800)])
def test_a_voxel_size_in_other_units_is_refused(spacing):
    with refused("scan_spacing", "millimetres"):
        read_scan(image_of(VOXELS, spacing))


def test_what_is_no_scan_is_named_as_such(tmp_path):
    with refused("scan_missing"):
        read_scan(tmp_path / "a.nii")
    with refused("scan_format", "No DICOM"):
        read_scan(tmp_path)
    with refused("scan_format", "geometry"):
        read_scan(save(sitk.GetImageFromArray(VOXELS[6].astype(np.uint8)), tmp_path / "a.png"))


def test_a_simulated_scan_says_so(tmp_path):
    image = image_of(VOXELS)
    image.SetMetaData("ITK_FileNotes", "simulated patient")
    assert codes(read_scan(save(image, tmp_path / "a.nii.gz"))) == ["simulated_scan"]


def test_a_nifti_case_needs_neither_pydicom_nor_pandas(tmp_path):
    script = (
        "import sys, merit_staging.read.case as case, merit_staging.batch.worklist; case.read_scan(sys.argv[1]);"
        "print(sorted({'pydicom', 'pandas', 'openpyxl', 'highdicom'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, save(VOXELS, tmp_path / "a.nii.gz")]
    assert subprocess.check_output(command, text=True).strip() == "[]"


def test_a_folder_with_one_image_file_and_no_dicom_stands_for_it(tmp_path):
    save(VOXELS, tmp_path / "a.nii")
    (tmp_path / "notes.txt").write_text("x")
    assert np.array_equal(read_scan(tmp_path).voxels, VOXELS)
    save(VOXELS, tmp_path / "b.nii")
    with refused("scan_format"):
        read_scan(tmp_path)
    (tmp_path / "b.nii").unlink()
    save_dicom(VOXELS[:2], tmp_path / "series")
    assert len(read_scan(tmp_path).voxels) == 2
