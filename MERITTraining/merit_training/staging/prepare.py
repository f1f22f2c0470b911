"""Read and cut a cohort once, for training, calibration and the experiments."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent, titled
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.measurements import ENHANCEMENT, is_of_a_scan
from merit_staging.data.staging_system import StagingSystem
from merit_staging.inference.card import StagingCard
from merit_staging.measurements.subject import PRE_CONTRAST
from merit_staging.read.case import read_case_scan
from merit_staging.read.subject import Wanted
from merit_staging.read.values import plain_text, value_name
from merit_staging.views.layout import Preprocessing, without_margin
from merit_training.duplicates import join_patients, near_duplicates
from merit_training.staging.cache import CaseCache, PreparedCase, Sample
from merit_training.staging.sequences import refuse_dark_livers, with_sequences
from merit_training.staging.settings import Settings

_SAME_IMAGE_CORRELATION = 0.998
LeftOut = list[tuple[Case, MeritError]]


@dataclass(frozen=True, eq=False)
class Prepared:
    """One sequence of a cohort: the cases that have it."""

    samples: list[Sample]
    left_out: LeftOut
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


@dataclass(frozen=True, eq=False)
class PreparedCohort:
    """`left_out` are the cases without a stage and, where the settings allow it, the refused ones.

    `settings` are those given, with the sequences filled in.
    """

    items: list[PreparedCase]
    left_out: LeftOut
    settings: Settings
    preprocessing: Mapping[str, Preprocessing]
    simulated: bool

    @property
    def cases(self) -> list[Case]:
        return [item.case for item in self.items]

    @property
    def main(self) -> str:
        return self.settings.sequence or DEFAULT_SEQUENCE

    def labels(self, system: StagingSystem) -> np.ndarray:
        return labels_of(self.cases, system)

    def rows(self, sequence: str) -> np.ndarray:
        """Find the cases that have a sequence."""
        return np.flatnonzero([sequence in item.samples for item in self.items])

    def of(self, sequence: str) -> Prepared:
        samples = [item.samples[sequence] for item in self.items if sequence in item.samples]
        return Prepared(samples, self.left_out, self.preprocessing[sequence], self.simulated)

    @property
    def warnings(self) -> list[str]:
        """Say which further scans could not be used."""
        failed: dict[str, LeftOut] = {}
        for item in self.items:
            for name, error in item.problems.items():
                failed.setdefault(name, []).append((item.case, error))
        return [
            f"{len(own)} scan(s) of `{name}` were unusable, and count as missing. Case {own[0][0].name}: {own[0][1]}"
            for name, own in failed.items()
        ]

    @cached_property
    def digest(self) -> str:
        """Hash the cases, their labels and their files. An update changes none of these, so a run outlasts it."""
        digest = hashlib.sha256()
        for item in self.items:
            case = item.case
            digest.update(json.dumps([case.name, case.patient, case.stage, case.centre, item.input_hash]).encode())
        return digest.hexdigest()


def labels_of(cases: Sequence[Case], system: StagingSystem) -> np.ndarray:
    """Give the class of each case that has a stage."""
    return np.array([system.class_of(case.stage) for case in cases if case.stage is not None], np.int64)


def _labelled(cohort: Cohort, skip_refused: bool) -> tuple[list[Case], LeftOut]:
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
    model: StagingCard | None = None,
    compared: Sequence[str] = (),
) -> PreparedCohort:
    """Read every source of every case with a stage. A second call with the same `cache` decodes no scan.

    A `model` that exists has its own sources and preprocessing. What is `compared` is measured as variables are.
    """
    cases, left_out = _labelled(cohort, settings.skip_refused)
    unnamed = settings.sequence is None and model is None
    if model:
        sources = {"sequence": model.sequence, "sequences": (*model.image_sources,), "variables": (*model.variables,)}
        settings = settings.model_copy(update=sources)
        preprocessing = {name: source.preprocessing for name, source in model.image_sources.items()}
    else:
        settings = with_sequences(settings, cases)
        preprocessing = dict.fromkeys(settings.sequences or (), _preprocessing(settings, cases, segmenter))
    main = settings.sequence or DEFAULT_SEQUENCE
    in_table = {value_name(column) for case in cases for column in case.columns}
    measured = {*filter(is_of_a_scan, map(value_name, (*settings.variables, *compared)))} - in_table
    kinds = {name: model.calibration.limits[name].sequences if model else [] for name in preprocessing}
    wanted = Wanted(main, kinds, [PRE_CONTRAST] * (ENHANCEMENT in measured), bool(measured))
    outcomes: list[tuple[Case, PreparedCase | MeritError]] = [(case, PreparedCase(case, "")) for case in cases]
    if preprocessing or measured:
        by_liver = measured or any(each.roi_source == "liver" for each in preprocessing.values())
        unmasked = len(wanted.names) > 1 or any(case.mask is None for case in cases)
        cut = CaseCache(cache, wanted, preprocessing, bool(measured), segmenter).keyed(bool(by_liver and unmasked))
        outcomes = list(map_cases(cut, cases, progress=titled(progress, "Reading the scans: ")))
    items, refused, empty = _sorted_out(outcomes, settings)
    _stop_if_refused(refused or empty * (not items), settings.skip_refused and bool(items))
    if unnamed and main == DEFAULT_SEQUENCE:
        refuse_dark_livers([item.facts.liver_to_spleen for item in items])
    for name in preprocessing:
        if samples := [item.samples[name] for item in items if name in item.samples]:
            _refuse_twins(samples)
            if not model and np.median([len(sample.rois) for sample in samples]) == 1:
                items = [_single_slice(item, name) for item in items]
                preprocessing[name] = preprocessing[name].model_copy(update={"slices": 1})
    joined = join_patients(
        [item.case for item in items], near_duplicates([item.thumbnails for item in items]), progress
    )
    items = [
        replace(item, case=case, samples={name: replace(sample, case=case) for name, sample in item.samples.items()})
        for item, case in zip(items, joined, strict=True)
    ]
    simulated = cohort.simulated or any(item.case.simulated or item.facts.simulated for item in items)
    kept = {item.case.name for item in items}
    left_out += [(case, error) for case, error in refused + empty if case.name not in kept]
    return PreparedCohort(items, left_out, settings, preprocessing, simulated)


def _sorted_out(
    outcomes: Sequence[tuple[Case, PreparedCase | MeritError]], settings: Settings
) -> tuple[list[PreparedCase], LeftOut, LeftOut]:
    """List the cases with a source, those whose main or only scan cannot be used, and those that have nothing."""
    items, refused, empty = [], [], []
    for case, item in outcomes:
        if isinstance(item, MeritError):
            refused.append((case, item))
            continue
        usable = item.samples or any(plain_text(item.given.get(name)) for name in settings.variables)
        error = item.problems.get(settings.sequence or "") or (
            None if usable else next(iter(item.problems.values()), None)
        )
        if error:
            refused.append((case, error))
        if usable:
            items.append(item)
        elif not error:
            names = ", ".join([*(settings.sequences or ()), *settings.variables])
            empty.append((case, MeritError("no_source", f"It has none of {names}.", "Check those names.")))
    return items, refused, empty


def _preprocessing(settings: Settings, cases: Sequence[Case], segmenter: PathLike | None) -> Preprocessing:
    roi_source = _roi_source(cases, segmenter) if settings.roi_source == "auto" else settings.roi_source
    fields = {name: getattr(settings, name) for name in ("views", "slices", "normalisation", "avoid_lesions")}
    return Preprocessing.model_validate(fields | {"roi_source": roi_source})


def _single_slice(item: PreparedCase, sequence: str) -> PreparedCase:
    """Keep the central slice alone, as a cohort of single slices makes a model that reads one."""
    if not (sample := item.samples.get(sequence)):
        return item
    return replace(
        item, samples={**item.samples, sequence: replace(sample, rois=sample.rois[sample.central][None], central=0)}
    )


def _roi_source(cases: Sequence[Case], segmenter: PathLike | None) -> str:
    """The foreground, for a cohort of single slices that nothing else can find the liver in."""
    if segmenter is None and all(case.mask is None for case in cases):
        for case in cases:
            with suppress(MeritError):
                return "foreground" if read_case_scan(case).is_slice else "liver"
    return "liver"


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
