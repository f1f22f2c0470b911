"""What a run will train: its split by patient, its structures, its spacing and its members."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from merit_staging.core.errors import MeritError
from merit_staging.data.segmentation import ORGANS
from merit_staging.segment.card import MAX_SAMPLES, SegmenterCard
from merit_training.segmenter.examples import Survey, choose_spacing
from merit_training.segmenter.raters import Structure
from merit_training.segmenter.settings import SegmenterSettings


@dataclass(frozen=True)
class Plan:
    """`members` has the rater of each network; None stands for a random one at every step."""

    training: list[Survey]
    held_out: list[Survey]
    names: tuple[str, ...]
    spacing_mm: list[float]
    members: list[str | None]
    samples: int
    solid: list[str]
    plausible_liver_ml: tuple[float, float] | None


def split(surveys: Sequence[Survey], share: float, seed: int) -> tuple[list[Survey], list[Survey]]:
    """Training and held-out cases. Two patients who share a scan, under whatever names, count as one."""
    people = DisjointSet(case.case.patient for case in surveys)
    owners: dict[str, str] = {}
    for case in surveys:
        people.merge(case.case.patient, owners.setdefault(case.fingerprint, case.case.patient))
    groups = sorted(map(sorted, people.subsets()))
    if len(groups) < 2:
        raise MeritError(
            "cohort_too_small", "Training needs two patients or more, as some are held out.", "Add cases with masks."
        )
    count = int(np.clip(round(share * len(groups)), 1, len(groups) - 1))
    held = {patient for n in np.random.default_rng(seed).permutation(len(groups))[:count] for patient in groups[n]}
    return [c for c in surveys if c.case.patient not in held], [c for c in surveys if c.case.patient in held]


def plan_tuning(surveys: Sequence[Survey], start: SegmenterCard, settings: SegmenterSettings) -> Plan:
    """Keep all that the segmenter's card says, but for the split."""
    spacing_mm = start.preprocessing.spacing_mm
    if start.method != "ensemble":
        raise MeritError("settings_invalid", "Only an ensemble can be tuned.", "Leave out --init.")
    if len(spacing_mm) == 3 and any(case.shape[0] == 1 for case in surveys):
        cause = "The cohort holds single slices, and the segmenter to be tuned reads volumes."
        raise MeritError("settings_invalid", cause, "Leave out --init.")
    return Plan(
        *split(surveys, settings.held_out, settings.seed),
        names=tuple(start.structures),
        spacing_mm=spacing_mm,
        members=[None] * start.samples,
        samples=start.samples,
        solid=start.solid,
        plausible_liver_ml=start.plausible_liver_ml,
    )


def make_plan(surveys: Sequence[Survey], structures: tuple[Structure, ...] | None, settings: SegmenterSettings) -> Plan:
    training, held_out = split(surveys, settings.held_out, settings.seed)
    drawn = {label for case in training for label in case.volumes_ml}
    names = tuple(structure.name for structure in structures) if structures else ORGANS[: max(drawn)]
    if missing := [name for label, name in enumerate(names, 1) if label not in drawn]:
        raise MeritError(
            "structure_missing",
            f"No training mask holds {', '.join(missing)}.",
            "Check the names and values in --structures, or add cases.",
        )
    slices = any(case.shape[0] == 1 for case in surveys)
    if slices and settings.dimensions == 3:
        raise MeritError("settings_invalid", "The cohort holds single slices.", "Leave out --dimensions 3.")
    members: list[str | None] = [None] * ((settings.samples or 4) if settings.method == "ensemble" else 1)
    if settings.per_rater:
        members = [*sorted({rater for case in training for rater in case.raters})]
        if not 2 <= len(members) <= MAX_SAMPLES:
            raise MeritError(
                "settings_invalid",
                f"--per-rater needs 2 to {MAX_SAMPLES} raters, and the cohort has {len(members)}.",
                "Give each rater's masks in a column: mask, mask_2, mask_3 and so on.",
            )
    plausible = None
    if "liver" in names and not slices:
        liver = names.index("liver") + 1
        volumes_ml = [case.volumes_ml[liver] for case in training if liver in case.volumes_ml]
        plausible = float(f"{min(volumes_ml) / 6:.1g}"), float(f"{max(volumes_ml) * 4:.1g}")
    return Plan(
        training=training,
        held_out=held_out,
        names=names,
        spacing_mm=choose_spacing(training, settings.dimensions or (2 if slices else 3)),
        members=members,
        samples=len(members) if settings.method == "ensemble" else settings.samples or 8,
        solid=[name for label, name in enumerate(names, 1) if not any(label in case.scattered for case in training)],
        plausible_liver_ml=plausible,
    )
