"""Read fibrosis stages as people write them, and tell their staging system. No stage is converted to another scale."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from merit_staging.core.errors import MeritError
from merit_staging.data.staging_system import DEFAULT_SYSTEM, SYSTEMS, StagingSystem

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"})
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
_ALIASES = {"kleiner": "nash-crn", "crn": "nash-crn", "batts": "batts-ludwig"}
_NAMES = {key.replace("-", r"\W*"): key for key in SYSTEMS} | _ALIASES
_STAGE = re.compile(
    rf"(?P<system>{'|'.join(_NAMES)})?\W*?(?P<word>stage)?[\s_:]*(?:(?P<letter>[sf])[\s_-]*)?"
    rf"(?:(?P<number>\d)(?:[.,]0+|(?P<part>[abc]))?|(?P<roman>{'|'.join(_ROMAN)}))"
)
_DECLARE = f"Name the system in a column `staging_system`: {', '.join(SYSTEMS)}."


class WrittenStage(NamedTuple):
    """`system` is a key of SYSTEMS where the text names one. `bare` is true of a number that stands alone."""

    number: int
    letter: str | None
    system: str | None
    substage: bool
    bare: bool


def parse_stage(text: str) -> WrittenStage | None:
    """Read one stage, such as S2, F1a, Stage 2, III, Ishak 5 or 3."""
    text = text.strip().casefold()
    match = _STAGE.fullmatch(text) if text[:1].isalnum() else None
    if not match:
        return None
    number = _ROMAN[match["roman"]] if match["roman"] else int(match["number"])
    bare = not any(match[part] for part in ("system", "word", "letter", "roman"))
    system = match["system"] and named_system(match["system"])
    return WrittenStage(number, match["letter"] and match["letter"].upper(), system, bool(match["part"]), bare)


def parse_stages(
    texts: Sequence[str], declared: Sequence[str]
) -> tuple[list[int | MeritError | None], StagingSystem | None]:
    """Read a column of stages: each as its number, None or its problem; and their system, where anything names it.

    The column is judged as a whole, since one 6 or one 0 changes what a bare 3 means.
    """
    written = list(map(parse_stage, texts))
    try:
        system = _system([each for each in written if each], declared)
    except MeritError as error:
        return [None if text.lower() in MISSING else error for text in texts], None
    return [_number(text, each, system or DEFAULT_SYSTEM) for text, each in zip(texts, written, strict=True)], system


def named_system(header: str) -> str | None:
    """Give the key of the one staging system that a header such as `Ishak score` names."""
    keys = {key for pattern, key in _NAMES.items() if re.search(pattern, header.casefold().replace("_", " "))}
    return keys.pop() if len(keys) == 1 else None


def _system(written: Sequence[WrittenStage], declared: Sequence[str]) -> StagingSystem | None:
    letters = Counter(each.letter for each in written if each.letter)
    named = {named_system(name) or name for name in declared} | {each.system for each in written if each.system}
    named = named or _implied(written, set(letters))
    if not named:
        return None
    # A system that we do not know is taken to run from 0 to 4, as all but Ishak's do.
    systems = [SYSTEMS.get(name) or replace(SYSTEMS["batts-ludwig"], name=name) for name in sorted(named)]
    name = " and ".join(system.name for system in systems)
    if len({system.milestones for system in systems}) > 1:
        cause = f"The cohort mixes {name} stages, whose numbers mean different things."
        raise MeritError("stage_systems_mixed", cause, "Give each system a cohort of its own, or convert the stages.")
    first = systems[0]
    if letters:
        return StagingSystem.whole(name, letters.most_common(1)[0][0], len(first.stages) - 1, first.milestones)
    return replace(first, name=name)


def _implied(written: Sequence[WrittenStage], letters: set[str]) -> set[str]:
    """Tell the system from the stages alone."""
    numbers = {each.number for each in written}
    if {5, 6} <= numbers:
        return {"ishak"}
    if numbers & {5, 6}:
        cause = f"A stage is {min(numbers & {5, 6})}, which is either an Ishak score or a slip."
        raise MeritError("stage_ambiguous", cause, f"Correct it. Or: {_DECLARE}")
    if 0 in numbers and max(numbers) < 4 and all(each.bare for each in written):
        cause = "The stages run from 0 to at most 3, so 0 may mean no fibrosis or, counted from zero, stage 1."
        raise MeritError("stage_ambiguous", cause, f"Write them as S1 or F0. Or: {_DECLARE}")
    if any(each.substage and each.number == 1 for each in written):
        return {"nash-crn"}
    return {key for key in ("scheuer", "metavir") if SYSTEMS[key].stages[0][0] in letters}


def _number(text: str, written: WrittenStage | None, system: StagingSystem) -> int | MeritError | None:
    if text.lower() in MISSING:
        return None
    if written and written.number < len(system.stages):
        return written.number
    remedy = f"Write one of {system.stages[0]} to {system.stages[-1]}, or nothing."
    return MeritError("stage_unknown", f"'{text[:20]}' is not a stage.", remedy)
