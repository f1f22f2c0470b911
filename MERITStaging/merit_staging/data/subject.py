"""One patient, as far as the data go."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class Subject:
    """A patient's scans by sequence, the user's masks of them, and values by name. Any may be absent.

    The first scan that can be used is the one that is measured and shown. `unread` holds, by sequence, why a scan that
    was given could not be read, and `flags` what is known of the patient as a whole.

    Example:
        `stage(Subject({"hbp": read_scan("hbp.nii.gz")}, values={"platelets": 140}), model)`
    """

    scans: Mapping[str, Scan] = field(default_factory=dict)
    masks: Mapping[str, Segmentation] = field(default_factory=dict)
    values: Mapping[str, object] = field(default_factory=dict)
    unread: Mapping[str, MeritError] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
