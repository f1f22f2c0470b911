"""What each of a model's sources adds to its answers."""

from collections.abc import Iterator, Sequence

import numpy as np

from merit_staging.calibration.ordinal import above
from merit_staging.data.staging_system import StagingSystem
from merit_staging.result import Result
from merit_training.evaluate.delong import auc_difference, auc_interval
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import Row, Table


def source_names(results: Sequence[Result]) -> list[str]:
    """List the sources that answered for any case, in the model's order."""
    used = {source.name for result in results for source in result.sources if source.status == "used"}
    return list(dict.fromkeys(source.name for result in results for source in result.sources if source.name in used))


def contributions(results: Sequence[Result], scored: Predictions, model: StagingSystem) -> Table:
    rows = [{"Source": name, **row} for name in source_names(results) for row in _rows(name, results, scored, model)]
    note = (
        "“Alone” is on the scored cases that used the source. The rest is on those that used another too: the loss is "
        "the AUC with it less the AUC without it, and p is from DeLong's paired test. A source can be good alone and "
        "still add nothing, where the others say the same."
    )
    return Table("sources", "What each source adds", rows, note, keys=2)


def _rows(name: str, results: Sequence[Result], scored: Predictions, model: StagingSystem) -> Iterator[Row]:
    used = [{each.name: each for each in results[row].sources if each.status == "used"} for row in scored.row]
    own, used = scored.where(np.array([name in sources for sources in used], bool)), [s for s in used if name in s]
    shared = np.array([len(sources) > 1 for sources in used], bool)
    alone, without = (
        above(np.reshape([getattr(sources[name], field) for sources in used], (-1, len(model.classes))))
        for field in ("probabilities", "without")
    )
    for endpoint, (truth, probability) in own.by_endpoint().items():
        column = list(model.endpoints).index(endpoint)
        outcome, whole, rest, patients = (x[shared] for x in (truth, probability, without[:, column], own.patient))
        loss, p = auc_difference(outcome, whole, rest, patients)
        yield {
            "Endpoint": endpoint,
            "Cases": len(own),
            "AUC alone": auc_interval(truth, alone[:, column], own.patient),
            "Cases with other sources": len(outcome),
            "AUC with it": auc_interval(outcome, whole, patients),
            "AUC without it": auc_interval(outcome, rest, patients),
            "Loss": loss,
            "p": p,
        }
