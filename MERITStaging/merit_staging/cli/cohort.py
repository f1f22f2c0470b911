"""What every command with a cohort shares: its argument, `--column`, and saying how the cohort was read."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from merit_staging.cli.app import say

if TYPE_CHECKING:
    from merit_staging.data.cohort import Cohort

CohortPath = Annotated[Path, typer.Argument(metavar="COHORT", help="A cohort table (CSV, Excel) or a folder of scans.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="PART=HEADER",
        help="The column that plays a part, as in patient=MRN; patient=none if none does. May be repeated.",
    ),
]


def open_cohort(path: Path, columns: list[str] | None) -> "Cohort":
    """Read the cohort, and print which column played which part and what was skipped."""
    from merit_staging.read.cohort import read_cohort

    choices: dict[str, str] = {}
    for choice in columns or ():
        part, equals, header = choice.partition("=")
        if not equals or choices.setdefault(part.strip().lower(), header) != header:
            raise typer.BadParameter("give PART=HEADER, as in patient=MRN, once for each part", param_hint="--column")
    cohort = read_cohort(path, choices)
    say("\n".join(cohort.notes))
    return cohort


def with_cohort(params: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a command's parameters into the library's, with the cohort read."""
    others = {name: value for name, value in params.items() if name != "columns"}
    return others | {"cohort": open_cohort(params["cohort"], params["columns"])}
