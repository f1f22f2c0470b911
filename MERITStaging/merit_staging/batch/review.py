"""A reader's decisions on a batch's cases. They are kept in `decisions.json`, and shown in `results.csv`.

Example:
    accept("results", "case-1")
    reject("results", "case-2", "motion")
    correct("results", "case-3", "corrected.seg.nrrd")
"""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from merit_staging.batch.destination import BATCH
from merit_staging.batch.record import RESULTS_FILE
from merit_staging.batch.worklist import Entry, read_worklist
from merit_staging.core.contents import contents_of
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, atomic, sha256, user_path, write_text
from merit_staging.core.output import claim, write_new
from merit_staging.core.records import Record
from merit_staging.read.cohort import CohortSource
from merit_staging.read.columns import RATER
from merit_staging.report.folder import SEGMENTATION
from merit_staging.report.table import read_csv, write_csv
from merit_staging.result import Result

DECISIONS_FILE = "decisions.json"
DECISION, REASON = REVIEW_COLUMNS = "review_decision", "review_reason"
_NOT_YET_RUN = "The mask was corrected after this run. Run the cohort again; only such cases are redone."
Choice = Literal["accepted", "corrected", "rejected"]


class CaseReview(Record):
    """One decision, with the hashes of the scan and of the mask's file that the reader saw."""

    decision: Choice
    reason: str = ""
    scan_fingerprint: str | None
    mask_sha256: str | None


class BatchReview(Record):
    """`decisions.json`, by case. A decision that no longer applies is kept, since its scan or mask may come back."""

    format_version: Literal[1] = 1
    cases: dict[str, CaseReview] = {}  # noqa: RUF012

    @classmethod
    def load(cls, out: Path) -> "BatchReview":
        try:
            return cls.model_validate_json((out / DECISIONS_FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValueError as error:
            cause = f"The folder's {DECISIONS_FILE} is damaged, or from a newer release."
            raise MeritError("review_unreadable", cause, "Restore it, or move it away to begin anew.") from error

    def current(self, name: str, folder: Path) -> CaseReview | None:
        """Return a case's decision while its scan is the one that was seen and, unless it is rejected, its mask too."""
        if not (review := self.cases.get(name)):
            return None
        scan, mask = _hashes(folder)
        same_mask = review.decision == "rejected" or review.mask_sha256 == mask
        return review if review.scan_fingerprint == scan and same_mask else None

    def cells(self, name: str, folder: Path) -> dict[str, str]:
        """Give a case's cells of results.csv. A batch that nobody has reviewed has no such columns."""
        review = self.current(name, folder)
        cells = {DECISION: review.decision, REASON: review.reason} if review else dict.fromkeys(REVIEW_COLUMNS, "")
        return cells if self.cases else {}


def accept(out: PathLike, name: str) -> None:
    """Accept a case with the mask that its folder holds. A corrected case stays "corrected".

    Args:
        out: The batch's folder.
        name: The case's name in results.csv.

    Example:
        `accept("results", "007")`
    """
    with _deciding(out, name) as (folder, row, reviews):
        _require_result(row)
        is_corrected = row["mask_source"] == "corrected" or row["reason"] == _NOT_YET_RUN
        reviews[name] = _review("corrected" if is_corrected else "accepted", folder)


def reject(out: PathLike, name: str, reason: str) -> None:
    """Reject a case, which leaves it out of `write_reviewed_cohort`. The reason is written to results.csv as typed.

    Example:
        `reject("results", "007", "Breathing artefact")`
    """
    if not reason.strip():
        raise MeritError("no_reason", "A case is rejected with a reason.", "Say in a few words what is wrong with it.")
    with _deciding(out, name) as (folder, _, reviews):
        reviews[name] = _review("rejected", folder, " ".join(reason.split()))


def correct(out: PathLike, name: str, mask: PathLike) -> None:
    """Accept a case with another mask, a `.seg.nrrd` file, which the batch's next run uses.

    Until that run, the case's row has the status "review" and none of the old mask's numbers.

    Example:
        `correct("results", "007", "mine.seg.nrrd")`
    """
    with _deciding(out, name) as (folder, row, reviews):
        _require_result(row)
        outdated = Result.load(folder).row().keys() - {"simulated"}
        with atomic(folder / SEGMENTATION) as partial:
            shutil.copyfile(user_path(mask), partial)
        row |= dict.fromkeys(outdated & row.keys(), "") | {"status": "review", "reason": _NOT_YET_RUN}
        reviews[name] = _review("corrected", folder)


def write_reviewed_cohort(out: PathLike, cohort: CohortSource | None = None) -> Path:
    """Write a table to train on: all cases but the rejected and refused, with the masks that were accepted.

    It holds the scans' paths, so it lies beside the batch's folder. Its name changes with its cases and masks.

    Example:
        `train(write_reviewed_cohort("results"), "run")`
    """
    out = user_path(out).resolve()
    entries, review = read_worklist(out, cohort), BatchReview.load(out)
    decisions = {entry.name: review.current(entry.name, entry.folder) for entry in entries}
    rows = [
        _training_row(entry, decisions[entry.name])
        for entry in entries
        if entry.row["status"] != "refused" and getattr(decisions[entry.name], "decision", "") != "rejected"
    ]
    if not rows:
        raise MeritError("cohort_empty", "Every case is rejected or refused.", "Accept some, or add more.")
    with TemporaryDirectory() as scratch:
        write_csv(draft := Path(scratch, "cohort.csv"), rows)
        table = draft.read_bytes()
    masks = "".join(each.mask_sha256 or "" for each in decisions.values() if each)
    path = out.with_name(f"{out.name}-reviewed-{hashlib.sha256(table + masks.encode()).hexdigest()[:6]}.csv")
    write_new({path: table})
    return path


@contextmanager
def _deciding(out: PathLike, name: str) -> Iterator[tuple[Path, dict[str, str], dict[str, CaseReview]]]:
    """Lock the batch, and yield a case's folder, its row and all decisions. Then save what the caller has changed."""
    out = user_path(out).resolve()
    with claim(out, BATCH) as output:
        rows = read_csv(out / RESULTS_FILE) if (out / RESULTS_FILE).is_file() else []
        row = next((row for row in rows if row.get("case") == name and row.get("folder")), None)
        if row is None:
            raise MeritError("no_such_case", f"The results hold no case {name}.", "Give a name from results.csv.")
        folder, reviews = out / Path(row["folder"]).name, dict(BatchReview.load(out).cases)
        yield folder, row, reviews
        review = BatchReview(cases=reviews)
        write_text(out / DECISIONS_FILE, review.model_dump_json(indent=1))
        row |= review.cells(name, folder)
        with output.replace() as draft:
            for file in contents_of(out, BATCH).files:
                if file != RESULTS_FILE and (out / file).is_file():
                    shutil.copy2(out / file, draft.folder / file)
            write_csv(draft.folder / RESULTS_FILE, rows)


def _review(decision: Choice, folder: Path, reason: str = "") -> CaseReview:
    scan, mask = _hashes(folder)
    return CaseReview(decision=decision, reason=reason, scan_fingerprint=scan, mask_sha256=mask)


def _hashes(folder: Path) -> tuple[str | None, str | None]:
    """Those of a case's scan and mask. A refused case has neither, and may have no folder."""
    try:
        scan = Result.load(folder).provenance.scan_fingerprint
    except MeritError:
        scan = None
    return scan, sha256(folder / SEGMENTATION) if (folder / SEGMENTATION).is_file() else None


def _require_result(row: Mapping[str, str]) -> None:
    if row["status"] == "refused":
        raise MeritError(
            "case_refused", "A refused case has nothing to accept.", "Reject it, or mend it and run again."
        )


def _training_row(entry: Entry, review: CaseReview | None) -> dict[str, Any]:
    case = entry.case
    if case is None or case.row is not None:
        cause = f"Case {entry.name} has no scan of its own that can be found."
        raise MeritError("case_missing", cause, "Give the cohort that was run. A stack of slices cannot be listed.")
    row: dict[str, Any] = {key: text for key, text in case.columns.items() if not RATER.fullmatch(key)}
    row |= {"case": case.name, "image": case.image, "series": case.series, "mask": case.mask, "segment": case.segment}
    if review and review.mask_sha256:
        row |= {"mask": entry.folder / SEGMENTATION, "segment": None}
    for sequence, files in case.scans.items():
        row |= {f"{part}_{sequence}": value for part, value in vars(files).items()}
    row |= {"patient": case.patient, "centre": case.centre, "stage": entry.row["known_stage"]}
    return row | {"staging_system": entry.row.get("known_staging_system"), "simulated": case.simulated}
