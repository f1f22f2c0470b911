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
    """The defaults are the `fast` preset. The manual's table of them is made from the descriptions."""

    preset: Literal["fast", "paper"] = Field("fast", description="The defaults of all other settings.")
    name: str | None = Field(None, description="What reports call the model; else the preset and a hash.")
    task: Task = Field("every-stage", description="Or `four-stage`, `cirrhosis`, `substantial-fibrosis`.")
    min_patients: PositiveInt | None = Field(
        None, description="A stage with fewer joins a neighbour. Unset: a third of an even share, but from 2 to 9."
    )
    seed: int = Field(0, ge=0, description="Of the splits and the training.")
    folds: PositiveInt = Field(4, description="1 is a single hold-out run.")
    hold_out_one_in: int = Field(4, ge=2, description="With one fold, one patient in so many is held out.")
    split: Literal["patient", "centre"] = Field("patient", description="`centre` leaves one centre out in each fold.")
    skip_refused: bool = Field(False, description="Leave out, and count, cases that cannot be read.")

    sequence: Annotated[str, AfterValidator(str.lower)] | None = Field(
        None, description="What plain `image` is. Unset: as its header or name says, or `hbp`."
    )
    sequences: Names | None = Field(None, description="Those to learn from. Unset: all that the cohort has.")
    variables: VariableNames = Field((), description="Columns or measurements to learn from.")

    author: str | None = Field(None, description="For the model's card.")
    licence: str | None = Field(None, description="For the model's card.")
    citation: str | None = Field(None, description="For the model's card.")
    protocol: str | None = Field(None, description="For the model's card: a note on how the scans were made.")

    slices: int = Field(3, ge=1, le=15, description="How many are read of each scan.")
    normalisation: Normalisation = Field("roi", description="The z-score is taken over the `roi` or the `slice`.")
    avoid_lesions: bool = Field(True, description="Leave masses out of the views.")
    roi_source: Literal["auto", "liver", "foreground"] = Field(
        "auto",
        description="What the ROI is centred on: `liver`, or with `auto` the `foreground` of slices without masks.",
    )

    epochs: PositiveInt = Field(20, description="An epoch shows each case once, by one of its slices.")
    vit_pretraining: NonNegativeFloat = Field(
        0.0, description="The ViT first learns alone, for this share of `epochs`."
    )
    batch_size: PositiveInt = Field(8, description="For each process.")
    learning_rate: PositiveFloat = Field(
        1.5e-3,
        description="AdamW's, with polynomial decay of power 0.9. Tuning a transformer or a ConvNeXt takes 0.0001.",
    )
    weight_decay: NonNegativeFloat = Field(0.02, description="AdamW's.")
    warmup: float = Field(0.05, ge=0, lt=1, description="The share of the run in which the learning rate rises.")
    clip: PositiveFloat | None = Field(5.0, description="The bound on the gradient's norm.")
    final_lambda: NonNegativeFloat = Field(0.2, description="Eq. 14's lambda rises linearly from 0 to this.")
    base_rate: Literal["training", "uniform"] = Field("training", description="Eq. 4, or `uniform`.")
    resample: bool = Field(False, description="Draw the classes equally often; the base rate is then uniform.")
    cutout: bool = Field(False, description="Beside rescaling and flipping, blank a square of 30 pixels.")
    jitter: bool = Field(True, description="Also rotate, shift and shade.")
    scanner_changes: bool = Field(
        True, description="Vary sharpness, noise, contrast, shading, clipping and slice thickness."
    )
    mixed_precision: bool = Field(True, description="Where the hardware has it. A resumed run may change this.")
    cuda_graph: bool = Field(
        False, description="On a single GPU, replay each step as a CUDA graph. A resumed run may change this."
    )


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
