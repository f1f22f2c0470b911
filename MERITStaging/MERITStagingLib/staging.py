"""The jobs on one volume."""

import importlib
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import slicer
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.files import atomic
from merit_staging.core.progress import Step
from MERITStagingLib import install, models
from MERITStagingLib.job import BackgroundJob, Steps
from MERITStagingLib.process import worker
from MERITStagingLib.request import Request
from MERITStagingLib.scene import display, export, geometry, load, origin
from MERITStagingLib.scene.case import PICTURES, RESULT, ROLE, SEGMENTATION, SceneCase
from MERITStagingLib.scene.signature import Signature

if TYPE_CHECKING:
    from merit_staging.result import Result

T = TypeVar("T")


def sceneJob(steps: Steps[T], volume: slicer.vtkMRMLNode | None = None) -> BackgroundJob[T]:
    """A job that writes to the scene, and so ends when the scene is closed or its volume is deleted."""
    job, scene = BackgroundJob(steps), slicer.mrmlScene

    def check(*_event: Any) -> None:
        if scene.IsClosing() or (volume and not scene.IsNodePresent(volume)):
            job.cancel()

    tags = [scene.AddObserver(event, check) for event in (scene.StartCloseEvent, scene.NodeRemovedEvent)]

    def forget(_job: BackgroundJob[T]) -> None:
        for tag in tags:
            scene.RemoveObserver(tag)

    job.onFinished.append(forget)
    return job


def jobFolder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="MERIT-", ignore_cleanup_errors=True)


def prepare() -> Steps[None]:
    """Check the packages, and import what the window needs of the library in pieces too small to notice."""
    install.require(install.STAGING)
    for name in ("pydantic", "pydantic.types", "pydantic.main", "merit_staging.report.wording"):
        yield Step(_("Starting"), 0)
        importlib.import_module(name)


def stage(request: Request) -> Steps["Result"]:
    """Stage and measure, or without a model measure alone."""
    try:
        _checkNodes(request)
        yield from prepare()
        with jobFolder() as name:
            signature, toVolume = Signature.of(request), geometry.scanToVolume(request.volume)
            yield from _writeJob(request, Path(name))
            yield worker("run-case", name, span=(0.05, 0.95))
            return (yield from load.loadResult(request, Path(name, "case"), signature, toVolume))
    except Exception:
        if case := SceneCase.of(request.volume):
            case.sign(None)
            case.label(outdated=True)
            display.setVisible(case, display.shownScan() is request.volume)
        raise


def _writeJob(request: Request, folder: Path) -> Steps[None]:
    """Write what the worker's `run-case` reads: the scans, the mask and `job.json`."""
    job: dict[str, Any] = {
        "model": request.model,
        "segmenter": request.segmenter,
        "values": request.values,
        "scans": [],
    }
    job |= {"slice_index": request.sliceIndex, "prevalence": request.prevalence}
    for number, (sequence, volume) in enumerate([(request.sequence, request.volume), *request.scans.items()]):
        yield from export.writeScan(volume, path := folder / f"scan{number}.nrrd")
        stated = {"dicom_file": origin.dicomFile(volume), "acquisition": volume.GetAttribute(origin.ACQUISITION)}
        job["scans"].append({"sequence": sequence, "path": path} | stated)
    if node := request.segmentation:
        labels = yield from export.maskOnGrid(node, export.liverSegment(node, request.segmentId), request.volume)
        job |= {"mask": folder / "mask.nrrd", "segment": "1,2" if labels.max() == 2 else "1"}
        yield from export.writeMask(labels, request.volume, job["mask"])
        job["is_correction"] = node.GetAttribute(ROLE) == SEGMENTATION
        if parts := export.couinaudSegments(node):
            job["parts"] = list(dict.fromkeys(parts.values()))
            numbers = {id_: job["parts"].index(name) + 1 for id_, name in parts.items()}
            labels = yield from export.labelsOnGrid(node, numbers, request.volume)
            yield from export.writeMask(labels, request.volume, folder / "parts.nrrd")
    (folder / "job.json").write_text(json.dumps(job, default=str), encoding="utf-8")


def demo() -> Steps[SceneCase]:
    yield from prepare()
    with jobFolder() as name:
        yield worker("demo", out=name, span=(0, 0.95))
        folder = Path(name)
        return (yield from load.loadCase(folder / "scan.nii.gz", _("Demo patient"), folder, Request(model=models.DEMO)))


def exportReport(case: SceneCase, path: Path) -> Steps[Path]:
    """Render the report from the scene's result and pictures, for the prevalence now assumed."""
    if not case.node(PICTURES):
        cause = _("The report's pictures have been deleted from the scene.")
        raise MeritError("report_missing", cause, _("Run the case again."))
    with jobFolder() as name:
        for role, file in ((PICTURES, "pictures.json"), (RESULT, "result.json")):
            Path(name, file).write_text(case.node(role).GetText(), encoding="utf-8")
        yield Step(_("Writing the report"), 0.2)
        yield worker("report", name)
        with atomic(path) as partial:
            shutil.copyfile(Path(name, "report.html"), partial)
    return path


def exportDicom(case: SceneCase, folder: Path) -> Steps[list[Path]]:
    """Write DICOM SEG and SR, filed under the study that the volume was loaded from. No file is replaced."""
    if not (source := origin.dicomFile(case.volume)) or not case.node(SEGMENTATION):
        cause = _("DICOM exports need a mask, and the DICOM files that the scan was loaded from.")
        raise MeritError("dicom_export", cause, _("Load the series through the DICOM module, and run it again."))
    with jobFolder() as name:
        Path(name, "result.json").write_text(case.node(RESULT).GetText(), encoding="utf-8")
        yield Step(_("Writing DICOM"), 0.2)
        mask = export.writeSegmentation(case.node(SEGMENTATION), Path(name, "mask.seg.nrrd"))
        return list(map(Path, (yield worker("export-dicom", mask, source, folder))))


def card(source: str) -> Steps[str]:
    """A model's card in words, once the whole file has been checked."""
    install.require(install.STAGING)
    yield Step(_("Reading the model"), 0.2)
    return "\n".join((yield worker("card", source)))


def addModel(source: str) -> Steps[str]:
    text = yield from card(source)
    models.add(source)
    return text


def withModel(request: Request, source: str | None) -> Request:
    """A prevalence belongs to one model's classes, and a sequence to its sources."""
    return request if source == request.model else replace(request, model=source, prevalence=None, sequence=None)


def _checkNodes(request: Request) -> None:
    volumes = request.volume, *request.scans.values()
    for volume in volumes:
        _checkVolume(volume, bool(request.model))
    # The Mask menu lists every case's segmentation, and their names do not say whose they are.
    masked = (case.volume for case in SceneCase.all() if case.volume and request.segmentation in case.nodes())
    if len({*map(origin.patient, (*volumes, *masked))} - {0}) > 1:
        cause = _("The scans, or the scan and the mask, are of different patients.")
        raise MeritError("other_patient", cause, _("Choose one patient's."))


def _checkVolume(volume: slicer.vtkMRMLScalarVolumeNode, isStaged: bool) -> None:
    image = volume.GetImageData() if isinstance(volume, slicer.vtkMRMLScalarVolumeNode) else None
    if not image or not image.GetNumberOfPoints() or image.GetNumberOfScalarComponents() != 1:
        raise MeritError("no_scan", _("No scan with one value a voxel is chosen."), _("Load an MRI, and choose it."))
    if volume.IsA("vtkMRMLLabelMapVolumeNode") or volume.GetAttribute(ROLE):
        raise MeritError("no_scan", _("The volume is a label map or an overlay."), _("Choose the MRI itself."))
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    modality = hierarchy.GetItemAttribute(item, "DICOM.Modality") if item else ""
    if isStaged and modality not in ("", "MR"):
        cause = _("The volume's DICOM modality is {modality}, and staging needs MRI.").format(modality=modality)
        raise MeritError("not_mri", cause, _("Choose an MRI, or measure without a model."))
