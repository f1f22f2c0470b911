"""What outlasts a scene: the few values that are kept in Slicer's own settings."""

import qt

MODELS, DEFAULT_MODEL, OVERLAY_OPACITY, TRAINING_PYTHON = "Models", "DefaultModel", "OverlayOpacity", "TrainingPython"


def read(name: str) -> str:
    return qt.QSettings().value(f"SlicerMERIT/{name}") or ""


def write(name: str, value: object) -> None:
    qt.QSettings().setValue(f"SlicerMERIT/{name}", "" if value is None else str(value))
