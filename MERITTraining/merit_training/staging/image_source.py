"""Train the networks of one sequence, fold by fold, into a model's source."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from merit_staging.calibration.fit import Observation
from merit_staging.calibration.ordinal import log_odds
from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Progress, portion, titled
from merit_staging.fusion.opinion import belief, concentration
from merit_staging.inference.card import ImageSource, StagingCard
from merit_staging.inference.networks import Networks
from merit_staging.views.layout import without_margin
from merit_training.engine.checkpoint import CHECKPOINT, load_checkpoint
from merit_training.engine.hardware import Hardware
from merit_training.networks.merit import Merit
from merit_training.staging.export import to_graph
from merit_training.staging.finish import observe_sample
from merit_training.staging.fold import train_fold, training_base_rate
from merit_training.staging.learner import MeritLearner
from merit_training.staging.plan import RunPlan
from merit_training.staging.prepare import Prepared
from merit_training.staging.scales import fit_scales, has_converged, reference_rows
from merit_training.staging.splits import Split

_EXPORT_TOLERANCE = 1e-3
_FINE_TUNING = {"weights": "none", "vit_pretraining": 0.0}  # the earlier run has done both


@dataclass(frozen=True, eq=False)
class TrainedSource:
    """`held_out` holds, by a case's place in the cohort, what the networks that never learnt from it made of it."""

    source: ImageSource
    graphs: dict[str, bytes]
    held_out: dict[int, Observation]
    converged: bool


def fold_name(sequence: str, main: str, fold: int | str) -> str:
    """Name a fold's folder and graph."""
    return f"{sequence}-" * (sequence != main) + f"fold-{fold}"


def checkpoints_of(run: Path, card: StagingCard, sequence: str) -> list[Path]:
    """List a finished run's fold folders for a sequence."""
    return [path.parent for path in sorted(run.glob(f"{fold_name(sequence, card.sequence, '*[0-9]')}/{CHECKPOINT}"))]


@dataclass(frozen=True, eq=False)
class SequenceTrainer:
    """Trains on the cases that have the `sequence`, within the run's splits. `init` lists folds to start from."""

    plan: RunPlan
    sequence: str
    init: list[Path]

    @cached_property
    def data(self) -> Prepared:
        return self.plan.data.of(self.sequence)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.data.labels(self.plan.system)

    @cached_property
    def splits(self) -> list[Split]:
        rows = self.plan.data.rows(self.sequence)
        return [split.among(rows) for split in self.plan.splits]

    @property
    def can_learn(self) -> bool:
        """Tell whether every fold has cases of two classes to learn from, and some case is held out."""
        return all(len({*self.labels[split.train]}) > 1 for split in self.splits) and any(
            split.held_out.size for split in self.splits
        )

    @cached_property
    def base_rates(self) -> list[np.ndarray]:
        classes, settings = len(self.plan.system.classes), self.plan.data.settings
        return [training_base_rate(self.labels[split.train], classes, settings) for split in self.splits]

    def new_learner(self, fold: int) -> MeritLearner:
        settings = self.plan.data.settings
        torch.manual_seed(settings.seed + fold)
        settings = settings.model_copy(update={"seed": settings.seed + fold} | (_FINE_TUNING if self.init else {}))
        learner = MeritLearner(settings, self.base_rates[fold])
        if self.init:
            load_checkpoint(self.init[fold % len(self.init)], learner)
        return learner

    def train(self, hardware: Hardware, progress: Progress) -> TrainedSource | None:
        """Train or resume each fold. Of torchrun's processes, only the leading one gets the source."""
        graphs, networks, folds = {}, [], len(self.splits)
        for fold, split in enumerate(self.splits):
            name, learner = fold_name(self.sequence, self.plan.data.main, fold + 1), self.new_learner(fold)
            share = titled(
                portion(progress, fold / folds, (fold + 1) / folds), f"Fold {fold + 1} of {folds}. " * (folds > 1)
            )
            train_fold(learner, self.data, self.labels, split, self.plan.folder / name, hardware, share)
            if hardware.leads:
                graphs[f"{name}.onnx"], exported = export(learner.network, self.data.samples[0].rois)
                networks.append(exported)
        return self._source(graphs, networks) if hardware.leads else None

    def _source(self, graphs: dict[str, bytes], networks: list[Networks]) -> TrainedSource:
        settings, base_rate = self.plan.data.settings, np.mean(self.base_rates, 0)
        reference = reference_rows(len(self.labels))
        rois = np.array_split(self.data.central_rois(reference), -(-len(reference) // 8))
        evidence = np.array(
            [np.concatenate([settings.fuse.views(run(some).views) for some in rois]) for run in networks]
        )
        odds = log_odds(concentration(evidence, base_rate))
        learnt = np.array([np.isin(reference, split.train) for split in self.splits])
        scales = fit_scales(odds, learnt) if len(networks) > 1 else []
        source = ImageSource(
            sequence=self.sequence,
            preprocessing=self.data.preprocessing,
            graphs=list(graphs),
            fusion=settings.fusion,
            base_rate=base_rate.tolist(),
            scales=scales,
            min_ood_limit=settings.min_ood_limit,
        )
        rows = self.plan.data.rows(self.sequence)
        held_out = {
            int(rows[n]): observe_sample(source, scales[fold : fold + 1], networks[fold], self.data.samples[n])
            for fold, split in enumerate(self.splits)
            for n in split.held_out
        }
        return TrainedSource(source, graphs, held_out, has_converged(odds, learnt, self.labels[reference]))


def export(network: Merit, rois: np.ndarray) -> tuple[bytes, Networks]:
    """Give the graph, once it has been seen to give what the network gives, on another number of slices."""
    example = torch.from_numpy(without_margin(rois)).float()
    graph = to_graph(network)
    networks, probe = Networks([graph]), torch.cat([example, example[:1].flip(-1)])
    with torch.no_grad():
        both = networks(probe.numpy()).views, network(probe)[0].double().numpy()
    exported, original = (belief(network.fuse.views(evidence)) for evidence in both)
    if np.abs(exported - original).max() > _EXPORT_TOLERANCE:
        raise MeritError(
            "export_differs",
            "The exported network does not answer as the trained one does.",
            "Update torch and onnxruntime, and repeat the command: any training is kept.",
        )
    return graph, networks
