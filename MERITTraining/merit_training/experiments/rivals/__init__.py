"""The methods that experiments compare. To add one, add a file here that lists it in `RIVALS`."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from merit_training.staging.learner import Learner
from merit_training.staging.settings import Settings


@dataclass(frozen=True)
class Rival:
    """`experiments` names those whose tables list it, by rising `rank`. `changes` are to the study's settings."""

    name: str
    build: Callable[[Settings, np.ndarray], Learner]
    experiments: tuple[str, ...]
    rank: int = 50
    changes: Mapping[str, Any] = field(default_factory=dict)


def rivals_in(experiment: str) -> list[Rival]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    everyone = (rival for module in modules for rival in module.RIVALS)
    return sorted((rival for rival in everyone if experiment in rival.experiments), key=lambda rival: rival.rank)
