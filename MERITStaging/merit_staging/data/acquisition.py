"""What kind of image a scan is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Acquisition:
    """What the tags say, free of identifiers; null where they do not say. Only DICOM has tags."""

    modality: str | None = None
    weighting: str | None = None  # "T1", "T2", "DWI"
