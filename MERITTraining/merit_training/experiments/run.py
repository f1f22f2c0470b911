"""`merit experiment`: run one, and write its page, tables and figures."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from merit_staging.core.contents import OutputKind, contents_of
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.output import Output
from merit_staging.core.progress import Progress, silent
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_training.engine.hardware import choose_hardware
from merit_training.engine.run import owns_run_folder
from merit_training.evaluate.drawing import Picture
from merit_training.evaluate.page import PAGE_SIGN, Section, save, write_page
from merit_training.evaluate.table import Table
from merit_training.experiments.class_shift import class_shift
from merit_training.experiments.comparisons import compare, rank_encoders
from merit_training.experiments.feature_shift import feature_shift
from merit_training.experiments.occlusion import occlusion
from merit_training.experiments.study import Study
from merit_training.staging.plan import stored_settings
from merit_training.staging.settings import resolve_settings

EXPERIMENTS: dict[str, Callable[[Study], Sequence[Table | Picture]]] = {
    "uncertainty": partial(compare, "uncertainty", "Uncertainty-aware methods (Table 1)"),
    "ood": feature_shift,
    "fusion": partial(compare, "fusion", "Fusion rules (Table 3)"),
    "prior": class_shift,
    "multiview": partial(compare, "multiview", "Multi-view methods (Table 4)"),
    "occlusion": occlusion,
    "presets": partial(compare, "presets", "The two presets at equal epochs"),
    "encoders": rank_encoders,
}
# The paper's conditions, for MERIT and its baselines alike: one slice as it is, cutout, and no other changes to it.
_AS_IN_THE_PAPER = {"slices": 1, "cutout": True, "corrupted_views": 0, "scanner_changes": False, "avoid_lesions": False}


@owns_run_folder
def experiment(
    name: str,
    cohort: CohortSource,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    settings: PathLike | None = None,
    segmenter: PathLike | None = None,
    encoders: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> tuple[list[Table], bool]:
    """Write OUT/NAME.html, and return its tables and whether they are of simulated patients.

    Experiments in one folder share their splits and their trained models, and resume. `options` are as for `train`.
    `encoders` lists, with commas, the backbones that the experiment of that name ranks.
    """
    if name not in EXPERIMENTS:
        raise MeritError("no_experiment", f"There is no experiment {name}.", f"Choose from {', '.join(EXPERIMENTS)}.")
    if encoders and name != "encoders":
        raise MeritError("bad_setting", f"The experiment {name} ranks no encoders.", "Leave out --encoders.")
    chosen = resolve_settings(settings, stored_settings(Path(out)), **options).model_copy(update=_AS_IN_THE_PAPER)
    hardware = choose_hardware(device, chosen.mixed_precision)
    if hardware.processes > 1:
        raise MeritError("one_process", "Experiments run in one process.", "Start this command without torchrun.")
    kind = OutputKind(f"experiment-{name}", rf"{name}(_[a-z]+)?\.(html|csv|svg)", f"{name}.html", PAGE_SIGN)
    contents_of(Path(out), kind)
    study = Study(read_labelled_cohort(cohort, columns), chosen, Path(out), hardware, segmenter, progress)
    items = rank_encoders(study, encoders.replace(",", " ").split()) if encoders else EXPERIMENTS[name](study)
    simulated = study.data.simulated
    folds = f"{len(study.plan.splits)} folds" if len(study.plan.splits) > 1 else "one hold-out"
    lead = (
        f"{len(study.data.samples)} cases ({len(study.data.left_out)} left out), {folds} by "
        f"{chosen.split}, preset {chosen.preset}, {chosen.epochs} epochs for every method. Intervals are 95%: DeLong's "
        "for an AUC, and otherwise from resampling patients. They leave out the chance of a single training run."
    )
    with Output(study.out, kind).replace() as draft:
        for item in items:
            save(item, draft.folder, simulated)
        write_page(draft.folder / kind.last, f"Experiment: {name}", [Section("Results", items)], simulated, lead)
    return [item for item in items if isinstance(item, Table)], simulated
