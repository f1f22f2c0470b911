"""A case's masks, one for each rater, as label maps of the structures to be learnt."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import ORGANS
from merit_staging.read.case import read_case_scan
from merit_staging.read.columns import RATER, cohort_path
from merit_staging.read.mask import read_labels, read_mask
from merit_staging.read.segments import named_segments
from merit_staging.read.volumes import read_volumes
from merit_staging.segment.card import MAX_STRUCTURES, SegmenterCard

_STRUCTURE = re.compile(r"(\w[\w \-]{0,63}?)\s*(?:=\s*([1-9]\d{0,4}))?")


@dataclass(frozen=True)
class Structure:
    """`value` is its label in a plain mask; without one it is its place in the list."""

    name: str
    value: int | None = None


def parse_structures(text: str) -> tuple[Structure, ...]:
    """From "lumen,plaque" or "liver=6,spleen=1"."""
    matches = [_STRUCTURE.fullmatch(part.strip()) for part in text.split(",")]
    names = [match[1].casefold() for match in matches if match]
    values = [int(match[2]) for match in matches if match and match[2]]
    if len(set(names)) != len(matches) or len(matches) > MAX_STRUCTURES or len(set(values)) not in (0, len(matches)):
        raise MeritError(
            "structures_invalid",
            f"--structures needs 1 to {MAX_STRUCTURES} different names, all with a label value of their own or none.",
            "Write it as lumen,plaque or as liver=6,spleen=1.",
        )
    return tuple(map(Structure, names, values) if values else map(Structure, names))


def mask_paths(cohort: Cohort, case: Case) -> dict[str, Path]:
    """By column: `mask`, and any such as `mask_2` or `rater1`. A rater may leave cases out."""
    cells = {name: text for name, text in case.columns.items() if RATER.fullmatch(name)}
    paths = {"mask": case.mask} | {name: cohort_path(cohort.folder, text) for name, text in cells.items()}
    return {name: path for name, path in paths.items() if path}


def with_masks(cohort: Cohort) -> list[Case]:
    """The cases that have a mask, from any rater."""
    if not (cases := [case for case in cohort.cases if mask_paths(cohort, case)]):
        raise MeritError("mask_missing", "No case of the cohort has a mask.", "Give their files in a column `mask`.")
    return cases


def structures_of(card: SegmenterCard, text: str | None) -> tuple[Structure, ...] | None:
    """Say how masks hold a segmenter's structures, in its order. `text` is as for `parse_structures`."""
    if text is None:
        return None if tuple(card.structures) == ORGANS else tuple(map(Structure, card.structures))
    given = {structure.name.casefold(): structure for structure in parse_structures(text)}
    wanted = [name.casefold() for name in card.structures]
    if sorted(given) != sorted(wanted) or (list(given) != wanted and not given[wanted[0]].value):
        raise MeritError(
            "structures_invalid",
            f"--structures must name those of the segmenter: {', '.join(card.structures)}.",
            "Give each one's label in your masks, as in liver=6,spleen=1. One that no mask holds takes any free label.",
        )
    return tuple(given[name] for name in wanted)


def read_raters(
    cohort: Cohort, case: Case, structures: tuple[Structure, ...] | None
) -> tuple[Scan, dict[str, np.ndarray]]:
    try:
        scan = read_case_scan(case)
        paths = mask_paths(cohort, case)
        return scan, {rater: read_rater(path, scan, case, structures) for rater, path in paths.items()}
    except MeritError as error:
        raise MeritError(error.code, f"Case {case.name}: {error.cause}", error.remedy) from error


def read_rater(path: Path, scan: Scan, case: Case, structures: tuple[Structure, ...] | None) -> np.ndarray:
    """Structure n has the label n + 1. With no structures given, they are the liver and spleen of any other command."""
    if structures is None:
        return read_mask(path, scan, case.segment).labels
    labels = np.zeros(scan.voxels.shape, np.uint8)
    values = read_labels(path, scan)
    names = {segment.name.casefold() for segment in named_segments(read_volumes(path, "mask").tags)}
    if structures[0].value is None and names & {structure.name for structure in structures}:
        for label, structure in enumerate(structures, 1):
            if structure.name in names:
                labels[_segment(path, scan, structure.name)] = label
        return labels
    present = np.unique(values[values > 0]).tolist()
    wanted = [structure.value or place for place, structure in enumerate(structures, 1)]
    if structures[0].value is None:
        if len(structures) == len(present) == 1 and present[0] == 255:
            wanted = present
        elif len(names) > 1 or set(present) - set(wanted):
            held = ", ".join(map(str, (sorted(names) or present)[:20]))
            raise MeritError(
                "mask_ambiguous",
                f"The mask holds {held}, which --structures does not account for.",
                "Use the segments' own names, or give each structure's value, as in liver=6,spleen=1.",
            )
    for label, value in enumerate(wanted, 1):
        labels[values == value] = label
    return labels


def unlabelled(structure: str, mask: np.ndarray) -> bool:
    """A volume's mask without a spleen is far more often a mask of the liver alone than one of a patient without it."""
    return structure == "spleen" and len(mask) > 1 and not mask.any()


def _segment(path: Path, scan: Scan, name: str) -> np.ndarray:
    try:
        return read_mask(path, scan, name).labels == 1
    except MeritError as error:
        if error.code != "mask_empty":
            raise
        return np.zeros(scan.voxels.shape, bool)
