"""The segments that a mask holds, and which of them are the liver and the spleen."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.read.couinaud import COUINAUD, couinaud_number, lie_as_couinaud

# SNOMED CT concepts, then the older SRT codes that Slicer 4 wrote.
ORGAN_CODES = {"liver": ("10200004", "T-62000"), "spleen": ("78961009", "T-C3000")}
_MAX_LISTED = 20
# A lesion shares most of its outline with the liver; a spleen at most touches it.
_MAX_SPLEEN_CONTACT = 0.3


@dataclass(frozen=True)
class Segment:
    """Segments of a plain label image have no name. A DICOM SEG's free-text `label` is matched, but never shown."""

    value: int
    layer: int = 0
    name: str = ""
    code: str = ""
    label: str = ""

    @property
    def words(self) -> set[str]:
        return {self.name.casefold(), self.label.strip().casefold()} - {""}

    @property
    def is_named(self) -> bool:
        """Not if it has only the name that Slicer gives any new segment."""
        return not all(re.fullmatch(r"segment[_ ]?\d*", word) for word in self.words)

    @property
    def couinaud(self) -> str | None:
        return couinaud_number(self.name, self.code) or couinaud_number(self.label)

    @property
    def structure(self) -> str:
        """Its name in results."""
        if number := self.couinaud:
            return f"{COUINAUD}{number}"
        return re.sub(r"[\W_]+", "_", self.name.casefold()).strip("_")[:48] or f"label_{self.value}"


def type_code(terminology: str) -> str:
    """The code of a segment's type: the third part of Slicer's entry. A later part may say where a lesion lies."""
    found = re.match(r"[^~]*~[^~]*~[^^~]*\^([^^]*)", terminology)
    return found[1] if found else ""


def organ_segments(segments: Sequence[Segment], organ: str) -> list[Segment]:
    """The segments named as the organ or, failing that, coded as it."""
    named = [segment for segment in segments if organ in segment.words]
    return named or [segment for segment in segments if segment.code in ORGAN_CODES[organ]]


def liver_segment(segments: Sequence[Segment]) -> Segment | None:
    """The segment that is the liver beyond doubt: the only one so named or coded, or a lone one without a name."""
    found = organ_segments(segments, "liver")
    if not found and len(segments) == 1 and not organ_segments(segments, "spleen"):
        found = [segment for segment in segments if not segment.is_named]
    return found[0] if len(found) == 1 else None


def named_segments(tags: Mapping[str, str]) -> list[Segment]:
    """Those that a .seg.nrrd header lists. Before Slicer 4.11 each had a layer of its own, and no label value."""
    segments: list[Segment] = []
    while f"Segment{len(segments)}_Name" in tags:
        key = f"Segment{len(segments)}_"
        code = type_code(tags.get(key + "Tags", "").partition("TerminologyEntry:")[2].partition("|")[0])
        value, layer = tags.get(key + "LabelValue", "1").strip(), tags.get(key + "Layer", str(len(segments))).strip()
        if not (value.isdecimal() and layer.isdecimal()):
            raise MeritError("mask_damaged", "The mask's list of segments is damaged.", "Save it again.")
        segments.append(Segment(int(value), int(layer), tags[key + "Name"].strip(), code))
    return segments


def plain_segments(labels: np.ndarray) -> list[Segment]:
    """Every value shows where a run of it starts, and such places are few."""
    flat = labels.ravel()
    return [Segment(int(value)) for value in np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]]) if value]


def with_couinaud_names(segments: Sequence[Segment], wanted: str | None, labels: np.ndarray) -> list[Segment]:
    """Name plain labels 1 to 8 as Couinaud's segments, if they lie as those do or `wanted` says that they are."""
    if any(segment.is_named or segment.layer or segment.value > 8 for segment in segments):
        return list(segments)
    if (wanted or "").casefold() != "couinaud" and not (len(segments) == 8 and lie_as_couinaud(labels)):
        return list(segments)
    return [replace(segment, name=f"{COUINAUD}{segment.value}", label=segment.name) for segment in segments]


def liver_parts(segments: Sequence[Segment], wanted: str | None) -> list[Segment]:
    """List the Couinaud segments that make up the liver: when asked to, or where it has no segment and all eight do."""
    parts, word = [segment for segment in segments if segment.couinaud], (wanted or "liver").casefold()
    is_whole = len({number[0] for segment in parts if (number := segment.couinaud)}) == 8
    return parts if word == "couinaud" or (word == "liver" and is_whole and not liver_segment(segments)) else []


def choose_organs(
    segments: Sequence[Segment], wanted: str | None, labels: np.ndarray
) -> tuple[list[Segment], list[Segment]]:
    """The liver's segments and the spleen's. `wanted` is LIVER or LIVER,SPLEEN, where + joins segments."""
    named = any(segment.words for segment in segments)
    if parts := liver_parts(segments, wanted):
        return parts, organ_segments(segments, "spleen")
    if wanted and (named or wanted.casefold() != "liver"):
        first, _, second = (wanted, "", "") if _matches(segments, wanted) else wanted.partition(",")
        liver = _find(segments, first)
        spleen = _find(segments, second) if second else organ_segments(segments, "spleen")
        return liver, [segment for segment in spleen if segment not in liver]
    if found := liver_segment(segments):
        return [found], organ_segments(segments, "spleen")
    if not named and [segment.value for segment in segments] == [1, 2] and _second_is_spleen(labels):
        return [segments[0]], [segments[1]]
    raise _undecided("mask_ambiguous", "It is not clear which label of the mask is the liver", segments)


def _matches(segments: Sequence[Segment], word: str) -> list[Segment]:
    word = word.strip().casefold()
    return (
        [segment for segment in segments if word in segment.words]
        or [segment for segment in segments if word and segment.code.casefold() == word.removeprefix("sct:")]
        or [segment for segment in segments if str(segment.value) == word]
    )


def _find(segments: Sequence[Segment], wanted: str) -> list[Segment]:
    found = []
    for word in [wanted] if _matches(segments, wanted) else wanted.split("+"):
        matches = _matches(segments, word) or (organ_segments(segments, word) if word in ORGAN_CODES else [])
        if len(matches) != 1:
            raise _undecided("segment_unknown", f"{len(matches)} segments of the mask match '{word}'", segments)
        found += matches
    return found


def _second_is_spleen(labels: np.ndarray) -> bool:
    """Other data sets use 1 and 2 for liver and tumour, or for spleen and right kidney."""
    rows = labels[labels.max(axis=2) > 0]
    liver, other = rows == 1, rows == 2
    liver_x, other_x = (np.average(range(rows.shape[1]), weights=part.sum(0, np.int32)) for part in (liver, other))
    outline = other[:, 1:] != other[:, :-1]
    contact = outline & (liver[:, 1:] | liver[:, :-1])
    # In a mirrored body the spleen is on the right, but still far the smaller.
    placed = other_x > liver_x or np.count_nonzero(liver) > 2.5 * np.count_nonzero(other)
    return bool(placed and np.count_nonzero(contact) <= _MAX_SPLEEN_CONTACT * np.count_nonzero(outline))


def _undecided(code: str, cause: str, segments: Sequence[Segment]) -> MeritError:
    listed = ", ".join(segment.name or str(segment.value) for segment in segments[:_MAX_LISTED])
    more = f" and {len(segments) - _MAX_LISTED} more" if len(segments) > _MAX_LISTED else ""
    return MeritError(
        code,
        f"{cause}: it holds {listed}{more}.",
        "Give its name, code or value with --segment (LIVER or LIVER,SPLEEN), or in a cohort's `segment` column.",
    )
