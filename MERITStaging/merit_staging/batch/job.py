"""One case of a batch, from its files to its folder. This is what travels to a worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from merit_staging.batch.folder_names import folder_name
from merit_staging.batch.summary import Summary, summarise
from merit_staging.core.contents import contents_of
from merit_staging.core.errors import MeritError
from merit_staging.core.output import claim
from merit_staging.core.version import __version__
from merit_staging.data.cohort import Case
from merit_staging.read.input_hash import input_hash
from merit_staging.read.values import value_name
from merit_staging.report.folder import CASE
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
    value_names: frozenset[str]

    def __call__(self, case: Case) -> Summary:
        case = case.without_stage_problem()
        if case.problem:
            raise case.problem
        folder = self.out / self.renamed.get(case.name, folder_name(case.name))
        segmenter = not _is_masked(case) and self.segmenter_digest
        settings = __version__, self.model_digest, segmenter, self.prevalence, self.dicom, case.simulated
        values = [(name, text) for name, text in sorted(case.columns.items()) if value_name(name) in self.value_names]
        digest = input_hash(case, repr((*settings, case.given_name, *values)))
        contents = contents_of(folder, CASE)
        if contents.input_hash == digest and contents.is_whole(folder):
            done = Result.load(folder)
            used = done.provenance.segmenter  # also for the spleen beside a mask of the liver alone
            if used is None or used.sha256 == self.segmenter_digest:
                return summarise(done, reused=True)
        with claim(folder, CASE, within_parent=True) as output:
            result = self._run(case, folder).named(case.given_name)
            dicom = bool(self.dicom and result.images and result.images.scan.dicom_files)
            return summarise(result.save_to(output, dicom=dicom, input_hash=digest)[0])

    def _run(self, case: Case, folder: Path) -> Result:
        from merit_staging.pipeline import measure, stage

        if self.model is None:
            return measure(case, segmenter=self.segmenter, case_folder=folder)
        return stage(
            case,
            self.model,
            segmenter=self.segmenter,
            slice_index=_slice(case),
            prevalence=self.prevalence,
            case_folder=folder,
        )


def _is_masked(case: Case) -> bool:
    """Tell whether every scan of a case has a mask. A DICOM folder may hold further sequences, which have none."""
    scans = [(case.image, case.mask), *((files.image, files.mask) for files in case.scans.values())]
    return all(mask and not image.is_dir() for image, mask in scans if image)


def _slice(case: Case) -> int | None:
    if case.slice and not case.slice.isdecimal():
        raise MeritError("no_such_slice", "The case's `slice` is not a whole number.", "Give a slice index, or none.")
    return int(case.slice) if case.slice else None
