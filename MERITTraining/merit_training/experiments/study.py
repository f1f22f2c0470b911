"""One cohort, one set of splits and one budget, which every method of every experiment in a folder shares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from merit_staging.calibration.ordinal import above
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, atomic
from merit_staging.core.progress import Progress, titled
from merit_staging.data.cohort import Cohort
from merit_staging.report.table import read_csv
from merit_training.engine.hardware import Hardware
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.calibration import ece_interval
from merit_training.evaluate.delong import auc_interval
from merit_training.evaluate.table import Row
from merit_training.experiments.baselines import Baseline
from merit_training.staging.fold import predict, train_fold, training_base_rate
from merit_training.staging.learner import Learner
from merit_training.staging.plan import RunPlan
from merit_training.staging.prepare import Prepared, PreparedCohort, prepare
from merit_training.staging.sequences import main_alone
from merit_training.staging.settings import Settings
from merit_training.staging.splits import Split

_DECIDE_THE_CUT = ("normalisation", "avoid_lesions")


@dataclass(frozen=True, eq=False)
class Scored:
    """A method's raw answers for the held-out `cases` (indices), with the base rate behind each."""

    cases: np.ndarray
    probabilities: np.ndarray
    uncertainty: np.ndarray
    base_rate: np.ndarray

    def where(self, keep: np.ndarray) -> "Scored":
        return Scored(*(column[keep] for column in vars(self).values()))


@dataclass(frozen=True)
class Study:
    cohort: Cohort
    settings: Settings
    out: Path
    hardware: Hardware
    segmenter: PathLike | None
    progress: Progress

    @cached_property
    def plan(self) -> RunPlan:
        plan = RunPlan.make(self.out, self.cohort, self._prepare(self.settings))
        plan.begin()
        return plan

    @cached_property
    def data(self) -> Prepared:
        return self.plan.data.of(self.plan.data.main)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.data.labels(self.plan.system)

    @cached_property
    def patients(self) -> np.ndarray:
        return np.array([case.patient for case in self.data.cases])

    @property
    def endpoints(self) -> dict[str, int]:
        """Cirrhosis and substantial fibrosis, as in the paper, each with the highest class that is negative for it."""
        system = self.plan.system
        places = {step: (name, place) for place, (name, step) in enumerate(system.endpoints.items())}
        papers = [places[step] for step in (system.cirrhosis, system.substantial) if step in places]
        return dict(papers or places.values())

    def require_column(self, column: str, meaning: str) -> None:
        if not any(case.columns.get(column) for case in self.cohort.cases):
            raise MeritError(
                "column_missing",
                f"This experiment needs a `{column}` column, and the cohort has none.",
                f"Add it: {meaning}. `merit simulate` writes one.",
            )

    def trained(self, baseline: Baseline, split: Split, part: str) -> tuple[Learner, Prepared]:
        """Train, resume or reload the baseline; `part` names the split."""
        settings = self.settings.model_copy(update=baseline.changes)
        if baseline.name == self.settings.preset:  # the folder may be from a release in which the preset had another
            settings = settings.model_copy(update={"global_encoder": self.settings.global_encoder})
        cut_alike = all(getattr(settings, name) == getattr(self.settings, name) for name in _DECIDE_THE_CUT)
        data = self.data if cut_alike else self._prepare(settings).of(self.plan.data.main)
        torch.manual_seed(settings.seed)
        learner = baseline.build(
            settings, training_base_rate(self.labels[split.train], len(self.plan.system.classes), settings)
        )
        folder, unwatched = self.folder(baseline, part), Split(split.train, split.held_out[:0])
        progress = titled(self.progress, f"{baseline.name}, {part}. ")
        train_fold(learner, data, self.labels, unwatched, folder, self.hardware, progress)
        return learner, data

    def folder(self, baseline: Baseline, part: str) -> Path:
        return self.out / "models" / re.sub(r"\W+", "-", baseline.name.lower()) / part

    def folds(self) -> Iterator[tuple[str, Split]]:
        return ((f"fold-{number}", split) for number, split in enumerate(self.plan.splits, 1))

    def scored(self, baseline: Baseline, parts: Sequence[tuple[str, Split]] = ()) -> Scored:
        """The baseline's answers on the held-out cases of `parts`, by default all folds, pooled."""
        columns = []
        for part, split in parts or self.folds():
            path = self.folder(baseline, part) / "held_out.npz"
            if not path.exists() or not np.array_equal(np.load(path)["arr_0"], split.held_out):
                learner, data = self.trained(baseline, split, part)
                torch.manual_seed(self.settings.seed)
                answers = predict(learner, data.central_rois(split.held_out), self.hardware)
                base_rate = np.tile(learner.base_rate.cpu().numpy(), (len(split.held_out), 1))
                with atomic(path) as partial:
                    np.savez(partial, split.held_out, *answers, base_rate)
            with np.load(path) as kept:
                columns.append(list(kept.values()))
        return Scored(*map(np.concatenate, zip(*columns, strict=True)))

    def metrics(self, scored: Scored, endpoint: str) -> Row:
        """Compute the paper's three metrics, each with its 95% interval."""
        highest_negative, patients = self.endpoints[endpoint], self.patients[scored.cases]
        truth, score = self.labels[scored.cases] > highest_negative, above(scored.probabilities)[:, highest_negative]
        bootstrap = Bootstrap(patients)
        return {
            "ACC": bootstrap.proportion((score > 0.5) == truth),
            "AUC": auc_interval(truth, score, patients),
            "ECE": ece_interval(truth, score.clip(0, 1), bootstrap),
        }

    def row(self, baseline: Baseline) -> Row:
        """Score a baseline at each endpoint, and give what its training took."""
        scored, row = self.scored(baseline), {"Method": baseline.name}
        for endpoint in self.endpoints:
            row |= {f"{metric} {endpoint}": value for metric, value in self.metrics(scored, endpoint).items()}
        logs = self.folder(baseline, "").glob("fold-*/log.csv")
        return row | {
            "Training seconds": round(sum(float(epoch["seconds"]) for log in logs for epoch in read_csv(log)))
        }

    @property
    def note(self) -> str:
        held_out = sum(len(split.held_out) for split in self.plan.splits)
        return f"{held_out} held-out cases. Probabilities are raw, as in the paper."

    def _prepare(self, settings: Settings) -> PreparedCohort:
        """Read the main sequence alone, which is what the experiments are about."""
        return prepare(
            self.cohort, main_alone(settings, self.cohort.cases), self.out / "cache", self.segmenter, self.progress
        )
