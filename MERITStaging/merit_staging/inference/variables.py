"""A model's opinion from laboratory values, other columns and our own measurements."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np
from pydantic import Field

from merit_staging.calibration.fit import Observation
from merit_staging.calibration.missing import conditional
from merit_staging.calibration.ordinal import OrdinalModel
from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag, Measurement, Record
from merit_staging.data.measurements import APRI, FIB4, OF_SIGNAL
from merit_staging.fusion.opinion import least_evidence
from merit_staging.measurements.serum import serum_scores
from merit_staging.read.values import Value, by_value_name, category, is_number, parse_value, plain_text, value_name

VALUES = "values"  # the source's name
_FAR = 0.5  # of the training range's width: further out, a value is taken to be in other units
_OTHER_UNIT, _FEWEST_FOR_A_MEDIAN = 5, 10  # a cohort's median this many times off is in another unit
Given = Mapping[str, object]  # by `value_name`: text, a number or a Measurement


class Variable(Record):
    """One input. `low` and `high` are its training range; `mean` and `sd` those after the logarithm, if `log`.

    A variable of two `levels`, such as f and m, counts them as 0 and 1. One that is `measured` comes from a scan.
    """

    name: str
    low: float
    high: float
    log: bool = False
    mean: float = 0.0
    sd: float = 1.0
    measured: bool = False
    levels: list[str] = []  # noqa: RUF012

    def text(self, given: object) -> str | None:
        return category(given) if "none" in self.levels else plain_text(given)

    def parse(self, given: object) -> Value | None:
        if isinstance(given, Measurement):
            return Value(given.value)
        if not self.levels:
            return parse_value(self.name, given)
        if (text := self.text(given)) not in (None, *self.levels):
            cause = f'The value of `{self.name}` is "{text!s:.20}".'
            raise MeritError("value_unreadable", cause, f"Give {' or '.join(self.levels)}.")
        return None if text is None else Value(self.levels.index(text))

    def standardised(self, number: float) -> float:
        return float(((np.log(max(number, 1e-300)) if self.log else number) - self.mean) / self.sd)

    def clipped(self, number: float) -> float:
        """Standardise a number, taking one beyond the training range as its end."""
        return self.standardised(min(max(number, self.low), self.high))

    def is_far(self, number: float) -> bool:
        low, high = self.standardised(self.low), self.standardised(self.high)
        return not low - _FAR * (high - low) <= self.standardised(number) <= high + _FAR * (high - low)


class VariableSource(Record):
    """A ridge-penalised ordinal regression on standardised variables. `covariance` predicts those that are missing."""

    variables: list[Variable] = Field(min_length=1)
    covariance: list[list[float]]
    regression: OrdinalModel

    @property
    def name(self) -> str:
        return VALUES

    @property
    def base_rate(self) -> list[float]:
        return self.regression.prevalence

    @property
    def measured(self) -> list[str]:
        return [variable.name for variable in self.variables if variable.measured]

    def observe(self, given: Given) -> tuple[Observation | None, list[Flag]]:
        """Form the values' opinion, once for each sampled mask; None without any. The flags name what was amiss."""
        means, variances, flags = standardise(self.variables, given)
        known = np.isfinite(means)
        if not known.any():
            return None, flags
        if lacking := [each.name for each in self.variables if each.text(given.get(each.name)) is None]:
            flags.append(Flag(code="values_missing", message=f"The answer does without {', '.join(lacking)}."))
        regression, rest = conditional(np.array(self.covariance), known)
        weights = regression @ self.regression.weights
        readings = np.nan_to_num([means, *self._by_mask(given, means)])
        scores = readings @ weights
        variance = self.regression.weights @ rest @ self.regression.weights + np.square(weights) @ variances
        variance += scores[1:].var(ddof=1) if len(scores) > 2 else 0
        base_rate = np.array(self.base_rate)
        evidence = least_evidence(self.regression.at(scores).clip(1e-12), base_rate)
        return Observation(evidence[0], evidence[:, None], base_rate, spread=float(np.sqrt(max(variance, 0)))), flags

    def check_cohort(self, rows: Sequence[Mapping[str, object]]) -> list[str]:
        """Say which variables a cohort's `rows` lack altogether, or hold in a form that is left out.

        Raises:
            MeritError: If a column is in another unit, and so near the model's range that no single value shows it.
        """
        given, warnings = [by_name(row, serum_scores(row)[0]) for row in rows], []
        for variable in self.variables:
            cells = [own for own in given if variable.text(own.get(variable.name))]
            left_out = sum(np.isnan(standardise([variable], own)[0][0]) for own in cells)
            if left_out:
                warnings.append(
                    f"{left_out} value(s) of `{variable.name}` are unreadable or in other units, and unused."
                )
            elif not (cells or variable.measured):
                warnings.append(f"No case has `{variable.name}`, which the model reads. Check the column's name.")
            _refuse_other_unit(variable, [own[variable.name] for own in cells])
        return warnings

    def _by_mask(self, given: Given, means: np.ndarray) -> np.ndarray:
        """Standardise the variables under each sampled mask, [mask, variable], as far apart as their error bars say."""
        sampled = {
            n: (taken, np.array(taken.samples, float))
            for n, variable in enumerate(self.variables)
            if isinstance(taken := given.get(variable.name), Measurement) and taken.samples and np.isfinite(means[n])
        }
        readings = np.tile(means, (min((len(samples) for _, samples in sampled.values()), default=0), 1))
        for n, (taken, samples) in sampled.items():
            offsets = np.nan_to_num(samples - np.nanmean(samples))[: len(readings)]
            numbers = taken.value + offsets * (taken.sd or 0) / (offsets.std(ddof=1) or 1)
            readings[:, n] = [self.variables[n].clipped(number) for number in numbers]
        return readings


def _refuse_other_unit(variable: Variable, cells: Sequence[object]) -> None:
    """Bilirubin in µmol/L passes for a jaundiced patient's in mg/dL, but a whole cohort's median does not."""
    numbers = [value.number for cell in cells if is_number(cell, False) and (value := parse_value("", cell))]
    if variable.levels or variable.low <= 0 or len(numbers) < _FEWEST_FOR_A_MEDIAN:
        return
    median, usual = float(np.median(numbers)), np.exp(variable.mean) if variable.log else variable.mean
    is_off = not usual / _OTHER_UNIT < median < usual * _OTHER_UNIT and abs(variable.standardised(median)) > 2
    if is_off and not variable.is_far(median):
        cause = (
            f"`{variable.name}` seems to be in another unit: its median is {median:.3g}, and the model's {usual:.3g}."
        )
        raise MeritError("value_in_other_units", cause, "Convert the column, or remove it to do without it.")


def for_model(
    measurements: Mapping[str, Measurement | None], is_sound: bool, is_main: bool
) -> dict[str, Measurement | None]:
    """Keep the measurements that a model may use: sizes from any sound scan, and the rest from its main sequence."""
    return {
        key: taken
        for key, taken in measurements.items()
        if key in (FIB4, APRI) or (is_sound and (is_main or key not in OF_SIGNAL))
    }


def by_name(values: Mapping[str, object], measurements: Mapping[str, Measurement | None]) -> Given:
    """Gather what a model's variables are looked up in. A value that was given comes before our own measurement."""
    own = by_value_name(values)
    taken = {value_name(key): each for key, each in measurements.items() if each}
    return own | {name: each for name, each in taken.items() if plain_text(own.get(name)) is None}


def standardise(variables: list[Variable], given: Given) -> tuple[np.ndarray, np.ndarray, list[Flag]]:
    """Give each variable's standardised value (NaN: none), the variance that a bound or an SD leaves, and the flags."""
    means, variances, flags = np.full(len(variables), np.nan), np.zeros(len(variables)), []
    for n, variable in enumerate(variables):
        try:
            value = variable.parse(given.get(variable.name))
        except MeritError as error:
            flags.append(Flag(code=error.code, message=f"{error.cause} It was left out. {error.remedy}"))
            continue
        if value is None:
            continue
        outside = f"`{variable.name}` is {value.number:g}, outside the model's {variable.low:g} to {variable.high:g}"
        if variable.is_far(value.number):
            flags.append(Flag(code="value_in_other_units", message=f"{outside}, and was left out. Check its unit."))
            continue
        if not variable.low <= value.number <= variable.high:
            flags.append(Flag(code="value_out_of_range", message=f"{outside}, and counts as the nearer of those."))
        means[n] = variable.clipped(value.number)
        if isinstance(taken := given[variable.name], Measurement) and taken.sd and not taken.samples:
            variances[n] = (
                (variable.clipped(taken.value + taken.sd) - variable.clipped(taken.value - taken.sd)) / 2
            ) ** 2
        if value.bound:
            mean, variances[n] = _tail(value.bound * means[n])
            means[n] = min(max(value.bound * mean, variable.clipped(variable.low)), variable.clipped(variable.high))
    return means, variances, flags


def _tail(edge: float) -> tuple[float, float]:
    """Give the mean and the variance of a standard normal number that lies above `edge`."""
    edge = min(edge, 5.0)
    mean = NormalDist().pdf(edge) / NormalDist().cdf(-edge)
    return mean, 1 - mean * (mean - edge)
