"""The frames of a volume: its own, the world's, and the one in which a job sees it. Matrices are 4 x 4, in RAS."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import slicer
import vtk

if TYPE_CHECKING:
    import SimpleITK as sitk

Frame: TypeAlias = slicer.vtkMRMLTransformableNode | None  # None is the world
LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # RAS to LPS, and back


def ijkToRas(volume: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def scanIjkToRas(volume: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray:
    """The volume as it lies in the world, as if its transform were hardened.

    A transform that shears or warps is left out: it would take resampling, which blurs the texture that is read.
    """
    own, parent = ijkToRas(volume), volume.GetParentTransformNode()
    if not parent or not parent.IsTransformToWorldLinear():
        return own
    toWorld = vtk.vtkMatrix4x4()
    parent.GetMatrixTransformToWorld(toWorld)
    world = slicer.util.arrayFromVTKMatrix(toWorld) @ own
    axes = world[:3, :3] / np.linalg.norm(world[:3, :3], axis=0)
    return world if np.allclose(axes.T @ axes, np.eye(3), atol=1e-3) else own


def scanToVolume(volume: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray:
    """Takes a job's outputs into the volume's own frame, where they share its transform."""
    return ijkToRas(volume) @ np.linalg.inv(scanIjkToRas(volume))


def asImage(voxels: np.ndarray, volume: slicer.vtkMRMLScalarVolumeNode) -> "sitk.Image":
    """Give voxels of a volume's grid its orientation, so that the library can turn them to the canonical one."""
    import SimpleITK as sitk

    image, axes = sitk.GetImageFromArray(voxels), (LPS @ scanIjkToRas(volume))[:3, :3]
    image.SetDirection((axes / np.linalg.norm(axes, axis=0)).ravel().tolist())
    return image


def between(source: Frame, target: Frame) -> vtk.vtkGeneralTransform:
    transform = vtk.vtkGeneralTransform()
    parents = (node.GetParentTransformNode() if node else None for node in (source, target))
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
    return transform


def carried(points: np.ndarray, source: Frame, target: Frame) -> np.ndarray:
    """Points [n, 3] of one node's frame in another's."""
    return np.array(list(map(between(source, target).TransformPoint, points.tolist())))


def mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def sliceIndexAt(volume: slicer.vtkMRMLScalarVolumeNode, worldPoint: np.ndarray) -> int:
    """The nearest slice along the volume's most axial axis."""
    superior = np.abs(scanIjkToRas(volume)[2, :3]) / np.linalg.norm(scanIjkToRas(volume)[:3, :3], axis=0)
    axis = int(superior.argmax())
    ijk = mapped(np.linalg.inv(ijkToRas(volume)), carried(worldPoint[None], None, volume))[0]
    return int(np.clip(round(ijk[axis]), 0, volume.GetImageData().GetDimensions()[axis] - 1))
