"""A cohort, read and cut once, by the very code that staging uses."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import merit_staging
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, atomic
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.core.records import Flag, Record, says_simulated
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.results import Quality
from merit_staging.data.staging_system import StagingSystem
from merit_staging.read.case import read_case, read_case_scan
from merit_staging.read.input_hash import input_hash
from merit_staging.segment.organs import find_organs
from merit_staging.segment.segmenter import load_segmenter
from merit_staging.views.layout import Preprocessing, without_margin
from merit_staging.views.prepare import read_views
from merit_training.staging.settings import Settings

MARGIN_PX = 16
_SAME_IMAGE_CORRELATION = 0.998


class Facts(Record):
    fingerprint: str
    quality: Quality
    flags: list[Flag]


@dataclass(frozen=True, eq=False)
class Sample:
    """`rois` is float16 [slice, 192, 192]: the regions of interest with a margin. `rois[central]` is the largest."""

    case: Case
    input_hash: str
    rois: np.ndarray
    central: int
    facts: Facts


@dataclass(frozen=True, eq=False)
class Prepared:
    """`left_out` are the cases without a stage and, where the settings allow it, the refused ones."""

    samples: list[Sample]
    left_out: list[tuple[Case, MeritError]]
    preprocessing: Preprocessing
    simulated: bool

    @property
    def cases(self) -> list[Case]:
        return [sample.case for sample in self.samples]

    def labels(self, system: StagingSystem) -> np.ndarray:
        return labels_of(self.cases, system)

    def central_rois(self, indices: Iterable[int]) -> np.ndarray:
        """[N, 160, 160]: each case's slice with the most liver."""
        return np.array([without_margin(self.samples[n].rois[self.samples[n].central]) for n in indices])

    @cached_property
    def digest(self) -> str:
        """Hash the cases, their labels and their files. An update changes none of these, so a run outlasts it."""
        digest = hashlib.sha256()
        for sample in self.samples:
            case = sample.case
            digest.update(json.dumps([case.name, case.patient, case.stage, case.centre, sample.input_hash]).encode())
        return digest.hexdigest()


def labels_of(cases: Sequence[Case], system: StagingSystem) -> np.ndarray:
    """Give the class of each case that has a stage."""
    return np.array([system.class_of(case.stage) for case in cases if case.stage is not None], np.int64)


def _labelled(cohort: Cohort, skip_refused: bool) -> tuple[list[Case], list[tuple[Case, MeritError]]]:
    """The cases with a stage, and the others with the reason."""
    refused = [(case, case.problem) for case in cohort.cases if case.problem]
    _stop_if_refused(refused, skip_refused)
    no_stage = MeritError("no_stage", "The case has no stage.", "Give it one, to train or calibrate on it.")
    sound = [case for case in cohort.cases if not case.problem]
    cases = [case for case in sound if case.stage is not None]
    if not cases:
        raise MeritError(
            "no_stages", "No case of the cohort has a stage.", "Add a `stage` column, with stages such as F2."
        )
    return cases, refused + [(case, no_stage) for case in sound if case.stage is None]


def _stop_if_refused(refused: Sequence[tuple[Case, MeritError]], skip_refused: bool) -> None:
    if refused and not skip_refused:
        case, error = refused[0]
        others = f" (and {len(refused) - 1} more, which `merit check` lists)" * (len(refused) > 1)
        remedy = f"{error.remedy} Or leave such cases out with --skip-refused."
        raise MeritError(error.code, f"Case {case.name}{others} cannot be used: {error.cause}", remedy)


def prepare(
    cohort: Cohort,
    settings: Settings,
    cache: Path,
    segmenter: PathLike | None = None,
    progress: Progress = silent,
    fixed: Preprocessing | None = None,
) -> Prepared:
    """`cache` keeps each case under a hash of its content, so a second call decodes no scan.

    `fixed` is the preprocessing of a model that exists, which replaces that of the settings.
    """
    cases, left_out = _labelled(cohort, settings.skip_refused)
    preprocessing = fixed or Preprocessing.model_validate(
        {
            "views": settings.views,
            "slices": settings.slices,
            "normalisation": settings.normalisation,
            "roi_source": _roi_source(cases, segmenter) if settings.roi_source == "auto" else settings.roi_source,
        }
    )
    unmasked = preprocessing.roi_source == "liver" and any(case.mask is None for case in cases)
    by = load_segmenter(segmenter).info.sha256 if segmenter or unmasked else ""
    method = f"{_code_hash()} {preprocessing.model_dump_json()} {by}"
    cut = partial(_cut, preprocessing, segmenter, cache, method, by if segmenter else "")
    outcomes = list(map_cases(cut, cases, progress=lambda step: progress(replace(step, message="Reading the scans"))))
    refused = [(case, outcome) for case, outcome in outcomes if isinstance(outcome, MeritError)]
    samples = [outcome for _, outcome in outcomes if isinstance(outcome, Sample)]
    _stop_if_refused(refused, settings.skip_refused and bool(samples))
    _refuse_twins(samples)
    # A cohort of single slices makes a model that reads one.
    if not fixed and np.median([len(sample.rois) for sample in samples]) == 1:
        samples = [replace(sample, rois=sample.rois[sample.central][None], central=0) for sample in samples]
        preprocessing = preprocessing.model_copy(update={"slices": 1})
    simulated = any(sample.case.simulated or says_simulated(sample.facts.flags) for sample in samples)
    return Prepared(samples, left_out + refused, preprocessing, cohort.simulated or simulated)


def _code_hash() -> str:
    """Hash the staging library's source, since any change to it may change a cut."""
    sources = sorted(Path(merit_staging.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _roi_source(cases: Sequence[Case], segmenter: PathLike | None) -> str:
    """The foreground, for a cohort of single slices that nothing else can find the liver in."""
    if segmenter is None and all(case.mask is None for case in cases):
        for case in cases:
            with suppress(MeritError):
                return "foreground" if read_case_scan(case).is_slice else "liver"
    return "liver"


def _cut(
    preprocessing: Preprocessing, segmenter: PathLike | None, cache: Path, method: str, own_segmenter: str, case: Case
) -> Sample:
    """Cut a case, or take it from the cache. `method` names all but the case's own files that decides the cut."""
    inputs = input_hash(case, own_segmenter)
    path = cache / f"{hashlib.sha256(f'{inputs} {method}'.encode()).hexdigest()}.npz"
    if not path.exists():
        scan, mask = read_case(replace(case, simulated=False))  # the table's mark may yet be corrected
        organs = find_organs(scan, mask, segmenter, preprocessing.roi_source == "foreground")
        reading = read_views(scan, organs.segmentation, preprocessing, margin_px=MARGIN_PX)
        flags = [*scan.flags, *organs.flags]
        facts = Facts(fingerprint=scan.fingerprint, quality=reading.quality, flags=flags)
        location = reading.views.location
        with atomic(path) as partial_path:
            rois = reading.views.rois.clip(-1e3, 1e3).astype(np.float16)
            np.savez(
                partial_path, rois=rois, central=location.slices.index(location.central), facts=facts.model_dump_json()
            )
    with np.load(path) as kept:
        return Sample(case, inputs, kept["rois"], int(kept["central"]), Facts.model_validate_json(str(kept["facts"])))


def _refuse_twins(samples: Sequence[Sample]) -> None:
    """Equal voxels, or the same picture after a rescaling or a change of format."""
    small = np.array([without_margin(sample.rois[sample.central])[::3, ::3] for sample in samples], np.float32)
    detail = np.diff(small).reshape(len(samples), -1)  # anatomy makes all livers correlate; their noise does not
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-9)
    firsts: dict[str, int] = {}
    for index, sample in enumerate(samples):
        alike = np.flatnonzero(detail[:index] @ detail[index] > _SAME_IMAGE_CORRELATION)
        first = alike[0] if alike.size else firsts.setdefault(sample.facts.fingerprint, index)
        if first != index:
            raise MeritError(
                "same_image",
                f"Cases {samples[first].case.name} and {sample.case.name} are the same image.",
                "Remove one of them, or the model would be scored on what it has learnt.",
            )
