"""Tables 1, 3 and 4 of the paper, and the two presets side by side."""

import csv

from merit_training.evaluate.table import Table
from merit_training.experiments.rivals import Rival, rivals_in
from merit_training.experiments.study import Study


def compare(name: str, title: str, study: Study) -> list[Table]:
    rows = []
    for rival in rivals_in(name):
        scored = study.scored(rival)
        row = {"Method": rival.name}
        for endpoint in study.endpoints:
            row |= {f"{figure} {endpoint}": value for figure, value in study.figures(scored, endpoint).items()}
        rows.append(row | {"Training seconds": _training_seconds(study, rival)})
    return [Table(name, title, rows, f"{len(scored.cases)} held-out cases. Probabilities are raw, as in the paper.")]


def _training_seconds(study: Study, rival: Rival) -> int:
    logs = study.folder(rival, "").glob("fold-*/log.csv")
    return round(sum(float(row["seconds"]) for log in logs for row in csv.DictReader(log.read_text("utf-8").split())))
