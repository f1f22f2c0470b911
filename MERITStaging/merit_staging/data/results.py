"""What `result.json` holds, as typed parts."""

from collections.abc import Sequence
from typing import Any, Literal

from merit_staging.core.records import Flag, Measurement, ModelInfo, Record
from merit_staging.core.version import __version__
from merit_staging.data.acquisition import Acquisition
from merit_staging.data.staging_system import StagingSystem, Task

FORMAT_VERSION = 2
NOT_CONVERGED, CLIPPED = "not_converged", "clipped"  # the codes of flags
Status = Literal["ok", "review", "refused"]
Scope = Literal["local", "global"]
Point = tuple[float, float, float]
Ruling = Literal["rule-out", "indeterminate", "rule-in"]


class Opinion(Record):
    """Eq. 5: a belief for each class and an uncertainty, which sum to one."""

    belief: list[float]
    uncertainty: float


class ViewEvidence(Record):
    """`corners_lps_mm` go round the view's square, from the patient's right front."""

    name: str
    evidence: list[float]
    corners_lps_mm: list[Point]


class SliceEvidence(Record):
    """`index` counts along the scan's own axis `Result.slice_axis`."""

    index: int
    views: list[ViewEvidence]
    opinion: Opinion


class ViewSummary(Record):
    """One view over all the slices read, drawn on the central one.

    `shapley` is the view's share of each class's raw probability: the views' shares and the base rate sum to it.
    `conflict` (0..1) is how far the view contradicts the others.
    """

    name: str
    scope: Scope
    opinion: Opinion
    shapley: list[float]
    conflict: float
    corners_lps_mm: list[Point]


class ConformalSet(Record):
    """Holds the true class for at least `level` of the patients of every class."""

    classes: list[str]
    level: float


class Rulings(Record):
    """Per endpoint; null where calibration had too few cases. Rule-out keeps `sensitivity`, rule-in `specificity`."""

    endpoints: dict[str, Ruling | None]
    sensitivity: float
    specificity: float


class Prevalence(Record):
    """The class shares that the answer assumes, and the calibrated probabilities before any change to them."""

    assumed: list[float]
    calibration: list[float]
    probabilities_at_calibration: list[float]
    method: Literal["calibration", "label-shift", "base-rate"]


class MaskSensitivity(Record):
    """The class probabilities that each sampled mask gives in place of the consensus."""

    probabilities: list[list[float]]
    probabilities_at_calibration: list[list[float]]


class Quality(Record):
    """Metrics of the central slice that are held against the model's limits; the liver's are null without a mask."""

    sequence: str
    pixel_mm: float
    tilt_degrees: float
    structure: float
    liver_cm2: float | None
    usable_fraction: float | None
    ghosting: float | None = None


class Provenance(Record):
    """Holds no path and no identifier: `scan_fingerprint` is a hash of the voxels.

    `structures[n]` has the label n + 1 in the NIfTI mask; `further_structures` are a user's own, in any layer.
    By the hashes of the mask that was measured and of the one that was given,
    the next run tells a correction from a file saved again, and a new mask from the one that was corrected.
    """

    software_version: str = __version__
    sequence: str | None = None
    scan_fingerprint: str | None = None
    scan_size: list[int] | None = None
    scan_spacing_mm: list[float] | None = None
    acquisition: Acquisition | None = None  # of a DICOM series
    mask_source: Literal["mask", "segmenter", "corrected", "foreground"] | None = None
    structures: list[str] | None = None
    further_structures: list[str] = []  # noqa: RUF012
    mask_fingerprint: str | None = None
    given_mask_fingerprint: str | None = None
    segmenter: ModelInfo | None = None


class SourceSummary(Record):
    """One source's part in the answer. `reason` says why one that was given is not used; an absent one has none.

    `probabilities` are what it would answer alone, and `without` what the others would, both at the calibration's
    prevalence. `shapley` is its share of each class's probability there: the shares and that prevalence sum to it.
    `opinion` is raw, and `conflict` (0..1) is how far it contradicts the other sources.
    """

    name: str
    status: Literal["used", "dropped", "absent"]
    reason: str | None = None
    opinion: Opinion | None = None
    probabilities: list[float] | None = None
    without: list[float] | None = None
    shapley: list[float] | None = None
    conflict: float | None = None


class Verdict(Record):
    """Whether there is an answer, and all that its reader should know."""

    format_version: int = FORMAT_VERSION
    status: Status
    flags: list[Flag] = []  # noqa: RUF012

    @property
    def reason(self) -> str:
        """Say why the status is not "ok"; empty where it is."""
        return " ".join(flag.message for flag in self.flags if flag.review)


class Decision(Record):
    """A model's answer; all null without a model. Lists of K follow `classes`.

    `system` has the stages' names, and the steps at which the classes begin. `probabilities` and `endpoints` are
    calibrated, at the assumed prevalence. `interval` holds the lowest and highest class that cannot be excluded at any
    prevalence. The set and the rulings follow from it and the probabilities. `opinion` and its `uncertainty` are raw,
    and were made with `base_rate` and `fusion`.
    """

    stage: str | None = None
    task: Task | None = None
    staging_system: str | None = None
    system: StagingSystem | None = None
    classes: list[str] | None = None
    probabilities: dict[str, float] | None = None
    endpoints: dict[str, float] | None = None
    interval: tuple[int, int] | None = None
    conformal_set: ConformalSet | None = None
    rulings: Rulings | None = None
    prevalence: Prevalence | None = None
    uncertainty: float | None = None
    base_rate: list[float] | None = None
    fusion: str | None = None
    opinion: Opinion | None = None
    mask_sensitivity: MaskSensitivity | None = None
    sources: list[SourceSummary] = []  # noqa: RUF012


class Explanation(Record):
    """What the networks made of one scan, view by view. `atypicality` is its out-of-distribution score.

    `slice_axis` says which of the file's axes (0, 1, 2 for i, j, k) is axial, and `central_slice` counts along it.
    `slices` hold every view's evidence, from which the fusion can be redone by hand.
    """

    atypicality: float | None = None
    atypicality_limit: float | None = None
    quality: Quality | None = None
    conflict: float | None = None
    views: list[ViewSummary] = []  # noqa: RUF012
    slice_axis: int | None = None
    central_slice: int | None = None
    slices: list[SliceEvidence] = []  # noqa: RUF012


class ResultRecord(Explanation, Decision, Verdict):
    """All of `result.json`. Without a model (`merit measure`), all that concerns staging is null or empty.

    Its own views, measurements and provenance are of the leading scan; `further_scans` explains the others.
    `case` is the name that the user gave, if any.
    """

    case: str | None = None
    further_scans: dict[str, Explanation] = {}  # noqa: RUF012
    measurements: dict[str, Measurement | None] = {}  # noqa: RUF012
    model: ModelInfo | None = None
    provenance: Provenance = Provenance()


def status_of(flags: Sequence[Flag]) -> Status:
    return "review" if any(flag.review for flag in flags) else "ok"


def result_schema() -> dict[str, Any]:
    """Generate the JSON Schema of result.json. Every field is always written, if only as null."""
    schema = ResultRecord.model_json_schema(mode="serialization")
    for record in (schema, *schema["$defs"].values()):
        record["required"] = list(record["properties"])
    schema["properties"]["format_version"]["const"] = FORMAT_VERSION
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "SlicerMERIT result.json"}
