"""Methods side by side: Tables 1, 3 and 4 of the paper, the two presets, and backbones ranked with their cost."""

import timeit
from collections.abc import Sequence

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.inference.networks import Networks
from merit_training.evaluate.table import Row, Table
from merit_training.experiments.baselines import Baseline, baselines_in
from merit_training.experiments.study import Study
from merit_training.staging.export import to_graph
from merit_training.staging.learner import MeritLearner
from merit_training.staging.settings import resolve_settings

ENCODERS = (
    "resnet18.a1_in1k",
    "resnet18.a1_in1k:frozen",
    "resnet50.a1_in1k",
    "efficientnet_b0.ra_in1k",
    "vit_small_patch14_dinov2.lvd142m:frozen",
)
# Each encoder is trained as `merit train` would, not under the paper's conditions.
_AS_IN_TRAINING = {"trunk", "frozen", "learning_rate", "cutout", "corrupted_views", "scanner_changes", "avoid_lesions"}


def compare(name: str, title: str, study: Study) -> list[Table]:
    return [Table(name, title, [study.row(baseline) for baseline in baselines_in(name)], study.note)]


def rank_encoders(study: Study, encoders: Sequence[str] = ENCODERS) -> list[Table]:
    """Rank timm backbones, each named as `NAME` or `NAME:frozen`, by their mean AUC over the endpoints."""
    rows = []
    left_out: list[str] = []
    for name in dict.fromkeys(encoders):
        trunk = name.removesuffix(":frozen")
        own = resolve_settings(preset=study.settings.preset, trunk=trunk, frozen=trunk != name)
        baseline = Baseline(name, MeritLearner, (), changes=own.model_dump(include=_AS_IN_TRAINING))
        try:
            rows.append(study.row(baseline) | _cost(study, baseline))
        except MeritError as error:
            if error.code != "weights_unavailable" or len(left_out) + 1 == len(set(encoders)):
                raise
            left_out.append(f" Left out: {error.cause}")
    rows.sort(key=lambda row: -np.mean([row[f"AUC {endpoint}"].value for endpoint in study.endpoints]))
    note = f"{study.note} The best comes first. Times are this machine's; a slice is timed on ONNX Runtime."
    return [Table("encoders", "Encoders, by their mean AUC", rows, note + "".join(left_out))]


def _cost(study: Study, baseline: Baseline) -> Row:
    part, split = next(study.folds())
    learner, data = study.trained(baseline, split, part)
    assert isinstance(learner, MeritLearner)
    roi, networks = data.central_rois([0]), Networks([to_graph(learner.network)])
    return {
        "Milliseconds a slice": round(1000 * min(timeit.repeat(lambda: networks(roi), number=1, repeat=5))),
        "Million parameters": round(sum(weight.numel() for weight in learner.parameters()) / 1e6, 1),
    }
