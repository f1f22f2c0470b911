"""Tags looked up by keyword, in classic and enhanced files alike. A malformed value counts as an absent one."""

import math
import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.tag import Tag

_tag = cache(Tag)
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MREchoSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRImageFrameTypeSequence",
    "MRDiffusionSequence",
    "ContrastBolusUsageSequence",
)
_TIME = re.compile(r"([01]\d|2[0-3]):?([0-5]\d):?([0-5]\d)?")


class Tags:
    """Looks a keyword up in a frame's own functional groups, then in the shared ones, then in the file's header."""

    def __init__(self, header: Dataset, own: Dataset) -> None:
        self._header, self._own = header, own
        groups = filter(len, [own, *header.get("SharedFunctionalGroupsSequence", ())])
        self._places = [*(item for group in groups for name in _GROUPS for item in _items(group, name)), header]
        self.agents = _items(header, "ContrastBolusAgentSequence")
        for agent in self.agents:
            self._places += [agent, *_items(agent, "ContrastAdministrationProfileSequence")]

    def get(self, keyword: str) -> Any:
        tag = _tag(keyword)
        for place in self._places:
            if isinstance(element := place.get_item(tag, keep_deferred=True), RawDataElement):
                sets = place.original_character_set
                value = _decoded(element._replace(value_tell=0), sets if isinstance(sets, str) else tuple(sets))
            else:
                value = None if element is None else element.value
            if value not in (None, ""):
                return value
        return None

    def text(self, keyword: str) -> str:
        return "" if (value := self.get(keyword)) is None else str(value)

    def terms(self, keyword: str) -> tuple[str, ...]:
        return terms_of(self.get(keyword))

    def number(self, *keywords: str) -> float | None:
        return next((found for keyword in keywords if (found := number_of(self.get(keyword))) is not None), None)

    def numbers(self, keyword: str, count: int, default: float | None = None) -> tuple[float, ...]:
        """For tags that geometry or pixels depend on: raises ValueError unless all are there and sound."""
        values = _values(self.get(keyword)) or [default] * count
        numbers = tuple(number for number in map(number_of, values[:count]) if number is not None)
        if len(numbers) != count:
            raise ValueError(keyword)
        return numbers

    def minute(self, *keywords: str) -> float | None:
        """The minute of the day in the first of these times that is given. Anonymisers write midnight for none."""
        for keyword in keywords:
            time = _TIME.match(self.text(keyword)[8 * keyword.endswith("DateTime") :])
            if time and (minute := 60 * int(time[1]) + int(time[2]) + int(time[3] or 0) / 60):
                return minute
        return None

    def private(self, group: int, creator: str, *offsets: int) -> Any:
        """A vendor's own tag; further `offsets` lead into a sequence's first item."""
        for place in (self._own, self._header):
            with suppress(Exception):  # absent, or stripped of its type by an anonymiser
                if (group << 16 | 0x10) in place.keys():  # noqa: SIM118
                    for offset in offsets[:-1]:
                        place = place.get_private_item(group, offset, creator).value[0]
                    return place.get_private_item(group, offsets[-1], creator).value
        return None


def number_of(value: Any) -> float | None:
    """The first value as a finite number. Software in some locales writes a decimal comma."""
    with suppress(IndexError, TypeError, ValueError):
        first = _values(value)[0]
        number = float(first.replace(",", ".") if isinstance(first, str) else first)
        return number if math.isfinite(number) else None
    return None


def terms_of(value: Any) -> tuple[str, ...]:
    """Coded values, spelt one way: "In phase" becomes IN_PHASE."""
    return tuple(re.sub(r"\W+", "_", str(term).strip().upper()) for term in _values(value))


def _values(value: Any) -> list[Any]:
    if isinstance(value, str):
        return value.split("\\")
    return [] if value is None else list(value) if isinstance(value, MultiValue | list) else [value]


def _items(dataset: Dataset, keyword: str) -> list[Dataset]:
    if _tag(keyword) in dataset:
        with suppress(Exception):  # geometry that is lost here is missed when it is asked for
            return [item for item in dataset[keyword].value if isinstance(item, Dataset)]
    return []


@lru_cache(maxsize=1024)
def _decoded(element: RawDataElement, encoding: Any) -> Any:
    """Decoding is slow, and the files of a series repeat nearly all their values."""
    try:
        return convert_raw_data_element(element, encoding=encoding).value
    except Exception:  # each type of value fails in its own way
        return (element.value or b"").decode("latin-1").strip(" \0")
