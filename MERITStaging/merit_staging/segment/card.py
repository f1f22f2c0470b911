"""What a segmenter's file says of itself."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from merit_staging.core.archive import Card
from merit_staging.core.records import Record
from merit_staging.data.measurements import describe

Method = Literal["ensemble", "dropout", "neural-linear"]
MAX_STRUCTURES = 32
MAX_SAMPLES = 32


class NetworkInput(Record):
    """`spacing_mm` is (z, y, x), or (y, x) for a network that reads slices. Its input's sides divide by `multiple`."""

    spacing_mm: Annotated[list[PositiveFloat], Field(min_length=2, max_length=3)]
    multiple: Annotated[int, Field(ge=1, le=128)]
    ct_window_hu: tuple[float, float] | None = None


class Width(Record):
    """A measurement's SD is hypot(scale * the samples' SD, floor * its value), as fitted on so many `patients`."""

    scale: NonNegativeFloat
    floor: NonNegativeFloat
    patients: int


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
                f"{width.floor:.1%} (n = {width.patients})"
                for key, width in self.interval_widths.items()
            ),
            *([f"Licence: {self.licence}"] if self.licence else []),
            *(f"Data: {credit}" for credit in self.credits),
        ]
        return "\n".join(lines)
