"""`batch.json`: what a batch's folder says of the batch as a whole."""

from pathlib import Path

from pydantic import Field

from merit_staging.core.errors import MeritError
from merit_staging.core.files import write_text
from merit_staging.core.records import ModelInfo, Record

RECORD_FILE, RESULTS_FILE, INDEX_FILE = "batch.json", "results.csv", "index.html"


class Batch(Record):
    """A batch's settings and counts. `left_over` folders of earlier runs lie beside its cases' own.

    `estimated_prevalence` is the EM estimate from the cases with the status "ok". `reused` cases were already done.
    """

    model: ModelInfo | None = None
    prevalence: tuple[float, ...] | None = None
    dicom: bool = False
    simulated: bool = False
    finished: bool = False
    ok: int = 0
    review: int = 0
    refused: int = 0
    reused: int = 0
    left_over: int = Field(0, exclude=True)  # known only once the tables are written
    first_refusal: str | None = None
    estimated_prevalence: dict[str, float] | None = None

    @property
    def cases(self) -> int:
        return self.ok + self.review + self.refused

    def notice(self) -> str:
        """Empty unless something is simulated."""
        if self.model and self.model.simulated:
            return "This model was trained on simulated patients: its stages say nothing about real ones."
        return "This cohort holds simulated scans, which show no real patient." if self.simulated else ""

    def left_over_text(self) -> str:
        if not self.left_over:
            return ""
        return (
            f"{self.left_over} folder(s) here, which results.csv does not list, are from an earlier run. "
            "They may hold patients' names and paths: move them away before you share the results."
        )

    def prevalence_text(self) -> str:
        if not self.estimated_prevalence:
            return ""
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.estimated_prevalence.items())
        caution = " With so few cases it is rough." if self.ok < 100 else ""
        return f"Estimated prevalence among the {self.ok} ok cases: {shares}.{caution}"

    def save(self, out: Path) -> None:
        write_text(out / RECORD_FILE, self.model_dump_json(indent=1))

    @classmethod
    def load(cls, out: Path) -> "Batch":
        try:
            return cls.model_validate_json((out / RECORD_FILE).read_bytes())
        except (OSError, ValueError) as error:
            raise MeritError("no_batch", "The folder holds no batch.", "Give the --out of `merit batch`.") from error
