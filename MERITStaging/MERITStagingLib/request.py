"""What to run on one volume, as kept in the module's settings and beside each result."""

import json
from dataclasses import dataclass

import slicer

from MERITStagingLib import models

_NODES = ("volume", "segmentation")
_VALUES = ("model", "segmentId", "segmenter", "sliceIndex", "prevalence")


@dataclass(frozen=True)
class Request:
    """`model` and `segmenter` are model sources. Where a field is None, the library chooses, or does without."""

    volume: slicer.vtkMRMLScalarVolumeNode = None
    model: str | None = None
    segmentation: slicer.vtkMRMLSegmentationNode | None = None
    segmentId: str | None = None
    segmenter: str | None = None
    sliceIndex: int | None = None
    prevalence: list[float] | None = None

    @classmethod
    def read(cls, node: slicer.vtkMRMLScriptedModuleNode) -> "Request":
        stored = node.GetParameter("request")
        values = json.loads(stored) if stored else {"model": models.default()}
        return cls(**values, **{role: node.GetNodeReference(role) for role in _NODES})

    def write(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        modifying = node.StartModify()
        node.SetParameter("request", json.dumps({name: getattr(self, name) for name in _VALUES}))
        for role in _NODES:
            chosen = getattr(self, role)
            node.SetNodeReferenceID(role, chosen.GetID() if chosen else None)
        node.Modified()
        node.EndModify(modifying)
