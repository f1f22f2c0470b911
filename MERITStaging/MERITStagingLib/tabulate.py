"""A result as tables, for the scene, the panel and the CLI module. Headings stay English: scripts look them up."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from merit_staging.data.measurements import describe
from merit_staging.measurements.published import PUBLISHED

if TYPE_CHECKING:
    from merit_staging.result import Result

Rows = list[dict[str, Any]]


def classProbabilities(result: "Result") -> dict[str, float]:
    from merit_staging.report.wording import class_probabilities

    return dict(zip(result.classes or (), class_probabilities(result), strict=False))


def probabilities(result: "Result") -> Rows:
    from merit_staging.report.wording import class_label, endpoint_label

    rulings = result.rulings.endpoints if result.rulings else {}
    outcomes = [(class_label(result, name), value, "") for name, value in classProbabilities(result).items()]
    outcomes += [
        (endpoint_label(result, name), value, rulings.get(name) or "")
        for name, value in (result.endpoints or {}).items()
    ]
    rows = [{"Outcome": label, "Probability": value, "Ruling": ruling} for label, value, ruling in outcomes]
    return _noted(result, rows)


def views(result: "Result") -> Rows:
    """The Shapley shares are those of the raw probabilities."""
    classes = result.classes or []
    rows = [
        {
            "Number": float(number),
            "View": view.name,
            **{f"Belief {name}": value for name, value in zip(classes, view.opinion.belief, strict=True)},
            "Uncertainty": view.opinion.uncertainty,
            "Conflict": view.conflict,
            **{f"Shapley {name}": value for name, value in zip(classes, view.shapley, strict=True)},
        }
        for number, view in enumerate(result.views, 1)
    ]
    return _noted(result, rows)


def sources(result: "Result") -> Rows:
    """Give each source's own probabilities and its share of the answer. One that was not used has no row."""
    classes = result.classes or []
    rows = [
        {
            "Source": source.name,
            **{f"Alone {name}": value for name, value in zip(classes, source.probabilities, strict=True)},
            "Conflict": source.conflict or 0.0,
            **{f"Shapley {name}": value for name, value in zip(classes, source.shapley, strict=True)},
        }
        for source in result.sources
        if source.probabilities and source.shapley and len(result.sources) > 1
    ]
    return _noted(result, rows)


def measurements(result: "Result") -> Rows:
    rows = [
        {"Measurement": label, "Value": float(value), "Unit": unit, "90% interval": interval}
        for label, value, unit, interval in measurementTexts(result)
    ]
    return _noted(result, rows)


def published(result: "Result") -> Rows:
    """Put each measurement beside the literature's values for it, a row for each stage or cut-off."""
    rows = [
        {"Measurement": describe(key)[0], "This patient": taken.value, "Group": band.name, "Published": band.text}
        | {"Source": known.source, "Limits": known.limits}
        for key, known in PUBLISHED.items()
        if (taken := result.measurements.get(key))
        for band in known.bands
    ]
    return _noted(result, rows)


def measurementTexts(result: "Result") -> Iterator[tuple[str, str, str, str]]:
    """The label, value, unit and interval of each measurement that could be taken."""
    for key, taken in result.measurements.items():
        if taken:
            label, unit, decimals = describe(key)
            interval = "" if taken.low is None else f"{taken.low:.{decimals}f} to {taken.high:.{decimals}f}"
            yield label, f"{taken.value:.{decimals}f}", unit, interval


def _noted(result: "Result", rows: Rows) -> Rows:
    """On every row, so that the note survives copying any one of them."""
    from merit_staging.report.wording import is_simulated

    note = ", ".join(["simulated"] * is_simulated(result) + ["needs review"] * (result.status != "ok"))
    return [row | {"Note": note} for row in rows] if note else rows
