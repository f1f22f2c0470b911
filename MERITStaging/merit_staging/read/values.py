"""Read laboratory values and other numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from merit_staging.core.errors import MeritError
from merit_staging.read.stages import MISSING

# The last three are what a spreadsheet's formula gives without its inputs.
_MISSING = MISSING | {"–", ".", "missing", "failed", "nd", "n.d.", "not done", "#div/0!", "#value!", "#num!"}
_NUMBER = re.compile(r"(?P<bound>[<>≤≥])?=?\s*(?P<number>[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?)")
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[<>≤≥+-]?\s?[1-9]\d{0,2}(?P<mark>[.,\s])\d{3}((?!(?P=mark))[.,]\d+)?")
# The serum scores and their inputs as tables head them, without punctuation, and with a unit only if it is ours.
_SPELLINGS = {
    "age": r"age(years?|yrs?|y)?",
    "ast": r"(ast|asat|s?got){1,2}(i?ul)?",
    "alt": r"(alt|alat|s?gpt){1,2}(i?ul)?",
    "platelets": r"(platelet|plt|thrombocyte)s?(count)?(x?10e?9l|gl|nl|(k|x?10e?3)?([uμ]l|mm3))?",
    "ast_uln": r"ast(uln|upperlimit)(i?ul)?",
    "fib4": r"fib4(score|index)?",
    "apri": r"apri(score|index)?",
}


class Value(NamedTuple):
    """A number. With `bound` 1 the true value lies above it, as in ">75"; with -1 below it."""

    number: float
    bound: int = 0


@lru_cache(maxsize=1024)
def value_name(name: str) -> str:
    """Spell a column's or a value's name as it is compared: "Alk. Phos" is "alk_phos", and "GOT (U/L)" is "ast"."""
    squashed = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
    known = (key for key, spellings in _SPELLINGS.items() if re.fullmatch(spellings, squashed))
    return next(known, re.sub(r"[\s._-]+", "_", name.strip().casefold()).strip("_"))


def by_value_name(values: Mapping[str, object]) -> dict[str, object]:
    """Key the values that are not blank by `value_name`. Of two with one name, the first that is not missing counts."""
    filled = sorted(values.items(), key=lambda item: plain_text(item[1]) is None)
    return {value_name(name): value for name, value in reversed(filled) if category(value)}


def plain_text(given: object) -> str | None:
    """Give a cell's text in lower case, or None if it says that the value is missing."""
    text = "" if given is None else str(given).strip().casefold().replace("−", "-")
    return None if text in _MISSING | {"<na>"} else text


def category(given: object) -> str | None:
    """Give a cell's text as `plain_text` does, but take "none", as of ascites, for a word."""
    return "none" if isinstance(given, str) and given.strip().casefold() == "none" else plain_text(given)


def is_number(given: object, decimal_comma: bool = True) -> bool:
    with suppress(MeritError):
        return parse_value("", given, decimal_comma) is not None
    return False


def plainly_written(cells: Sequence[str]) -> Sequence[str]:
    """Rewrite a column whose other cells tell what "1,250" or "1.250" means, as "2.310,5" and "1,5" do."""
    grouped = [_GROUPED.fullmatch(cell) for cell in cells]
    if marks := {match["mark"] for match in grouped if match and not is_number(match[0])}:
        cells = [
            cell.replace(match["mark"], "") if match and match["mark"] in marks else cell
            for cell, match in zip(cells, grouped, strict=True)
        ]
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if 0 < sum(is_number(cell, decimal_comma=False) for cell in commas) < len(commas):
        return [cell.replace(",", ".") if is_number(cell) else cell for cell in cells]
    return cells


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
