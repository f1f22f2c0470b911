"""A case's folder into the scene, a piece at a time, in place of the volume's earlier result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import slicer
from slicer.i18n import tr as _

from merit_staging.core.progress import Step
from MERITStagingLib.job import Steps
from MERITStagingLib.request import Request
from MERITStagingLib.scene import boxes, display, export, geometry, images, migrate, origin, tables
from MERITStagingLib.scene.case import ROLE, SEGMENTATION, SceneCase, removeNode
from MERITStagingLib.scene.signature import Signature

if TYPE_CHECKING:
    from merit_staging.result import Result

_OPENED_WITH = "MERIT.OpenedWith"


def recall(volume: slicer.vtkMRMLScalarVolumeNode | None) -> SceneCase | None:
    """Return the volume's case, put right after whatever has happened to the scene since it was last looked at."""
    if case := SceneCase.of(volume):
        migrate.upgrade(case)
        if case.hasStraySegmentation():
            case.disownSegmentation()
        case.followVolume()
    return case


def loadResult(request: Request, folder: Path, signature: Signature, toVolume: np.ndarray) -> Steps["Result"]:
    """`signature` and `toVolume` date from when the inputs left the scene: the user may have changed them since."""
    with slicer.util.RenderBlocker():  # or all views are drawn after each piece, which takes longer than the run
        return (yield from _loadPieces(request, folder, signature, toVolume))


def _loadPieces(request: Request, folder: Path, signature: Signature, toVolume: np.ndarray) -> Steps["Result"]:
    from merit_staging.report.wording import is_simulated
    from merit_staging.result import Result

    result = Result.load(folder)
    yield _breath()
    case = recall(request.volume) or SceneCase.create(request)
    case.sign(None)
    case.setFlag("simulated", is_simulated(result))
    case.label(outdated=True)
    request.write(case.record)
    tables.store(case, result)
    tables.chart(case, result)
    pictures = folder / "pictures.json"
    case.keepPictures(pictures.read_text("utf-8") if pictures.exists() else "{}")
    yield _breath()
    yield from _loadSegmentation(case, request, folder / "segmentation.seg.nrrd", toVolume)
    yield _breath()
    if segmentation := case.node(SEGMENTATION):
        images.addSurfaces(segmentation)
    for role in images.overlayTitles():
        yield _breath()
        if (path := folder / f"{role}.nrrd").exists():
            source = images.read(path, "vtkMRMLScalarVolumeNode")
            yield _breath()
            images.placeOverlay(case, role, source, toVolume)
        else:
            case.remove(role)
    for box in [] if result.views else boxes.of(case):
        case.remove(box.GetAttribute(ROLE))
    for view in range(len(result.views)):
        yield _breath()
        boxes.place(case, result, view, toVolume)
    case.seal()
    case.sign(signature)
    case.label(outdated=not case.fits(request))
    return result


def loadCase(scan: Path, name: str, folder: Path, request: Request, further: Sequence[str] = ()) -> Steps[SceneCase]:
    """Load a case that was run outside the scene, with its scan. A mask that it was given becomes the chosen mask.

    The `further` sequences lie beside the scan, as scan1.nrrd and so on.
    """
    from merit_staging.core.records import says_simulated
    from merit_staging.result import Result

    result = Result.load(folder)
    simulated, acquisition = says_simulated(result.flags), result.provenance.acquisition
    paths = {name: scan} | {f"{name} {each}": scan.with_name(f"scan{n}.nrrd") for n, each in enumerate(further, 1)}
    sources = {}
    for title, path in paths.items():
        sources[title] = images.read(path, "vtkMRMLScalarVolumeNode")
        yield _breath()
    titled = _("{name} (simulated)") if simulated else "{name}"
    volume, *others = (images.addScan(source, titled.format(name=title)) for title, source in sources.items())
    for each in (volume, *others):
        each.SetAttribute(export.SIMULATED, "1" if simulated else None)
    for other in others:
        volume.AddNodeReferenceID(_OPENED_WITH, other.GetID())
    volume.SetAttribute(origin.ACQUISITION, acquisition and acquisition.model_dump_json())
    request = replace(request, volume=volume, scans=dict(zip(further, others, strict=True)))
    try:
        yield from loadResult(request, folder, Signature.of(request), geometry.scanToVolume(volume))
    except BaseException:  # also when it is cancelled: half a case is of no use
        if not slicer.mrmlScene.IsClosing():
            close(volume)
        raise
    case = SceneCase.of(volume)
    assert case
    if result.provenance.mask_source in ("mask", "corrected"):
        chooseOwnMask(case)
        case.sign(Signature.of(case.request))
    return case


def chooseOwnMask(case: SceneCase) -> None:
    """Make the case's segmentation the mask of its next run."""
    replace(case.request, segmentation=case.node(SEGMENTATION)).write(case.record)


def close(volume: slicer.vtkMRMLScalarVolumeNode) -> None:
    """Take a volume out of the scene, with its result and the scans that were opened with it."""
    others = [
        volume.GetNthNodeReference(_OPENED_WITH, n) for n in range(volume.GetNumberOfNodeReferences(_OPENED_WITH))
    ]
    with slicer.util.RenderBlocker():
        if case := SceneCase.of(volume):
            display.setVisible(case, False)
            case.delete()
        for each in filter(None, (*others, volume)):
            removeNode(each)


def present(case: SceneCase) -> None:
    """Show the result in the slice views, on the slice that was read."""
    display.showVolume(case.volume)
    if (middle := boxes.middle(case)) is not None:
        display.goTo(case, middle)
    elif segmentation := case.node(SEGMENTATION):
        bounds = np.zeros(6)
        segmentation.GetRASBounds(bounds)
        display.goTo(case, bounds.reshape(3, 2).mean(axis=1))


def _loadSegmentation(case: SceneCase, request: Request, path: Path, toVolume: np.ndarray) -> Steps[None]:
    if request.segmentation and case.node(SEGMENTATION) is request.segmentation:
        return
    source = images.read(path, "vtkMRMLSegmentationNode") if path.exists() else None
    yield _breath()
    if edited := case.editedSegmentation():
        case.release(edited, _("Edited segmentation"))
    if source:
        images.placeSegmentation(case, source.GetSegmentation(), toVolume)
    else:
        case.remove(SEGMENTATION)


def _breath() -> Step:
    return Step(_("Loading the results"), 0.95)
