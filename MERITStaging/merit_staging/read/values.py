"""Read laboratory values and other numbers as people write them."""

import math
import re
from typing import NamedTuple

from merit_staging.core.errors import MeritError
from merit_staging.read.stages import MISSING

# The last three are what a spreadsheet's formula gives without its inputs.
_MISSING = MISSING | {"–", ".", "missing", "failed", "nd", "n.d.", "not done", "#div/0!", "#value!", "#num!"}
_NUMBER = re.compile(r"(?P<bound>[<>≤≥])?=?\s*(?P<number>[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?)")
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Value(NamedTuple):
    """A number. With `bound` 1 the true value lies above it, as in ">75"; with -1 below it."""

    number: float
    bound: int = 0


def value_name(name: str) -> str:
    """Spell a column's or a value's name as it is compared: "Alk. Phos" and "alk_phos" are one."""
    return re.sub(r"[\s._-]+", "_", name.strip().casefold()).strip("_")


def plain_text(given: object) -> str | None:
    """Give a cell's text in lower case, or None if it says that the value is missing."""
    text = "" if given is None else str(given).strip().casefold().replace("−", "-")
    return None if text in _MISSING | {"<na>"} else text


def parse_value(name: str, given: object, decimal_comma: bool = False) -> Value | None:
    """Read a number with a decimal point or comma, or a bound such as "<5". None where it is missing.

    "1,250" is refused unless `decimal_comma` says that commas are known to mark decimals.
    """
    if (text := plain_text(given)) is None:
        return None
    match = _NUMBER.fullmatch(text)
    if not match or not math.isfinite(number := float(match["number"].replace(",", "."))):
        remedy = "Give a plain number without its unit, such as 1250.5, or a bound such as <5."
        raise MeritError("value_unreadable", f'The value of `{name}` is "{text[:20]}".', remedy)
    if _LIKE_THOUSANDS.fullmatch(match["number"]) and not decimal_comma:
        cause = f'The value of `{name}` is "{text}", where the comma may mark decimals or thousands.'
        raise MeritError("value_ambiguous", cause, "Write it with a decimal point and no thousands separator.")
    return Value(number, {">": 1, "≥": 1, "<": -1, "≤": -1}.get(match["bound"], 0))
