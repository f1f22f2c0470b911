"""Compute the serum scores FIB-4 (Sterling et al. 2006) and APRI (Wai et al. 2003) from a patient's values."""

import math
from collections.abc import Mapping

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag, Measurement
from merit_staging.data.measurements import APRI, FIB4
from merit_staging.read.values import parse_value, value_name

DEFAULT_AST_LIMIT = 40.0  # U/L
# Each input's names in tables, and the range of what it can be in years, U/L or 10^9/L.
_INPUTS = {
    "age": (("age", "age_years"), 1, 120),
    "ast": (("ast", "got", "sgot", "asat"), 2, 30_000),
    "alt": (("alt", "gpt", "sgpt", "alat"), 2, 30_000),
    "platelets": (("platelets", "platelet", "platelet_count", "plt", "thrombocytes"), 2, 2000),
    "ast_uln": (("ast_uln", "ast_upper_limit"), 15, 100),
}
SCORE_INPUTS = {FIB4: ("age", "ast", "alt", "platelets"), APRI: ("ast", "platelets")}
INPUT_NAMES = frozenset(name for names, _, _ in _INPUTS.values() for name in names)


def serum_scores(values: Mapping[str, object]) -> tuple[dict[str, Measurement | None], list[Flag]]:
    """Compute each score whose inputs are there, and say why any such score is not given.

    A score that `values` holds already is left to it. A bound such as "<5" counts as that number.
    """
    given = {value_name(name): value for name, value in values.items()}
    cells = {
        key: next((given[name] for name in names if name in given), None) for key, (names, _, _) in _INPUTS.items()
    }
    scores: dict[str, Measurement | None] = {}
    flags = []
    for score, inputs in SCORE_INPUTS.items():
        if score in (name.replace("_", "") for name in given) or any(cells[key] is None for key in inputs):
            continue
        try:
            numbers = {key: _checked(key, cells[key]) for key in inputs}
            limit = score == APRI and _checked("ast_uln", cells["ast_uln"])
        except MeritError as error:
            scores[score] = None
            flags.append(Flag(code=f"no_{score}", message=f"{score.upper()} is not given. {error}"))
            continue
        if known := {key: number for key, number in numbers.items() if number}:
            scores[score] = _score(score, known, limit or DEFAULT_AST_LIMIT) if len(known) == len(inputs) else None
        if scores.get(score) and score == APRI and not limit:
            message = f"APRI assumes {DEFAULT_AST_LIMIT:g} U/L as the upper limit of normal AST; `ast_uln` sets it."
            flags.append(Flag(code="ast_limit_assumed", message=message))
    return scores, flags


def _score(score: str, numbers: Mapping[str, float], ast_limit: float) -> Measurement:
    ratio = numbers["ast"] / numbers["platelets"]
    return Measurement(
        value=100 * ratio / ast_limit if score == APRI else numbers["age"] * ratio / math.sqrt(numbers["alt"])
    )


def _checked(key: str, cell: object) -> float | None:
    """Read one input. Platelets per microlitre are a thousand times as many, and so cannot be mistaken."""
    if (value := parse_value(key, cell)) is None:
        return None
    _, lowest, highest = _INPUTS[key]
    number = value.number / 1000 if key == "platelets" and value.number > highest else value.number
    if not lowest <= number <= highest:
        cause = f"`{key}` is {value.number:g}, outside {lowest:,} to {highest:,}."
        raise MeritError("value_out_of_range", cause, "Give age in years, AST and ALT in U/L, and platelets in 10^9/L.")
    return number
