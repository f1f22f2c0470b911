"""What a result was computed from. It goes by content, so it outlasts saving, reopening and undo."""

import json
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from merit_staging.core.errors import MeritError
from MERITStagingLib import models
from MERITStagingLib.request import Request
from MERITStagingLib.scene import export, geometry

_TOLERANCE_MM = 1e-3
_known: dict[tuple[Any, ...], Any] = {}


@dataclass(frozen=True)
class Signature:
    """`content` must be equal and `places` close. A model's checksum is None where its file is not to be found."""

    content: list[Any]
    places: list[float]
    checksums: list[int | None]

    @classmethod
    def of(cls, request: Request) -> "Signature":
        """Leaves out the prevalence, which a result follows without a new run."""
        volume, sources = request.volume, (request.model, request.segmenter)
        content: list[Any] = [*sources, request.sliceIndex, voxelChecksum(volume.GetImageData())]
        places = [*geometry.ijkToRas(volume).flat, *geometry.scanIjkToRas(volume)[:3, :3].flat]
        if node := request.segmentation:
            organs = export.organsUsed(node, export.liverSegment(node, request.segmentId))
            for id_, label in (*organs.items(), *export.couinaudSegments(node).items()):
                checksum, landmarks = _shape(node, id_)
                content += [label, checksum]
                places += geometry.carried(landmarks, node, volume).flat
        if request.sequence or request.scans or request.values:
            scans = sorted(request.scans.items())
            checksums = {name: voxelChecksum(scan.GetImageData()) for name, scan in scans}
            content += [request.sequence, checksums, dict(request.values)]
            places += [number for _, scan in scans for number in geometry.scanIjkToRas(scan)[:3, :3].flat]
        return cls(content, places, [models.describe(source).checksum if source else None for source in sources])

    @classmethod
    def parse(cls, text: str) -> "Signature":
        return cls(**json.loads(text))

    def __str__(self) -> str:
        return json.dumps(asdict(self))

    def fits(self, request: Request) -> bool:
        if not all(scan.GetImageData() for scan in (request.volume, *request.scans.values())):
            return False
        try:
            now = Signature.of(request)
        except MeritError:
            return False
        return (
            now.content == self.content
            and len(now.places) == len(self.places)
            and np.allclose(now.places, self.places, rtol=0, atol=_TOLERANCE_MM)
            and all(new in (old, None) for old, new in zip(self.checksums, now.checksums, strict=True))
        )

    def placedAs(self, volume: slicer.vtkMRMLScalarVolumeNode) -> bool:
        """False once a transform has been hardened on the volume."""
        return np.allclose(geometry.ijkToRas(volume).flat, self.places[:16], rtol=0, atol=_TOLERANCE_MM)


def voxelChecksum(image: vtk.vtkImageData) -> int:
    return _remembered(image, 0, lambda: zlib.crc32(export.voxels(image).data))


def drawing(node: slicer.vtkMRMLSegmentationNode) -> str:
    """Changes when any segment is drawn on, added or removed."""
    return json.dumps([_shape(node, id_)[0] for id_ in node.GetSegmentation().GetSegmentIDs()])


def _shape(node: slicer.vtkMRMLSegmentationNode, segmentId: str) -> tuple[int, np.ndarray]:
    """A checksum of the segment, and points that say where it lies."""
    segment = node.GetSegmentation().GetSegment(segmentId)
    data = segment.GetRepresentation(node.GetSegmentation().GetSourceRepresentationName())
    if not data or not data.GetNumberOfPoints():
        return 0, np.zeros((1, 3))
    if isinstance(data, vtk.vtkImageData):
        return _remembered(data, segment.GetLabelValue(), lambda: _labelmapShape(data, segment.GetLabelValue()))
    points = vtk_to_numpy(data.GetPoints().GetData())
    return len(points), points[:: 1 + len(points) // 64]


def _labelmapShape(labelmap: slicer.vtkOrientedImageData, label: int) -> tuple[int, np.ndarray]:
    """Within the segment's own bounds, because saving crops or pads a label map."""
    inside = export.voxels(labelmap) == label
    inPlane = inside.any(axis=0)
    if not inPlane.any():
        return 0, np.zeros((1, 3))
    spans = [np.flatnonzero(along)[[0, -1]] for along in (inside.any(axis=(1, 2)), inPlane.any(1), inPlane.any(0))]
    checksum = zlib.crc32(np.packbits(inside[tuple(slice(first, last + 1) for first, last in spans)]).data)
    lattice = np.array(list(product(*(np.linspace(first, last, 3) for first, last in reversed(spans)))))
    toRas = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(toRas)
    return checksum, geometry.mapped(slicer.util.arrayFromVTKMatrix(toRas), lattice + labelmap.GetExtent()[::2])


def _remembered(data: vtk.vtkDataObject, label: int, compute: Callable[[], Any]) -> Any:
    key = data.GetAddressAsString(""), data.GetMTime(), label
    if key not in _known:
        if len(_known) > 256:
            _known.clear()
        _known[key] = compute()
    return _known[key]
