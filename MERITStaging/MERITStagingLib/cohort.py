"""The jobs on a cohort: running it, and opening one of its cases."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.report.table import read_csv, worklist_order
from MERITStagingLib import install, models, staging
from MERITStagingLib.job import Steps, allowingRefusals
from MERITStagingLib.process import merit, worker
from MERITStagingLib.request import Request
from MERITStagingLib.scene import load
from MERITStagingLib.scene.case import SceneCase

RESULTS, INDEX = "results.csv", "index.html"


def run(table: Path, out: Path, request: Request, workers: int | None = None) -> Steps[None]:
    install.require(install.STAGING)
    options = {"model": request.model, "segmenter": request.segmenter, "prevalence": request.prevalence}
    yield from allowingRefusals(merit("batch", table, out=out, workers=workers, span=(0, 1), **options))


def worklist(out: Path) -> list[dict[str, str]]:
    """Cases to review, refused ones, and then the rest by how unsure the model is."""
    try:
        return sorted(read_csv(out / RESULTS), key=worklist_order)
    except (OSError, ValueError, KeyError) as error:
        cause = _("The folder holds no finished cohort, or its results.csv was changed.")
        raise MeritError("no_batch", cause, _("Run the cohort; cases that are done are kept.")) from error


def openCase(out: Path, name: str, table: Path | None, candidates: Sequence[str] = ()) -> Steps[SceneCase]:
    """Of `candidates` and the added models, those that made the result become the case's settings."""
    yield from staging.prepare()
    row = next((row for row in worklist(out) if row["case"] == name), None)
    if not row:
        cause = _("The results hold no case {name}.").format(name=name)
        raise MeritError("no_such_case", cause, _("Give a name from the worklist."))
    if row["status"] == "refused":
        raise MeritError("case_refused", row["reason"], _("Then run the cohort again; cases that are done are kept."))
    folder = out / Path(row["folder"]).name
    origin = hashlib.sha256((folder / "result.json").read_bytes()).hexdigest()
    for case in SceneCase.all():
        if case.record.GetParameter("origin") == origin and load.recall(case.volume) and case.fits(case.request):
            return case
    with staging.jobFolder() as temporary:
        sources = dict.fromkeys([models.DEMO, *candidates, *models.added()])
        (said,) = yield worker("open-case", folder, temporary, *sources, cohort=table)
        copy = Path(temporary)
        case = yield from load.loadCase(copy / "scan.nrrd", name, copy, Request(**json.loads(said)))
    case.record.SetParameter("origin", origin)
    return case
