"""What a staging model says of itself."""

from typing import Literal, Self

from pydantic import Field, model_validator

from merit_staging.calibration.fit import Calibration
from merit_staging.core.archive import Card
from merit_staging.core.records import Record
from merit_staging.data.staging_system import BINARY_TASKS, StagingSystem, Task
from merit_staging.fusion.operators import Rule, ViewFusion
from merit_staging.views.layout import Preprocessing, view_fusion

_OVERALL = ("cases", "flagged", "excluded", "accuracy", "kappa")


class ImageSource(Record):
    """One sequence that a model reads: how it is cut into views, the graphs that read them, and how they are fused."""

    sequence: str
    preprocessing: Preprocessing
    graphs: list[str] = Field(min_length=1)
    fusion: Rule
    base_rate: list[float]

    @property
    def fuse(self) -> ViewFusion:
        return view_fusion(self.preprocessing.views, self.fusion)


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
    """`validation` holds metrics from cases that neither the networks nor the calibration were fitted on."""

    kind: Literal["staging"] = "staging"
    task: Task
    system: StagingSystem
    sources: list[ImageSource] = Field(min_length=1, max_length=1)
    calibration: Calibration
    training: TrainingSummary
    validation: dict[str, float] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        ordinal = self.calibration.ordinal
        sizes = {len(ordinal.prevalence), len(ordinal.cuts) + 1, *(len(source.base_rate) for source in self.sources)}
        if sizes != {len(self.classes)}:
            raise ValueError("the classes do not match the staging system")
        return self

    @property
    def classes(self) -> tuple[str, ...]:
        return self.system.classes

    def describe(self) -> str:
        """Put the card into plain text, for people."""
        training, metrics, labels = self.training, self.validation, self.system.class_labels
        joined = [] if self.task in BINARY_TASKS else self.system.joined
        lines = [
            f"{self.name}: {self.task} model, {self.system.name} stages. Research use only.",
            *["SIMULATED: made from simulated patients. Its metrics say nothing of real ones."] * self.simulated,
            f"Answers: {'; '.join(labels.values())}",
            *(f"Joined into one class: {' and '.join(stages)}" for stages in joined),
            f"Networks: {len(self.checksums)}, preset {training.preset}, {training.epochs} epochs, {training.split}",
            f"Cohort: {training.cases} cases of {training.patients} patients from {training.centres} centre(s): "
            + self._by_class(training.class_counts),
            f"Calibrated on: {self._by_class(self.calibration.class_counts)}",
            *map(self._describe_source, self.sources),
            f"Held out{' (simulated)' * self.simulated}: "
            + ", ".join(f"{name} {round(metrics[name], 3):g}" for name in _OVERALL if name in metrics),
            *(
                f"  {name}: AUC {metrics[f'auc_{name}']:.3f}, ECE {metrics[f'ece_{name}']:.3f}"
                for name in self.system.endpoints
                if f"auc_{name}" in metrics
            ),
        ]
        return "\n".join(lines)

    def _describe_source(self, source: ImageSource) -> str:
        reading, kinds = source.preprocessing, " or ".join(self.calibration.limits.sequences)
        return (
            f"Reads {source.sequence} ({kinds}): {len(reading.views)} views of "
            f"{reading.slices} slice(s), centred on the {reading.roi_source}, z-scored over the "
            f"{reading.normalisation}; {source.fusion} fusion"
        )

    def _by_class(self, counts: list[int]) -> str:
        return ", ".join(f"{name} {count}" for name, count in zip(self.classes, counts, strict=True))
