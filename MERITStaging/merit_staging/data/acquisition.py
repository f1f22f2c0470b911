"""What kind of image a scan is, and whether that can be a named sequence."""

from collections.abc import Collection
from typing import Literal, TypeAlias

from pydantic import ConfigDict

from merit_staging.core.records import Flag, Record

DEFAULT_SEQUENCE = "hbp"
WRONG_SEQUENCE = "wrong_sequence"
Component: TypeAlias = Literal[
    "water",
    "in-phase",
    "opposed-phase",
    "fat",
    "phase-map",
    "real-or-imaginary",
    "subtraction",
    "projection",
    "localizer",
    "parameter-map",
]
# The last two say less: "late" is delayed or hepatobiliary, and "post-contrast" is any but the first.
Phase: TypeAlias = Literal["pre-contrast", "arterial", "portal", "delayed", "hepatobiliary", "late", "post-contrast"]

# The weighting and phase of each sequence that has a fixed name.
SEQUENCES: dict[str, tuple[str, Phase | None]] = {
    "hbp": ("T1", "hepatobiliary"),
    "t1": ("T1", "pre-contrast"),
    "arterial": ("T1", "arterial"),
    "portal": ("T1", "portal"),
    "delayed": ("T1", "delayed"),
    "t2": ("T2", None),
    "dwi": ("DWI", None),
}
_COVERS = {"late": ("delayed", "hepatobiliary"), "post-contrast": ("arterial", "portal", "delayed", "hepatobiliary")}
_NOT_ANATOMICAL = {
    "fat": "a fat-only image",
    "phase-map": "a phase map",
    "real-or-imaginary": "the real or imaginary part of an image",
    "subtraction": "a subtraction",
    "projection": "a projection",
    "localizer": "a localizer",
    "parameter-map": "a parameter map",
}


class Acquisition(Record):
    """What a series' header says, in fixed words and free of identifiers; null where it does not say.

    Only DICOM has such a header. `series` is the name that `--series` takes.
    """

    model_config = ConfigDict(defer_build=False)  # scans are read in several threads, which would race to build it

    series: str | None = None
    modality: str | None = None
    weighting: str | None = None  # "T1", "T2", "DWI", "bSSFP"
    component: Component | None = None
    phase: Phase | None = None
    minutes_after_contrast: float | None = None
    agent: Literal["gadoxetate", "gadobenate", "extracellular"] | None = None
    echo_ms: float | None = None
    b_value: float | None = None

    @property
    def is_anatomical(self) -> bool:
        """Whether brightness is the tissues' own signal, so that signal measurements make sense."""
        return self.component not in _NOT_ANATOMICAL and self.modality != "PT"

    @property
    def words(self) -> list[str]:
        return [word for word in (self.modality, self.weighting, self.component, self.phase) if word]

    @property
    def summary(self) -> str:
        """Such as "MR T1 water hepatobiliary, 20 min after contrast"."""
        minutes = self.minutes_after_contrast
        return " ".join(self.words) + (f", {minutes:g} min after contrast" if minutes else "")

    def mismatch(self, sequence: str, trained_on: Collection[str] = ()) -> Flag | None:
        """Say why this cannot be `sequence`, if so. What the header does not say is no mismatch.

        `trained_on` holds the kinds, such as "MR T2" or "CT", that a model learnt from whatever it calls them.
        """
        if not (found := self._instead_of(sequence, trained_on)):
            return None
        message = (
            f"The scan is {found} by its DICOM header, and so not the sequence `{sequence}`. "
            "Give that series or, if the header is wrong, give the scan as NIfTI."
        )
        return Flag(code=WRONG_SEQUENCE, message=message, review=True)

    def _instead_of(self, sequence: str, trained_on: Collection[str]) -> str | None:
        if sequence not in SEQUENCES:  # a user's own sequence may well be a map, such as of ADC
            return None if self.component == "parameter-map" else _NOT_ANATOMICAL.get(self.component or "")
        if self.component in _NOT_ANATOMICAL:
            return _NOT_ANATOMICAL[self.component]
        weighting, phase = SEQUENCES[sequence]
        if self.modality not in (None, "MR") or self.weighting not in (None, weighting):
            kind = " ".join(filter(None, (self.modality, self.weighting)))
            return None if kind in trained_on else kind
        if phase and self.phase and phase not in _COVERS.get(self.phase, (self.phase,)):
            agent = " of an extracellular agent" * (phase == "hepatobiliary" and self.agent == "extracellular")
            return f"the {self.phase} phase{agent}"
        if phase == "hepatobiliary" and self.agent == "extracellular":
            return "enhanced with an extracellular agent"
        return None
