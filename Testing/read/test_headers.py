"""Headers that disagree with themselves, padding, and what the libraries print. nibabel writes the files."""

import nibabel
import numpy as np
import pytest
from read.samples import SPACING, abdomen, image_of, patch, refused, save
from scipy.spatial.transform import Rotation

from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan

VOXELS, LABELS = abdomen()
RAS = np.array([[-4.0, 0, 0, 150], [0, -5, 0, 120], [0, 0, 8, 30], [0, 0, 0, 1]])
MOVED = RAS + np.outer([14, 0, 0, 0], [0, 0, 0, 1])
PIXDIM = 80


def nifti(path, array, sform=None, qform=None, units="mm"):
    image = nibabel.Nifti1Image(array.T, RAS if sform is None else sform)
    image.set_qform(qform, 0 if qform is None else 1)
    image.set_sform(sform, 0 if sform is None else 2)
    image.header.set_xyzt_units(units)
    image.to_filename(path)
    return path


def flags_of(read):
    return [(flag.code, flag.review) for flag in read.flags]


@pytest.mark.parametrize("seed", range(6))
def test_forms_that_agree_give_nibabels_geometry_and_no_flag(tmp_path, seed):
    affine = RAS.copy()
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() * SPACING * [1, 1, (-1) ** seed]
    scan = read_scan(nifti(tmp_path / "a.nii", VOXELS, affine, affine))
    assert not scan.flags and scan.grid.alternative is None
    steps = np.reshape(scan.grid.direction, (3, 3)) * scan.grid.spacing_mm
    assert steps * [[-1], [-1], [1]] == pytest.approx(affine[:3, :3], abs=1e-4)


def test_a_header_in_metres_is_no_conflict(tmp_path):
    affine = RAS * [[0.001], [0.001], [0.001], [1]]
    scan = read_scan(nifti(tmp_path / "a.nii", VOXELS, affine, affine, "meter"))
    assert not scan.flags and scan.grid.spacing_mm == pytest.approx(SPACING)


@pytest.mark.parametrize("qform", [None, RAS])
@pytest.mark.parametrize(("pixdim", "review"), [((1, 1, 1), False), ((4, 5, 4), True)])
def test_the_sform_overrules_a_stale_pixdim(tmp_path, qform, pixdim, review):
    path = nifti(tmp_path / "a.nii", VOXELS, RAS, qform)
    patch(path, PIXDIM, "<3f", *pixdim)
    scan = read_scan(path)
    assert scan.grid.spacing_mm == pytest.approx(SPACING)
    assert flags_of(scan) == [("header_conflict", review)]


def test_forms_of_which_one_is_mirrored_need_review(tmp_path):
    scan = read_scan(nifti(tmp_path / "a.nii", VOXELS, RAS, RAS * [-1, 1, 1, 1]))
    assert flags_of(scan) == [("header_conflict", True)]


@pytest.mark.parametrize(
    ("scan_forms", "mask_forms"),
    [((MOVED, RAS), (MOVED, None)), ((MOVED, RAS), (None, RAS)), ((MOVED, None), (MOVED, RAS))],
)
def test_a_mask_that_shares_either_form_stays_on_its_voxels(tmp_path, scan_forms, mask_forms):
    scan = read_scan(nifti(tmp_path / "a.nii", VOXELS, *scan_forms))
    mask = read_mask(nifti(tmp_path / "b.nii", LABELS, *mask_forms), scan)
    assert np.array_equal(mask.labels, LABELS) and not scan.flags and not mask.flags


def test_a_mask_that_shares_neither_form_needs_review(tmp_path):
    scan = read_scan(nifti(tmp_path / "a.nii", VOXELS, MOVED, RAS))
    assert ("header_conflict", True) in flags_of(read_mask(image_of(LABELS)[2:, :, :], scan))


def test_itk_prints_no_path(tmp_path, capfd):
    sheared = nifti(tmp_path / "Doe.nii", VOXELS, RAS + np.outer([0, 0, 0.1, 0], [0, 1, 0, 0]))
    assert np.array_equal(read_scan(sheared).voxels, VOXELS)
    header = "ObjectType = Image\nNDims = 3\nDimSize = 4 4 2\nElementType = MET_UCHAR\nElementDataFile = "
    for files in ("LIST\nDoe1.raw\nDoe2.raw\n", "Doe%d.raw 1 2 1\n", "Doe%d.raw\n", "Doe.raw\n"):
        (tmp_path / "Doe.mhd").write_text(header + files)
        with refused("scan_damaged"):
            read_scan(tmp_path / "Doe.mhd")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("value", [-1024, -32768, -100, 100, 4095])
def test_padding_becomes_background(value):
    padded = np.pad(VOXELS, ((0, 0), (9, 0), (0, 4)), constant_values=value)
    scan = read_scan(image_of(padded))
    assert np.array_equal(scan.voxels, np.pad(VOXELS, ((0, 0), (9, 0), (0, 4))))
    assert flags_of(scan) == [("padding", False)] and not scan.is_ct


def test_noise_in_a_scan_of_few_levels_is_no_padding():
    noise = np.random.default_rng(0).normal(0, 7, (2, *VOXELS.shape))
    voxels = np.rint(np.hypot(VOXELS // 100 * 15 + noise[0], noise[1])).astype(np.int16)
    voxels[0, 0, 0] = 16
    scan = read_scan(image_of(voxels))
    assert np.array_equal(scan.voxels, voxels) and not scan.flags


def test_the_air_of_a_ct_is_no_padding_but_zeros_around_it_are():
    ct = np.where(VOXELS < 100, -1024, VOXELS // 3 - 100).astype(np.int16)
    ct[:, 20:24, 50:60] = np.arange(-1000, -600, 10).reshape(4, 10)  # bowel gas
    scan = read_scan(image_of(ct))
    assert np.array_equal(scan.voxels, ct) and scan.is_ct
    assert (read_scan(image_of(np.pad(ct, ((0, 0), (9, 0), (0, 0))))).voxels[:, :9] == -1024).all()


def test_an_array_is_refused_with_a_remedy():
    with refused("scan_format", "ndarray.*SimpleITK"):
        read_scan(VOXELS)
    with refused("mask_format", "ndarray"):
        read_mask(LABELS, read_scan(image_of(VOXELS)))


def test_files_of_a_folder_are_joined_with_a_plus(tmp_path):
    upper = np.arange(12)[:, None, None] >= 6
    for name, part in {"upper": (LABELS == 1) & upper, "lower": (LABELS == 1) & ~upper, "milz": LABELS == 2}.items():
        save(part.astype(np.uint8), tmp_path / f"{name}.nii.gz")
    assert np.array_equal(read_mask(tmp_path, read_scan(image_of(VOXELS)), "upper+lower,milz").labels, LABELS)
