"""`report.html`: one self-contained, printable page."""

import base64
import io
from collections.abc import Mapping
from functools import cache

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from PIL import Image

from merit_staging.calibration.ordinal import median_class
from merit_staging.data.measurements import describe
from merit_staging.data.results import ResultRecord
from merit_staging.report import wording
from merit_staging.report.colours import COOL, WARM, class_colours


def render(result: ResultRecord, pictures: Mapping[str, str]) -> str:
    """`pictures` are base64 JPEGs by name, from `encode`."""
    probabilities = wording.class_probabilities(result)
    return _template().render(
        result=result,
        pictures=pictures,
        probabilities=probabilities,
        chosen=int(median_class(np.array(probabilities))) if probabilities else None,
        wording=wording,
        describe=describe,
        class_colours=class_colours,
        warm=", ".join(WARM),
        cool=", ".join(COOL),
    )


def encode(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()


@cache
def _template() -> Template:
    loader = PackageLoader("merit_staging", "report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("report.html")
