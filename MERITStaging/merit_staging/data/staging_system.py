"""Histological staging systems, and the classes that a model makes of their stages.

Slicer and `merit --help` import this module, so it uses the standard library alone.
"""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

Task = Literal["every-stage", "four-stage", "cirrhosis", "substantial-fibrosis"]
BINARY_TASKS = ("cirrhosis", "substantial-fibrosis")
Correction = Literal["label-shift", "base-rate"]  # for other class shares than a model was calibrated on
_PATIENTS_FOR_A_SET = 9  # of each class, for a 90% conformal set


@dataclass(frozen=True)
class StagingSystem:
    """An ordered scale of fibrosis, cut into classes. A stage is its number on the scale, from 0 for no fibrosis.

    `substantial`, `advanced` and `cirrhosis` are the lowest stages with those meanings. `steps` are the stages at which
    a new class begins, and each is an endpoint. `seen` holds the lowest and highest stage that a model has learnt
    from; its outer classes also take in all beyond them.
    """

    name: str
    stages: tuple[str, ...]
    substantial: int
    advanced: int
    cirrhosis: int
    steps: tuple[int, ...]
    seen: tuple[int, int]

    def __post_init__(self) -> None:
        bounds = [-1, self.seen[0], *self.steps, self.seen[1] + 1]
        if any(low >= high for low, high in pairwise(bounds)) or self.seen[1] >= len(self.stages):
            raise ValueError("the steps must rise, and lie within the stages")

    @classmethod
    def whole(cls, name: str, prefix: str, highest: int, milestones: tuple[int, int, int]) -> "StagingSystem":
        """Make a system in which every stage is a class of its own."""
        stages = tuple(f"{prefix}{stage}" for stage in range(highest + 1))
        return cls(name, stages, *milestones, tuple(range(1, highest + 1)), (0, highest))

    @property
    def classes(self) -> tuple[str, ...]:
        """Name each class after the stages that it learnt from, as in "F2" or "F0-F1"."""
        return tuple(self.stages[low] + f"-{self.stages[high].split()[-1]}" * (high > low) for low, high in self._spans)

    @property
    def class_labels(self) -> dict[str, str]:
        """Give each class in words that hold for any patient, as in "F1 or lower"."""
        labels = [
            f" {'or' if high == low + 1 else 'to'} ".join(dict.fromkeys([self.stages[low], self.stages[high]]))
            for low, high in self._spans
        ]
        if self.steps and self.steps[0] > 1:
            labels[0] = f"{self.stages[self.steps[0] - 1]} or lower"
        if self.steps and self.steps[-1] < len(self.stages) - 1:
            labels[-1] = f"{self.stages[self.steps[-1]]} or higher"
        return dict(zip(self.classes, labels, strict=True))

    @property
    def joined(self) -> list[tuple[str, ...]]:
        """List the groups of stages that share a class."""
        return [tuple(self.stages[low : high + 1]) for low, high in self._spans if high > low]

    @property
    def endpoints(self) -> dict[str, int]:
        """Map each endpoint's name, as in ">=F2" or "F4", to the lowest stage that reaches it."""
        return {">=" * (step < len(self.stages) - 1) + self.stages[step]: step for step in self.steps}

    @property
    def endpoint_labels(self) -> dict[str, str]:
        """Give each endpoint in words, as in "Substantial fibrosis (≥ F2)"."""
        signs = {name: name.replace(">=", "≥ ") for name in self.endpoints}
        return {
            name: f"{meaning} ({signs[name]})" if (meaning := self.meaning(step)) else signs[name]
            for name, step in self.endpoints.items()
        }

    @property
    def milestones(self) -> tuple[int, int, int]:
        return self.substantial, self.advanced, self.cirrhosis

    def meaning(self, step: int) -> str | None:
        """Say what reaching a stage means in any system, where it has such a meaning."""
        meanings = "Any fibrosis", "Substantial fibrosis", "Advanced fibrosis", "Cirrhosis"
        return dict(zip((1, *self.milestones), meanings, strict=True)).get(step)

    def class_of(self, stage: int) -> int:
        return bisect_right(self.steps, stage)

    def for_cohort(self, task: Task, patients: Mapping[int, int], min_patients: int | None = None) -> "StagingSystem":
        """Cut the scale into the classes to learn, given each stage's number of patients.

        In the task "every-stage", a stage with fewer than `min_patients` joins a neighbour. By default that is a third
        of an even share, but at least two patients and at most the nine that a confidence set needs.
        """
        if task != "every-stage":
            steps = {"four-stage": self.milestones, "cirrhosis": (self.cirrhosis,)}.get(task, (self.substantial,))
            return self.cut_at(steps, min(patients), max(patients))
        system = self.cut_at(tuple(range(min(patients) + 1, max(patients) + 1)), min(patients), max(patients))
        fewest = min_patients or min(max(sum(patients.values()) / len(patients) / 3, 2), _PATIENTS_FOR_A_SET)
        while len(system.steps) > 1:
            counts = [sum(patients.get(stage, 0) for stage in range(low, high + 1)) for low, high in system._spans]
            if min(counts) >= fewest:
                break
            rare = counts.index(min(counts))
            # Of the steps on either side of it, the one that matters less in the clinic goes.
            dropped = min(system.steps[max(rare - 1, 0) : rare + 1], key=self._importance)
            system = replace(system, steps=tuple(step for step in system.steps if step != dropped))
        return system

    def cut_at(self, steps: tuple[int, ...], lowest: int, highest: int) -> "StagingSystem":
        """Make classes at these steps, for a cohort with stages from `lowest` to `highest`."""
        return replace(self, steps=steps, seen=(min([lowest, *(step - 1 for step in steps)]), max([highest, *steps])))

    def shared_with(self, other: "StagingSystem") -> tuple["StagingSystem", "StagingSystem"]:
        """Keep, of both systems, only the endpoints that mean the same in the other."""

        def keys(system: StagingSystem) -> dict[object, int]:
            return {system.meaning(step) or (system.name, step): step for step in system.steps}

        own, others = keys(self), keys(other)
        shared = [key for key in own if key in others]
        return replace(self, steps=tuple(map(own.__getitem__, shared))), replace(
            other, steps=tuple(map(others.__getitem__, shared))
        )

    @property
    def _spans(self) -> list[tuple[int, int]]:
        """The lowest and highest stage of each class."""
        return [(low, beyond - 1) for low, beyond in pairwise([self.seen[0], *self.steps, self.seen[1] + 1])]

    def _importance(self, step: int) -> int:
        return {self.cirrhosis: 3, self.substantial: 2, self.advanced: 1}.get(step, 0)


# Ishak's milestones are those of the studies behind APRI (Wai et al. 2003) and FIB-4 (Sterling et al. 2006).
SYSTEMS = {
    "scheuer": StagingSystem.whole("Scheuer", "S", 4, (2, 3, 4)),
    "metavir": StagingSystem.whole("METAVIR", "F", 4, (2, 3, 4)),
    "nash-crn": StagingSystem.whole("NASH CRN", "F", 4, (2, 3, 4)),
    "batts-ludwig": StagingSystem.whole("Batts-Ludwig", "Stage ", 4, (2, 3, 4)),
    "ishak": StagingSystem.whole("Ishak", "Ishak ", 6, (3, 4, 5)),
}
DEFAULT_SYSTEM = SYSTEMS["scheuer"]  # the paper's; for stages that are written as bare numbers
