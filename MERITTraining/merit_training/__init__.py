"""Training, calibrating, simulating and evaluating. Only training needs torch."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from merit_staging.core.errors import MeritError, memory_explained

if TYPE_CHECKING:
    from merit_training.segmenter.train import train_segmenter
    from merit_training.staging.calibrate import calibrate
    from merit_training.staging.train import train

# The hub's client, which fetches pretrained weights for timm, reads this as it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

__all__ = ["calibrate", "train", "train_segmenter"]

_HOMES = {"calibrate": "staging.calibrate", "train": "staging.train", "train_segmenter": "segmenter.train"}
_TRAIN_EXTRA = ("torch", "timm", "onnx", "safetensors", "tensorboard")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the rest of the package works without torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "calibrate":
        require_torch()
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def require_torch() -> None:
    """Raise a MeritError unless the packages that training needs are installed and can be imported."""
    if missing := [package for package in _TRAIN_EXTRA if find_spec(package) is None]:
        raise MeritError(
            "no_torch",
            f"Training needs packages that are not installed: {', '.join(missing)}.",
            'In the SlicerMERIT folder, run: pip install ".[train]"',
        )
    for package in _TRAIN_EXTRA:
        try:
            with memory_explained():
                import_module(package)
        except MeritError:
            raise
        except Exception as error:  # a missing DLL is an OSError, and a torchvision for another torch a RuntimeError
            raise MeritError(
                "torch_broken",
                f"Training needs {package}, which is installed but fails to load ({type(error).__name__}: {error}).",
                f"Install it again, with a torch and torchvision that match: pip install --force-reinstall {package}",
            ) from error
