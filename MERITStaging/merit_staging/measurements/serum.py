"""Compute the serum scores FIB-4 (Sterling et al. 2006) and APRI (Wai et al. 2003) from a patient's values."""

import math
from collections.abc import Mapping

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag, Measurement
from merit_staging.data.measurements import APRI, FIB4, describe
from merit_staging.read.values import Value, by_value_name, is_number, parse_value, plain_text

DEFAULT_AST_LIMIT = 40.0  # U/L
# What each input can be in years, U/L or 10^9/L. Just below lie AST in µkat/L and platelets in lakhs per microlitre.
_RANGES = {"age": (1, 120), "ast": (5, 30_000), "alt": (2, 30_000), "platelets": (5, 2000), "ast_uln": (15, 100)}
SCORE_INPUTS = {FIB4: ("age", "ast", "alt", "platelets"), APRI: ("ast", "platelets")}
INPUT_NAMES = (*_RANGES, *SCORE_INPUTS)


def serum_scores(values: Mapping[str, object]) -> tuple[dict[str, Measurement | None], list[Flag]]:
    """Take each score that `values` holds, or else compute it if its inputs are there, or say why that fails."""
    given = {name: value for name, value in by_value_name(values).items() if plain_text(value)}
    scores: dict[str, Measurement | None] = {}
    flags = []
    for score, inputs in SCORE_INPUTS.items():
        label = describe(score)[0]
        try:
            if is_number(given.get(score)):
                found = {score: _checked(score, given[score])}
            elif given.keys() >= {*inputs}:
                keys = [*inputs, *{"ast_uln"} & given.keys()] if score == APRI else inputs
                found = {key: _checked(key, given[key]) for key in keys}
            else:
                continue
        except MeritError as error:
            scores[score] = None
            flags.append(Flag(code=f"no_{score}", message=f"{label} is not given. {error}"))
            continue
        scores[score] = Measurement(value=_score(score, {key: value.number for key, value in found.items()}))
        if bounds := [f"`{key}`" for key, value in found.items() if value.bound]:
            message = f"{label} is not exact: it takes the bound that was given for {' and '.join(bounds)} as a number."
            flags.append(Flag(code=f"{score}_from_bound", message=message))
        if score == APRI and not found.keys() & {APRI, "ast_uln"}:
            message = f"APRI assumes {DEFAULT_AST_LIMIT:g} U/L as the upper limit of normal AST; `ast_uln` sets it."
            flags.append(Flag(code="ast_limit_assumed", message=message))
    return scores, flags


def _score(score: str, numbers: Mapping[str, float]) -> float:
    if score in numbers:
        return numbers[score]
    ratio = numbers["ast"] / numbers["platelets"]
    if score == APRI:
        return 100 * ratio / numbers.get("ast_uln", DEFAULT_AST_LIMIT)
    return numbers["age"] * ratio / math.sqrt(numbers["alt"])


def _checked(key: str, cell: object) -> Value:
    """Read one input. Platelets per microlitre are a thousand times as many, so "150,000" is 150 read either way."""
    value = parse_value(key, cell, decimal_comma=key in ("age", "platelets", *SCORE_INPUTS))
    assert value
    lowest, highest = _RANGES.get(key, (0, 1000))
    number = value.number / 1000 if key == "platelets" and value.number > highest else value.number
    if not lowest <= number <= highest:
        cause = f"`{key}` is {value.number:g}, outside {lowest:,} to {highest:,}."
        raise MeritError("value_out_of_range", cause, "Give age in years, AST and ALT in U/L, and platelets in 10^9/L.")
    return Value(number, value.bound)
