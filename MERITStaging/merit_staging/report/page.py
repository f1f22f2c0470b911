"""`report.html`: one self-contained, printable page."""

import base64
import io
import re
from collections.abc import Mapping
from functools import cache
from itertools import cycle

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from PIL import Image

from merit_staging.calibration.ordinal import median_class
from merit_staging.data.measurements import describe
from merit_staging.data.results import Provenance, ResultRecord
from merit_staging.measurements.published import PUBLISHED
from merit_staging.report import wording
from merit_staging.report.colours import COOL, FURTHER, OUTLINES, WARM, class_colours

_PLANES = ("axial", "coronal", "sagittal")
_MONTAGE_SLICES = 16


def render(result: ResultRecord, pictures: Mapping[str, str]) -> str:
    """`pictures` are by name, from `encode`."""
    cuts = {plane: [name for name in pictures if re.fullmatch(rf"{plane}-\d+", name)] for plane in _PLANES}
    probabilities = wording.class_probabilities(result)
    return _template().render(
        result=result,
        pictures=pictures,
        cuts=cuts,
        montage=_montage(cuts["axial"], pictures),
        published=PUBLISHED,
        ticks=_ticks,
        legend=_legend(result.provenance),
        probabilities=probabilities,
        chosen=int(median_class(np.array(probabilities))) if probabilities else None,
        wording=wording,
        describe=describe,
        class_colours=class_colours,
        warm=", ".join(WARM),
        cool=", ".join(COOL),
    )


def encode(picture: Image.Image) -> str:
    """Give a picture in base64: outlines as a clear PNG, and all else as JPEG, where thin colours need the best."""
    file = io.BytesIO()
    if picture.mode == "P":
        picture.save(file, "PNG", transparency=0, compress_level=1)
    else:
        picture.save(file, "JPEG", quality=80 if picture.mode == "L" else 92, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()


def _montage(axial: list[str], pictures: Mapping[str, str]) -> list[str]:
    """Choose slices evenly over the outlined ones and one beyond each end, where a missed dome or tip would lie."""
    outlined = [n for n, name in enumerate(axial) if f"{name}-outlines" in pictures] or [0, len(axial)]
    span = axial[max(outlined[0] - 1, 0) : outlined[-1] + 2]
    return [span[round(n)] for n in np.linspace(0, len(span) - 1, min(len(span), _MONTAGE_SLICES))]


def _legend(provenance: Provenance) -> list[tuple[str, str]]:
    """Pair each outline's name with its colour."""
    own = [name.replace("_", " ") for name in provenance.structures or () if name not in provenance.further_structures]
    further = [("your further structures", OUTLINES[FURTHER])] * bool(provenance.further_structures)
    return [*zip(own, cycle(OUTLINES)), *further]


def _ticks(reach: float) -> list[float]:
    """Give up to seven round numbers from 0 to `reach`."""
    step = next(step for step in 10 ** np.floor(np.log10(reach / 6)) * np.array([1, 2, 5, 10]) if 6 * step >= reach)
    return np.arange(0, 1.001 * reach, step).tolist()


@cache
def _template() -> Template:
    loader = PackageLoader("merit_staging", "report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("report.html")
