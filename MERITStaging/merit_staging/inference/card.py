"""What a staging model says of itself."""

from typing import Literal, Self

from pydantic import Field, model_validator

from merit_staging.calibration.fit import Calibration, Scale
from merit_staging.core.archive import Card
from merit_staging.core.records import Record
from merit_staging.data.cohort import Cohort
from merit_staging.data.staging_system import BINARY_TASKS, StagingSystem, Task
from merit_staging.fusion.operators import Rule, ViewFusion
from merit_staging.inference.variables import Variable, VariableSource
from merit_staging.views.layout import Preprocessing, view_fusion

MAX_SOURCES = 10  # every subset of them is calibrated
_OVERALL = ("cases", "flagged", "excluded", "accuracy", "kappa")


class ImageSource(Record):
    """One sequence that a model reads: how it is cut into views, the graphs that read them, and how they are fused.

    `scales` has an entry for each graph, or none where they answer by their mean evidence. However alike the
    calibration cases are, the limit on the out-of-distribution score is at least `min_ood_limit`.
    """

    sequence: str
    preprocessing: Preprocessing
    graphs: list[str] = Field(min_length=1)
    fusion: Rule
    base_rate: list[float]
    scales: list[Scale] = []  # noqa: RUF012
    min_ood_limit: float = 0.0

    @property
    def name(self) -> str:
        return self.sequence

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
    source_counts: dict[str, int] = {}  # noqa: RUF012
    not_converged: list[str] = []  # noqa: RUF012


class StagingCard(Card):
    """`sequence` is what a scan without a name is taken to be, and `protocol` a note on how the scans were made.

    `validation` holds metrics from cases that neither the networks nor the calibration were fitted on.
    """

    kind: Literal["staging"] = "staging"
    task: Task
    system: StagingSystem
    sequence: str
    protocol: str | None = None
    sources: list[ImageSource | VariableSource] = Field(min_length=1, max_length=MAX_SOURCES)
    calibration: Calibration
    training: TrainingSummary
    validation: dict[str, float] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _classes_agree(self) -> Self:
        sizes = {len(pattern.ordinal.cuts) + 1 for pattern in self.calibration.patterns}
        sizes |= {len(source.base_rate) for source in self.sources}
        if sizes != {len(self.classes)}:
            raise ValueError("the classes do not match the staging system")
        if len(self.calibration.patterns) != 2 ** len(self.sources) - 1:
            raise ValueError("a pattern of sources has no calibration")
        return self

    @property
    def classes(self) -> tuple[str, ...]:
        return self.system.classes

    @property
    def lists_its_graphs(self) -> bool:
        return all(name in self.checksums for source in self.image_sources.values() for name in source.graphs)

    @property
    def image_sources(self) -> dict[str, ImageSource]:
        return {source.name: source for source in self.sources if isinstance(source, ImageSource)}

    @property
    def variable_source(self) -> VariableSource | None:
        return next((source for source in self.sources if isinstance(source, VariableSource)), None)

    @property
    def variables(self) -> list[str]:
        return [variable.name for variable in self.variable_source.variables] if self.variable_source else []

    def check_cohort(self, cohort: Cohort) -> list[str]:
        """Warn of the cohort's values that the model cannot use, and refuse a column in another unit."""
        source = self.variable_source
        return source.check_cohort([case.columns for case in cohort.cases]) if source else []

    @property
    def convergence_warning(self) -> str | None:
        if not self.training.not_converged:
            return None
        return (
            f"The networks for {' and '.join(self.training.not_converged)} have not converged, or found nothing to "
            "learn. Train for more epochs."
        )

    def describe(self) -> str:
        """Put the card into plain text, for people."""
        training, metrics, labels = self.training, self.validation, self.system.class_labels
        joined = [] if self.task in BINARY_TASKS else self.system.joined
        lines = [
            f"{self.name}: {self.task} model, {self.system.name} stages. Research use only.",
            *["SIMULATED: made from simulated patients. Its metrics say nothing of real ones."] * self.simulated,
            f"Answers: {'; '.join(labels.values())}",
            *(f"Joined into one class: {' and '.join(stages)}" for stages in joined),
            f"Networks: {len(self.checksums)}, preset {training.preset}, {training.epochs} epochs, {training.split}"
            if self.checksums
            else f"No networks; {training.split}",
            f"Cohort: {training.cases} cases of {training.patients} patients from {training.centres} centre(s): "
            + self._by_class(training.class_counts),
            f"Calibrated on: {self._by_class(self.calibration.class_counts)}",
            *map(self._describe_source, self.image_sources.values()),
            *(map(self._describe_variable, self.variable_source.variables) if self.variable_source else ()),
            *filter(None, [self.convergence_warning]),
            f"Held out{' (simulated)' * self.simulated}: "
            + ", ".join(f"{name} {round(metrics[name], 3):g}" for name in _OVERALL if name in metrics),
            *(
                f"  {name}: AUC {metrics[f'auc_{name}']:.3f}, ECE {metrics[f'ece_{name}']:.3f}"
                for name in self.system.endpoints
                if f"auc_{name}" in metrics
            ),
        ]
        about = {"Protocol": self.protocol, "Author": self.author, "Licence": self.licence, "Citation": self.citation}
        return "\n".join([*lines, *(f"{title}: {text}" for title, text in about.items() if text)])

    def _describe_source(self, source: ImageSource) -> str:
        reading, kinds = source.preprocessing, " or ".join(self.calibration.limits[source.name].sequences)
        cases = self.training.source_counts.get(source.name, self.training.cases)
        return (
            f"Reads {source.sequence} ({kinds}, {cases} cases): {len(reading.views)} views of "
            f"{reading.slices} slice(s), centred on the {reading.roi_source}, z-scored over the "
            f"{reading.normalisation}; {source.fusion} fusion"
        )

    @staticmethod
    def _describe_variable(variable: Variable) -> str:
        return f"Reads {variable.name}: {' or '.join(variable.levels) or f'{variable.low:.4g} to {variable.high:.4g}'}"

    def _by_class(self, counts: list[int]) -> str:
        return ", ".join(f"{name} {count}" for name, count in zip(self.classes, counts, strict=True))
