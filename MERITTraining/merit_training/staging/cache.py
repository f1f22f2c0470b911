"""Take from one case what training needs, by the very code that staging uses, and keep it for the next run."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

import merit_staging
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, atomic
from merit_staging.core.records import Flag, Measurement, Record, says_simulated
from merit_staging.data.acquisition import WRONG_SEQUENCE
from merit_staging.data.cohort import Case
from merit_staging.data.results import Quality
from merit_staging.inference.variables import Given, by_name, for_model
from merit_staging.measurements.serum import serum_scores
from merit_staging.measurements.subject import measure_scans
from merit_staging.read.input_hash import input_hash
from merit_staging.read.subject import Wanted, subject_of
from merit_staging.segment.segmenter import load_segmenter
from merit_staging.segment.subject import SegmentedSubject, segment_subject
from merit_staging.views.layout import Preprocessing
from merit_staging.views.prepare import read_views
from merit_training import duplicates

MARGIN_PX = 16


class Facts(Record):
    fingerprint: str
    quality: Quality
    flags: list[Flag]


@dataclass(frozen=True, eq=False)
class Sample:
    """One scan. `rois` is float16 [slice, 192, 192], with a margin, and `rois[central]` has the most liver."""

    case: Case
    input_hash: str
    rois: np.ndarray
    central: int
    facts: Facts


class CaseFacts(Record):
    """`liver_to_spleen` is a rough ratio of their signals in the main scan."""

    scans: dict[str, tuple[int, Facts]] = {}  # noqa: RUF012
    measurements: dict[str, Measurement | None] = {}  # noqa: RUF012
    fingerprints: list[str] = []  # noqa: RUF012
    simulated: bool = False
    liver_to_spleen: float | None = None


@dataclass(frozen=True, eq=False)
class PreparedCase:
    """By sequence: the `samples` that could be cut, and the `problems` of the others.

    By its `thumbnails`, one for each scan, copies of a case are found.
    """

    case: Case
    input_hash: str
    facts: CaseFacts = field(default_factory=CaseFacts)
    samples: Mapping[str, Sample] = field(default_factory=dict)
    problems: Mapping[str, MeritError] = field(default_factory=dict)
    thumbnails: Sequence[np.ndarray] = ()

    @cached_property
    def measurements(self) -> dict[str, Measurement | None]:
        return self.facts.measurements | serum_scores(self.case.columns)[0]

    @cached_property
    def given(self) -> Given:
        """Gather what variables are looked up in."""
        return by_name(self.case.columns, self.measurements)


@dataclass(frozen=True)
class CaseCache:
    """Prepares a case, or finds it in `folder` by a hash of its content and of all else that decides the outcome."""

    folder: Path
    wanted: Wanted
    preprocessing: Mapping[str, Preprocessing]
    measures: bool
    segmenter: PathLike | None
    method: str = ""
    own_segmenter: str = ""

    def keyed(self, uses_segmenter: bool) -> "CaseCache":
        """Work out the part of the key that all cases share."""
        by = load_segmenter(self.segmenter).info.sha256 if self.segmenter or uses_segmenter else ""
        method = repr((_code_hash(), self.wanted, self.preprocessing, self.measures, by))
        return replace(self, method=method, own_segmenter=by if self.segmenter else "")

    def __call__(self, case: Case) -> PreparedCase:
        inputs = input_hash(case, self.own_segmenter)
        path = self.folder / f"{hashlib.sha256(f'{inputs} {self.method}'.encode()).hexdigest()}.npz"
        problems: dict[str, MeritError] = {}
        if path.exists():
            with np.load(path) as kept:
                facts = CaseFacts.model_validate_json(str(kept["case"]))
                arrays = [kept[f"arr_{n}"] for n in range(len(kept) - 1)]
        else:
            facts, arrays, problems = self._prepare(case)
            if not problems:  # a drive that did not answer may do so next time
                with atomic(path) as partial_path:
                    np.savez(partial_path, *arrays, case=facts.model_dump_json())
        rois, thumbnails = arrays[: len(facts.scans)], arrays[len(facts.scans) :]
        scans = zip(facts.scans.items(), rois, strict=True)
        samples = {name: Sample(case, inputs, own, *about) for (name, about), own in scans}
        return PreparedCase(case, inputs, facts, samples, problems, thumbnails)

    def _prepare(self, case: Case) -> tuple[CaseFacts, list[np.ndarray], dict[str, MeritError]]:
        """The arrays are the regions of interest of each scan that could be cut, and then the thumbnails."""
        by_foreground = [name for name, each in self.preprocessing.items() if each.roi_source == "foreground"]
        subject = subject_of(replace(case, simulated=False), self.wanted)  # the table's mark may yet be corrected
        found = segment_subject(subject, self.segmenter, by_foreground)
        scans, rois, problems = {}, [], dict(found.problems)
        for name in filter(found.organs.__contains__, self.preprocessing):
            try:
                _refuse_other_sequence(found.flags(name))
                scan, segmentation = subject.scans[name], found.organs[name].segmentation
                reading = read_views(scan, segmentation, self.preprocessing[name], margin_px=MARGIN_PX)
            except MeritError as error:
                problems[name] = error
                continue
            location = reading.views.location
            facts = Facts(fingerprint=scan.fingerprint, quality=reading.quality, flags=found.flags(name))
            scans[name] = location.slices.index(location.central), facts
            rois.append(reading.views.rois.clip(-1e3, 1e3).astype(np.float16))
        measurements = {}
        if self.measures and (lead := found.lead([self.wanted.main, *self.preprocessing])):
            found = found.for_measuring(lead, self.segmenter)
            measurements = for_model(measure_scans(found, lead)[0], found.is_sound(lead), lead == self.wanted.main)
        about = CaseFacts(
            scans=scans,
            measurements=measurements,
            fingerprints=[scan.fingerprint for scan in subject.scans.values()],
            simulated=any(says_simulated(scan.flags) for scan in subject.scans.values()),
            liver_to_spleen=_liver_to_spleen(found, self.wanted.main),
        )
        thumbnails = [
            duplicates.thumbnail(subject.scans[name], organs.segmentation.labels == 1 if organs.segmentation else None)
            for name, organs in found.organs.items()
        ]
        return about, rois + thumbnails, problems


def _code_hash() -> str:
    """Hash the staging library's source and our own, since any change to them may change a cut."""
    sources = [*sorted(Path(merit_staging.__file__).parent.rglob("*.py")), Path(__file__), Path(duplicates.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _refuse_other_sequence(flags: list[Flag]) -> None:
    for flag in flags:
        if flag.code == WRONG_SEQUENCE:
            remedy = "If all the scans are of another kind, name it with --sequence."
            raise MeritError(flag.code, flag.message, remedy)


def _liver_to_spleen(found: SegmentedSubject, sequence: str) -> float | None:
    segmentation = found.organs[sequence].segmentation if sequence in found.organs else None
    if segmentation is None or not {"liver", "spleen"} <= {*segmentation.structures}:
        return None
    voxels, labels = found.subject.scans[sequence].voxels[:, ::3, ::3], segmentation.labels[:, ::3, ::3]
    organs = [voxels[labels == segmentation.label(name)] for name in ("liver", "spleen")]
    if not all(map(len, organs)):
        return None
    liver, spleen = (float(np.median(organ) - voxels.min()) for organ in organs)
    return liver / spleen if spleen > 0 else None
