"""Fit a model's source of variables: table columns, serum scores and our own measurements."""

from collections.abc import Mapping, Sequence

import numpy as np

from merit_staging.calibration.missing import fit_covariance, impute
from merit_staging.calibration.ordinal import OrdinalModel, fit_ordinal
from merit_staging.core.errors import MeritError
from merit_staging.core.records import Measurement
from merit_staging.data.measurements import is_of_a_scan
from merit_staging.inference.variables import Given, Variable, VariableSource, standardise
from merit_staging.read.values import category, is_number, parse_value, plain_text
from merit_training.staging.splits import Split

_WEIGHT_SD = 0.5  # of the prior on the log-odds that one SD of a variable adds
_UNIT_GAP = 3.0  # values that lie this many times apart, and three interquartile ranges, are in two units
_OUTLIERS, _OUTLIER_GAP = 4, 6.0  # so few must lie further off, as a dialysis patient's creatinine stands apart too


def fit_variables(
    names: Sequence[str], given: Mapping[str, Given], labels: np.ndarray, classes: int, splits: Sequence[Split]
) -> tuple[VariableSource, list[VariableSource]]:
    """Fit on each split's training cases, from what is `given` by case. Return the mean of the fits, and the fits."""
    variables = [describe_variable(name, {case: own.get(name) for case, own in given.items()}) for name in names]
    values = np.array([standardise(variables, own)[0] for own in given.values()])
    usable = np.isfinite(values).any(1)
    covariance = fit_covariance(values[usable])
    filled, penalty = impute(values, covariance), np.eye(len(names)) / _WEIGHT_SD**2
    parts = (split.train[usable[split.train]] for split in splits)
    fits = [fit_ordinal(filled[rows], labels[rows], classes, penalty, signed=True) for rows in parts]
    mean = OrdinalModel(**{key: np.mean([getattr(fit, key) for fit in fits], 0).tolist() for key in dict(fits[0])})
    sources = [
        VariableSource(variables=variables, covariance=covariance.tolist(), regression=fit) for fit in (mean, *fits)
    ]
    return sources[0], sources[1:]


def describe_variable(name: str, cells: dict[str, object]) -> Variable:
    """Find a variable's range and scale from its cells by case, or refuse a column that cannot be one."""
    texts = {case: text for case, cell in cells.items() if (text := plain_text(cell)) is not None}
    are_words = not any(isinstance(cells[case], Measurement) or is_number(cells[case]) for case in texts)
    if are_words:
        texts = {case: text for case, cell in cells.items() if (text := category(cell))}
    levels = sorted(set(texts.values()))
    if len(levels) < 2:
        remedy = "Check its name in --variables: a column of the table, `fib4`, `apri`, or a measurement's key."
        raise MeritError("variable_unusable", f"The variable `{name}` is missing or the same in every case.", remedy)
    if are_words and len(levels) > 2:
        cause = f"The variable `{name}` holds no numbers, and {len(levels)} different words."
        raise MeritError("variable_unusable", cause, "Give plain numbers, such as 0, 1 and 2 for grades, or two words.")
    if are_words:
        share = float(np.mean([text == levels[1] for text in texts.values()]))
        return Variable(name=name, low=0, high=1, mean=share, sd=(share * (1 - share)) ** 0.5, levels=levels)
    numbers = {case: _number(name, case, cells[case]) for case in texts}
    if not all(isinstance(cells[case], Measurement) for case in texts):
        _refuse_two_units(name, numbers)
    values = np.array(list(numbers.values()))
    # Laboratory values are mostly log-normal, and a few extreme ones would otherwise set the weight.
    log = bool(values.min() > 0 and _skew(np.log(values)) < _skew(values))
    scaled = np.log(values) if log else values
    return Variable(
        name=name,
        low=values.min(),
        high=values.max(),
        log=log,
        mean=scaled.mean(),
        sd=scaled.std() or 1,
        measured=is_of_a_scan(name),
    )


def _number(name: str, case: str, cell: object) -> float:
    if isinstance(cell, Measurement):
        return cell.value
    try:
        value = parse_value(name, cell)
    except MeritError as error:
        raise MeritError(error.code, f"Case {case}: {error.cause}", error.remedy) from error
    assert value
    return value.number


def _skew(values: np.ndarray) -> float:
    return abs(float(np.mean((values - values.mean()) ** 3) / (values.std() or 1) ** 3))


def _refuse_two_units(name: str, numbers: dict[str, float]) -> None:
    """One centre's platelets per microlitre beside another's per nanolitre leave a wide gap among the values."""
    cases = sorted((case for case in numbers if numbers[case] > 0), key=numbers.__getitem__)
    logs = np.log([numbers[case] for case in cases])
    if len(set(logs)) < 10:
        return
    below = int(np.diff(logs).argmax()) + 1
    most = max(logs[:below], logs[below:], key=len)
    gap = _UNIT_GAP if len(logs) - len(most) > _OUTLIERS else _OUTLIER_GAP
    if logs[below] - logs[below - 1] > max(np.log(gap), _UNIT_GAP * np.ptp(np.quantile(most, [0.25, 0.75]))):
        low, high = cases[below - 1], cases[below]
        raise MeritError(
            "value_in_other_units",
            f"`{name}` seems to be in two units: {below} value(s) are up to {numbers[low]:g} (case {low}), and "
            f"{len(cases) - below} from {numbers[high]:g} (case {high}).",
            "Convert them to one unit, or empty the cells that are wrong.",
        )
