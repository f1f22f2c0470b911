"""Compare the ways of sampling masks on four raters' lung nodules: `python -m recipes.compare_on_lidc DATA RUNS`."""

from pathlib import Path
from typing import Any

import numpy as np
import typer
from scipy.stats import spearmanr

from merit_staging.report.table import read_csv, write_csv
from merit_training.engine.run import MODEL
from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.segmenter.train import HELD_OUT_TABLE, train_segmenter

# As many masks as raters in each, since the energy distance falls with their number.
METHODS: dict[str, dict[str, Any]] = {
    "Ensemble, a random rater each step": {"samples": 4},
    "Ensemble, a member for each rater": {"per_rater": True},
    "MC dropout": {"method": "dropout", "samples": 4},
    "Neural linear": {"method": "neural-linear", "samples": 4},
}


def main(data: Path, runs: Path, epochs: int = 25) -> None:
    masks = {"mask": "rater1", "mask_2": "rater2", "mask_3": "rater3", "mask_4": "rater4"}
    rows = [
        {"case": folder.name}
        | {column: str(folder / f"{name}.nii.gz") for column, name in ({"image": "image"} | masks).items()}
        for folder in sorted((data.resolve() / "lidc_4raters").glob("LIDC*"))
    ]
    write_csv(runs / "cohort.csv", rows)
    print("| Method | Dice | Surface distance | GED² (95% interval) | Predicted SD | Raters' SD | Correlation |")
    print("|---" * 7 + "|")
    for index, (title, choices) in enumerate(METHODS.items(), 1):
        run = runs / f"method{index}"
        if not (run / MODEL).exists():
            train_segmenter(
                runs / "cohort.csv", run, structures="nodule", held_out=1 / 3, patch=64, epochs=epochs, **choices
            )
        cases = read_csv(run / HELD_OUT_TABLE)
        names = [case["case"] for case in cases]
        table = {
            key.removeprefix("nodule_"): np.array([float(case[key] or "nan") for case in cases])
            for key in cases[0]
            if key.startswith("nodule_")
        }
        mean = {key: np.nanmean(values) for key, values in table.items()}
        energy = Bootstrap(names).estimate(metrics.mean, table["energy_distance"])
        correlation = spearmanr(table["size_sd_predicted"], table["size_sd_raters"], nan_policy="omit").statistic
        print(
            f"| {title} | {mean['dice']:.3f} | {mean['surface_distance_mm']:.2f} "
            f"| {energy.value:.3f} ({energy.low:.3f} to {energy.high:.3f}) | {mean['size_sd_predicted']:.1%} "
            f"| {mean['size_sd_raters']:.1%} | {correlation:.2f} |"
        )


if __name__ == "__main__":
    typer.run(main)
