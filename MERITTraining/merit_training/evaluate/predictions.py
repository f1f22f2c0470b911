"""The cases that have both an answer and a reference stage, as arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from merit_staging.calibration.ordinal import median_class
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import ENDPOINTS, STAGES, TASK_CLASSES, TASK_ENDPOINTS, class_of
from merit_staging.result import Result

ALL_SCORED = "All scored"
NO_CENTRE = "(no centre)"


@dataclass(frozen=True)
class Predictions:
    """`row` is each case's place in the cohort, and `endpoints` [N, K - 1] follows the task's.

    Without a conformal set a case's row of `sets` [N, K] is all false; without a ruling its `rulings` cell is empty.
    """

    task: str
    row: np.ndarray
    patient: np.ndarray
    centre: np.ndarray
    stage: np.ndarray
    predicted: np.ndarray
    endpoints: np.ndarray
    uncertainty: np.ndarray
    flagged: np.ndarray
    trained_on: np.ndarray
    sets: np.ndarray
    rulings: np.ndarray

    @classmethod
    def of(
        cls,
        cases: Sequence[Case],
        results: Sequence[Result],
        fingerprints: Collection[str] = (),
        task: str = "four-stage",
    ) -> "Predictions":
        """`task` serves where no result names one."""
        task = next((result.task for result in results if result.task), task)
        names, classes = TASK_ENDPOINTS[task], TASK_CLASSES[task]
        pairs = list(zip(cases, results, strict=True))
        rows = [n for n, (case, result) in enumerate(pairs) if case.stage is not None and result.endpoints]
        cases, results = [cases[n] for n in rows], [results[n] for n in rows]
        sets = [result.conformal_set.classes if result.conformal_set else [] for result in results]
        rulings = [result.rulings.endpoints if result.rulings else {} for result in results]
        endpoints = np.reshape([(r.endpoints or {})[name] for r in results for name in names], (-1, len(names)))
        return cls(
            task,
            row=np.array(rows, int),
            patient=np.array([case.patient for case in cases], str),
            centre=np.array([case.centre or NO_CENTRE for case in cases], str),
            stage=np.array([case.stage for case in cases], int),
            predicted=median_class(_by_class(endpoints)),
            endpoints=endpoints,
            uncertainty=np.array([result.uncertainty for result in results], float),
            flagged=np.array([result.status != "ok" for result in results], bool),
            trained_on=np.array([result.provenance.scan_fingerprint in fingerprints for result in results], bool),
            sets=np.array([name in held for held in sets for name in classes], bool).reshape(-1, len(classes)),
            rulings=np.array([r.get(name) or "" for r in rulings for name in names], str).reshape(-1, len(names)),
        )

    def __len__(self) -> int:
        return len(self.row)

    def where(self, keep: np.ndarray) -> "Predictions":
        return replace(self, **{name: value[keep] for name, value in vars(self).items() if name != "task"})

    @property
    def truth(self) -> np.ndarray:
        """The reference stage as one of the task's classes."""
        return np.array([class_of(stage, self.task) for stage in range(len(STAGES))])[self.stage]

    @property
    def probabilities(self) -> np.ndarray:
        """Of each class, [N, K]."""
        return _by_class(self.endpoints)

    def by_endpoint(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Whether each case reaches the endpoint, and its probability of doing so."""
        names = TASK_ENDPOINTS[self.task]
        return {name: (self.stage >= ENDPOINTS[name], self.endpoints[:, n]) for n, name in enumerate(names)}

    def errors(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For the stage and each endpoint: whether the answer is wrong, and the probability given to it."""
        errors = {name: ((p > 0.5) != truth, np.maximum(p, 1 - p)) for name, (truth, p) in self.by_endpoint().items()}
        if self.task != "four-stage":
            return errors
        return {"Stage": (self.predicted != self.stage, self.probabilities[range(len(self)), self.predicted]), **errors}

    def groups(self) -> dict[str, np.ndarray]:
        """Which cases are in each of the groups that every figure is given for."""
        subsets = {"Not flagged": ~self.flagged, "Not in training set": ~self.trained_on}
        return {ALL_SCORED: np.ones(len(self), bool)} | {name: keep for name, keep in subsets.items() if not keep.all()}


def _predicted_class(result: Result) -> int:
    """The model's own decision, which a flagged case's result withholds."""
    endpoints = [(result.endpoints or {})[name] for name in TASK_ENDPOINTS[str(result.task)]]
    return int(median_class(_by_class(np.array(endpoints))))


def _by_class(endpoints: np.ndarray) -> np.ndarray:
    return -np.diff(endpoints, prepend=1, append=0)


def case_row(case: Case, result: Result, fingerprints: Collection[str]) -> dict[str, Any]:
    """One line of predictions.csv. Every case of the cohort has one."""
    answered = result.task and result.endpoints
    return {
        "case": case.name,
        "patient": case.patient,
        "centre": case.centre,
        "reference": None if case.stage is None else STAGES[case.stage],
        "status": result.status,
        "reason": result.reason,
        "in_training_set": result.provenance.scan_fingerprint in fingerprints,
        "predicted": TASK_CLASSES[str(result.task)][_predicted_class(result)] if answered else None,
        **{f"p_{name}": value for name, value in ((result.probabilities or {}) | (result.endpoints or {})).items()},
        "uncertainty": result.uncertainty,
        "conformal_set": " ".join(result.conformal_set.classes) if result.conformal_set else None,
        **{f"ruling_{name}": ruling for name, ruling in (result.rulings.endpoints if result.rulings else {}).items()},
    }
