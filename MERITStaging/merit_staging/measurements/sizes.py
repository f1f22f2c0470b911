"""Volumes, or areas on a single slice, and ratios of them."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.core.threads import in_threads
from merit_staging.data import measurements as names
from merit_staging.data.geometry import slice_areas
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import ORGANS, Segmentation
from merit_staging.measurements.coverage import cut_sides
from merit_staging.measurements.spleen import spleen_lengths
from merit_staging.read.couinaud import COUINAUD

_SEGMENTS_TOLERANCE = 0.2  # vessels and tumours may be left out of them
Ratio = tuple[tuple[str, ...], tuple[str, ...]]
Values = dict[str, np.ndarray | None]


def parse_ratios(ratios: Sequence[tuple[str, str]], structures: Sequence[str]) -> dict[str, Ratio]:
    """Turn texts such as ("plaque", "plaque+lumen") into the structures on either side, by key."""
    known = {structure.casefold(): structure for structure in structures}

    def terms(text: str) -> tuple[str, ...]:
        wanted = [text] if text.casefold() in known else [term.strip(" ()") for term in text.split("+")]
        for term in wanted:
            if term.casefold() not in known:
                raise MeritError(
                    "unknown_structure",
                    f'A ratio names "{term}", which is not among the segmented structures.',
                    f"Choose from: {', '.join(structures)}.",
                )
        return tuple(known[term.casefold()] for term in wanted)

    parsed = [(terms(numerator), terms(denominator)) for numerator, denominator in ratios]
    return {names.ratio_key(*ratio): ratio for ratio in parsed}


def sizes(scan: Scan, segmentation: Segmentation, ratios: dict[str, Ratio]) -> tuple[Values, list[Flag]]:
    """Each size and ratio on the consensus and then on every sample, and why any is missing."""
    structures, flags = segmentation.structures, []
    # The determinant holds for sheared grids too.
    steps = scan.grid.affine[:, :3]
    unit = np.linalg.norm(np.cross(*steps.T[1:])) if scan.is_slice else abs(np.linalg.det(steps)) / 1000
    noun = "area" if scan.is_slice else "volume"
    whole: dict[str, np.ndarray] = {}
    for label, structure in enumerate(structures, 1):
        if structure in segmentation.unmeasured:  # a flag has said why
            continue
        count = np.array([slice_areas(labels, label).sum() for labels in segmentation.masks])
        if not count[0]:
            flags.append(_not_found(structure))
        elif sides := cut_sides(scan, segmentation.labels == label):
            message = f"The scan cuts off the {structure} ({', '.join(sides)}), so no {noun} or ratio of it is given."
            flags.append(Flag(code=f"{structure}_cut_off", message=message))
        else:
            whole[structure] = count * unit
    further = {} if segmentation.unmeasured >= {*ORGANS} else segmentation.further
    is_cut = in_threads(lambda region: cut_sides(scan, region.mask(scan.voxels.shape)), further.values())
    if cut := [name for name, sides in zip(further, is_cut, strict=True) if sides]:
        message = f"The scan cuts off {', '.join(cut)}, so no {noun} or ratio of these is given."
        flags.append(Flag(code="structures_cut_off", message=message))
    for name in further.keys() - {*cut}:
        whole[name] = np.full(len(segmentation.masks), np.count_nonzero(further[name].inside) * unit)

    def ratio(numerator: tuple[str, ...], denominator: tuple[str, ...]) -> np.ndarray | None:
        if not whole.keys() >= {*numerator, *denominator}:
            return None
        above, below = (np.sum([whole[name] for name in side], axis=0) for side in (numerator, denominator))
        return above / np.where(below > 0, below, np.nan)

    values: Values = {}
    if "liver" in structures:
        values = {names.size_key(organ): None for organ in ORGANS}
        values[names.LIVER_SPLEEN_VOLUME] = None if scan.is_slice else ratio(("liver",), ("spleen",))
        values |= dict.fromkeys([names.SPLEEN_LENGTH, names.SPLEEN_HEIGHT])
        if "spleen" in whole and not scan.is_slice:
            values |= spleen_lengths(scan, segmentation)
        if "spleen" not in structures:
            flags.append(_not_found("spleen"))
        if scan.is_slice:
            flags.append(Flag(code="single_slice", message="A single slice has areas but no volumes."))
    values |= {names.size_key(structure, scan.is_slice): whole.get(structure) for structure in (*structures, *further)}
    if (parts := [name for name in further if re.fullmatch(rf"{COUINAUD}[1-8][ab]?", name)]) and not scan.is_slice:
        values[names.LSVR] = lsvr = _lsvr(parts, whole)
        if lsvr is None:
            message = "LSVR is not given: it needs all eight segments, whole, and together as large as the liver."
            flags.append(Flag(code="no_lsvr", message=message))
    return values | {key: ratio(*sides) for key, sides in ratios.items()}, flags


def _lsvr(parts: Sequence[str], whole: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Divide the volume of Couinaud's segments I to III by that of IV to VIII."""
    numbers = {name: int(name.removeprefix(COUINAUD)[0]) for name in parts}
    if len({*numbers.values()}) < 8 or not whole.keys() >= {"liver", *parts}:
        return None
    left, right = (np.sum([whole[name] for name in parts if (numbers[name] > 3) == side], 0) for side in (False, True))
    return left / right if abs((left[0] + right[0]) / whole["liver"][0] - 1) <= _SEGMENTS_TOLERANCE else None


def _not_found(structure: str) -> Flag:
    message = f"The segmentation holds no {structure}, so measurements that need it are not given."
    return Flag(code=f"{structure}_missing", message=message)
