"""The methods that experiments compare MERIT with. To add one, add a file here that lists it in `BASELINES`."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from merit_training.staging.learner import Learner
from merit_training.staging.settings import Settings


@dataclass(frozen=True)
class Baseline:
    """`experiments` names those whose tables list it, by rising `rank`. `changes` are to the study's settings."""

    name: str
    build: Callable[[Settings, np.ndarray], Learner]
    experiments: tuple[str, ...]
    rank: int = 50
    changes: Mapping[str, Any] = field(default_factory=dict)


def baselines_in(experiment: str) -> list[Baseline]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    everyone = (baseline for module in modules for baseline in getattr(module, "BASELINES", ()))
    return sorted(
        (baseline for baseline in everyone if experiment in baseline.experiments), key=lambda baseline: baseline.rank
    )
