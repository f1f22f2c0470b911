"""Panels in the reports' style, drawn to SVG."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Told apart with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255")
GREY = "#8a939b"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "merit",  # the same figure gives the same bytes
    "text.parse_math": False,  # a "$" in a centre's name is text
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
}


@dataclass(frozen=True)
class Picture:
    """`name` is the SVG file's."""

    name: str
    title: str
    note: str
    svg: str


def panels(titles: Sequence[str], draw: Callable[[Axes, str], None], x: str, y: str, simulated: bool) -> str:
    """Call `draw(axes, title)` for each panel, four to a row; lines and patches with a label share a legend below."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        figure, across, down = Figure(), min(len(titles), 4), math.ceil(len(titles) / 4)
        handles: dict[str, Any] = {}
        for n, title in enumerate(titles):
            axes = figure.add_subplot(down, across, n + 1)
            axes.set(title=title.replace(">=", "≥"), xlabel=x, ylabel="" if n % across else y)
            axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
            draw(axes, title)
            drawn = {str(artist.get_label()): artist for artist in (*axes.lines, *axes.patches)}
            handles |= {label: artist for label, artist in drawn.items() if not label.startswith("_child")}

        # Laid out by hand, in inches, as matplotlib's own layout doubles the time.
        width, columns = min(1.6 + 3 * across, 9.2), min(across + 1, 4)
        legend = 0.21 * math.ceil(len(handles) / columns) + 0.1
        height = 1 + 2.3 * down + legend
        figure.set_size_inches(width, height)
        figure.subplots_adjust(0.7 / width, (legend + 0.5) / height, 1 - 0.15 / width, 1 - 0.5 / height, 0.27, 0.5)
        labels = ["".join(filter(str.isprintable, label)) for label in handles]
        labels = [label if len(label) <= 30 else f"{label[:20]}…{label[-9:]}" for label in labels]
        figure.legend(list(handles.values()), labels, loc="lower center", ncols=columns)
        if simulated:
            figure.text(0.995, 0.99, "Simulated: not clinical accuracy", ha="right", va="top", color="#9a4a00")
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
