"""Train the bundled ensemble: `python -m recipes.liver_spleen.train ../shared/data RUN`. The same command resumes."""

from pathlib import Path

import typer

from merit_staging.cli.app import progress_bar, say
from merit_staging.core.archive import Archive, write_archive
from merit_staging.segment.card import NetworkInput, SegmenterCard
from merit_staging.segment.segmenter import BUNDLED_SEGMENTER, OnnxSegmenter
from merit_training.engine.hardware import choose_hardware
from merit_training.segmenter.error_fit import fit_widths
from merit_training.segmenter.learner import export
from merit_training.segmenter.scoring import Residual, mean_metrics, run_trial, score

from .chaos import t2_scan
from .networks import FOLDS, train_members
from .scans import SPACING_MM

_MISSED_DICE = 0.6
CARD = SegmenterCard(
    name="liver_spleen",
    licence="CC BY-NC-SA 4.0, as its CHAOS training data: credit the sources, no commercial use, share alike.",
    structures=["liver", "spleen"],
    method="ensemble",
    samples=len(FOLDS),
    preprocessing=NetworkInput(spacing_mm=list(SPACING_MM), multiple=16, ct_window_hu=(-160, 240)),
    solid=["liver", "spleen"],
    least_signal=0.02,
    plausible_liver_ml=(200, 6000),
    training="MRI of 16 healthy people, 7 CTs, and synthetic scans painted on 32 label maps and 12 diseased livers; "
    "7.5% of the last stage's patches were of simulated patients. No real hepatobiliary-phase scan. The held-out "
    "figures are of single members on the T2 scans of the 9 people that they never saw; one spleen of those 9 "
    "was largely missed, which the interval of its volume does not cover. "
    "Command: python -m recipes.liver_spleen.train ../shared/data RUN",
    credits=[
        "CHAOS: A. E. Kavur, M. A. Selver, O. Dicle, M. Baris, N. S. Gezer, "
        "doi:10.5281/zenodo.3431873, CC BY-NC-SA 4.0",
        "BTCV: B. Landman, Z. Xu et al., Synapse syn3193805, CC BY 4.0",
        "TotalSegmentator: J. Wasserthal et al., doi:10.1148/ryai.230024, CC BY 4.0 and Apache-2.0",
        "TCGA-LIHC liver masks: BAMF Health, zenodo.org/record/8352041, MIT",
    ],
)


def out_of_fold_card(data: Path, graphs: dict[str, bytes]) -> SegmenterCard:
    """Each subject is read by the one member that never saw it.

    The other members did, so their spread says nothing here, and the floor is fitted to cover the whole error. A
    spleen that was largely missed is left out of its volume's fit: it alone would stretch every interval down to zero.
    """
    scores = []
    taken: list[Residual] = []
    for (name, graph), fold in zip(graphs.items(), FOLDS, strict=True):
        member = OnnxSegmenter(Archive(CARD.model_copy(update={"samples": 1}), {name: graph}, ""))
        for subject in fold:
            scan, labels = t2_scan(data, subject)
            found = member.sample(scan)
            scores.append({key: value for key, value in score(scan, found, [labels]).items() if "energy" not in key})
            missed = scores[-1]["spleen_dice"] < _MISSED_DICE
            taken += [
                r
                for r in run_trial(subject, "", scan, found, [labels]).residuals
                if not (missed and "spleen_volume" in r.key)
            ]
    return CARD.model_copy(
        update={"validation": mean_metrics(scores), "interval_widths": fit_widths(taken, CARD.structures)}
    )


def main(data: Path, run: Path, device: str = "auto") -> None:
    with progress_bar() as progress:
        members = train_members(data, run, choose_hardware(device), progress)
    graphs = {f"member{n + 1}.onnx": export(member) for n, member in enumerate(members)}
    card = out_of_fold_card(data, graphs)
    write_archive(run / BUNDLED_SEGMENTER.name, card, graphs)
    say(card.describe())


if __name__ == "__main__":
    typer.run(main)
