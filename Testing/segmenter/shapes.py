"""Small scans of known shapes, and segmenters whose answers are known."""

import numpy as np
import SimpleITK as sitk
import torch

from merit_staging.core.archive import Archive
from merit_staging.data.scan import Scan
from merit_staging.report.table import write_csv
from merit_staging.segment.card import NetworkInput, SegmenterCard
from merit_staging.segment.segmenter import OnnxSegmenter
from merit_training.engine.export import to_onnx


def image_of(array, spacing_mm=(1.0, 1.0, 1.0)):
    image = sitk.GetImageFromArray(np.asarray(array))
    image.SetSpacing(spacing_mm[::-1][: image.GetDimension()])
    return image


def scan_of(array, spacing_mm=(1.0, 1.0, 1.0)):
    return Scan.of(image_of(np.asarray(array, np.float32), spacing_mm))


def ball(shape, centre, radius, spacing=1.0):
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing
    return np.linalg.norm(offsets, axis=-1) <= radius


class _Threshold(torch.nn.Module):
    def __init__(self, level):
        super().__init__()
        self.level = level

    def forward(self, image):
        return torch.cat([image * 0, 8 * (image - self.level)], 1)


def thresholding(levels=(0.5,), name="blob", spacing_mm=(2, 2, 2), **card):
    """An ensemble whose members take all that is brighter than their level."""
    axes = {"image": dict(enumerate("nczyx"))}
    graphs = {
        str(n): to_onnx(_Threshold(level), {"image": torch.zeros(1, 1, 2, 2, 2)}, ["logits"], axes)
        for n, level in enumerate(levels)
    }
    preprocessing = NetworkInput(spacing_mm=spacing_mm, multiple=16)
    card = {"structures": [name], "method": "ensemble", "samples": len(levels), "preprocessing": preprocessing} | card
    return OnnxSegmenter(Archive(SegmenterCard(name="test", **card), graphs, ""))


def vessel(rng, shape):
    """A dark lumen (1) in a bright ring of plaque (2), and the image of it."""
    centre, radius = np.array(shape) / 2 + rng.uniform(-2, 2, len(shape)), rng.uniform(4, 6)
    labels = (2 * ball(shape, centre, radius + 4) - ball(shape, centre, radius)).astype(np.uint8)
    return (np.array([40, 10, 100])[labels] + rng.normal(0, 5, shape)).astype(np.float32), labels


def write_vessels(folder, cases=6, shape=(32, 32), second_rater=False, **columns):
    """The second rater counts the lumen as plaque."""
    rng, rows = np.random.default_rng(0), []
    for n in range(cases):
        image, labels = vessel(rng, shape)
        files = {"image": image, "mask": labels} | ({"mask_2": 2 * labels.clip(0, 1)} if second_rater else {})
        for column, array in files.items():
            sitk.WriteImage(image_of(array), folder / f"{column}{n}.nii.gz")
        rows.append({"case": f"Doe-{n}", "patient": f"Jane{n // 2}"} | {c: f"{c}{n}.nii.gz" for c in files} | columns)
    write_csv(folder / "cohort.csv", rows)
    return folder / "cohort.csv"
