"""The `Segmenter` protocol, and its two implementations: given masks, and an ONNX model."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Protocol, overload, runtime_checkable

import numpy as np
import onnxruntime as ort

from merit_staging.core.archive import BUNDLED, Archive, read_archive
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path, version_of
from merit_staging.core.onnx import open_session
from merit_staging.core.records import ModelInfo
from merit_staging.core.threads import in_threads, together
from merit_staging.data.geometry import slice_areas
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.segment import masks
from merit_staging.segment.card import SegmenterCard
from merit_staging.segment.plausibility import Detection, check_liver, doubts
from merit_staging.segment.working_grid import WorkingGrid

BUNDLED_SEGMENTER = BUNDLED / "liver_spleen.merit"


@runtime_checkable
class Segmenter(Protocol):
    """Anything that finds structures in a scan. Pass one as `segmenter=` to `stage` or `measure`."""

    @property
    def info(self) -> ModelInfo | None:
        """The model to name in the result; None where the masks come from no model."""

    def segment(self, scan: Scan, seed: int = 0) -> Segmentation:
        """Label `scan.voxels`. The same `seed` gives the same sampled masks."""


@dataclass(frozen=True)
class GivenMasks:
    """Masks that were made beforehand, by hand or by another tool."""

    segmentation: Segmentation
    info: ModelInfo | None = None

    def segment(self, scan: Scan, seed: int = 0) -> Segmentation:
        return self.segmentation


class OnnxSegmenter:
    """A bundled or trained model, which samples plausible masks by any of three methods (Jeon et al., 2022)."""

    def __init__(self, archive: Archive[SegmenterCard]) -> None:
        self.card, self.info, self.graphs = archive.card, archive.info, archive.graphs
        self._solid = [index for index, name in enumerate(self.card.structures) if name in self.card.solid]
        self._session = cache(lambda member: open_session(list(self.graphs.values())[member]))

    def segment(self, scan: Scan, seed: int = 0) -> Segmentation:
        """Sampled masks, their consensus and its uncertainty. A segmenter of the liver refuses a scan without one."""
        segmentation, findings = self._sample(scan, seed)
        if "liver" in findings:
            areas = slice_areas(segmentation.labels, segmentation.label("liver"))
            check_liver(scan, areas, findings["liver"], self.card)
        return segmentation

    def sample(self, scan: Scan, seed: int = 0) -> Segmentation:
        """As `segment`, however implausible the answer: for scoring, where a refusal must count as a miss."""
        return self._sample(scan, seed)[0]

    def network_input(self, scan: Scan) -> tuple[WorkingGrid, np.ndarray]:
        preprocessing = self.card.preprocessing
        grid = WorkingGrid.of(scan, preprocessing.spacing_mm)
        return grid, grid.image(scan.voxels, preprocessing.ct_window_hu if scan.is_ct else None)

    def first_odds(self, image: np.ndarray) -> np.ndarray:
        """The log odds of each structure by the first sample alone, on the grid of `network_input`."""
        return self._log_odds(image, next(self._logits(image, 0)))

    def _sample(self, scan: Scan, seed: int) -> tuple[Segmentation, dict[str, Detection]]:
        card, preprocessing = self.card, self.card.preprocessing
        if scan.is_slice and len(preprocessing.spacing_mm) == 3:
            raise MeritError(
                "segmenter_needs_volume",
                f"The scan is a single slice, and the segmenter '{card.name}' reads volumes.",
                "Give the whole volume, a mask with --mask, or a segmenter trained on slices.",
            )
        grid, image = self.network_input(scan)
        samples = in_threads(partial(self._odds, grid, image), self._logits(image, seed))
        consensus = self._tidied(masks.mean_odds(samples))
        signal = grid.along_scan(image)
        findings = {
            name: Detection.of([odds[n] > 0 for odds in samples], signal[consensus[n] > 0])
            for n, name in enumerate(card.structures)
        }
        labels, uncertainty, *sampled = together(
            partial(masks.to_labels, consensus, grid, self._solid),
            partial(masks.to_uncertainty, consensus, grid),
            *(partial(masks.to_labels, odds, grid) for odds in samples),
        )
        confidence = dict(zip(card.structures, map(masks.confidence, consensus), strict=True))
        segmentation = Segmentation(
            labels=labels,
            structures=tuple(card.structures),
            samples=tuple(sampled),
            uncertainty=uncertainty,
            interval_widths={
                key: (width.scale, width.floor_at(confidence)) for key, width in card.interval_widths.items()
            },
            confidence=confidence,
            flags=doubts(findings, {name: fit.at(confidence) for name, fit in card.expected_dice.items()}),
        )
        return segmentation, findings

    def _log_odds(self, image: np.ndarray, logits: np.ndarray) -> np.ndarray:
        odds = masks.log_odds(logits)
        odds[:, image < self.card.least_signal] = -masks.SURE  # a lung has a liver's size and place, but no signal
        return odds

    def _odds(self, grid: WorkingGrid, image: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return self._tidied(np.stack([grid.along_scan(field) for field in self._log_odds(image, logits)]))

    def _tidied(self, odds: np.ndarray) -> np.ndarray:
        for structure in self._solid:
            masks.make_solid(odds, structure)
        return odds

    def _logits(self, image: np.ndarray, seed: int) -> Iterator[np.ndarray]:
        """[classes, z, y, x] for each mask. All slices of one mask share one draw of the noise."""
        card, volumes = self.card, len(self.card.preprocessing.spacing_mm) == 3
        margins = -np.array(image.shape) % card.preprocessing.multiple * [volumes, 1, 1]
        rng, members = np.random.default_rng(seed), len(self.graphs)
        for index in range(card.samples):
            # Each member gets the image at another place in its padding, so that errors tied to the grid average out.
            before = (margins * ((index + np.arange(3)) % members + 0.5) / members).astype(int)
            padded = np.pad(image, np.column_stack([before, margins - before]))
            inputs = {"image": padded[None, None] if volumes else padded[:, None]}
            if card.noise_size:
                inputs["noise"] = rng.standard_normal(card.noise_size, np.float32)
            logits = self._run(self._session(index % members), inputs)
            yield (logits[0] if volumes else logits.swapaxes(0, 1))[:, *map(slice, before, before + image.shape)]

    def _run(self, session: ort.InferenceSession, inputs: dict[str, np.ndarray]) -> np.ndarray:
        remedy = "Free some memory, or copy or train the segmenter again."
        try:
            logits = session.run(["logits"], inputs)[0]
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise MeritError("segmenter_failed", f"The segmenter's network failed ({error}).", remedy) from error
        count, _, *sides = inputs["image"].shape
        if logits.shape != (count, len(self.card.structures) + 1, *sides) or not np.isfinite(logits).all():
            raise MeritError("segmenter_failed", "The segmenter's network does not give what its card says.", remedy)
        return logits


@overload
def load_segmenter(source: PathLike | None = None) -> OnnxSegmenter: ...
@overload
def load_segmenter(source: Segmenter) -> Segmenter: ...
def load_segmenter(source: PathLike | Segmenter | None = None) -> Segmenter:
    """Open a segmenter's file; None gives the bundled liver and spleen ensemble. Files are cached until they change.

    Example:
        `load_segmenter().segment(read_scan("scan.nii.gz"))`
    """
    if isinstance(source, Segmenter):
        return source
    if not isinstance(source, str | os.PathLike | None):
        raise MeritError(
            "segmenter_type",
            f"A segmenter cannot be a {type(source).__name__}.",
            "Give its file, or an object with `segment(scan, seed=0)` and `info`.",
        )
    path = user_path(BUNDLED_SEGMENTER if source is None else source)
    return _load(path.absolute(), version_of(path))


@lru_cache(maxsize=2)
def _load(path: Path, _version: object) -> OnnxSegmenter:
    return OnnxSegmenter(read_archive(path, SegmenterCard))
