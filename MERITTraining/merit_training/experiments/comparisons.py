"""Tables 1, 3 and 4 of the paper, and the two presets side by side."""

import csv

from merit_training.evaluate.table import Table
from merit_training.experiments.baselines import Baseline, baselines_in
from merit_training.experiments.study import Study


def compare(name: str, title: str, study: Study) -> list[Table]:
    rows = []
    for baseline in baselines_in(name):
        scored = study.scored(baseline)
        row = {"Method": baseline.name}
        for endpoint in study.endpoints:
            row |= {f"{metric} {endpoint}": value for metric, value in study.metrics(scored, endpoint).items()}
        rows.append(row | {"Training seconds": _training_seconds(study, baseline)})
    return [Table(name, title, rows, f"{len(scored.cases)} held-out cases. Probabilities are raw, as in the paper.")]


def _training_seconds(study: Study, baseline: Baseline) -> int:
    logs = study.folder(baseline, "").glob("fold-*/log.csv")
    return round(sum(float(row["seconds"]) for log in logs for row in csv.DictReader(log.read_text("utf-8").split())))
