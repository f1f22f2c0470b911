"""Which cases train and which are held out. A patient is never on both sides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from merit_staging.cohort import Case
from merit_staging.errors import MeritError

HOLD_OUT_PARTS = 4  # a single hold-out is one of this many folds
CROSS_FITTING_PARTS = 5  # where there are no folds to cross-fit over


@dataclass(frozen=True, eq=False)
class Split:
    """Indices of cases."""

    train: np.ndarray
    held_out: np.ndarray


def deal(cases: Sequence[Case], parts: int, seed: int) -> np.ndarray:
    """Each case's part. Patients are dealt in turn, stage by stage, so each part gets its share of every stage."""
    stages: dict[str, int] = {}
    for case in cases:
        stages[case.patient] = max(stages.get(case.patient, 0), case.stage or 0)
    shuffled = np.random.default_rng(seed).permutation(sorted(stages)).tolist()
    part = {patient: turn % parts for turn, patient in enumerate(sorted(shuffled, key=stages.__getitem__))}
    return np.array([part[case.patient] for case in cases])


def make_splits(
    cases: Sequence[Case], folds: int, by: str = "patient", seed: int = 0, never_held_out: Collection[str] = ()
) -> list[Split]:
    """Hold-out (one fold), K-fold or, by "centre", leave-one-centre-out. `never_held_out` names patients."""
    patients = np.array([case.patient for case in cases])
    free = np.flatnonzero([patient not in never_held_out for patient in patients])
    if by == "centre":
        centres = np.array([case.centre or "" for case in cases])
        if "" in centres or len(set(centres[free])) < 2:
            raise MeritError(
                "too_few_centres",
                "Leaving one centre out needs at least two centres, and a centre for every case.",
                "Fill in the cohort's `centre` column, or split by patient.",
            )
        held_out = [free[centres[free] == centre] for centre in sorted(set(centres[free]))]
    else:
        needed = folds if folds > 1 else HOLD_OUT_PARTS + 1  # cross-fitting takes two held-out patients
        if len(set(patients[free])) < needed:
            known = " that the earlier run has not seen" * bool(never_held_out)
            raise MeritError(
                "too_few_patients",
                f"The cohort has {len(set(patients[free]))} patients{known}, and this split needs {needed}.",
                "Add patients, or use fewer folds.",
            )
        part = deal([cases[index] for index in free], folds if folds > 1 else HOLD_OUT_PARTS, seed)
        held_out = [free[part == fold] for fold in range(folds)]
    return [Split(np.flatnonzero(~np.isin(patients, patients[indices])), indices) for indices in held_out]


def require_classes(labels: np.ndarray, classes: Sequence[str], where: str) -> None:
    if missing := [name for label, name in enumerate(classes) if label not in labels]:
        raise MeritError(
            "missing_class",
            f"There is no case of {' or '.join(missing)} in {where}.",
            "Add such patients, or use a binary model (--task cirrhosis or --task substantial-fibrosis).",
        )
