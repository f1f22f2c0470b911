"""Find the organs in each of a patient's scans. Each is segmented by itself, so they need no registration."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.records import Flag
from merit_staging.core.threads import each_by_name
from merit_staging.data.results import status_of
from merit_staging.data.subject import Subject
from merit_staging.segment.organs import Organs, find_organs, with_spleen
from merit_staging.segment.segmenter import Segmenter


@dataclass(frozen=True, eq=False)
class SegmentedSubject:
    """By sequence: the `organs` of each scan that can be used, and the `problems` of the others."""

    subject: Subject
    organs: Mapping[str, Organs]
    problems: Mapping[str, MeritError]

    def flags(self, sequence: str) -> list[Flag]:
        """List what reading and segmenting one scan have flagged."""
        return [*self.subject.scans[sequence].flags, *self.organs[sequence].flags]

    def is_sound(self, sequence: str) -> bool:
        return sequence in self.organs and status_of(self.flags(sequence)) == "ok"

    def lead(self, among: Collection[str]) -> str | None:
        """Choose the scan to measure and show: the first that needs no review, or else the first."""
        names = [name for name in self.organs if name in among]
        return next(filter(self.is_sound, names), names[0] if names else None)

    def for_measuring(self, lead: str | None, segmenter: PathLike | Segmenter | None) -> "SegmentedSubject":
        """Give the scan that is measured the segmenter's spleen, if its mask is of the liver alone."""
        if lead is None:
            return self
        return replace(
            self, organs={**self.organs, lead: with_spleen(self.organs[lead], self.subject.scans[lead], segmenter)}
        )


def segment_subject(
    subject: Subject, segmenter: PathLike | Segmenter | None, by_foreground: Collection[str] = ()
) -> SegmentedSubject:
    """Segment each scan that has no mask. The sequences `by_foreground` need none on a single slice."""
    organs, problems = each_by_name(
        lambda name: find_organs(subject.scans[name], subject.masks.get(name), segmenter, name in by_foreground),
        subject.scans,
        in_turn=isinstance(segmenter, Segmenter),  # a user's object need not be thread-safe
    )
    return SegmentedSubject(subject, organs, {**subject.unread, **problems})
