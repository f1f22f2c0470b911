"""Files that bend the standard, or store their pixels in an unusual way."""

import base64
import gzip
import io
from importlib.resources import files

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from read.samples import SPACING, refused, rewrite, save_dicom
from read.test_dicom import VOXELS, offset_of

from merit_staging.data.scan import Scan
from merit_staging.read.scan import read_scan

# 60 times 0 to 63 in an 8 x 8 image, as OpenJPH 0.26 encodes it without loss.
HTJ2K = base64.b64decode(
    "/0//UQApQAAAAAAIAAAACAAAAAAAAAAAAAAACAAAAAgAAAAAAAAAAAABDwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB/1wAEyCIkJCQkJCQkJCQkJCQ"
    "iIiI/2QAFwABT3BlbkpQSCBWZXIgMC4yNi4zLv+QAAoAAAAAAFoAAf+TwAAmX/YFB3QAAADAABNAABMAIv4CB3QAGvEDh3QAwAATQAATgAwMAYJ0AG7o"
    "hgDDVADAACogABVgtm3bqnCCdQC++/bt+8BCAey2AP/Z"
)


def compressed(syntax, encode):
    def change(dataset):
        dataset.PixelData = encapsulate([encode(dataset)])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = syntax

    return change


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("value", [b"181,5", b"n/a", b"NaN", b"1e999", b"1\\2", b"\xff\xfe\x01"])
def test_no_value_of_another_tag_makes_a_scan_damaged(tmp_path, value):
    keywords = (
        "RepetitionTime EchoTime FlipAngle InversionTime TriggerTime DiffusionBValue SeriesNumber InstanceNumber "
        "AcquisitionNumber EchoNumbers AcquisitionTime SeriesTime ContrastBolusStartTime ContrastBolusAgent ImageType "
        "ScanningSequence SeriesDescription PatientName PatientID TemporalPositionIndex LossyImageCompression Modality"
    )
    rewrite(save_dicom(VOXELS, tmp_path), **dict.fromkeys(keywords.split(), value))
    assert offset_of(read_scan(tmp_path)) == 0


def test_decimal_commas_are_read_but_an_unreadable_slope_is_damage(tmp_path):
    paths = save_dicom(VOXELS, tmp_path)
    rewrite(paths, RepetitionTime=b"181,5", PixelSpacing=b"5,0\\4,0", RescaleIntercept=b"2,5")
    scan = read_scan(tmp_path)
    assert (offset_of(scan), scan.grid.spacing_mm, scan.acquisition.weighting) == (2.5, SPACING, "T1")
    rewrite(paths, RescaleSlope=b"n/a")
    with refused("scan_damaged"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    "picture",
    [
        {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]},
        {"Rows": 25, "Columns": 152},
        {"ImagePositionPatient": None, "ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]},
    ],
)
def test_a_planning_picture_in_the_series_is_passed_over(tmp_path, picture):
    save_dicom(VOXELS, tmp_path)
    (path,) = save_dicom(VOXELS[:1], tmp_path, **picture)
    for scan in read_scan(tmp_path), read_scan(tmp_path, "3"):
        assert (offset_of(scan), scan.flags) == (0, ())
    if "ImageType" not in picture:
        assert offset_of(read_scan(path)) == 0


def test_three_planes_of_few_slices_are_a_localizer(tmp_path):
    for orientation in [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1]:
        save_dicom(VOXELS[:1], tmp_path, 1, ImageOrientationPatient=orientation)
    save_dicom(VOXELS + 1, tmp_path, 2)
    assert offset_of(read_scan(tmp_path)) == 1


@pytest.mark.parametrize("store", [lambda v: 4095 - v, lambda v: -1 - v, lambda v: v])
def test_monochrome1_gives_the_signal_however_it_was_stored(tmp_path, store):
    signal = VOXELS - VOXELS.min()
    save_dicom(store(signal), tmp_path, PhotometricInterpretation="MONOCHROME1")
    assert np.array_equal(read_scan(tmp_path).voxels, signal)


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
def test_lossy_jpeg_is_read_and_flagged(tmp_path, photometric):
    def encode(dataset):
        file = io.BytesIO()
        pixels = dataset.pixel_array.astype(np.uint8)
        Image.fromarray(255 - pixels if photometric == "MONOCHROME1" else pixels).save(file, "JPEG", quality=95)
        dataset.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0})
        return file.getvalue()

    rewrite(
        save_dicom(VOXELS // 3, tmp_path, PhotometricInterpretation=photometric),
        compressed(uid.JPEGBaseline8Bit, encode),
    )
    scan = read_scan(tmp_path)
    assert np.abs(scan.voxels - VOXELS // 3).mean() < 5
    assert [flag.code for flag in scan.flags] == ["lossy_compression"]


def test_a_scan_that_was_once_lossy_is_flagged(tmp_path):
    save_dicom(VOXELS, tmp_path, LossyImageCompression="01")
    assert [flag.code for flag in read_scan(tmp_path).flags] == ["lossy_compression"]


def test_high_throughput_jpeg_2000_is_read(tmp_path):
    rewrite(
        save_dicom(np.zeros((2, 8, 8)), tmp_path, PixelRepresentation=0), compressed(uid.HTJ2KLossless, lambda _: HTJ2K)
    )
    scan = read_scan(tmp_path)
    assert (scan.voxels[1].ravel().tolist(), scan.flags) == (list(range(0, 3840, 60)), ())


def test_a_compression_without_a_decoder_is_named(tmp_path):
    rewrite(save_dicom(VOXELS, tmp_path), compressed(uid.MPEG2MPML, lambda _: b"film"))
    with refused("scan_format", "MPEG2"):
        read_scan(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_a_mosaic_is_unpacked_as_nibabel_does_or_refused_for_its_true_cause(tmp_path):
    from nibabel.nicom.dicomwrappers import wrapper_from_file

    path = tmp_path / "mosaic"
    path.write_bytes(gzip.decompress((files("nibabel.nicom") / "tests/data/siemens_dwi_1000.dcm.gz").read_bytes()))
    noise = np.random.default_rng(0).integers(0, 999, pydicom.dcmread(path).pixel_array.shape, np.uint16)
    rewrite([path], lambda dataset: dataset.update({"PixelData": noise.tobytes()}))
    wrapper = wrapper_from_file(path)
    image = sitk.GetImageFromArray(wrapper.get_data().T)
    spacing = np.linalg.norm(wrapper.affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((wrapper.affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(wrapper.affine[:3, 3].tolist())
    scan, expected = read_scan(path), Scan.of(image)
    assert np.array_equal(scan.voxels, expected.voxels)
    assert scan.grid.affine == pytest.approx(expected.grid.affine, abs=0.01)
    assert (scan.acquisition.weighting, scan.acquisition.b_value) == ("DWI", 1000)
    rewrite([path], lambda dataset: dataset.remove_private_tags())
    with refused("scan_format", "mosaic"):
        read_scan(path)
