"""Compare the ways of sampling masks on four raters' lung nodules: `python Training/compare_on_lidc.py DATA RUNS`."""

from pathlib import Path
from typing import Any

import pandas as pd
import typer

from merit_staging.export.table import write_csv
from merit_training.evaluate import metrics
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.fit.run import MODEL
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
        table = pd.read_csv(run / HELD_OUT_TABLE, index_col="case").rename(
            columns=lambda key: key.removeprefix("nodule_")
        )
        mean = table.mean()
        energy = Bootstrap(list(table.index)).estimate(metrics.mean, table.energy_distance.to_numpy())
        print(
            f"| {title} | {mean.dice:.3f} | {mean.surface_distance_mm:.2f} "
            f"| {energy.value:.3f} ({energy.low:.3f} to {energy.high:.3f}) | {mean.size_sd_predicted:.1%} "
            f"| {mean.size_sd_raters:.1%} | {table.size_sd_predicted.corr(table.size_sd_raters, 'spearman'):.2f} |"
        )


if __name__ == "__main__":
    typer.run(main)
