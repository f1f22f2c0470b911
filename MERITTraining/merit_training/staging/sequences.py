"""Work out which sequences a cohort has, and what its plain `image` is."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.data.acquisition import DEFAULT_SEQUENCE, SEQUENCES
from merit_staging.data.cohort import Case
from merit_staging.inference.card import MAX_SOURCES
from merit_staging.inference.variables import VALUES
from merit_staging.read.case import read_case_scan
from merit_staging.read.formats import image_format
from merit_training.staging.settings import Settings

_SURVEYED = 12  # cases whose headers stand for the cohort's
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")
_DARK_LIVER = 0.7  # of the spleen's signal. The liver is the brighter in the hepatobiliary phase, even in cirrhosis.


def with_sequences(settings: Settings, cases: Sequence[Case]) -> Settings:
    """Fill in `sequence` and `sequences` where they are not given: every sequence that the cohort has is learnt."""
    imaged = [case for case in cases if case.image and not case.problem]
    surveyed = imaged[:: max(1, len(imaged) // _SURVEYED)]
    named = list(dict.fromkeys(name for case in cases for name in case.scans))
    in_studies = _in_studies(surveyed) if None in (settings.sequence, settings.sequences) else []
    main = settings.sequence or next(
        name for name in (*in_studies, _told_by(surveyed), *named * (not imaged), DEFAULT_SEQUENCE) if name
    )
    sequences = settings.sequences
    if sequences is None:
        sequences = tuple(dict.fromkeys([main] * bool(imaged) + named + in_studies))
    for name in (main, *sequences):
        if not _NAME.fullmatch(name) or name == VALUES:
            remedy = "Name it in letters, digits, - and _, or choose the sequences with --sequences."
            raise MeritError("bad_sequence", f"A sequence cannot be called `{name:.40}`.", remedy)
    if not (sequences or settings.variables):
        cause = "There is nothing to learn from: no scans, and no variables."
        raise MeritError("no_source", cause, "Add an `image` column, or name columns with --variables.")
    if len(sequences) + bool(settings.variables) > MAX_SOURCES:
        cause = f"The cohort has {len(sequences)} sequences, and a model takes {MAX_SOURCES} sources at most."
        raise MeritError("too_many_sources", cause, "Choose some with --sequences.")
    return settings.model_copy(update={"sequence": main, "sequences": sequences})


def main_alone(settings: Settings, cases: Sequence[Case]) -> Settings:
    """Give the settings of a model that reads the main sequence and nothing else."""
    main = with_sequences(settings, cases).sequence
    return settings.model_copy(update={"sequence": main, "sequences": (main,), "variables": ()})


def refuse_dark_livers(ratios: Sequence[float | None]) -> None:
    """Stop where scans that nothing names are taken for the hepatobiliary phase, and cannot be."""
    known = [ratio for ratio in ratios if ratio is not None]
    if known and np.median(known) < _DARK_LIVER:
        raise MeritError(
            "sequence_unknown",
            "Nothing says what the scans are, and their livers are much darker than the spleens, as in T2 or DWI.",
            "Name the sequence, as in --sequence t2, or confirm --sequence hbp.",
        )


def _in_studies(cases: Sequence[Case]) -> list[str]:
    """List the sequences that DICOM folders of several series hold, the usual main ones first."""
    found: Counter[str] = Counter()
    for case in cases:
        if case.image and case.image.is_dir() and not case.series:
            from merit_staging.read.dicom.load import find_series

            with suppress(MeritError):
                found.update(name for name, match in find_series(case.image, [*SEQUENCES]).items() if match.series)
    return [name for name in SEQUENCES if found[name] and found[name] >= found.most_common(1)[0][1] / 4]


def _told_by(cases: Sequence[Case]) -> str | None:
    """Name the sequence that most cases' headers or, without headers, file names agree on."""
    names = Counter(map(_told_by_one, cases)).most_common(1)
    return names[0][0] if names else None


def _told_by_one(case: Case) -> str | None:
    assert case.image
    if case.row is not None or image_format(case.image):
        words = {*re.split(r"[\W_]+", case.image.name.lower())}
        return next((name for name in ("t2", "dwi") if name in words), None)
    with suppress(MeritError):
        acquisition = read_case_scan(case).acquisition
        if acquisition.modality not in (None, "MR"):
            return acquisition.modality.lower()
        fitting = (name for name in SEQUENCES if not acquisition.mismatch(name))
        return next(fitting, (acquisition.weighting or "").lower() or None)
    return None
