"""What `--compare` and `--by` ask for, checked against the cohort before any scan is read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.data import measurements as keys
from merit_staging.data.cohort import Case
from merit_staging.data.segmentation import ORGANS
from merit_staging.data.staging_system import StagingSystem
from merit_staging.inference.model import Model, load_model
from merit_staging.measurements.serum import SCORE_INPUTS, serum_scores
from merit_staging.result import Result
from merit_staging.segment.segmenter import load_segmenter
from merit_training.evaluate import columns
from merit_training.evaluate.answers import Answers
from merit_training.evaluate.comparison import Comparator, Score
from merit_training.evaluate.groups import Grouping, by_column
from merit_training.evaluate.predictions import was_learnt

Compare = Sequence[PathLike | Model] | PathLike | Model | None
By = Sequence[str] | str | None


@dataclass(frozen=True)
class Measured:
    """A measurement to compare with, which is yet to be taken."""

    key: str
    falls: bool

    def score(self, results: Sequence[Result]) -> Score:
        taken = (result.measurements.get(self.key) for result in results)
        return Score(self.key, np.array([each.value if each else np.nan for each in taken]), self.falls)


@dataclass(frozen=True, eq=False)
class Analyses:
    """The comparisons and subgroups of one evaluation. Every array follows `cases`."""

    cases: Sequence[Case]
    compared: Sequence[Score | Measured | Model] = ()
    groupings: Sequence[Grouping] = ()
    warnings: Sequence[str] = ()
    segmenter: PathLike | None = None

    @classmethod
    def of(
        cls,
        cases: Sequence[Case],
        reference: StagingSystem,
        compare: Compare = None,
        by: By = None,
        segmenter: PathLike | None = None,
    ) -> "Analyses":
        """Look up every name, and add FIB-4 and APRI where the table holds them or their inputs."""
        cases = [replace(case, columns={}) if case.problem else case for case in cases]  # its cells may have slipped
        compared = [_look_up(name, cases, reference, segmenter) for name in dict.fromkeys(_listed(compare))]
        named = [each.name for each in compared if isinstance(each, Score)]
        warnings = _uncomputed(cases)
        for key in SCORE_INPUTS:
            if not columns.find_name(key, named):
                try:
                    compared += filter(None, [_in_table(key, cases, reference)])
                except MeritError:
                    warnings.append(f"The column `{key}` cannot be read; `--compare {key}` says why.")
        requests = (name for name in dict.fromkeys(map(str, _listed(by))) if name.lower() not in ("centre", "center"))
        return cls(cases, compared, [by_column(name, cases) for name in requests], warnings, segmenter)

    def among(self, cases: Sequence[Case]) -> "Analyses":
        """Restrict the analyses to some of the cases, in their order."""
        places = {(case.name, case.table_row): n for n, case in enumerate(self.cases)}
        rows = [places[case.name, case.table_row] for case in cases]
        compared = [replace(c, values=c.values[rows]) if isinstance(c, Score) else c for c in self.compared]
        groupings = [Grouping.of(each.title, each.labels[rows].tolist(), each.names) for each in self.groupings]
        return replace(self, cases=cases, compared=compared, groupings=groupings)

    @property
    def measurements(self) -> list[str]:
        return [each.key for each in self.compared if isinstance(each, Measured)]

    @property
    def models(self) -> list[Model]:
        return [each for each in self.compared if isinstance(each, Model)]

    def require_shared_endpoints(self, system: StagingSystem) -> None:
        for other in self.models:
            if not system.shared_with(other.card.system)[0].steps:
                cause = f"The model shares no endpoint with {other.card.name}, a {other.card.task} model."
                remedy = "Compare with a model of the same task, or one of every stage."
                raise MeritError("comparison_unusable", cause, remedy)

    def comparators(
        self, results: Sequence[Result], answers: Answers, system: StagingSystem, reference: StagingSystem
    ) -> tuple[list[Comparator], list[str]]:
        """Make the comparators, from the model's `results` and the other models' `answers`, with their warnings."""
        found, warnings = [], [*self.warnings]
        for each in self.compared:
            if isinstance(each, Model):
                name = f"{each.card.name} ({each.info.sha256[:6]})"  # two runs often share a name
                found.append(Comparator.of_results(name, answers[each], each.card.system, system))
                known = set(each.card.training.fingerprints)
                learnt = [was_learnt(result, known) for result in answers[each] if result.endpoints]
                if any(learnt):
                    warnings.append(
                        f"{learnt.count(True)} cases were in the training set of {name}, which flatters it."
                    )
                if None in learnt:
                    warnings.append(f"For {learnt.count(None)} cases, no scan can tell whether {name} has learnt them.")
                continue
            score = each.score(results) if isinstance(each, Measured) else each
            if np.isfinite(score.values).any():
                found.append(Comparator.of_score(score, system, reference))
            else:
                warnings.append(f"There is no comparison with {score.name}: no case has a value of it.")
        return found, warnings


def column_names(compare: Compare, by: By) -> list[str]:
    """List the names that may be headers of the cohort table."""
    return [name.removeprefix("-") for name in (*_listed(compare), *_listed(by)) if isinstance(name, str)]


def _listed(given: Compare) -> list[PathLike | Model]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]  # type: ignore[list-item]


def _look_up(
    name: PathLike | Model, cases: Sequence[Case], reference: StagingSystem, segmenter: PathLike | None
) -> Score | Measured | Model:
    """Take a name for a column, a serum score, a measurement or a model, in that order."""
    if not isinstance(name, str):
        return load_model(name)
    if score := _in_table(name, cases, reference):
        return score
    if key := columns.find_name(name, SCORE_INPUTS):
        *inputs, last = SCORE_INPUTS[key]
        remedy = f"It needs the columns {', '.join(inputs)} and {last}, or a column `{key}`."
        cause = " ".join(_uncomputed(cases, key)) or f"No case has what {keys.describe(key)[0]} is computed from."
        raise MeritError("comparison_unusable", cause, remedy)
    structures = dict.fromkeys([*ORGANS, *(load_segmenter(segmenter).card.structures if segmenter else ())])
    measurements = [*(keys.size_key(each, area) for area in (False, True) for each in structures), *keys.OF_A_SCAN]
    has_scans = any(case.image or case.scans for case in cases)
    if key := columns.find_name(name, measurements):
        if not has_scans:
            cause = f"The cohort has no scans to measure `{key}` on."
            raise MeritError("comparison_unusable", cause, "Add an `image` column, or a column of that name.")
        return Measured(key, name.startswith("-"))
    if name == "demo" or user_path(name).exists():
        return load_model(name)
    choices = [*columns.headers(cases), *columns.computed_scores(cases), *measurements * has_scans]
    cause = f'"{name}" is no column of the cohort table, serum score, measurement or model file.'
    raise MeritError("comparison_unknown", cause, f"Compare with a model, or one of: {', '.join(choices) or 'none'}.")


def _in_table(name: str, cases: Sequence[Case], reference: StagingSystem) -> Score | None:
    """Read a column or compute a serum score. A minus before the name says that it falls with fibrosis."""
    falls, name = name.startswith("-"), name.removeprefix("-")
    key = columns.find_name(name, SCORE_INPUTS)
    label = keys.describe(key)[0] if key else name
    if column := columns.find_name(name, columns.headers(cases)):
        return Score.of_column(label, column, cases, reference, falls)
    computed = columns.computed_scores(cases) if key else {}
    return Score(label, computed[key], falls) if key and key in computed else None


def _uncomputed(cases: Sequence[Case], *scores: str) -> list[str]:
    """Say where a serum score's inputs are there, and cannot be used."""
    flags = [flag for case in cases for flag in serum_scores(case.columns)[1]]
    counts, first = Counter(flag.code for flag in flags), {flag.code: flag.message for flag in reversed(flags)}
    return [
        f"In {counts[code]} case(s): {first[code]}" for key in scores or SCORE_INPUTS if (code := f"no_{key}") in first
    ]
