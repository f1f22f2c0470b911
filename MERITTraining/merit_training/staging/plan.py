"""Plan a staging run: its classes, its splits and its name, which a resumed run takes from its `run.json`."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from merit_staging.core.files import PathLike, user_path
from merit_staging.data.cohort import Cohort
from merit_staging.data.staging_system import StagingSystem
from merit_training.engine.run import FREE_TO_CHANGE, open_run, read_run
from merit_training.networks.architecture import Architecture
from merit_training.staging import migrate
from merit_training.staging.classes import choose_classes
from merit_training.staging.prepare import PreparedCohort
from merit_training.staging.settings import Settings
from merit_training.staging.splits import Split, make_splits, save_splits


def stored_settings(folder: Path, init: PathLike | None = None) -> dict[str, Any]:
    """Give the settings that a command need not repeat: all of the run that it resumes, or the networks' of `init`."""
    if stored := read_run(folder):
        kept = Settings.model_fields.keys() - set(FREE_TO_CHANGE)
    else:
        stored = read_run(user_path(init)) if init else None
        kept = {"preset", *Architecture.model_fields} - {"weights"}
    return {name: value for name, value in migrate.settings_of(stored).items() if name in kept} if stored else {}


@dataclass(frozen=True, eq=False)
class RunPlan:
    """`stored` is what the folder's `run.json` holds of an earlier try."""

    folder: Path
    data: PreparedCohort
    system: StagingSystem
    splits: list[Split]
    name: str
    stored: dict | None

    @classmethod
    def make(
        cls,
        folder: Path,
        cohort: Cohort,
        data: PreparedCohort,
        system: StagingSystem | None = None,
        never_held_out: Collection[str] = (),
    ) -> "RunPlan":
        """Plan a run, writing nothing. `system` fixes the classes, and `never_held_out` names patients."""
        settings, stored = data.settings, read_run(folder)
        stored = stored and migrate.run_record(stored, folder, data)
        steps = stored["settings"].get("steps") if stored else None
        system = system or choose_classes(cohort, data.cases, settings, steps)
        name = settings.name or (stored or {}).get("name") or f"{settings.preset}-{data.digest[:6]}"
        splits = make_splits(data.cases, system, settings, never_held_out)
        return cls(folder, data, system, splits, name, stored)

    def begin(self, **origin: str | None) -> None:
        """Record the plan, or refuse it if the folder holds another."""
        settings = self.data.settings.model_dump(mode="json", exclude={"task"}) | {"steps": self.system.steps} | origin
        open_run(self.folder, settings, self.data.digest, self.stored)
        save_splits(self.folder, self.data.cases, self.splits)
