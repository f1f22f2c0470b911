"""A cohort, however it was given."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from merit_staging.core.errors import MeritError
from merit_staging.core.records import SIMULATED_SCAN, Flag
from merit_staging.data.staging_system import DEFAULT_SYSTEM, StagingSystem

MARKED_SIMULATED = Flag(code=SIMULATED_SCAN, message="The cohort table marks this scan as simulated.")


@dataclass(frozen=True)
class ScanFiles:
    """Where one sequence of a case is, with its mask. `series` and `segment` choose within them."""

    image: Path
    mask: Path | None = None
    series: str | None = None
    segment: str | None = None


@dataclass(frozen=True)
class Case:
    """`stage` is its number in the cohort's staging system. `columns` holds the other columns, by lower-case name.

    `row` picks a slice from a stack of patients (`imgs.npy`). `problem` is why this row alone cannot be used.
    `series`, `segment` and `slice` are the row's own values for the options of those names.
    `image` is the main scan, and `scans` holds further sequences by lower-case name; any may be absent.
    `table_row` is the row's number in a spreadsheet.
    """

    name: str
    image: Path | None
    patient: str
    mask: Path | None = None
    stage: int | None = None
    centre: str | None = None
    series: str | None = None
    row: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    problem: MeritError | None = None
    segment: str | None = None
    slice: str | None = None
    simulated: bool = False
    scans: Mapping[str, ScanFiles] = field(default_factory=dict)
    table_row: int | None = None

    @property
    def given_name(self) -> str | None:
        """The name, if the user wrote it in a table. One taken from a file's may be the patient's."""
        return self.name if self.table_row else None

    @property
    def paths(self) -> list[Path]:
        """Every scan and mask of the case."""
        further = (path for files in self.scans.values() for path in (files.image, files.mask))
        return [path for path in (self.image, self.mask, *further) if path]

    def without_stage_problem(self) -> "Case":
        """For work that does not use the known stage, and so is not stopped by one that cannot be read."""
        return replace(self, problem=None) if self.problem and self.problem.code.startswith("stage_") else self


@dataclass(frozen=True)
class Cohort:
    """`folder` is what paths in other columns are relative to. `simulated` is true if any case is.

    `system` is None where nothing in the cohort says what its stages are. `source` is the table or folder that was
    read, and `choices` what `--column` said. `notes` tell the user what was taken for what, and hold no path.
    `headers` has the column that plays each part, and `lookalikes` those that look like a part and were not taken for
    it. `private` names the cases' columns that no output may repeat. `skipped` are a folder's files that no case uses.
    """

    cases: tuple[Case, ...]
    folder: Path
    system: StagingSystem | None = None
    simulated: bool = False
    source: Path | None = None
    choices: Mapping[str, str | None] = field(default_factory=dict)
    notes: tuple[str, ...] = field(default=(), compare=False)
    lookalikes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    skipped: tuple[Path, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict, compare=False)
    private: frozenset[str] = frozenset()

    def stage_name(self, case: Case) -> str | None:
        """Write a case's known stage in the cohort's own words."""
        return None if case.stage is None else (self.system or DEFAULT_SYSTEM).stages[case.stage]
