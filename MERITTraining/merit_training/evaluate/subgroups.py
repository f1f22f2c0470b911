"""The report's tables and figures for each centre, subgroup, fold and pattern of sources."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.delong import auc_interval
from merit_training.evaluate.drawing import COLOURS
from merit_training.evaluate.groups import COMMON_PATTERN, OTHER, Grouping
from merit_training.evaluate.page import Section
from merit_training.evaluate.plots import curve_figures
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.statistics import agreement_rows, conformal_rows, endpoint_rows
from merit_training.evaluate.table import Row, Table

TablesOf = Callable[[Predictions, Sequence[int]], dict[str, Table]]  # from a group's scored cases and cohort rows
_OF_A_PATTERN = "Endpoint", "Cases", "AUC", "Calibration slope", "Calibration intercept", "ECE"


def side_by_side(name: str, grouping: Grouping, scored: Predictions, note: str) -> Table:
    """Give a row of the main metrics for each group."""
    rows = []
    for label, own in grouping.split(scored).items():
        bootstrap = Bootstrap(own.patient)
        agreement, sets = next(agreement_rows(own, bootstrap)), next(conformal_rows(own, bootstrap))
        rows.append(
            {_heading(name, grouping): label, "Cases": int(np.sum(grouping.labels == label)), "Scored": len(own)}
            | {"Flagged": int(own.flagged.sum())}
            | {f"AUC {endpoint}": auc_interval(*pair, own.patient) for endpoint, pair in own.by_endpoint().items()}
            | {column: agreement[column] for column in ("Accuracy", "Quadratic kappa", "Kappa") if column in agreement}
            | {"Coverage": sets["Coverage"]}
        )
    return Table(name, f"Main metrics by {grouping.title}", rows, note)


def subgroup_sections(
    groupings: Sequence[Grouping], scored: Predictions, tables_of: TablesOf, simulated: bool
) -> tuple[list[Section], list[Section], list[Table]]:
    """Give each grouping's overview, then every table again for each group, and those tables joined for CSV files.

    The first grouping is by centre. One that has a single group is passed over.
    """
    overviews, details, files, suffixes = [], [], [], []
    for n, grouping in enumerate(groupings):
        suffix = "_by_" + re.sub(r"\W+", "_", grouping.title.lower()).strip("_")[:40].ljust(1, "_")
        suffixes.append(suffix := f"{suffix}_{n}" if suffix in suffixes else suffix)
        groups, name = grouping.split(scored), f"groups{suffix}" if n else "centres"
        if len(groups) < 2:
            continue
        joined: dict[str, list[Row]] = {}
        for label, own in groups.items():
            tables = tables_of(own, np.flatnonzero(grouping.labels == label).tolist())
            title = f"{grouping.title}: {label}" if n else f"Centre {label}"
            details.append(Section(title, [replace(table, note="") for table in tables.values()]))
            for key, table in tables.items():
                joined.setdefault(key, []).extend({_heading(name, grouping): label, **row} for row in table.rows)
        largest = sorted(groups, key=lambda label: -len(groups[label]))[: len(COLOURS)]
        note = "All scored cases." + f" The figures show the {len(largest)} largest." * (len(largest) < len(groups))
        figures = curve_figures({label: own for label, own in groups.items() if label in largest}, simulated, suffix)
        overviews.append(Section(f"By {grouping.title}", [side_by_side(name, grouping, scored, note), *figures]))
        files += [Table(key + suffix, "", rows) for key, rows in joined.items()]
    return overviews, details, files


def pattern_tables(patterns: Grouping, scored: Predictions) -> list[Table | str]:
    """Give the calibration, and the coverage of each class, for each pattern of sources."""
    if {*patterns.names} <= {OTHER}:
        return [f"No pattern of sources has the {COMMON_PATTERN} cases that it takes to be scored by itself."]
    calibration: list[Row] = []
    coverage: list[Row] = []
    for label, own in patterns.split(scored).items():
        bootstrap = Bootstrap(own.patient)
        calibration += [
            {"Sources": label} | {k: row[k] for k in _OF_A_PATTERN} for row in endpoint_rows(own, bootstrap)
        ]
        coverage += [{"Sources": label, **row} for row in conformal_rows(own, bootstrap)]
    note = f"By the sources that answered. Patterns with fewer than {COMMON_PATTERN} cases are together in “{OTHER}”."
    return [
        Table("pattern_calibration", "Calibration for each pattern of sources", calibration, note, keys=2),
        Table("pattern_coverage", "Coverage for each pattern of sources", coverage, keys=2),
    ]


def _heading(name: str, grouping: Grouping) -> str:
    """A user's column heads no table, as it could be called "cases" or "group"."""
    return "Subgroup" if name.startswith("groups") else grouping.title.capitalize()
