"""Score a segmenter on the test subjects: `python -m recipes.liver_spleen.report ../shared/data`."""

from collections import defaultdict
from pathlib import Path

import typer

from merit_staging.data.measurements import describe
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.measure import take_measurements
from merit_staging.segment.segmenter import load_segmenter
from merit_training.segmenter.scoring import score

from .chaos import scans_of_test_subjects


def main(data: Path, segmenter: Path | None = None) -> None:
    model = load_segmenter(segmenter)
    covered = defaultdict(list)
    print("| Sequence | Subject | Liver Dice | Mean surface distance | Hausdorff 95% | Liver volume | Spleen Dice |")
    print("|---" * 7 + "|")
    for subject, sequence, scan, labels in scans_of_test_subjects(data):
        found = model.segment(scan)
        metrics = score(scan, found, [labels])
        spleen = f"{metrics['spleen_dice']:.3f}" if (labels == 2).any() else "no mask"
        print(
            f"| {sequence} | {subject} | {metrics['liver_dice']:.3f} | {metrics['liver_surface_distance_mm']:.1f} mm "
            f"| {metrics['liver_hausdorff95_mm']:.1f} mm | {(found.labels == 1).sum() / (labels == 1).sum() - 1:+.1%} "
            f"| {spleen} |"
        )
        truths = take_measurements(scan, Segmentation(labels))[0]
        for key, measured in take_measurements(scan, found)[0].items():
            if (truth := truths.get(key)) and measured and measured.low is not None and measured.high is not None:
                covered[key].append(measured.low <= truth.value <= measured.high)
    for key, hits in covered.items():
        print(f"{describe(key)[0]}: the 90% interval covers {sum(hits)} of {len(hits)}.")


if __name__ == "__main__":
    typer.run(main)
