"""`merit card`."""

from pathlib import Path
from typing import Annotated

import typer

from merit_staging.cli.app import app, say
from merit_staging.errors import MeritError


@app.command()
def card(model: Annotated[str, typer.Argument(help="A staging model, a segmenter, `demo` or `segmenter`.")]) -> None:
    """Say what a model was trained on, and how it did."""
    from merit_staging.evidence.model import load_model
    from merit_staging.segment.segmenter import load_segmenter

    if model == "segmenter":
        return say(load_segmenter().card.describe())
    try:
        return say(load_model(model).card.describe())
    except MeritError as error:
        if error.code != "model_wrong_kind":
            raise
    return say(load_segmenter(Path(model)).card.describe())
