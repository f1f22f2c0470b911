"""A small abdomen with known organs, and the files that a hospital might save it as."""

import struct
from contextlib import contextmanager

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from merit_staging.core.errors import MeritError

SPACING = (4.0, 5.0, 8.0)
ORIGIN = (-150.0, -120.0, 30.0)
VOXEL_ML = 0.16
NAME, PATIENT_ID, DATE, DESCRIPTION = "Müller^Zoë", "PX4711", "20240229", "Zebra protocol"
STUDY = "1.2.826.0.1.3680043.8.498.77"
IDENTIFIERS = ("Müller", "Zoë", PATIENT_ID, DATE, "Zebra", STUDY)


def abdomen(seed=0):
    """Voxels and labels as [z, y, x]: the liver on the patient's right, the spleen on the left."""
    z, y, x = np.ogrid[:12, :50, :76]

    def ellipsoid(centre, radii):
        return sum(((axis - c) / r) ** 2 for axis, c, r in zip((z, y, x), centre, radii, strict=True)) < 1

    labels = (ellipsoid((6, 22, 24), (4.5, 13, 17)) + 2 * ellipsoid((5, 30, 58), (3, 7, 7))).astype(np.uint8)
    signal = np.choose(labels, [10 + 190 * ellipsoid((6, 25, 38), (99, 23, 36)), 600, 400])
    return (signal + np.random.default_rng(seed).integers(0, 30, labels.shape)).astype(np.int16), labels


def image_of(array, spacing=SPACING, origin=ORIGIN):
    image = sitk.GetImageFromArray(array, isVector=False)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    return image


def save(image, path, compress=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image_of(image) if isinstance(image, np.ndarray) else image, str(path), compress)
    return path


def patch(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


@contextmanager
def refused(code, saying=""):
    with pytest.raises(MeritError, match=saying or None) as caught:
        yield caught
    assert caught.value.code == code


def _item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def _dataset(pixels, sop_class, number, tags):
    defaults = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": sop_class,
        "SOPInstanceUID": generate_uid(),
        "Modality": "MR",
        "PatientName": NAME,
        "PatientID": PATIENT_ID,
        "StudyDate": DATE,
        "StudyInstanceUID": STUDY,
        "FrameOfReferenceUID": f"{STUDY}.0",
        "SeriesInstanceUID": f"{STUDY}.{number}",
        "SeriesNumber": number,
        "SeriesDescription": DESCRIPTION,
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "PixelData": pixels.astype("<i2").tobytes(),
    }
    dataset = _item(**defaults | tags)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _position(k):
    return [ORIGIN[0], ORIGIN[1], ORIGIN[2] + k * SPACING[2]]


def save_dicom(voxels, folder, number=3, **tags):
    """One file for each slice, under names in no order and without extensions. A tag may be a function of k."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for k, pixels in enumerate(voxels):
        own = {
            "InstanceNumber": k + 1,
            "ImagePositionPatient": _position(k),
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [SPACING[1], SPACING[0]],
            "SliceThickness": SPACING[2],
            "EchoTime": 1.5,
            "RepetitionTime": 4,
        } | {keyword: value(k) if callable(value) else value for keyword, value in tags.items()}
        dataset = _dataset(pixels, MRImageStorage, number, own)
        paths.append(folder / dataset.SOPInstanceUID[-12:])
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def save_enhanced(volumes, path, slope=lambda k: 1):
    """One multi-frame file, from the top down, in which the volumes are echoes that alternate."""
    order = [(k, echo) for k in reversed(range(len(volumes[0]))) for echo in range(len(volumes))]
    shared = _item(
        PlaneOrientationSequence=[_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[_item(PixelSpacing=[SPACING[1], SPACING[0]], SliceThickness=SPACING[2])],
    )
    frames = [
        _item(
            PlanePositionSequence=[_item(ImagePositionPatient=_position(k))],
            MREchoSequence=[_item(EffectiveEchoTime=1.2 * (echo + 1))],
            PixelValueTransformationSequence=[_item(RescaleSlope=slope(k), RescaleIntercept=0)],
        )
        for k, echo in order
    ]
    tags = {
        "NumberOfFrames": len(order),
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.array([volumes[echo][k] for k, echo in order])
    _dataset(pixels, EnhancedMRImageStorage, 7, tags).save_as(path, enforce_file_format=True)
    return path


def rewrite(paths, change=None, **raw):
    """Edit DICOM files. The `raw` tags get these very bytes, whether the standard allows them or not."""
    for path in paths:
        dataset = pydicom.dcmread(path)
        for keyword, value in raw.items():
            value += b" " * (len(value) % 2)
            dataset[keyword] = RawDataElement(Tag(keyword), dictionary_VR(keyword), len(value), value, 0, False, True)
        if change:
            change(dataset)
        dataset.save_as(path)
