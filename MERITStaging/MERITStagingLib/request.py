"""What to run on one patient, as kept in the module's settings and beside each result."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import slicer

from MERITStagingLib import models

_NODES = ("volume", "segmentation")
_VALUES = ("model", "segmentId", "segmenter", "sliceIndex", "prevalence", "sequence", "values")


@dataclass(frozen=True)
class Request:
    """`model` and `segmenter` are model sources. Where a field is None, the library chooses, or does without.

    The results are drawn on `volume`, whose `sequence` is the model's main one unless another is named. `scans` holds
    the patient's further sequences, and `values` its blood values and the like, as typed.
    """

    volume: slicer.vtkMRMLScalarVolumeNode = None
    model: str | None = None
    segmentation: slicer.vtkMRMLSegmentationNode | None = None
    segmentId: str | None = None
    segmenter: str | None = None
    sliceIndex: int | None = None
    prevalence: list[float] | None = None
    sequence: str | None = None
    scans: Mapping[str, slicer.vtkMRMLScalarVolumeNode] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, node: slicer.vtkMRMLScriptedModuleNode) -> "Request":
        stored = node.GetParameter("request")
        values: dict[str, Any] = json.loads(stored) if stored else {"model": models.default()}
        scans = {name: node.GetNodeReference(f"scan{n}") for n, name in enumerate(values.pop("scans", ()))}
        present = {name: scan for name, scan in scans.items() if scan}
        return cls(**values, **{role: node.GetNodeReference(role) for role in _NODES}, scans=present)

    def write(self, node: slicer.vtkMRMLScriptedModuleNode) -> None:
        modifying = node.StartModify()
        values = {name: getattr(self, name) for name in _VALUES}
        node.SetParameter("request", json.dumps(values | {"scans": list(self.scans)}))
        chosen = {role: getattr(self, role) for role in _NODES}
        for role, each in (chosen | {f"scan{n}": scan for n, scan in enumerate(self.scans.values())}).items():
            node.SetNodeReferenceID(role, each.GetID() if each else None)
        node.Modified()
        node.EndModify(modifying)
