"""Tell Couinaud's liver segments by their names, their codes or, in a plain label image, their places."""

import re

import numpy as np

COUINAUD = "liver_segment_"  # and its number, as TotalSegmentator names them
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii")
# SNOMED CT concepts.
_CODES = {"71133005": "1", "277956007": "2", "277957003": "3", "277958008": "4", "871688003": "4a"}
_CODES |= {"871689006": "4b", "277959000": "5", "277960005": "6", "277961009": "7", "277962002": "8"}
# A bare "Segment_1" is what Slicer calls any new segment, so an Arabic number needs a word for the liver.
_NAME = re.compile(r"((?:couinaud|liver|hepatic)+)?(?:segment|seg|s)?(?:([1-8])|(i{1,3}|iv|vi{0,3}))([ab]?)")
# Along z, y and x: pairs of segments whose first lies higher, further back, or further to the patient's left.
_ORDER = (((7, 6), (8, 5)), ((6, 5), (7, 8)), ((2, 4), (3, 4), (4, 6), (4, 7)))


def couinaud_number(name: str, code: str = "") -> str | None:
    """Give "1" to "8", "4a" or "4b" for a segment that is one of Couinaud's."""
    word = re.sub(r"[\W_]", "", name.casefold())
    if word in ("caudate", "caudatelobe", "caudatelobeofliver"):
        return "1"
    if (found := _NAME.fullmatch(word)) and (found[3] or found[1]):
        return (found[2] or str(_ROMAN.index(found[3]) + 1)) + found[4]
    return _CODES.get(code)


def lie_as_couinaud(labels: np.ndarray) -> bool:
    """Whether the labels 1 to 8, in canonical orientation, are arranged as the liver's segments are."""
    sample = labels[:, ::3, ::3]
    places = np.nonzero(sample)
    values = sample[places]
    counts = np.bincount(values, minlength=9)
    if not counts[1:9].all():
        return False
    centres = [np.bincount(values, along) / np.maximum(counts, 1) for along in places]
    return all(centre[a] > centre[b] for centre, pairs in zip(centres, _ORDER, strict=True) for a, b in pairs)
