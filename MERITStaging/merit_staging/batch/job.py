"""One case of a batch, from its files to its folder. This is what travels to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from merit_staging.batch.folder_names import folder_name, folder_names
from merit_staging.batch.summary import Summary, summarise
from merit_staging.calibration.prevalence import checked_prevalence
from merit_staging.core.contents import contents_of
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import claim
from merit_staging.core.version import __version__
from merit_staging.data.cohort import Case, Cohort
from merit_staging.inference.model import Model
from merit_staging.measurements.serum import INPUT_NAMES
from merit_staging.read.input_hash import input_hash
from merit_staging.read.values import value_name
from merit_staging.report.folder import CASE
from merit_staging.result import Result
from merit_staging.segment.segmenter import load_segmenter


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

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        out: Path,
        model: Model | None,
        segmenter: PathLike | None,
        prevalence: Sequence[float] | None,
        dicom: bool,
    ) -> "Job":
        """Open the models here first, so that a bad one fails at once and not once for every case."""
        shares = None
        if prevalence is not None:
            if model is None:
                cause = "A prevalence applies only to staging."
                raise MeritError("no_model", cause, "Give --model, or no --prevalence.")
            shares = tuple(checked_prevalence(prevalence, model.card.classes).tolist())
        pairs = zip(cohort.cases, folder_names(case.name for case in cohort.cases), strict=True)
        usable = [(case, folder) for case, folder in pairs if not case.without_stage_problem().problem]
        needs_segmenter = segmenter is not None or any(case.row is None for case, _ in usable)
        return cls(
            out=out,
            renamed={case.name: folder for case, folder in usable if folder != folder_name(case.name)},
            model=model.path if model else None,
            segmenter=None if segmenter is None else user_path(segmenter).resolve(),
            prevalence=shares,
            dicom=dicom,
            model_digest=model.info.sha256 if model else None,
            segmenter_digest=load_segmenter(segmenter).info.sha256 if needs_segmenter else "",
            value_names=frozenset([*INPUT_NAMES, *(model.card.variables if model else ())]),
        )

    def __call__(self, case: Case) -> Summary:
        case = case.without_stage_problem()
        if case.problem:
            raise case.problem
        folder, digest = self.folder(case), self.input_hash(case)
        if done := self.done(folder, digest):
            return summarise(done, reused=True)
        with claim(folder, CASE, within_parent=True) as output:
            result = self._run(case, folder).named(case.given_name)
            dicom = bool(self.dicom and result.images and result.images.scan.dicom_files)
            return summarise(result.save_to(output, dicom=dicom, input_hash=digest)[0])

    def folder(self, case: Case) -> Path:
        return self.out / self.renamed.get(case.name, folder_name(case.name))

    def input_hash(self, case: Case) -> str:
        """Hash all that the case's result is made from."""
        segmenter = not _is_masked(case) and self.segmenter_digest
        settings = __version__, self.model_digest, segmenter, self.prevalence, self.dicom, case.simulated
        values = [(name, text) for name, text in sorted(case.columns.items()) if value_name(name) in self.value_names]
        return input_hash(case, repr((*settings, case.given_name, *values)))

    def done(self, folder: Path, digest: str) -> Result | None:
        """Load the folder's result, if it is whole and was made from these inputs."""
        contents = contents_of(folder, CASE)
        if contents.input_hash != digest or not contents.is_whole(folder):
            return None
        result = Result.load(folder)
        used = result.provenance.segmenter  # also for the spleen beside a mask of the liver alone
        return result if used is None or used.sha256 == self.segmenter_digest else None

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
