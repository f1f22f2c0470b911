"""Patients whose sources are numbers: each sees the severity with an error of its own."""

import numpy as np

from merit_staging.calibration.fit import Observation, Rates, fit_calibration
from merit_staging.data.results import Quality
from merit_staging.data.staging_system import DEFAULT_SYSTEM
from merit_staging.inference.card import ImageSource, StagingCard, TrainingSummary
from merit_staging.views.layout import Preprocessing

SYSTEM = DEFAULT_SYSTEM.cut_at((2, 3, 4), 1, 4)
SHARES = np.array([0.3, 0.2, 0.2, 0.3])
FINE = Quality(sequence="MR", pixel_mm=1.5, tilt_degrees=0, structure=0.6, liver_cm2=150, usable_fraction=1)


def seen(severity, flags=()):
    evidence = np.exp(np.outer([severity - 1.5], [-1, -0.3, 0.3, 1]).clip(-8, 8))[0] * 5
    return Observation(evidence, evidence[None, None], SHARES, quality=FINE, flags=flags)


def cohort(count, seed, missing=0.0, shares=SHARES):
    """Sources a, b and c err independently, `twin` repeats a, and `noise` knows nothing."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(4, count, p=shares)
    scores = {name: classes + rng.normal(0, sd, count) for name, sd in {"a": 0.8, "b": 1.0, "c": 1.2}.items()}
    scores |= {"twin": scores["a"] + rng.normal(0, 0.05, count), "noise": rng.normal(1.5, 1.4, count)}
    return classes, [
        {name: seen(own[n]) for name, own in scores.items() if rng.random() >= missing} for n in range(count)
    ]


def card_of(names, classes, cases, rates=None):
    kept = [n for n, case in enumerate(cases) if case.keys() & set(names)]
    return StagingCard(
        name="numbers",
        simulated=True,
        task="four-stage",
        system=SYSTEM,
        sequence=names[0],
        sources=[
            ImageSource(
                sequence=name, preprocessing=Preprocessing(), graphs=["none"], fusion="hybrid", base_rate=SHARES
            )
            for name in names
        ],
        calibration=fit_calibration([cases[n] for n in kept], classes[kept], names, rates or Rates()),
        training=TrainingSummary(
            preset="", epochs=0, split="", cases=0, patients=0, centres=0, class_counts=[0] * 4, fingerprints=[]
        ),
    )
