"""The cases that have both an answer and a reference stage, as arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from merit_staging.calibration.ordinal import median_class
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import StagingSystem
from merit_staging.report.table import column_name
from merit_staging.result import Result

ALL_SCORED, NOT_LEARNT = "All scored", "Not in training set"
NO_CENTRE = "(no centre)"


@dataclass(frozen=True)
class Predictions:
    """`row` is each case's place in the cohort. `truth` is one of `system`'s classes; `endpoints` is [N, K - 1].

    Without a conformal set a case's row of `sets` [N, K] is all false; without a ruling its `rulings` cell is empty.
    A case is `trained_on` or, where no scan can tell, `unrecognisable`.
    """

    system: StagingSystem
    row: np.ndarray
    patient: np.ndarray
    centre: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    endpoints: np.ndarray
    uncertainty: np.ndarray
    flagged: np.ndarray
    trained_on: np.ndarray
    unrecognisable: np.ndarray
    sets: np.ndarray
    rulings: np.ndarray

    @classmethod
    def of(
        cls,
        cases: Sequence[Case],
        results: Sequence[Result],
        model: StagingSystem,
        reference: StagingSystem | None = None,
        fingerprints: Collection[str] | None = None,
    ) -> "Predictions":
        """Score a `model`'s results on the endpoints that it shares with the system of the `reference` stages."""
        system, reference = model.shared_with(reference or model)
        names, count = list(system.endpoints), len(system.classes)
        pairs = enumerate(zip(cases, results, strict=True))
        rows = [n for n, (case, result) in pairs if case.stage is not None and result.endpoints]
        cases, results = [cases[n] for n in rows], [results[n] for n in rows]
        merged = dict(zip(model.classes, map(system.class_of, (0, *model.steps)), strict=True))
        sets = [{merged[name] for name in r.conformal_set.classes} if r.conformal_set else () for r in results]
        rulings = [result.rulings.endpoints if result.rulings else {} for result in results]
        endpoints = np.reshape([(r.endpoints or {})[name] for r in results for name in names], (-1, len(names)))
        learnt = [was_learnt(result, fingerprints) for result in results]
        return cls(
            system,
            row=np.array(rows, int),
            patient=np.array([case.patient for case in cases], str),
            centre=np.array([case.centre or NO_CENTRE for case in cases], str),
            truth=np.array([reference.class_of(case.stage or 0) for case in cases], int),
            predicted=median_class(_by_class(endpoints)),
            endpoints=endpoints,
            uncertainty=np.array([result.uncertainty for result in results], float),
            flagged=np.array([result.status != "ok" for result in results], bool),
            trained_on=np.array([each is True for each in learnt], bool),
            unrecognisable=np.array([each is None for each in learnt], bool),
            sets=np.array([n in held for held in sets for n in range(count)], bool).reshape(-1, count),
            rulings=np.array([r.get(name) or "" for r in rulings for name in names], str).reshape(-1, len(names)),
        )

    def __len__(self) -> int:
        return len(self.row)

    def where(self, keep: np.ndarray) -> "Predictions":
        return replace(self, **{name: value[keep] for name, value in vars(self).items() if name != "system"})

    @property
    def probabilities(self) -> np.ndarray:
        """Of each class, [N, K]."""
        return _by_class(self.endpoints)

    def by_endpoint(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Whether each case reaches the endpoint, and its probability of doing so."""
        return {name: (self.truth > n, self.endpoints[:, n]) for n, name in enumerate(self.system.endpoints)}

    def errors(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For the stage and each endpoint: whether the answer is wrong, and the probability given to it."""
        errors = {name: ((p > 0.5) != truth, np.maximum(p, 1 - p)) for name, (truth, p) in self.by_endpoint().items()}
        if len(errors) == 1:
            return errors
        return {"Stage": (self.predicted != self.truth, self.probabilities[range(len(self)), self.predicted]), **errors}

    def groups(self) -> dict[str, np.ndarray]:
        """Which cases are in each of the groups that every metric is given for."""
        groups = {ALL_SCORED: np.ones(len(self), bool)}
        if self.flagged.any():
            groups["Not flagged"] = ~self.flagged
        if self.trained_on.any():
            groups[NOT_LEARNT] = ~(self.trained_on | self.unrecognisable)
        return groups

    @property
    def headline_group(self) -> str:
        """The group whose metrics are quoted: without the training cases, unless that leaves none."""
        return NOT_LEARNT if np.any(self.groups().get(NOT_LEARNT, False)) else ALL_SCORED


def was_learnt(result: Result, fingerprints: Collection[str] | None) -> bool | None:
    """Tell whether a model with these training scans has met the case; None where either has no scan.

    `fingerprints` is None for cases that are known to be held out.
    """
    if fingerprints is None:
        return False
    own = result.provenance.scan_fingerprint
    return own in fingerprints if own and fingerprints else None


def _predicted_class(result: Result) -> str | None:
    """Give the model's own decision, which a flagged case's result withholds."""
    if not (result.classes and result.endpoints):
        return None
    return result.classes[median_class(_by_class(np.array(list(result.endpoints.values()))))]


def _by_class(endpoints: np.ndarray) -> np.ndarray:
    return -np.diff(endpoints, prepend=1, append=0)


def case_row(
    case: Case, result: Result, reference: StagingSystem, fingerprints: Collection[str] | None
) -> dict[str, Any]:
    """One line of predictions.csv. Every case of the cohort has one."""
    return {
        "case": case.name,
        "patient": case.patient,
        "centre": case.centre,
        "reference": None if case.stage is None else reference.stages[case.stage],
        "status": result.status,
        "reason": result.reason,
        "in_training_set": was_learnt(result, fingerprints),
        "predicted": _predicted_class(result),
        **{f"p_{name}": value for name, value in ((result.probabilities or {}) | (result.endpoints or {})).items()},
        "uncertainty": result.uncertainty,
        "conformal_set": " ".join(map(column_name, result.conformal_set.classes)) if result.conformal_set else None,
        **{f"ruling_{name}": ruling for name, ruling in (result.rulings.endpoints if result.rulings else {}).items()},
    }
