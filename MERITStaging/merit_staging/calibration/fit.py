"""All that is fitted on held-out cases, by training or by `merit calibrate`.

Each source's raw opinion becomes a severity score. Every pattern of sources, that is every subset that a patient may
have, then gets weights, cuts and guarantees of its own. The weights are fitted jointly, so two sources that say the
same share one weight, and one that says nothing gets none.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from pydantic import Field

from merit_staging.calibration.conformal import Guarantees, fit_guarantees
from merit_staging.calibration.limits import Limits, check, fit_limits
from merit_staging.calibration.missing import fit_covariance, impute
from merit_staging.calibration.ordinal import OrdinalModel, fit_on_log_odds, fit_ordinal, log_odds
from merit_staging.core.records import Flag, Record
from merit_staging.data.results import Quality, status_of
from merit_staging.fusion.explain import coalitions
from merit_staging.fusion.opinion import base_rate_of, concentration

_IMPUTATIONS = 5
_UNSEEN_CORRELATION = 0.7  # of the errors of two sources that were never seen together; high, to err on the safe side
_WEIGHT_SD = 1.5  # of the prior on a source's weight, which is about 1 for an independent source


class Scale(Record):
    """Brings one fold's raw log-odds to the scale of the others: times `gain`, plus `shift`."""

    gain: float
    shift: list[float]


@dataclass(frozen=True, eq=False)
class Observation:
    """What one source made of one case.

    `opinion` is its raw evidence [K]. `evidence` is [reading, member, K]: the consensus mask's reading and then each
    sampled mask's, by each of the networks that have `scales`, or by all as one. `spread` is the SD of the log-odds
    that is due to missing or uncertain values. `flags` are those of reading and segmenting.
    """

    opinion: np.ndarray
    evidence: np.ndarray
    base_rate: np.ndarray
    scales: Sequence[Scale] = ()
    spread: float = 0.0
    ood_score: float = 0.0
    quality: Quality | None = None
    flags: Sequence[Flag] = ()
    min_ood_limit: float = 0.0

    def log_odds(self, base_rate: np.ndarray | None = None) -> np.ndarray:
        """Give each reading's raw log-odds [reading, K - 1], by default under the source's own base rate."""
        odds = log_odds(concentration(self.evidence, self.base_rate if base_rate is None else base_rate))
        if self.scales:
            odds = odds * [[scale.gain] for scale in self.scales] + [scale.shift for scale in self.scales]
        return odds.mean(1)

    def checked(self, limits: Limits | None) -> list[Flag]:
        """List the flags, with those for passing a model's limits first."""
        said = {flag.code for flag in self.flags}  # a header names a wrong sequence more exactly than the limits do
        passed = check(self.quality, self.ood_score, limits) if self.quality and limits else []
        return [*(flag for flag in passed if flag.code not in said), *self.flags]


class Rates(Record):
    """What conformal sets, rule-out and rule-in are asked to keep."""

    level: float = Field(0.9, ge=0.5, lt=1, description="The coverage of the confidence sets, for each stage.")
    sensitivity: float = Field(0.9, ge=0.5, lt=1, description="What a rule-out keeps.")
    specificity: float = Field(0.9, ge=0.5, lt=1, description="What a rule-in keeps.")


class Pattern(Record):
    """How to answer from exactly these `sources`. The features of `ordinal` are their severity scores."""

    sources: list[str]
    ordinal: OrdinalModel
    guarantees: Guarantees


class Calibration(Record):
    """By source: the `weights` that make a severity score of its log-odds, and the `limits` of a scan.

    `class_counts` are those of the cases that it was fitted on.
    """

    class_counts: list[int]
    weights: dict[str, list[float]]
    limits: dict[str, Limits]
    patterns: list[Pattern] = Field(min_length=1)

    @property
    def prevalence(self) -> list[float]:
        return self.patterns[0].ordinal.prevalence

    def pattern(self, sources: Collection[str]) -> Pattern:
        return self._by_sources[frozenset(sources)]

    @cached_property
    def _by_sources(self) -> dict[frozenset[str], Pattern]:
        return {frozenset(pattern.sources): pattern for pattern in self.patterns}


def fit_calibration(
    cases: Sequence[Mapping[str, Observation]], classes: np.ndarray, sources: Sequence[str], rates: Rates
) -> Calibration:
    """Fit on each held-out case's observations by source. Those that would be flagged in use are left out."""
    limits, passed = {}, np.zeros((len(cases), len(sources)), bool)
    for column, name in enumerate(sources):
        seen = {row: case[name] for row, case in enumerate(cases) if name in case}
        if qualities := [each.quality for each in seen.values() if each.quality]:
            ood_scores, least = np.array([(each.ood_score, each.min_ood_limit) for each in seen.values()]).T
            limits[name] = fit_limits(qualities, ood_scores, classes[list(seen)], least.max())
        clean = [row for row, each in seen.items() if status_of(each.checked(limits.get(name))) == "ok"]
        passed[clean or list(seen), column] = True
    count = len(next(each for case in cases for each in case.values()).base_rate)
    class_counts = np.bincount(classes[passed.any(1)], minlength=count)
    prevalence = base_rate_of(class_counts)

    alone, scores = {}, np.full(passed.shape, np.nan)
    for name, rows, own in zip(sources, passed.T, scores.T, strict=True):
        odds = np.array([case[name].log_odds()[0] for case in compress(cases, rows)])
        alone[name] = fit_on_log_odds(odds, classes[rows], prevalence)
        own[rows] = odds @ alone[name].weights
    completed = _completed(scores, classes, count)

    patterns = []
    for chosen in coalitions(len(sources))[1:].astype(bool):
        names, rows = list(compress(sources, chosen)), np.flatnonzero(passed[:, chosen].sum(1))
        draws, labels = completed[:, rows][..., chosen], classes[rows]
        if len(names) == 1:
            ordinal = OrdinalModel(weights=[1], cuts=alone[names[0]].cuts, prevalence=prevalence.tolist())
        else:
            penalty = np.eye(len(names)) * len(draws) / _WEIGHT_SD**2
            ordinal = fit_ordinal(
                np.concatenate(draws), np.tile(labels, len(draws)), count, penalty, prevalence=prevalence
            )
        guarantees = fit_guarantees(ordinal.apply(draws[0]), labels, rates.level, rates.sensitivity, rates.specificity)
        patterns.append(Pattern(sources=names, ordinal=ordinal, guarantees=guarantees))
    weights = {name: model.weights for name, model in alone.items()}
    return Calibration(class_counts=class_counts.tolist(), weights=weights, limits=limits, patterns=patterns)


def _completed(scores: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """Impute the scores [N, source] that are missing, from the case's class and its other scores: [draw, N, source].

    Few cases have all of a large pattern, and fitting on those alone would waste the rest.
    """
    known = np.isfinite(scores)
    if scores.shape[1] == 1 or known.all():
        return scores[None]
    member, overall = np.eye(count)[classes], np.nanmean(scores, 0)
    means = ((member.T @ np.nan_to_num(scores) + 0.01 * overall) / (member.T @ known + 0.01))[classes]
    covariance, rng = fit_covariance(scores - means, _UNSEEN_CORRELATION), np.random.default_rng(0)
    return np.array([means + impute(scores - means, covariance, rng) for _ in range(_IMPUTATIONS)])
