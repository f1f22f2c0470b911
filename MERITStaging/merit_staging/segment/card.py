"""What a segmenter's file says of itself."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from merit_staging.core.archive import Card
from merit_staging.core.records import Record
from merit_staging.data.measurements import describe

Method = Literal["ensemble", "dropout", "neural-linear"]
MAX_STRUCTURES = 32
MAX_SAMPLES = 32
_LEAST_CONFIDENCE = 0.01  # the ratio must stay finite, yet grow enough to explain an organ that is all but missed


class NetworkInput(Record):
    """`spacing_mm` is (z, y, x), or (y, x) for a network that reads slices. Its input's sides divide by `multiple`."""

    spacing_mm: Annotated[list[PositiveFloat], Field(min_length=2, max_length=3)]
    multiple: Annotated[int, Field(ge=1, le=128)]
    ct_window_hu: tuple[float, float] | None = None


class Growth(Record):
    """How an error grows as the confidence in `structures` falls: as a `power` of their unsure over their sure volume.

    Both the doubt of each sample and their disagreement raise that ratio, which is `typical_ratio` in a typical scan.
    """

    structures: list[str]
    typical_ratio: PositiveFloat
    power: NonNegativeFloat

    def factor(self, confidence: Mapping[str, float]) -> float:
        """Return the error in a scan over that in a typical one."""
        sure = (min(max(confidence.get(name, 0), _LEAST_CONFIDENCE), 0.99) for name in self.structures)
        return float((math.hypot(*(1 / share - 1 for share in sure)) / self.typical_ratio) ** self.power)


class Width(Record):
    """A measurement's SD is hypot(scale * the samples' SD, floor * growth * its value), as fitted on `patients`."""

    scale: NonNegativeFloat
    floor: NonNegativeFloat
    patients: int
    growth: Growth | None = None

    def floor_at(self, confidence: Mapping[str, float]) -> float:
        return self.floor * (self.growth.factor(confidence) if self.growth else 1)


class ExpectedDice(Record):
    """A structure's Dice is expected to fall short of 1 by `typical_loss` * growth."""

    typical_loss: NonNegativeFloat
    growth: Growth

    def at(self, confidence: Mapping[str, float]) -> float:
        return max(1 - self.typical_loss * self.growth.factor(confidence), 0)


class SegmenterCard(Card):
    """Each graph takes `image` [N, 1, ...] and gives `logits` [N, 1 + structures, ...].

    An ensemble has a graph for each mask. The other methods have one, which also takes `noise_size` standard normal
    numbers as `noise`, and is run `samples` times. A `solid` structure is one piece without holes. No
    structure is found where the network's input is below `least_signal`.
    """

    kind: str = "segmenter"
    structures: Annotated[list[str], Field(min_length=1, max_length=MAX_STRUCTURES)]
    method: Method
    samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
    noise_size: Annotated[int, Field(ge=0, le=2**16)] = 0
    preprocessing: NetworkInput
    solid: list[str] = []  # noqa: RUF012
    least_signal: NonNegativeFloat = 0.0
    plausible_liver_ml: tuple[float, float] | None = None
    interval_widths: dict[str, Width] = {}  # noqa: RUF012
    expected_dice: dict[str, ExpectedDice] = {}  # noqa: RUF012
    training: str = ""
    credits: list[str] = []  # noqa: RUF012
    validation: dict[str, float] = {}  # noqa: RUF012

    def describe(self) -> str:
        """For people, as plain text."""
        spacing = " x ".join(f"{step:.3g}" for step in self.preprocessing.spacing_mm[::-1])
        lines = [
            f"{self.name}: a segmenter of {', '.join(self.structures)}. Research use only.",
            *(["Trained on simulated scans: its figures say nothing of real ones."] if self.simulated else []),
            f"Method: {self.method}, {self.samples} masks, at {spacing} mm.",
            f"Training: {self.training}",
            *(f"Held out, {name.replace('_', ' ')}: {value:.3g}" for name, value in self.validation.items()),
            *(
                f"Interval of {describe(key)[0].lower()}: {width.scale:g} x the masks' SD with a floor of "
                f"{width.floor:.1%}{' on a typical scan' if width.growth else ''} (n = {width.patients})"
                for key, width in self.interval_widths.items()
            ),
            *([f"Licence: {self.licence}"] if self.licence else []),
            *(f"Data: {credit}" for credit in self.credits),
        ]
        return "\n".join(lines)
