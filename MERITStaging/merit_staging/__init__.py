"""Liver fibrosis staging and liver measurements, each with a statement of how far to trust it."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from merit_staging.core.errors import MeritError
from merit_staging.core.version import __version__

if TYPE_CHECKING:
    from merit_staging.data.subject import Subject
    from merit_staging.inference.model import load_model
    from merit_staging.pipeline import measure, stage
    from merit_staging.result import Result

# ONNX Runtime reads this as it is imported; without it, it stores a device ID and sends telemetry. Workers inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["MeritError", "Result", "Subject", "__version__", "load_model", "measure", "stage"]

_HOMES = {
    "Result": "result",
    "Subject": "data.subject",
    "load_model": "inference.model",
    "measure": "pipeline",
    "stage": "pipeline",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `merit --help` and loading a Slicer module stay light.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
