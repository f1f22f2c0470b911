"""The jobs on a cohort: running it, opening its cases, and writing a reader's decisions back to its folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.files import sha256, version_of
from merit_staging.report.table import read_csv, worklist_order
from MERITStagingLib import install, models, staging
from MERITStagingLib.job import BackgroundJob, Steps, allowingRefusals
from MERITStagingLib.process import merit, worker
from MERITStagingLib.request import Request
from MERITStagingLib.scene import export, load
from MERITStagingLib.scene.case import SEGMENTATION, SceneCase
from MERITStagingLib.scene.signature import drawing

RESULTS, INDEX = "results.csv", "index.html"
_ORIGIN, _SAVED_DRAWING = "origin", "savedDrawing"


def run(table: Path, out: Path, request: Request, columns: Mapping[str, str] | None, **options: Any) -> Steps[None]:
    """Run `merit batch`; `options` are further ones of that command."""
    install.require(install.STAGING)
    options |= {"model": request.model, "segmenter": request.segmenter, "prevalence": request.prevalence}
    yield from allowingRefusals(merit("batch", table, out=out, column=columns, **options))


def worklist(out: Path) -> list[dict[str, str]]:
    """List cases to review, then refused ones, and then the rest by how uncertain the model is."""
    try:
        return sorted(read_csv(out / RESULTS), key=worklist_order)
    except (OSError, ValueError, KeyError) as error:
        cause = _("The folder holds no finished cohort, or its results.csv was changed.")
        raise MeritError("no_batch", cause, _("Run the cohort; cases that are done are kept.")) from error


@dataclass(frozen=True)
class ListedCase:
    """One case of a finished batch. `table` is its cohort, if that has moved; `models` may have made its result."""

    out: Path
    name: str
    table: Path | None = None
    models: tuple[str, ...] = ()

    def folder(self) -> Path:
        row = next((row for row in worklist(self.out) if row["case"] == self.name), None)
        if not row:
            cause = _("The results hold no case {name}.").format(name=self.name)
            raise MeritError("no_such_case", cause, _("Give a name from the worklist."))
        if row["status"] == "refused":
            remedy = _("Then run the cohort again; cases that are done are kept.")
            raise MeritError("case_refused", row["reason"], remedy)
        return self.out / Path(row["folder"]).name

    def inScene(self) -> SceneCase | None:
        """Find the scene's case that was opened from this result, and has not been run anew in the batch since."""
        origin = self.origin()
        opened = (case for case in SceneCase.all() if case.record.GetParameter(_ORIGIN) == origin)
        return next((case for case in opened if load.recall(case.volume)), None)

    def origin(self) -> str:
        return json.dumps([self.name, sha256(self.folder() / "result.json")])


class CaseOpener:
    """Opens a batch's cases. One can be fetched ahead, so that only putting it in the scene is left to do."""

    def __init__(self) -> None:
        self._fetching: dict[object, tuple[BackgroundJob[list[str]], TemporaryDirectory[str]]] = {}

    def fetch(self, listed: ListedCase) -> tuple[BackgroundJob[list[str]], TemporaryDirectory[str]]:
        """Have a worker read the case's scan and copy its result, unless one does so already."""
        folder = listed.folder()
        key = listed, listed.origin(), version_of(folder / "segmentation.seg.nrrd")
        if key not in self._fetching or self._fetching[key][0].error:
            self._drop(key, *list(self._fetching)[:-1])
            copy, sources = staging.jobFolder(), dict.fromkeys([models.DEMO, *listed.models, *models.added()])
            command = worker("open-case", folder, copy.name, *sources, cohort=listed.table)
            self._fetching[key] = BackgroundJob.of(command), copy
        self._fetching[key] = self._fetching.pop(key)  # the one asked for last is the last to be dropped
        return self._fetching[key]

    def open(self, listed: ListedCase) -> Steps[SceneCase]:
        yield from staging.prepare()
        if case := listed.inScene():
            return case
        origin, (job, copy) = listed.origin(), self.fetch(listed)
        (said,) = yield from job.outcome()
        facts, folder = json.loads(said), Path(copy.name)
        request = Request(**facts["request"])
        case = yield from load.loadCase(folder / "scan0.nrrd", listed.name, folder, request, facts["further"])
        case.record.SetParameter(_ORIGIN, origin)
        if node := case.node(SEGMENTATION):
            case.record.SetParameter(_SAVED_DRAWING, drawing(node))
        if facts["corrected"]:  # since the batch ran, so its answer is not this mask's
            load.chooseOwnMask(case)
            case.sign(None)
        return case

    def close(self) -> None:
        self._drop(*self._fetching)

    def _drop(self, *keys: object) -> None:
        for job, copy in filter(None, (self._fetching.pop(key, None) for key in keys)):
            job.cancel()
            copy.cleanup()


def nameOf(case: SceneCase | None) -> str | None:
    """Give the name that a case has in the batch from which it was opened."""
    origin = case.record.GetParameter(_ORIGIN) if case else ""
    return json.loads(origin)[0] if origin.startswith("[") else None


def isCorrected(case: SceneCase) -> bool:
    """Whether the scene holds a mask for the case that its folder in the batch does not."""
    node = case.node(SEGMENTATION)
    return bool(node) and drawing(node) != case.record.GetParameter(_SAVED_DRAWING)


def accept(listed: ListedCase, case: SceneCase) -> None:
    """Accept a case whose result is current, with the mask that the scene shows."""
    from merit_staging.batch import review

    if not isCorrected(case):
        review.accept(listed.out, listed.name)
        return
    node, request = case.node(SEGMENTATION), case.request
    chosen = request.segmentId if request.segmentation is node else None
    if export.findLiver(node, chosen) != export.findLiver(node, None):
        cause = _("The chosen segment is not the one named liver, which the batch would read.")
        raise MeritError("segment_unclear", cause, _("Name it liver, and no other."))
    with staging.jobFolder() as folder:
        review.correct(listed.out, listed.name, export.writeSegmentation(node, Path(folder, "mask.seg.nrrd")))
    case.record.SetParameter(_SAVED_DRAWING, drawing(node))


def reject(listed: ListedCase, reason: str) -> None:
    install.require(install.STAGING)
    from merit_staging.batch import review

    review.reject(listed.out, listed.name, reason)


def reviewedTable(out: Path, table: Path | None) -> Steps[Path]:
    install.require(install.STAGING)
    (path,) = yield worker("reviewed-cohort", out, cohort=table)
    return Path(path)
