"""Frames sorted into stacks that hold each position once, so that echoes and phases are never interleaved.

A stack is refused if slices are missing or repeated, if their steps differ by over 10%, or if they are of several
phases. They are so if they differ in temporal position, echo number, inversion time or use of contrast; in 3D, also in
acquisition number or trigger time; or if a T1-weighted volume has a pause of over 12 s in 3D, or 3 min in 2D.
So a 2D series that was taken in several breath-holds is read whole.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from string import ascii_lowercase
from typing import TypeVar

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.acquisition import Acquisition
from merit_staging.data.scan import Grid
from merit_staging.read.dicom.frames import REPEAT_TAGS, Frame
from merit_staging.read.dicom.recognise import minutes_between, recognise
from merit_staging.read.limits import check_shear

Item = TypeVar("Item")
_SAME_PLACE_MM = 0.02
_UNEVEN_SHARE = 0.1  # of the step between slices
_PHASE_TAGS = ("TemporalPositionIndex", "TemporalPositionIdentifier", "EchoNumbers", "InversionTime")
_PHASE_TAGS_IN_3D = ("AcquisitionNumber", "FrameAcquisitionNumber", "TriggerTime")  # in 2D these count breath-holds
_LONGEST_PAUSE_MIN = {True: 0.2, False: 3.0}  # within one T1-weighted volume: 3D, and 2D
_MOST_PICTURES = 3
_MOST_LOCALIZER_SLICES = 15  # in each plane


@dataclass(frozen=True, repr=False)
class Stack:
    """`frames` run along the slice normal. `name` is the series number, with a letter where stacks share it."""

    name: str
    frames: tuple[Frame, ...]
    acquisition: Acquisition

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @cached_property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(frame.path for frame in self.frames))

    @cached_property
    def normal(self) -> np.ndarray:
        return _normal(self.first)

    @property
    def plane(self) -> str:
        return _plane(self.first)

    @cached_property
    def heights_mm(self) -> np.ndarray:
        return np.array([frame.position_mm for frame in self.frames]) @ self.normal


def sort_into_stacks(frames: Iterable[Frame]) -> list[Stack]:
    def alike(frame: Frame) -> Hashable:
        return *_series(frame), frame.shape, _contrast(frame)

    parts = [part for group in _group(frames, alike) for plane in _by_plane(group) for part in _split_repeats(plane)]
    parts = [part for series in _group(parts, lambda part: _series(part[0])) for part in _without_pictures(series)]
    parts.sort(key=lambda part: _order(part[0]))
    acquisitions: dict[Frame, Acquisition] = {}
    for study in _group((part[0] for part in parts), lambda frame: (frame.patient, frame.study)):
        acquisitions.update(zip(study, recognise(study), strict=True))
    localizers = {_series(one[0][0]) for one in _group(parts, lambda part: _series(part[0])) if _is_localizer(one)}
    totals, seen = Counter(part[0].series_number for part in parts), Counter[int]()
    stacks = []
    for part in parts:
        number = part[0].series_number
        rounds, letter = divmod(seen[number], len(ascii_lowercase))
        seen[number] += 1
        name = f"{number}{ascii_lowercase[letter] * (rounds + 1) if totals[number] > 1 else ''}"
        known = {"series": name} | ({"component": "localizer"} if _series(part[0]) in localizers else {})
        stacks.append(Stack(name, tuple(part), acquisitions[part[0]].model_copy(update=known)))
    return stacks


def grid_of(stack: Stack, others: Sequence[Stack]) -> Grid:
    """The stack's grid, if its slices are all there and evenly spaced."""
    first, last, count = stack.first, stack.frames[-1], len(stack.frames)
    step_mm = first.thickness_mm or 1.0
    if count > 1:
        _check_steps(np.diff(stack.heights_mm), first.step_mm)
        step_mm = float(np.ptp(stack.heights_mm)) / (count - 1)
    _check_ends(stack, others)
    if tag := _mixed_by(stack):
        cause = f"The slices come from more than one phase or echo: they differ in {tag}."
        raise MeritError("slices_mixed", cause, "Export the whole series again, with every image of each phase.")
    row, column = np.reshape(first.orientation, (2, 3))
    through = np.subtract(last.position_mm, first.position_mm) if count > 1 else stack.normal
    check_shear(np.column_stack([row, column, through]), "scan")
    line = np.linspace(first.position_mm, last.position_mm, count)
    if np.abs(line - [frame.position_mm for frame in stack.frames]).max() > max(step_mm, *first.pixel_mm) / 2:
        raise MeritError("slices_uneven", "The slices do not lie on one even grid.", "Resample the series onto one.")
    row = row / np.linalg.norm(row)
    direction = np.column_stack([row, np.cross(stack.normal, row), stack.normal]).ravel().tolist()
    return Grid((*first.shape[::-1], count), (*first.pixel_mm[::-1], step_mm), first.position_mm, tuple(direction))


def _check_steps(steps_mm: np.ndarray, stated_mm: float | None) -> None:
    if steps_mm.min() < _SAME_PLACE_MM:
        raise MeritError(
            "slices_repeated",
            "Several images of the series lie in the same place, and no tag tells them apart.",
            "Put the images of one phase in a folder of their own.",
        )
    step_mm = float(np.quantile(steps_mm, 0.25, method="lower"))
    if stated_mm and step_mm > 1.9 * stated_mm:
        step_mm = stated_mm
    if missing := int((np.rint(steps_mm / step_mm) - 1).clip(0).sum()):
        raise _missing(missing, f"slices are {step_mm:.3g} mm apart, with gaps of up to {steps_mm.max():.3g} mm")
    if np.abs(steps_mm - step_mm).max() > _UNEVEN_SHARE * step_mm:
        cause = f"The slices are unevenly spaced, from {steps_mm.min():.3g} to {steps_mm.max():.3g} mm apart."
        raise MeritError("slices_uneven", cause, "Resample the series onto an even grid.")


def _check_ends(stack: Stack, others: Sequence[Stack]) -> None:
    """A lost first or last slice leaves no gap; only another echo or phase of the same series shows it."""
    for other in others:
        lacking = len(other.frames) - len(stack.frames)
        same = (other.first.series, other.first.shape) == (stack.first.series, stack.first.shape)
        if lacking > 0 and same and _same_plane(other.first, stack.first):
            apart_mm = np.abs(stack.heights_mm[:, None] - other.heights_mm).min(axis=1)
            if apart_mm.max() < _SAME_PLACE_MM <= np.diff(other.heights_mm).min():
                raise _missing(lacking, f"{other.name}, of the same series, has {len(other.frames)}")


def _mixed_by(stack: Stack) -> str | None:
    """The tag, if any, by which slices that each have a place of their own still belong to different phases."""
    frames, is_3d = stack.frames, stack.first.contrast.is_3d
    for tag in (*_PHASE_TAGS, *(_PHASE_TAGS_IN_3D if is_3d else ())):
        values = {frame.repeat[REPEAT_TAGS.index(tag)] for frame in frames} - {""}
        if 1 < len(values) <= len(frames) / 2:  # some software counts the slices in these tags
            return tag
    if len({frame.contrast.phase for frame in frames}) > 1:
        return "ContrastBolusAgentPhase"
    if len({bool(frame.contrast.agent_text) for frame in frames}) > 1:
        return "ContrastBolusAgent"
    minutes = [frame.minute for frame in frames if frame.minute is not None]
    pauses = np.diff(sorted(minutes_between(minutes[0], minute) for minute in minutes))
    is_t1 = stack.acquisition.modality == "MR" and stack.acquisition.weighting in ("T1", None)
    return "AcquisitionTime" if is_t1 and (pauses > _LONGEST_PAUSE_MIN[is_3d]).any() else None


def _missing(count: int, sign: str) -> MeritError:
    cause = f"The series is missing {count} slice{'s' * (count > 1)}: {sign}."
    return MeritError("slices_missing", cause, "Export the whole series again.")


def _order(frame: Frame) -> tuple:
    repeat = tuple((len(text.partition(".")[0]), text) for text in frame.repeat)  # numbers, in their own order
    return frame.series_number, frame.study, frame.series, _contrast(frame), repeat, frame.instance, frame.index


def _series(frame: Frame) -> tuple:
    return frame.patient, frame.study, frame.series


def _contrast(frame: Frame) -> tuple:
    return frame.contrast.echo_ms or 0, frame.contrast.b_value or 0, frame.contrast.kind


def _without_pictures(series: list[list[Frame]]) -> list[list[Frame]]:
    """Leave out the few images of another plane or size that show, within a series, how it was planned."""
    main = max(series, key=len)

    def is_picture(part: list[Frame]) -> bool:
        other = part[0].shape != main[0].shape or _plane(part[0]) != _plane(main[0])
        return other and len(part) <= _MOST_PICTURES and len(main) > 4 * len(part)

    return [part for part in series if not is_picture(part)]


def _is_localizer(series: list[list[Frame]]) -> bool:
    return len({_plane(part[0]) for part in series}) == 3 and max(map(len, series)) <= _MOST_LOCALIZER_SLICES


def _group(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _normal(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.orientation[:3], frame.orientation[3:])
    return normal / max(float(np.linalg.norm(normal)), 1e-12)


def _plane(frame: Frame) -> str:
    return ("sagittal", "coronal", "axial")[int(np.abs(_normal(frame)).argmax())]


def _same_plane(a: Frame, b: Frame) -> bool:
    return all(abs(x - y) < 1e-3 for x, y in zip(a.orientation + a.pixel_mm, b.orientation + b.pixel_mm, strict=True))


def _by_plane(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Groups of parallel frames, each sorted along its normal."""
    planes: list[list[Frame]] = []
    for frame in frames:
        if plane := next((plane for plane in planes if _same_plane(plane[0], frame)), None):
            plane.append(frame)
        else:
            planes.append([frame])
    for plane in planes:
        normal = _normal(plane[0])
        plane.sort(key=lambda frame: normal @ frame.position_mm)
    return planes


def _split_repeats(frames: list[Frame]) -> list[list[Frame]]:
    """Part the phases of a dynamic series; where nothing does, leave them together to be refused."""
    heights = np.array([frame.position_mm for frame in frames]) @ _normal(frames[0])
    place = dict(zip(frames, np.cumsum(np.diff(heights, prepend=heights[0]) > _SAME_PLACE_MM), strict=True))
    phases = max(Counter(place.values()).values())
    if phases == 1:
        return [frames]
    for tag in range(len(frames[0].repeat)):
        parts = _group(frames, lambda frame: frame.repeat[tag])  # noqa: B023
        if len(parts) == phases and all(len({place[frame] for frame in part}) == len(part) for part in parts):
            return parts
    return _split_by_numbering(_group(frames, place.get), phases) or [frames]


def _split_by_numbering(places: Sequence[list[Frame]], phases: int) -> list[list[Frame]]:
    """Scanners number phase after phase or place after place; either way, each phase counts in equal steps."""

    def number(frame: Frame) -> int:
        return frame.instance[0] + frame.index

    if any(len(set(map(number, frames))) != phases for frames in places):
        return []
    parts = [list(part) for part in zip(*(sorted(frames, key=number) for frames in places), strict=True)]
    steps = np.diff([list(map(number, part)) for part in parts])
    return parts if len(np.unique(steps)) <= 1 else []
