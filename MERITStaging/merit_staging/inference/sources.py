"""Fuse the sources that a patient has, and say what each one added."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from merit_staging.calibration.fit import Calibration, Observation
from merit_staging.data.results import Opinion, SourceSummary
from merit_staging.fusion.explain import coalitions, conflicts, shapley
from merit_staging.fusion.opinion import belief, least_evidence, uncertainty


def opinion_of(evidence: np.ndarray) -> Opinion:
    return Opinion(belief=belief(evidence).tolist(), uncertainty=uncertainty(evidence))


@dataclass(frozen=True, eq=False)
class SourceFusion:
    """The answers that any subset of the observed sources gives, at the calibration's prevalence.

    `base_rate` takes the place of the sources' own.
    """

    calibration: Calibration
    observations: Mapping[str, Observation]
    base_rate: np.ndarray | None = None

    def probabilities(self, names: Collection[str]) -> np.ndarray:
        """Give [reading, K]: under the consensus masks, and then under each sampled one."""
        if not names:
            return np.array([self.calibration.prevalence])
        return self.calibration.pattern(names).ordinal.apply(self._scores(names), self._spread(names))

    def interval(self, names: Collection[str]) -> tuple[int, int]:
        """Find the classes that cannot be excluded, wherever within one SD the uncertain values put the score."""
        pattern = self.calibration.pattern(names)
        score = self._scores(names)[0] @ pattern.ordinal.weights
        return pattern.guarantees.interval(pattern.ordinal.at(score + self._spread(names) * np.linspace(-1, 1, 9)))

    def evidence(self, names: Collection[str]) -> np.ndarray:
        """Add up the raw evidence, each source's discounted by its weight where others say the same."""
        pattern = self.calibration.pattern(names)
        return np.minimum(pattern.ordinal.weights, 1) @ np.array(
            [self.observations[each].opinion for each in pattern.sources]
        )

    def summaries(self, names: list[str]) -> list[SourceSummary]:
        """Explain the answer from `names` by the answers from each of their subsets."""
        values = np.array([self.probabilities([*compress(names, some)])[0] for some in coalitions(len(names))])
        bits, prevalence = 1 << np.arange(len(names)), values[0]
        conflict = conflicts(least_evidence(values[bits].clip(1e-9), prevalence), prevalence)
        return [
            SourceSummary(
                name=name,
                status="used",
                opinion=opinion_of(self.observations[name].opinion),
                probabilities=values[bit].tolist(),
                without=values[-1 - bit].tolist(),
                shapley=share.tolist(),
                conflict=apart,
            )
            for name, bit, share, apart in zip(names, bits, shapley(values), conflict, strict=True)
        ]

    def _scores(self, names: Collection[str]) -> np.ndarray:
        """Give the severity scores [reading, source]. A source without a mask's reading keeps its first."""
        scores = [
            self.observations[name].log_odds(self.base_rate) @ self.calibration.weights[name]
            for name in self.calibration.pattern(names).sources
        ]
        count = max(map(len, scores))
        return np.column_stack([np.append(own, np.full(count - len(own), own[0])) for own in scores])

    def _spread(self, names: Collection[str]) -> float:
        pattern = self.calibration.pattern(names)
        spreads = [self.observations[name].spread * sum(self.calibration.weights[name]) for name in pattern.sources]
        return float(np.linalg.norm(np.multiply(spreads, pattern.ordinal.weights)))
