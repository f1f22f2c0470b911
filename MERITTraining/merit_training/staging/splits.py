"""Which cases train and which are held out. A patient is never on both sides."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import StagingSystem
from merit_staging.report.table import write_csv
from merit_training.staging.classes import require_classes
from merit_training.staging.prepare import labels_of
from merit_training.staging.settings import Settings

CROSS_FITTING_PARTS = 5  # where there are no folds to cross-fit over


@dataclass(frozen=True, eq=False)
class Split:
    """Indices of cases."""

    train: np.ndarray
    held_out: np.ndarray

    def among(self, rows: np.ndarray) -> "Split":
        """Restrict the split to the cases `rows`, and count within those."""
        return Split(np.flatnonzero(np.isin(rows, self.train)), np.flatnonzero(np.isin(rows, self.held_out)))


def stratified_group_split(cases: Sequence[Case], parts: int, seed: int) -> np.ndarray:
    """Give each case's part: patients go to the parts in turn, stage by stage, so that each gets its share."""
    stages: dict[str, int] = {}
    for case in cases:
        stages[case.patient] = max(stages.get(case.patient, 0), case.stage or 0)
    shuffled = np.random.default_rng(seed).permutation(sorted(stages)).tolist()
    part = {patient: turn % parts for turn, patient in enumerate(sorted(shuffled, key=stages.__getitem__))}
    return np.array([part[case.patient] for case in cases])


def make_splits(
    cases: Sequence[Case], system: StagingSystem, settings: Settings, never_held_out: Collection[str] = ()
) -> list[Split]:
    """Hold-out (one fold), K-fold or leave-one-centre-out. `never_held_out` names patients."""
    patients = np.array([case.patient for case in cases])
    free = np.flatnonzero([patient not in never_held_out for patient in patients])
    folds = settings.folds
    if settings.split == "centre":
        centres = np.array([case.centre or "" for case in cases])
        if "" in centres or len(set(centres[free])) < 2:
            raise MeritError(
                "too_few_centres",
                "Leaving one centre out needs at least two centres, and a centre for every case.",
                "Fill in the cohort's `centre` column, or split by patient.",
            )
        held_out = [free[centres[free] == centre] for centre in sorted(set(centres[free]))]
    else:
        parts = folds if folds > 1 else settings.hold_out_one_in
        needed = parts + (folds == 1)  # cross-fitting takes two held-out patients
        if len(set(patients[free])) < needed:
            known = " that the earlier run has not seen" * bool(never_held_out)
            raise MeritError(
                "too_few_patients",
                f"The cohort has {len(set(patients[free]))} patients{known}, and this split needs {needed}.",
                "Add patients, or use fewer folds.",
            )
        part = stratified_group_split([cases[index] for index in free.tolist()], parts, settings.seed)
        held_out = [free[part == fold] for fold in range(folds)]
    splits = [Split(np.flatnonzero(~np.isin(patients, patients[indices])), indices) for indices in held_out]
    labels = labels_of(cases, system)
    for fold, split in enumerate(splits, 1):
        require_classes(labels[split.train], system, f"the training part of fold {fold}")
    return splits


def save_splits(out: Path, cases: Sequence[Case], splits: list[Split]) -> None:
    folds = {index: fold for fold, split in enumerate(splits, 1) for index in split.held_out}
    rows = [
        {"case": case.name, "patient": case.patient, "centre": case.centre, "held_out_in_fold": folds.get(index)}
        for index, case in enumerate(cases)
    ]
    if not (out / "splits.csv").exists():  # a resumed run has the same splits, and the user may have added notes
        write_csv(out / "splits.csv", rows)
