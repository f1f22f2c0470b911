"""A run's settings: a preset, changed by a TOML file, changed by flags."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from merit_staging.calibration.fit import Rates
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.data.staging_system import Task
from merit_staging.read.values import value_name
from merit_staging.views.layout import Normalisation
from merit_training.networks.architecture import Architecture


def _listed(names: Any) -> Any:
    """Read "a,b" as a list of names, and "none" as an empty one."""
    parts = names.split(",") if isinstance(names, str) else names
    if not isinstance(parts, list | tuple):
        return names
    return [*dict.fromkeys(name for part in parts if (name := str(part).strip().lower()) not in ("", "none"))]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
VariableNames = Annotated[Names, AfterValidator(lambda names: (*dict.fromkeys(map(value_name, names)),))]


class Settings(Architecture, Rates):
    """The defaults are the `fast` preset. docs/training.md explains each."""

    preset: Literal["fast", "paper"] = "fast"
    name: str | None = None
    task: Task = "every-stage"
    min_patients: PositiveInt | None = None
    seed: int = Field(0, ge=0)
    folds: PositiveInt = 4
    hold_out_one_in: int = Field(4, ge=2)
    split: Literal["patient", "centre"] = "patient"
    skip_refused: bool = False

    sequence: Annotated[str, AfterValidator(str.lower)] | None = None
    sequences: Names | None = None
    variables: VariableNames = ()

    author: str | None = None
    licence: str | None = None
    citation: str | None = None
    protocol: str | None = None

    slices: int = Field(3, ge=1, le=15)
    normalisation: Normalisation = "roi"
    avoid_lesions: bool = True
    roi_source: Literal["auto", "liver", "foreground"] = "auto"

    epochs: PositiveInt = 20
    vit_pretraining: NonNegativeFloat = 0.0
    batch_size: PositiveInt = 8
    learning_rate: PositiveFloat = 1.5e-3
    weight_decay: NonNegativeFloat = 0.02
    warmup: float = Field(0.05, ge=0, lt=1)
    clip: PositiveFloat | None = 5.0
    final_lambda: NonNegativeFloat = 0.2
    base_rate: Literal["training", "uniform"] = "training"
    resample: bool = False
    cutout: bool = False
    jitter: bool = True
    scanner_changes: bool = True
    mixed_precision: bool = True
    cuda_graph: bool = False


# Sections 4.1 and 4.2; the networks' sizes, which the paper leaves open, are those of the authors' code.
PAPER = {
    "slices": 1,
    "normalisation": "slice",
    "avoid_lesions": False,
    "trunk": "resnet34.tv_in1k",
    "trunk_blocks": (3, 4, 6, 3),
    "shared_trunk": False,
    "enlarge_px": 224,
    "global_encoder": "transformer",
    "vit_width": 1024,
    "vit_depth": 6,
    "vit_heads": 16,
    "vit_dropout": 0.1,
    "epochs": 500,
    "vit_pretraining": 200 / 500,
    "learning_rate": 1e-4,
    "weight_decay": 0.0,
    "warmup": 0.0,
    "clip": None,
    "final_lambda": 1.0,
    "cutout": True,
    "jitter": False,
    "scanner_changes": False,
    "corrupted_views": 0,
}
# Backbones without batch normalisation, which forget their pretraining at a ResNet's learning rate.
_DELICATE = "vit|deit|beit|eva|swin|convnext"


def resolve_settings(file: PathLike | None = None, stored: Mapping[str, Any] | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given. `stored` are a run's own settings, which come before today's defaults."""
    try:
        given = tomllib.loads(user_path(file).read_text("utf-8-sig")) if file else {}
    except (OSError, ValueError) as error:
        raise MeritError(
            "bad_settings_file", f"The settings file cannot be read ({error}).", "Give a TOML file in UTF-8."
        ) from error
    given |= {
        name: str(value) if isinstance(value, Path) else value for name, value in flags.items() if value is not None
    }
    given = {**(stored or {}), **given}
    defaults = PAPER if given.get("preset") == "paper" else {}
    if re.match(_DELICATE, str(given.get("trunk"))) and not given.get("frozen"):
        defaults = defaults | {"learning_rate": 1e-4}
    try:
        return Settings.model_validate(defaults | given)
    except ValidationError as error:
        faults = "; ".join(": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise MeritError("bad_setting", f"A setting is wrong ({faults}).", "docs/training.md lists them.") from error
