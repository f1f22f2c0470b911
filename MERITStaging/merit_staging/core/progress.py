"""How long work reports on itself, to a progress bar or to Slicer alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Step:
    """`fraction` is the share of the whole job that is done; `details` is JSON-ready, such as an epoch's loss."""

    message: str
    fraction: float
    details: Mapping[str, Any] = field(default_factory=dict)


Progress = Callable[[Step], None]


def silent(step: Step) -> None:
    """Report nowhere."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Let a sub-task report 0..1 while the whole job moves from `start` to `end`."""
    return lambda step: progress(Step(step.message, start + (end - start) * step.fraction, step.details))


def titled(progress: Progress, title: str) -> Progress:
    """Put `title` before each of a sub-task's messages."""
    return lambda step: progress(Step(title + step.message, step.fraction, step.details))
