"""A small line plot of one metric by epoch."""

import math
from collections.abc import Sequence
from itertools import cycle, pairwise

import qt
from slicer.i18n import tr as _

from MERITTrainingLib.training import History

WIDTH, HEIGHT = 215, 165
_LEFT, _RIGHT, _TOP, _BOTTOM = 42, WIDTH - 14, 28, HEIGHT - 24
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")  # Okabe and Ito's


def lines(history: History, name: str) -> list[list[tuple[float, float]]]:
    return [
        [(row["epoch"], row[name]) for row in rows if math.isfinite(row.get(name, math.nan))]
        for rows in history.values()
    ]


def plot(title: str, series: Sequence[Sequence[tuple[float, float]]]) -> qt.QPixmap:
    pixmap = qt.QPixmap(WIDTH, HEIGHT)
    pixmap.fill(qt.QColor("white"))
    painter = qt.QPainter()
    painter.begin(pixmap)
    try:
        painter.setRenderHint(qt.QPainter.Antialiasing)
        _pen(painter, "#222222")
        painter.drawText(8, 17, title)
        if any(series):
            _draw(painter, series)
    finally:
        painter.end()
    return pixmap


def _draw(painter: qt.QPainter, series: Sequence[Sequence[tuple[float, float]]]) -> None:
    epochs, values = zip(*(point for line in series for point in line), strict=True)
    last, low, high = max(*epochs, 2), math.floor(min(values) * 10) / 10, math.floor(max(values) * 10 + 0.999) / 10
    low = min(low, high - 0.1)

    def pixel(epoch: float, value: float) -> tuple[int, int]:
        x = _LEFT + (_RIGHT - _LEFT) * (epoch - 1) / (last - 1)
        return round(x), round(_BOTTOM + (_TOP - _BOTTOM) * (value - low) / (high - low))

    for value in (low, (low + high) / 2, high):
        y = pixel(1, value)[1]
        _pen(painter, "#e4e4e4")
        painter.drawLine(_LEFT, y, _RIGHT, y)
        _pen(painter, "#666666")
        painter.drawText(6, y + 4, f"{value:.2f}")
    for x, text in ((_LEFT - 3, "1"), (WIDTH // 2 - 6, _("epoch")), (_RIGHT - 14, f"{last:3.0f}")):
        painter.drawText(x, HEIGHT - 6, text)
    for line, colour in zip(series, cycle(_COLOURS)):
        _pen(painter, colour, 2)
        points = [pixel(*point) for point in line]
        for start, end in pairwise(points):
            painter.drawLine(*start, *end)
        for x, y in points[-1:]:
            painter.drawEllipse(x - 2, y - 2, 4, 4)


def _pen(painter: qt.QPainter, colour: str, width: int = 1) -> None:
    pen = qt.QPen()
    pen.setColor(qt.QColor(colour))
    pen.setWidth(width)
    painter.setPen(pen)
