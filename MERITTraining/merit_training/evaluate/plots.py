"""The report's figures: a panel for each endpoint, and a colour for each group or centre."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from merit_training.evaluate import curves
from merit_training.evaluate.comparison import Comparator
from merit_training.evaluate.drawing import COLOURS, GREY, Picture, panels
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import NOT_DEFINED

Series = list[tuple[str, str, Predictions]]  # label, colour, cases
ROC_AXES = "1 − specificity", "Sensitivity"


def curve_figures(groups: Mapping[str, Predictions], simulated: bool, suffix: str = "") -> list[Picture]:
    series = [(label, colour, scored) for (label, scored), colour in zip(groups.items(), COLOURS, strict=False)]
    endpoints, answers = list(series[0][2].by_endpoint()), list(series[0][2].errors())
    kinds = [
        ("roc", "ROC curves", "A curve needs cases on both sides of the endpoint.", _roc, endpoints, ROC_AXES),
        (
            "reliability",
            "Reliability",
            "Ten bins; a dot's area grows with its share of the cases. Calibrated probabilities lie on the diagonal.",
            _reliability,
            endpoints,
            ("Predicted probability", "Observed share"),
        ),
        (
            "risk_coverage",
            "Risk and coverage",
            "Errors among the cases kept, as the most uncertain (solid) or least confident (dotted) are set aside.",
            _risk_coverage,
            answers,
            ("Share of cases kept", "Error rate"),
        ),
        (
            "decision",
            "Decision curves",
            "The model (solid) helps where it lies above acting on everyone (dotted) and on no one (zero).",
            _decision,
            endpoints,
            ("Threshold probability", "Net benefit"),
        ),
    ]
    return [
        Picture(name + suffix, title, note, panels(titles, partial(draw, series), x, y, simulated))
        for name, title, note, draw, titles, (x, y) in kinds
    ]


def comparison_figure(name: str, scored: Predictions, comparator: Comparator, simulated: bool) -> Picture:
    def draw(axes: Axes, endpoint: str) -> None:
        truth, probability, score, _ = comparator.paired(scored, endpoint)
        axes.plot(*curves.roc(truth, probability), color=COLOURS[0], label="This model")
        axes.plot(*curves.roc(truth, score), color=COLOURS[1], label=comparator.name)
        _frame(axes, diagonal=True)

    svg = panels(list(scored.by_endpoint()), draw, *ROC_AXES, simulated)
    return Picture(name, f"ROC curves against {comparator.name}", "All scored cases that both answer.", svg)


def _roc(series: Series, axes: Axes, endpoint: str) -> None:
    for label, colour, scored in series:
        axes.plot(*curves.roc(*scored.by_endpoint()[endpoint]), color=colour, label=label)
    _frame(axes, diagonal=True)


def _reliability(series: Series, axes: Axes, endpoint: str) -> None:
    for label, colour, scored in series:
        predicted, observed, counts = curves.reliability(*scored.by_endpoint()[endpoint])
        axes.plot(predicted, observed, color=colour, label=label, linewidth=1)
        axes.scatter(predicted, observed, 6 + 150 * counts / max(len(scored), 1), color=colour, clip_on=False)
    _frame(axes, diagonal=True)


def _risk_coverage(series: Series, axes: Axes, answer: str) -> None:
    for label, colour, scored in series:
        wrong, confidence = scored.errors()[answer]
        axes.plot(*curves.risk_coverage(wrong, scored.uncertainty), color=colour, label=label)
        axes.plot(*curves.risk_coverage(wrong, -confidence), ":", color=colour)
    axes.plot([], [], color=GREY, label="By uncertainty")
    axes.plot([], [], ":", color=GREY, label="By confidence")
    _frame(axes, top=min(max(axes.get_ylim()[1], 0.1), 1))


def _decision(series: Series, axes: Axes, endpoint: str) -> None:
    for label, colour, scored in series:
        truth, probability = scored.by_endpoint()[endpoint]
        axes.plot(*curves.net_benefit(truth, probability), color=colour, label=label)
        axes.plot(*curves.net_benefit(truth, np.ones(len(truth))), ":", color=colour, linewidth=1.1)
    axes.plot([], [], ":", color=GREY, label="Acting on everyone")
    _frame(axes, bottom=-0.05, top=max(axes.dataLim.y1, 0.1) + 0.03)
    axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)


def _frame(axes: Axes, bottom: float = 0, top: float = 1, diagonal: bool = False) -> None:
    if not any(np.size(line.get_xdata()) for line in axes.lines):
        axes.text(0.5, 0.7, NOT_DEFINED, ha="center", color=GREY, transform=axes.transAxes)
    if diagonal:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, zorder=0)
    axes.set(xlim=(-0.01, 1.01), ylim=(bottom - 0.01 * top, 1.01 * top))
