"""Choose the classes that a run learns."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.staging_system import BINARY_TASKS, DEFAULT_SYSTEM, StagingSystem, Task
from merit_training.staging.prepare import labels_of
from merit_training.staging.settings import Settings


def choose_classes(
    cohort: Cohort, cases: Sequence[Case], settings: Settings, steps: Sequence[int] | None = None
) -> StagingSystem:
    """Cut the cohort's staging system for the task. A run that goes on from another keeps that one's `steps`."""
    patients = Counter(stage for _, stage in {(case.patient, case.stage) for case in cases} if stage is not None)
    whole = cohort.system or DEFAULT_SYSTEM
    system = whole.for_cohort(settings.task, patients, settings.min_patients)
    if steps and len(steps) > 1 and settings.task == "every-stage":
        system = whole.cut_at(tuple(steps), min(patients), max(patients))
    if not system.steps:
        raise MeritError("missing_class", f"Every case is {system.classes[0]}.", "Add patients of other stages.")
    require_classes(labels_of(cases, system), system, "the cohort")
    return system


def task_of(system: StagingSystem, asked: Task) -> Task:
    """Name a model's task: "four-stage" whenever its endpoints are substantial and advanced fibrosis and cirrhosis."""
    return "four-stage" if asked not in BINARY_TASKS and system.steps == system.milestones else asked


def in_words_of(cohort: Cohort, system: StagingSystem) -> StagingSystem:
    """Restate a model's classes in the staging system of a cohort that it is to be calibrated or tuned on."""
    own, theirs = system.shared_with(cohort.system) if cohort.system else (system, system)
    if own.steps != system.steps:
        lacking = ", ".join(name for name in system.endpoints if name not in own.endpoints)
        cause = f"The cohort's {theirs.name} stages cannot tell the model's {system.name} endpoint {lacking}."
        raise MeritError("stage_systems_differ", cause, f"Give {system.name} stages, or train a new model.")
    stages = [case.stage for case in cohort.cases if case.stage is not None]
    return theirs.cut_at(theirs.steps, min(stages), max(stages)) if stages and theirs.name != own.name else system


def require_classes(labels: np.ndarray, system: StagingSystem, where: str) -> None:
    if missing := [name for label, name in enumerate(system.classes) if label not in labels]:
        raise MeritError(
            "missing_class",
            f"There is no case of {' or '.join(missing)} in {where}.",
            "Add such patients, join rare stages with the setting min_patients, or use a binary model "
            "(--task cirrhosis or --task substantial-fibrosis).",
        )
