"""One case of a batch, from its files to its folder. This is what travels to a worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from merit_staging.batch.folder_names import folder_name
from merit_staging.batch.summary import Summary, summarise
from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag, says_simulated
from merit_staging.core.version import __version__
from merit_staging.data.cohort import MARKED_SIMULATED, Case
from merit_staging.read.input_hash import input_hash, is_current, write_stamp
from merit_staging.report.dicom.write import write_dicom
from merit_staging.report.folder import REPORT
from merit_staging.result import Result


@dataclass(frozen=True)
class Job:
    """Models travel as paths, and each worker opens them once. The digests name the settings by content.

    `renamed` holds the folders of the few cases whose names differ from another's in letter case alone.
    """

    out: Path
    renamed: Mapping[str, str]
    model: Path | None
    segmenter: Path | None
    prevalence: tuple[float, ...] | None
    dicom: bool
    model_digest: str | None
    segmenter_digest: str

    def __call__(self, case: Case) -> Summary:
        case = case.without_stage_problem()
        if case.problem:
            raise case.problem
        folder = self.out / self.renamed.get(case.name, folder_name(case.name))
        segmenter = case.mask is None and self.segmenter_digest
        digest = input_hash(case, repr((__version__, self.model_digest, segmenter, self.prevalence, self.dicom)))
        if is_current(folder, digest) and (saved := self._saved(case, folder)):
            return summarise(saved, reused=True)
        reopen(folder)
        result = self._run(case)
        result.save(folder)
        if self.dicom and result.images and result.images.scan.dicom_files:
            try:
                write_dicom(result, result.images, folder)
            except MeritError as error:
                flag = Flag(code=error.code, message=str(error))
                result = result.model_copy(update={"flags": [*result.flags, flag]})
                result.save(folder)
        write_stamp(folder, digest)
        return summarise(result)

    def _saved(self, case: Case, folder: Path) -> Result | None:
        """The folder's result, if it is whole and still holds in what the stamp does not cover."""
        try:
            saved = Result.load(folder)
        except MeritError:
            return None
        same_model = (saved.model and saved.model.sha256) == self.model_digest  # `merit stage` may have written here
        same_mark = says_simulated(saved.flags) if case.simulated else MARKED_SIMULATED not in saved.flags
        return saved if same_model and same_mark and (folder / REPORT).is_file() else None

    def _run(self, case: Case) -> Result:
        from merit_staging.pipeline import measure, stage
        from merit_staging.read.case import read_case

        scan, mask = read_case(case)
        if self.model is None:
            return measure(scan, mask, segmenter=self.segmenter)
        return stage(
            scan, self.model, mask, segmenter=self.segmenter, slice_index=_slice(case), prevalence=self.prevalence
        )


def reopen(folder: Path) -> None:
    """Mark a case as unfinished, and take away what a kill left half written."""
    write_stamp(folder)
    for path in folder.glob(".partial-*"):
        path.unlink(missing_ok=True)


def _slice(case: Case) -> int | None:
    if case.slice and not case.slice.isdecimal():
        raise MeritError("no_such_slice", "The case's `slice` is not a whole number.", "Give a slice index, or none.")
    return int(case.slice) if case.slice else None
