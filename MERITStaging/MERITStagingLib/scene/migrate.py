"""Bring a case from a scene of an earlier release up to date. No other file of the panel knows of format 1."""

import json

import numpy as np
import slicer

from MERITStagingLib import install
from MERITStagingLib.scene import export, geometry
from MERITStagingLib.scene.case import SEGMENTATION, SceneCase


def upgrade(case: SceneCase) -> None:
    """Seal a format-1 case if its result proves to be its scan's, and withdraw it otherwise.

    All cases had nodes of the same names, so saving a scene as loose files may have left it another patient's.
    """
    if case.record.GetParameter("format"):
        return
    install.require(install.STAGING)
    from merit_staging.core import migrate_folders

    if report := case.node("report"):
        case.keepPictures(json.dumps(migrate_folders.pictures(report.GetText())))
        case.remove("report")
    isOwn = case.result is not None and case.result.provenance.scan_fingerprint == _fingerprint(case.volume)
    if case.editedSegmentation() and (not isOwn or _sharesItsFile(case.node(SEGMENTATION))):
        case.disownSegmentation()
    elif not isOwn:
        case.sign(None)
    case.markSegments()
    case.seal()
    case.label(case.flag("outdated"))


def _fingerprint(volume: slicer.vtkMRMLScalarVolumeNode) -> str | None:
    """Hash the voxels as format 1 did: in canonical orientation, with the lowest value where there is no number."""
    from merit_staging.data.scan import Scan

    if not volume.GetImageData():
        return None
    voxels = export.voxels(volume.GetImageData()).astype(np.float32)
    missing = ~np.isfinite(voxels)
    voxels[missing] = 0
    voxels[missing] = voxels.min()
    return Scan.of(geometry.asImage(voxels, volume)).fingerprint


def _sharesItsFile(node: slicer.vtkMRMLSegmentationNode) -> bool:
    files = [storage.GetFileName() for storage in slicer.util.getNodesByClass("vtkMRMLSegmentationStorageNode")]
    own = node.GetStorageNode() and node.GetStorageNode().GetFileName()
    return bool(own) and files.count(own) > 1
