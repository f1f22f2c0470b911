"""The choices of a segmenter's training run."""

from typing import Annotated, Literal

from pydantic import Field, ValidationError

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Record
from merit_staging.segment.card import MAX_SAMPLES, Method


class SegmenterSettings(Record):
    """What is null is chosen from the data. `samples` is the number of masks, and so of an ensemble's members.

    `init` is the SHA-256 of a segmenter that is tuned.
    """

    method: Method = "ensemble"
    structures: str | None = None
    samples: Annotated[int, Field(ge=2, le=MAX_SAMPLES)] | None = None
    per_rater: bool = False
    dimensions: Literal[2, 3] | None = None
    epochs: Annotated[int, Field(ge=1)] | None = None
    patch: Annotated[int, Field(ge=32, le=512, multiple_of=16)] | None = None
    batch_size: Annotated[int, Field(ge=2, le=1024)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=1)]
    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.2
    init: str | None = None
    seed: Annotated[int, Field(ge=0)] = 0

    @classmethod
    def checked(cls, **choices: object) -> "SegmenterSettings":
        if choices.get("learning_rate") is None:
            choices["learning_rate"] = 3e-4 if choices.get("init") else 3e-3
        try:
            settings = cls.model_validate(choices)
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"The setting {first['loc'][0]} is not valid: {first['msg']}."
            raise MeritError("settings_invalid", cause, "See `merit train-segmenter --help`.") from error
        if settings.per_rater and (settings.method != "ensemble" or settings.samples):
            raise MeritError(
                "settings_invalid",
                "--per-rater makes an ensemble with one member for each rater.",
                "Leave out --method and --samples, or --per-rater.",
            )
        if settings.init and (
            settings.method != "ensemble" or settings.samples or settings.per_rater or settings.dimensions
        ):
            raise MeritError(
                "settings_invalid",
                "--init keeps the members of the segmenter that it tunes.",
                "Leave out --method, --samples, --per-rater and --dimensions.",
            )
        return settings
