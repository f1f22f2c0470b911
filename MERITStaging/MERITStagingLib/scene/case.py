"""One volume's result in the scene: its nodes, their folder, and whether it still fits the inputs."""

import json
import uuid
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

import slicer
import vtk
from slicer.i18n import tr as _

from MERITStagingLib.request import Request
from MERITStagingLib.scene.signature import Signature, drawing, voxelChecksum

if TYPE_CHECKING:
    from merit_staging.result import Result

ROLE = "MERIT.Role"
RESULT, PICTURES, SEGMENTATION = "result", "pictures", "segmentation"
_CASE, _LABEL, _OUTPUT = "MERIT.Case", "MERIT.Label", "output"


class SceneCase:
    """One volume's result. Its state lies in `record`, a hidden node, which is saved in the scene's own file.

    The other nodes are saved to files that are named after them. So their names hold the case's own mark, and the
    record holds a checksum of each: a file that another case's has replaced is noticed. Names never include the
    volume's, which may be a patient's.
    """

    def __init__(self, record: slicer.vtkMRMLScriptedModuleNode) -> None:
        self.record = record

    @classmethod
    def all(cls) -> list["SceneCase"]:
        records = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
        return [cls(record) for record in records if record.GetAttribute(_CASE)]

    @classmethod
    def of(cls, volume: slicer.vtkMRMLScalarVolumeNode | None) -> "SceneCase | None":
        return next((case for case in cls.all() if volume and case.volume is volume), None)

    @classmethod
    def create(cls, request: Request) -> "SceneCase":
        record = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", "MERIT case")
        record.SetAttribute(_CASE, uuid.uuid4().hex)
        request.write(record)
        case = cls(record)
        case.seal()
        return case

    @property
    def volume(self) -> slicer.vtkMRMLScalarVolumeNode:
        return self.record.GetNodeReference("volume")

    @property
    def request(self) -> Request:
        return Request.read(self.record)

    @property
    def result(self) -> "Result | None":
        node = self.node(RESULT)
        return _parsed(node.GetText()) if node else None

    def flag(self, name: str) -> bool:
        return self.record.GetParameter(name) == "1"

    def setFlag(self, name: str, value: bool) -> None:
        self.record.SetParameter(name, "1" if value else "0")

    def nodes(self) -> Iterator[slicer.vtkMRMLNode]:
        count = self.record.GetNumberOfNodeReferences(_OUTPUT)
        return filter(None, [self.record.GetNthNodeReference(_OUTPUT, index) for index in range(count)])

    def node(self, role: str) -> slicer.vtkMRMLNode:
        """None where there is none, as in all of MRML."""
        return next((node for node in self.nodes() if node.GetAttribute(ROLE) == role), None)

    def ensure(self, role: str, className: str, label: str) -> slicer.vtkMRMLNode:
        """The node in this role, made if need be. Later runs fill the same node."""
        node = self.node(role)
        if not node:
            node = slicer.mrmlScene.AddNewNodeByClass(className, label)
            node.SetAttribute(ROLE, role)
            node.SetHideFromEditors(False)
            self.record.AddNodeReferenceID(_OUTPUT, node.GetID())
            _hierarchy().CreateItem(self._folder(), node)
        node.SetAttribute(_LABEL, label)
        self._rename(node)
        if node.IsA("vtkMRMLTransformableNode"):
            node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
            self.record.SetNodeReferenceID("transform", self.volume.GetTransformNodeID())
        return node

    def keepPictures(self, text: str) -> None:
        """Keep the text of `pictures.json`, from which the report is rendered for whatever prevalence is assumed."""
        self.ensure(PICTURES, "vtkMRMLTextNode", _("MERIT report pictures")).SetText(text)

    def remove(self, role: str) -> None:
        if node := self.node(role):
            removeNode(node)

    def delete(self) -> None:
        """Remove the result's nodes, their folder and the record. What else the user has put in the folder stays."""
        for node in list(self.nodes()):
            removeNode(node)
        if not _hierarchy().GetNumberOfItemChildren(self._folder()):
            _hierarchy().RemoveItem(self._folder())
        slicer.mrmlScene.RemoveNode(self.record)

    def release(self, node: slicer.vtkMRMLNode, label: str) -> None:
        """Leave a node to the user: no later run touches it."""
        kept = [other.GetID() for other in self.nodes() if other is not node]
        self.record.RemoveNodeReferenceIDs(_OUTPUT)
        for id_ in kept:
            self.record.AddNodeReferenceID(_OUTPUT, id_)
        node.RemoveAttribute(ROLE)
        node.SetName(slicer.mrmlScene.GenerateUniqueName(self._named(label, outdated=False)))
        _hierarchy().CreateItem(_hierarchy().GetItemParent(self._folder()), node)

    def editedSegmentation(self) -> slicer.vtkMRMLSegmentationNode | None:
        """The result's segmentation, if the user has drawn on it."""
        node = self.node(SEGMENTATION)
        return node if node and drawing(node) != self.record.GetParameter("drawing") else None

    def markSegments(self) -> None:
        """Write the case's ID into its segments. Unlike a checksum, it outlasts the user's corrections."""
        for segment in self._segments():
            segment.SetTag(_CASE, self._id)

    def hasStraySegmentation(self) -> bool:
        """Whether the segmentation was read from a file that another case's had replaced."""
        mark = vtk.reference("")
        marks = {str(mark) for segment in self._segments() if segment.GetTag(_CASE, mark)}
        return bool(marks) and self._id not in marks

    def disownSegmentation(self) -> None:
        """Withdraw the result, and leave its segmentation to the user, hidden and chosen nowhere."""
        node = self.node(SEGMENTATION)
        self.sign(None)
        self.release(node, _("Segmentation that may be another scan's"))
        node.SetDisplayVisibility(False)
        for holder in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode"):
            if holder.GetNodeReference("segmentation") is node:
                holder.SetNodeReferenceID("segmentation", None)

    def fits(self, request: Request) -> bool:
        """Whether the result is this case's own, and what `request` would give. A correction must have been used."""
        signature, sealed = self._signature(), json.loads(self.record.GetParameter("seal"))
        return bool(
            signature
            and self.node(RESULT)
            and self._checksums().items() <= sealed.items()
            and self.editedSegmentation() in (None, request.segmentation)
            and signature.fits(request)
        )

    def seal(self) -> None:
        """Take the result's texts and overlays, as they are now, for the case's own."""
        self.record.SetParameter("format", "2")
        self.record.SetParameter("seal", json.dumps(self._checksums()))

    def sign(self, signature: Signature | None) -> None:
        """None marks a result that is incomplete, or that a failed run has withdrawn."""
        self.record.SetParameter("signature", str(signature or ""))

    def label(self, outdated: bool) -> None:
        """Say in every name whether the result is simulated, and whether it is outdated."""
        self.setFlag("outdated", outdated)
        _hierarchy().SetItemName(self._folder(), self._named(_("MERIT results")))
        for node in self.nodes():
            self._rename(node)

    def followVolume(self) -> None:
        """Keep the results on the volume when it is given another transform."""
        signature = self._signature()
        before, now = self.record.GetNodeReferenceID("transform"), self.volume.GetTransformNodeID()
        if before == now or not signature or not signature.placedAs(self.volume):
            return
        for node in self.nodes():
            if node.IsA("vtkMRMLTransformableNode") and node.GetTransformNodeID() == before:
                node.SetAndObserveTransformNodeID(now)
        self.record.SetNodeReferenceID("transform", now)

    @property
    def _id(self) -> str:
        return self.record.GetAttribute(_CASE)

    def _segments(self) -> list[slicer.vtkSegment]:
        segmentation = self.node(SEGMENTATION) and self.node(SEGMENTATION).GetSegmentation()
        return list(map(segmentation.GetSegment, segmentation.GetSegmentIDs())) if segmentation else []

    def _checksums(self) -> dict[str, int]:
        checksums = {}
        for node in self.nodes():
            if node.IsA("vtkMRMLTextNode"):  # saving may change its line ends
                checksums[node.GetAttribute(ROLE)] = zlib.crc32(node.GetText().encode().translate(None, b"\r\n"))
            elif node.IsA("vtkMRMLVolumeNode") and node.GetImageData():
                checksums[node.GetAttribute(ROLE)] = voxelChecksum(node.GetImageData())
        return checksums

    def _rename(self, node: slicer.vtkMRMLNode) -> None:
        label = node.GetAttribute(_LABEL)
        if node.IsA("vtkMRMLPlotSeriesNode"):  # its name is its line in the legend; the chart's title says the rest
            node.SetName(label)
        else:
            node.SetName(self._named(label, outdated=node.GetAttribute(ROLE) != SEGMENTATION))
        if node.IsA("vtkMRMLPlotChartNode"):
            node.SetTitle(node.GetName())

    def _signature(self) -> Signature | None:
        text = self.record.GetParameter("signature")
        return Signature.parse(text) if text else None

    def _named(self, label: str, outdated: bool = True) -> str:
        notes = [_("simulated")] * self.flag("simulated") + [_("outdated")] * (outdated and self.flag("outdated"))
        return f"{label} {self._id[:6]}" + f" ({', '.join(notes)})" * bool(notes)

    def _folder(self) -> int:
        hierarchy, uid = _hierarchy(), self._id
        folder = hierarchy.GetItemByUID(_CASE, uid)
        if not folder:
            item = hierarchy.GetItemByDataNode(self.volume)
            study = hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID()
            folder = hierarchy.CreateFolderItem(study, _("MERIT results"))
            hierarchy.SetItemUID(folder, _CASE, uid)
            hierarchy.SetItemExpanded(folder, False)
        return folder


def removeNode(node: slicer.vtkMRMLNode) -> None:
    """Remove a node with its display nodes, among which is a legend."""
    count = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
    displays = [node.GetNthDisplayNode(index) for index in range(count)]
    if item := _hierarchy().GetItemByDataNode(node):
        _hierarchy().RemoveItem(item, False, False)
    for each in (node, *displays):
        if each and slicer.mrmlScene.IsNodePresent(each):
            slicer.mrmlScene.RemoveNode(each)


def _hierarchy() -> slicer.vtkMRMLSubjectHierarchyNode:
    return slicer.mrmlScene.GetSubjectHierarchyNode()


@lru_cache(maxsize=4)
def _parsed(text: str) -> "Result":
    from merit_staging.result import Result

    return Result.parse(text)
