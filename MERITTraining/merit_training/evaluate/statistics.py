"""The report's tables of one set of predictions: the whole cohort's, or one subgroup's."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.calibration import calibration_intercept, calibration_slope, ece_interval
from merit_training.evaluate.curves import risk_coverage_area
from merit_training.evaluate.delong import auc_difference, auc_interval
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import Row, Table

Rows = Callable[[Predictions, Bootstrap], Iterator[Row]]


def endpoint_rows(scored: Predictions, bootstrap: Bootstrap) -> Iterator[Row]:
    for endpoint, (truth, probability) in scored.by_endpoint().items():
        called = probability > 0.5
        right = called == truth
        yield {
            "Endpoint": endpoint,
            "Cases": len(truth),
            "Positives": int(truth.sum()),
            "AUC": auc_interval(truth, probability, scored.patient),
            "Accuracy": bootstrap.proportion(right),
            "Majority-class rate": metrics.majority_rate(truth),
            "Sensitivity": bootstrap.proportion(right, truth),
            "Specificity": bootstrap.proportion(right, ~truth),
            "PPV": bootstrap.proportion(right, called),
            "NPV": bootstrap.proportion(right, ~called),
            "Calibration slope": calibration_slope(truth, probability, scored.patient),
            "Calibration intercept": calibration_intercept(truth, probability, scored.patient),
            "ECE": ece_interval(truth, probability, bootstrap),
            "Brier score": bootstrap.estimate(metrics.brier, truth, probability),
        }


def agreement_rows(scored: Predictions, bootstrap: Bootstrap) -> Iterator[Row]:
    truth, predicted, classes = scored.truth, scored.predicted, len(scored.system.classes)
    row = {
        "Cases": len(truth),
        "Accuracy": bootstrap.proportion(truth == predicted),
        "Majority-class rate": metrics.majority_rate(truth),
    }
    if classes == 2:
        yield row | {"Kappa": bootstrap.estimate(metrics.kappa, truth, predicted, classes)}
        return
    yield row | {
        "Within one stage": bootstrap.proportion(abs(truth - predicted) <= 1),
        "Quadratic kappa": bootstrap.estimate(metrics.kappa, truth, predicted, classes),
        "Linear kappa": bootstrap.estimate(metrics.kappa, truth, predicted, classes, 1),
        "ECE": ece_interval(truth, scored.probabilities, bootstrap),
        "Brier score": bootstrap.estimate(metrics.brier, truth, scored.probabilities),
    }


def confusion_rows(scored: Predictions, _: Bootstrap) -> Iterator[Row]:
    classes = scored.system.classes
    counts = metrics.confusion(scored.truth, scored.predicted, len(classes)).astype(int).tolist()
    for reference, row in zip(classes, counts, strict=True):
        yield {"Reference": reference} | {f"Predicted {name}": n for name, n in zip(classes, row, strict=True)}


def uncertainty_rows(scored: Predictions, _: Bootstrap) -> Iterator[Row]:
    for answer, (wrong, confidence) in scored.errors().items():
        difference, p = auc_difference(wrong, scored.uncertainty, -confidence, scored.patient)
        yield {
            "Answer": answer,
            "Errors": int(wrong.sum()),
            "AUC uncertainty": auc_interval(wrong, scored.uncertainty, scored.patient),
            "AUC confidence": auc_interval(wrong, -confidence, scored.patient),
            "Difference": difference,
            "p": p,
            "Better": "uncertainty" if difference.low > 0 else "confidence" if difference.high < 0 else "not shown",
            "AURC uncertainty": risk_coverage_area(wrong, scored.uncertainty),
            "AURC confidence": risk_coverage_area(wrong, -confidence),
        }


def conformal_rows(scored: Predictions, bootstrap: Bootstrap) -> Iterator[Row]:
    truth, sizes = scored.truth, scored.sets.sum(1)
    held = scored.sets[range(len(scored)), truth]
    classes = {name: truth == n for n, name in enumerate(scored.system.classes)}
    for name, among in {"Any": np.ones(len(scored), bool), **classes}.items():
        among = among & (sizes > 0)
        yield {
            "Reference": name,
            "Cases with a set": int(among.sum()),
            "Coverage": bootstrap.proportion(held, among),
            "Mean set size": metrics.mean(sizes, among),
        }


def ruling_rows(scored: Predictions, bootstrap: Bootstrap) -> Iterator[Row]:
    for (endpoint, (truth, _)), ruling in zip(scored.by_endpoint().items(), scored.rulings.T, strict=True):
        ruled = ruling != ""
        yield {
            "Endpoint": endpoint,
            "Ruled out": int(np.sum(ruling == "rule-out")),
            "Indeterminate": int(np.sum(ruling == "indeterminate")),
            "Ruled in": int(np.sum(ruling == "rule-in")),
            "Rule-out sensitivity": bootstrap.proportion(ruling != "rule-out", ruled & truth),
            "Rule-in specificity": bootstrap.proportion(ruling != "rule-in", ruled & ~truth),
        }


TABLES: dict[str, tuple[Rows, Table]] = {
    table.name: (rows, table)
    for rows, table in [
        (
            endpoint_rows,
            Table(
                "endpoints",
                "Performance for each endpoint",
                [],
                "A case is called positive at a probability above 0.5. The majority-class rate is the accuracy "
                "of always giving the commoner answer. PPV and NPV hold at this cohort's prevalence. "
                "Calibrated probabilities have a slope of 1 (below it they are too extreme) and an intercept of 0 "
                "(below it they are too high). Chance alone raises ECE: it shows a fault only if its interval leaves "
                "out zero.",
                keys=2,
                sideways=True,
            ),
        ),
        (agreement_rows, Table("agreement", "Agreement with the reference", [])),
        (confusion_rows, Table("confusion", "Confusion matrix", [], keys=2)),
        (
            uncertainty_rows,
            Table(
                "uncertainty",
                "Does uncertainty predict errors better than plain confidence?",
                [],
                "AUC for telling wrong answers from right ones; confidence is the answer's own probability. One is "
                "named better only where the difference's interval leaves out zero. AURC is the area under the "
                "risk-coverage curve: lower is better.",
                keys=2,
            ),
        ),
        (
            conformal_rows,
            Table(
                "conformal",
                "Conformal coverage",
                [],
                "How often the set, an unbroken run of classes, holds the reference class. A flagged case gets no set "
                "and no ruling.",
                keys=2,
            ),
        ),
        (
            ruling_rows,
            Table(
                "rulings",
                "Ruling out and ruling in",
                [],
                "An endpoint is ruled in where every class that cannot be excluded reaches it, and out where none "
                "does. Sensitivity is the share of positive cases not ruled out, and specificity the share of "
                "negative ones not ruled in.",
                keys=2,
            ),
        ),
    ]
}


def statistics(scored: Predictions) -> dict[str, Table]:
    """Every table by name, with rows for each of the predictions' groups."""
    found: dict[str, list[Row]] = {name: [] for name in TABLES}
    for group, keep in scored.groups().items():
        subset = scored.where(keep)
        bootstrap = Bootstrap(subset.patient)
        for name, (rows, _) in TABLES.items():
            found[name] += [{"Group": group, **row} for row in rows(subset, bootstrap)]
    return {name: replace(table, rows=found[name]) for name, (_, table) in TABLES.items()}
