"""The base of everything stored as JSON, and the small records that every step shares."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

SIMULATED_SCAN = "simulated_scan"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Flag(Record):
    """Something the reader should know. With `review`, no stage is given and the status is "review"."""

    model_config = ConfigDict(defer_build=False)  # flags come from several threads, which would race to build it

    code: str
    message: str
    review: bool = False


def says_simulated(flags: Iterable[Flag]) -> bool:
    return any(flag.code == SIMULATED_SCAN for flag in flags)


class Measurement(Record):
    """`sd`, `low` and `high` are null where there is only one mask; `low`..`high` is a 90% interval.

    `samples` holds the value under each sampled mask, null where it could not be taken.
    """

    value: float
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    samples: list[float | None] | None = None


class ModelInfo(Record):
    name: str
    sha256: str
    simulated: bool
