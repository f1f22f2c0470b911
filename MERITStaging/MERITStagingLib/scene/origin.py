"""What the file that a volume came from says of it, and Slicer does not keep."""

import gzip
import zlib
from pathlib import Path

import slicer

ACQUISITION = "MERIT.Acquisition"  # as the batch read it, on a volume that was opened from one
_DICOM_MARK, _NIFTI_DESCRIPTION = slice(128, 132), slice(148, 228)


def dicomFile(volume: slicer.vtkMRMLScalarVolumeNode) -> Path | None:
    """One file of its series, if it was loaded from the DICOM database or from DICOM files that are still there."""
    database = getattr(slicer, "dicomDatabase", None)
    instances = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    if database and instances and (name := database.fileForInstance(instances[0])):
        return Path(name)
    return Path(_fileName(volume)) if _header(volume)[_DICOM_MARK] == b"DICM" else None


def patient(volume: slicer.vtkMRMLScalarVolumeNode) -> int:
    """Find the volume's patient in the subject hierarchy, as DICOM loading files it; 0 where there is none."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    return item and hierarchy.GetItemAncestorAtLevel(item, "Patient")


def title(volume: slicer.vtkMRMLScalarVolumeNode) -> str:
    """Name a scan for the screen alone. A DICOM series has the same name in every patient, so the patient's leads."""
    hierarchy, item = slicer.mrmlScene.GetSubjectHierarchyNode(), patient(volume)
    return f"{hierarchy.GetItemName(item)}: {volume.GetName()}" if item else volume.GetName()


def saysSimulated(volume: slicer.vtkMRMLScalarVolumeNode) -> bool:
    """As the scans of `merit simulate` do."""
    return _header(volume)[_NIFTI_DESCRIPTION].lower().startswith(b"simulated")


def _fileName(volume: slicer.vtkMRMLScalarVolumeNode) -> str:
    storage = volume.GetStorageNode()
    return (storage and storage.GetFullNameFromFileName()) or ""


def _header(volume: slicer.vtkMRMLScalarVolumeNode) -> bytes:
    name = _fileName(volume)
    try:
        with gzip.open(name) if name.endswith(".gz") else Path(name).open("rb") as file:
            return file.read(_NIFTI_DESCRIPTION.stop)
    except (OSError, EOFError, zlib.error):
        return b""
