"""Train the bundled ensemble: `python -m recipes.liver_spleen.train ../shared/data START RUN`, which also resumes.

START is release 0.2.0's `liver_spleen.merit`.
"""

from pathlib import Path

import typer

from merit_staging.cli.app import progress_bar, say
from merit_staging.core.archive import write_archive
from merit_staging.data.measurements import NODULARITY
from merit_staging.segment.card import NetworkInput, SegmenterCard
from merit_staging.segment.segmenter import BUNDLED_SEGMENTER, load_segmenter
from merit_training.engine.hardware import choose_hardware
from merit_training.segmenter.error_fit import fit_errors
from merit_training.segmenter.learner import export

from .held_out import error_table, held_out_trials
from .networks import FOLDS, train_members
from .scans import SPACING_MM
from .sources import CT_WINDOW_HU

_START_SHA256 = "86171371ee273fbdfdebf2caa71633a1b95964b5d0ed57ef09c9aef4940d8702"
CARD = SegmenterCard(
    name="liver_spleen",
    licence="CC BY-NC-SA 4.0, as CHAOS and ATLAS are: credit the sources, no commercial use, share alike.",
    structures=["liver", "spleen"],
    method="ensemble",
    samples=len(FOLDS),
    preprocessing=NetworkInput(spacing_mm=list(SPACING_MM), multiple=16, ct_window_hu=CT_WINDOW_HU),
    solid=["liver", "spleen"],
    least_signal=0.02,
    plausible_liver_ml=(200, 6000),
    training="Release 0.2.0's members, trained further on MRI of 16 healthy people, 7 CTs, 4 model-labelled CTs, and "
    "synthetic scans painted on 32 label maps and 74 diseased livers; 5% of the patches were of simulated patients. "
    "No real hepatobiliary-phase scan. The held-out figures are of single members on the T2 scans of the 9 people "
    "that they never saw. Command: python -m recipes.liver_spleen.train ../shared/data START RUN",
    credits=[
        "CHAOS: A. E. Kavur, M. A. Selver, O. Dicle, M. Baris, N. S. Gezer, "
        "doi:10.5281/zenodo.3431873, CC BY-NC-SA 4.0",
        "ATLAS: F. Quinton et al., doi:10.3390/data8050079, CC BY-NC-SA 4.0",
        "BTCV: B. Landman, Z. Xu et al., Synapse syn3193805, CC BY 4.0",
        "CirrMRI600+: D. Jha et al., doi:10.1038/s41597-025-05201-7, CC BY-NC 4.0",
        "HCC-TACE-Seg: A. W. Moawad et al., The Cancer Imaging Archive, CC BY 4.0",
        "TotalSegmentator: J. Wasserthal et al., doi:10.1148/ryai.230024, CC BY 4.0 and Apache-2.0",
        "TCGA-LIHC liver masks: BAMF Health, zenodo.org/record/8352041, MIT",
    ],
)


def main(data: Path, start: Path, run: Path, device: str = "auto") -> None:
    first = load_segmenter(start)
    if first.info.sha256 != _START_SHA256:  # other members may have seen the held-out subjects
        raise typer.BadParameter("START must be release 0.2.0's liver_spleen.merit.")
    with progress_bar() as progress:
        members = train_members(data, first, run, choose_hardware(device), progress)
    graphs = {f"member{n + 1}.onnx": export(member) for n, member in enumerate(members)}
    trials = held_out_trials(data, CARD, graphs)
    # No held-out scan is fine enough to give nodularity, and the samples' spread alone would be too narrow.
    kept = {NODULARITY: first.card.interval_widths[NODULARITY]}
    card = fit_errors(CARD.model_copy(update={"interval_widths": kept}), trials)
    write_archive(run / BUNDLED_SEGMENTER.name, card, graphs)
    say(f"{card.describe()}\n\n{error_table(card, trials)}")


if __name__ == "__main__":
    typer.run(main)
