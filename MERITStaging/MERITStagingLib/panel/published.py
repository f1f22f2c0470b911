"""The patient's measurements, drawn over the published values that the report shows too."""

from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from merit_staging.data.measurements import describe
from merit_staging.measurements.published import PUBLISHED, Published

if TYPE_CHECKING:
    from merit_staging.core.records import Measurement
    from merit_staging.result import Result

WIDTH, LEFT, RIGHT, LINE = 430, 112, 325, 17
BAND, PATIENT = "#9db4c4", "#d55e00"


def show(ui: Any, result: "Result") -> None:
    found = {key: taken for key in PUBLISHED if (taken := result.measurements.get(key))}
    ui.publishedSection.setVisible(bool(found))
    if found:
        ui.publishedPlot.setPixmap(plot(found))
        notes = dict.fromkeys(text for key in found for text in (PUBLISHED[key].source, PUBLISHED[key].limits))
        ui.publishedLabel.setText(" ".join([_("For orientation only: this gives no stage."), *notes]))


def plot(measurements: dict[str, "Measurement"]) -> qt.QPixmap:
    """Draw one chart below the other: a band for each stage or cut-off, and a line with its interval across them."""
    heights = [LINE * (len(PUBLISHED[key].bands) + 1) + 8 for key in measurements]
    pixmap = qt.QPixmap(WIDTH, sum(heights))
    pixmap.fill(qt.QColor("white"))
    painter = qt.QPainter()
    painter.begin(pixmap)
    try:
        for index, (key, taken) in enumerate(measurements.items()):
            label, unit, decimals = describe(key)
            painter.setPen(qt.QColor(PATIENT))
            painter.drawText(4, sum(heights[:index]) + 14, f"{label}: {taken.value:.{decimals}f} {unit}")
            _draw(painter, PUBLISHED[key], taken, sum(heights[:index]) + LINE + 2)
    finally:
        painter.end()
    return pixmap


def _draw(painter: qt.QPainter, known: Published, taken: "Measurement", top: int) -> None:
    reach, height = max(known.reach, 1.08 * (taken.high or taken.value)), LINE * len(known.bands)

    def fill(low: float, high: float, y: int, tall: int, colour: str) -> None:
        left, right = (round(LEFT + (RIGHT - LEFT) * max(value, 0) / reach) for value in (low, high))
        painter.fillRect(left - 1, y, right - left + 2, tall, qt.QColor(colour))

    fill(taken.value if taken.low is None else taken.low, taken.high or taken.value, top, height, "#f9e2d0")
    painter.setPen(qt.QColor("#222222"))
    for row, band in enumerate(known.bands):
        y = top + LINE * row
        painter.drawText(4, y + 13, band.name)
        painter.drawText(RIGHT + 8, y + 13, band.text)
        fill(band.low, band.high or reach, y + 4, 9, BAND)
        if band.mean:
            fill(band.mean, band.mean, y + 4, 9, "#222222")
    fill(taken.value, taken.value, top, height, PATIENT)
