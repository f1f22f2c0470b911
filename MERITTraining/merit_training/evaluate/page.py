"""One self-contained HTML page of tables and pictures."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from merit_staging.core.files import write_text
from merit_staging.core.version import __version__
from merit_training.evaluate.drawing import Picture
from merit_training.evaluate.table import Table, show, write_rows

PAGE_SIGN = b"SlicerMERIT"  # every page holds it


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Table | Picture | str]


def save(item: Table | Picture, folder: Path, simulated: bool) -> None:
    """As a file of its own."""
    if isinstance(item, Table):
        write_rows(folder / f"{item.name}.csv", item.numbers, simulated)
    else:
        write_text(folder / f"{item.name}.svg", item.svg)


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    simulated: bool,
    lead: str = "",
    warnings: Sequence[str] = (),
    headline: Mapping[str, object] | None = None,
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"show": show, "base64": lambda text: base64.b64encode(text.encode()).decode()}
    page = environment.get_template("page.html").render(
        title=title,
        sections=sections,
        simulated=simulated,
        lead=lead,
        warnings=warnings,
        headline=headline or {},
        version=__version__,
    )
    write_text(path, page)
