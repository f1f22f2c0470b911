"""One patient, as far as the data go."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation

DEFAULT_SEQUENCE = "hbp"


@dataclass(frozen=True, eq=False)
class Subject:
    """A patient's scans by sequence, the user's masks of them, and values by name. Any may be absent.

    Example:
        `Subject(scans={"hbp": read_scan("hbp.nii.gz")}, values={"platelets": 140})`
    """

    scans: Mapping[str, Scan] = field(default_factory=dict)
    masks: Mapping[str, Segmentation] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)
