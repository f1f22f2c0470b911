"""Cases and results made by hand, for tests that need no model."""

from pathlib import Path

import numpy as np

from merit_staging.core.records import Flag
from merit_staging.data.cohort import Case
from merit_staging.data.results import ConformalSet, Provenance, Rulings
from merit_staging.data.staging_system import SYSTEMS
from merit_staging.result import Result
from merit_training.evaluate.analyses import Analyses

STAGES = ("S1", "S2", "S3", "S4")
TASKS = {task: SYSTEMS["scheuer"].for_cohort(task, {1: 9, 4: 9}) for task in ("four-stage", "cirrhosis")}


def case(name, stage, patient=None, centre=None, **columns):
    """Stages count from 0 for S1, as the classes do."""
    stage = None if stage is None else stage + 1
    return Case(str(name), Path("unused"), str(patient or name), stage=stage, centre=centre, columns=columns)


def result(probabilities, uncertainty=0.1, flagged=False, task="four-stage", fingerprint=None):
    tails = np.cumsum(probabilities[::-1])[::-1][1:].tolist()
    endpoints = dict(zip(TASKS[task].endpoints, tails, strict=True))
    rulings = {
        name: "rule-out" if p < 0.2 else "rule-in" if p > 0.8 else "indeterminate" for name, p in endpoints.items()
    }
    likely = [name for name, p in zip(TASKS[task].classes, probabilities, strict=True) if p > 0.1]
    return Result(
        status="review" if flagged else "ok",
        flags=[Flag(code="high_uncertainty", message="Too uncertain.", review=True)] * flagged,
        task=task,
        system=TASKS[task],
        classes=TASKS[task].classes,
        probabilities=dict(zip(STAGES, probabilities, strict=True)) if task == "four-stage" else None,
        endpoints=endpoints,
        uncertainty=uncertainty,
        conformal_set=ConformalSet(classes=likely, level=0.9),
        rulings=Rulings(endpoints=rulings, sensitivity=0.9, specificity=0.9),
        provenance=Provenance(scan_fingerprint=fingerprint),
    )


def comparators(cases, *names):
    return Analyses.of(cases, SYSTEMS["scheuer"], names).comparators([], {}, TASKS["four-stage"], SYSTEMS["scheuer"])[0]


def cohort(size, centres=("North", "South")):
    """Calibrated answers whose noise their uncertainty gives away, with a FIB-4 and a reader beside them."""
    rng, cases, results = np.random.default_rng(0), [], []
    for n in range(size):
        stage, noise = n % 4, rng.uniform(0.4, 1.2)
        likelihood = np.exp(-(((rng.normal(stage, noise) - np.arange(4)) / noise) ** 2) / 2)
        columns = {"fib4": f"{np.exp(rng.normal(stage / 3, 0.6)):.2f}" if n % 9 else ""}
        columns["reader"] = STAGES[np.clip(stage + rng.integers(-1, 2), 0, 3)]
        cases.append(case(n, stage, centre=centres[n // 4 % len(centres)], **columns))
        results.append(result(likelihood / likelihood.sum(), noise / 3, bool(noise > 1.1), fingerprint=f"scan{n}"))
    return cases, results
