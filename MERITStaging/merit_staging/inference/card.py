"""What a staging model says of itself."""

from typing import Literal, Self

from pydantic import model_validator

from merit_staging.calibration.fit import Trust
from merit_staging.core.archive import Card
from merit_staging.core.records import Record
from merit_staging.data.staging_system import TASK_CLASSES, TASK_ENDPOINTS, Task
from merit_staging.fusion.operators import Rule
from merit_staging.views.layout import Preprocessing

_OVERALL = ("cases", "flagged", "excluded", "accuracy", "kappa")


class TrainingSummary(Record):
    """Counts alone. `fingerprints` are hashes of voxels, by which evaluation knows a scan that the model has met."""

    preset: str
    epochs: int
    split: str
    cases: int
    patients: int
    centres: int
    class_counts: list[int]
    fingerprints: list[str]


class StagingCard(Card):
    """`validation` holds figures from cases that neither the networks nor the calibration were fitted on."""

    kind: Literal["staging"] = "staging"
    task: Task
    classes: list[str]
    staging_system: str
    preprocessing: Preprocessing
    fusion: Rule
    base_rate: list[float]
    trust: Trust
    training: TrainingSummary
    validation: dict[str, float] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        calibration = self.trust.calibration
        sizes = {len(self.base_rate), len(calibration.prevalence), len(calibration.cuts) + 1}
        if tuple(self.classes) != TASK_CLASSES[self.task] or sizes != {len(self.classes)}:
            raise ValueError("the classes do not match the task")
        return self

    def describe(self) -> str:
        training, reading, figures = self.training, self.preprocessing, self.validation
        lines = [
            f"{self.name}: {self.task} model, {self.staging_system} stages. Research use only.",
            *["SIMULATED: made from simulated patients. Its figures say nothing of real ones."] * self.simulated,
            f"Networks: {len(self.checksums)}, preset {training.preset}, {training.epochs} epochs, {training.split}",
            f"Cohort: {training.cases} cases of {training.patients} patients from {training.centres} centre(s): "
            + self._by_class(training.class_counts),
            f"Calibrated on: {self._by_class(self.trust.class_counts)}",
            f"Reads: {reading.slices} slice(s) of {' or '.join(self.trust.limits.sequences)}, centred on the "
            f"{reading.roi_source}, z-scored over the {reading.normalisation}; {self.fusion} fusion",
            f"Held out{' (simulated)' * self.simulated}: "
            + ", ".join(f"{name} {round(figures[name], 3):g}" for name in _OVERALL if name in figures),
            *(
                f"  {name}: AUC {figures[f'auc_{name}']:.3f}, ECE {figures[f'ece_{name}']:.3f}"
                for name in TASK_ENDPOINTS[self.task]
                if f"auc_{name}" in figures
            ),
        ]
        return "\n".join(lines)

    def _by_class(self, counts: list[int]) -> str:
        return ", ".join(f"{name} {count}" for name, count in zip(self.classes, counts, strict=True))
