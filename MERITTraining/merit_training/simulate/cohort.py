"""Simulated patients on disk, with the table that lists them."""

import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from merit_staging.core.contents import OutputKind, in_the_way
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import claim, write_new
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import SYSTEMS
from merit_staging.report.table import write_csv
from merit_staging.report.volumes import write_image
from merit_training.simulate.corruptions import Corruption
from merit_training.simulate.disease import VALUE_NAMES
from merit_training.simulate.patient import Patient, patient_name, simulate_patient, simulate_values, true_enhancement
from merit_training.simulate.sequences import FURTHER_SEQUENCES

MAX_CASES = 100_000
_DESCRIPTION = "simulated by SlicerMERIT: not a real patient"
_SIMULATED = OutputKind("simulation", names="")  # it replaces nothing: the same seed gives the same bytes
_VALUES = "values"
_CASES_IN_ONE_PROCESS = 16  # fewer are done before workers have started


def simulate_cohort(
    cases: int,
    out: PathLike,
    seed: int = 0,
    *,
    sequences: str | Sequence[str] = DEFAULT_SEQUENCE,
    values: bool = False,
    missing: float = 0,
    masses: float = 0,
    artefacts: float = 0,
    resections: float = 0,
    workers: int | None = None,
    progress: Progress = silent,
) -> Path:
    """Write the first `cases` simulated patients of `seed`, with masks and stages, and return their table's path.

    Args:
        sequences: Any of hbp, t1, arterial, portal, delayed, t2 and dwi.
        values: Adds age and blood values.
        missing: The chance that a sequence, or the values as a whole, is absent.
        masses: The share of the cases with a liver mass; `artefacts` and `resections` likewise.

    Example:
        `simulate_cohort(24, "cohort", seed=1, sequences=["hbp", "t2"], values=True)`
    """
    shares: dict[Corruption, float] = {"mass": masses, "artefact": artefacts, "resection": resections}
    _check_request(cases, seed, shares)
    sources = _sequence_names(sequences) + [_VALUES] * values
    _check_gaps(missing, len(sources))
    folder = user_path(out)
    table, names = folder / "cohort.csv", [patient_name(seed, index) for index in range(cases)]
    if table.exists():
        listed = [line.partition(b",")[0] for line in table.read_bytes().splitlines()[1:]]
        if listed != [name.encode() for name in names]:
            raise in_the_way(table.name)

    planned = [Case(name, Path("images", f"{name}.nii.gz"), name, row=index) for index, name in enumerate(names)]
    workers = workers or (1 if cases <= _CASES_IN_ONE_PROCESS else None)
    write_case, rows = partial(_write_case, folder.absolute(), seed, shares, sources, missing), []
    with claim(folder, _SIMULATED), TemporaryDirectory() as scratch:
        for _, row in map_cases(write_case, planned, workers, progress=progress):
            if isinstance(row, MeritError):
                raise row
            rows.append(row)
        write_csv(draft := Path(scratch, table.name), rows)
        write_new({table: draft.read_bytes()})
    return table


def write_patient(patient: Patient, image: PathLike, mask: PathLike, signs: PathLike | None = None) -> None:
    """Write a simulated patient's .nii.gz files. If any of them exists with other content, refuse and write none.

    Example:
        `write_patient(simulate_patient(1), "scan.nii.gz", "mask.nii.gz")`
    """
    contents = {}
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, "volume.nii")
        for path, array in ((image, patient.voxels), (mask, patient.labels), (signs, patient.signs)):
            if path is not None and array is not None:
                write_image(array, patient.grid, draft, {"ITK_FileNotes": _DESCRIPTION})
                # Noise has no repeats to search for: run lengths pack it as well, several times faster than ITK.
                gzip = zlib.compressobj(1, wbits=31, strategy=zlib.Z_RLE)
                contents[user_path(path)] = gzip.compress(draft.read_bytes()) + gzip.flush()
    write_new(contents)


def draw_corruption(seed: int, index: int, shares: dict[Corruption, float]) -> Corruption | None:
    """Irrational steps keep the shares in any run of patients, and out of step with the stages."""
    position = (np.random.default_rng(seed).random(2)[1] + index * 2**0.5) % 1
    return [*shares, None][int(np.searchsorted(np.cumsum(list(shares.values())), position, side="right"))]


def draw_sources(seed: int, index: int, sources: Sequence[str], missing: float) -> set[str]:
    """Choose the sources that a patient has, whatever the stage. One is always kept."""
    luck = {name: np.random.default_rng([seed, index, 1, *name.encode()]).random() for name in sources}
    return {name for name in sources if luck[name] >= min(missing, max(luck.values()))}


def _check_request(cases: int, seed: int, shares: dict[Corruption, float]) -> None:
    if not 1 <= cases <= MAX_CASES:
        raise MeritError("bad_cases", f"Cannot simulate {cases} cases.", f"Give --cases from 1 to {MAX_CASES}.")
    if not 0 <= seed < 2**32:
        raise MeritError("bad_seed", f"The seed {seed} is out of range.", f"Give a --seed from 0 to {2**32 - 1}.")
    if not (all(share >= 0 for share in shares.values()) and sum(shares.values()) <= 1 + 1e-9):
        raise MeritError(
            "bad_shares",
            "--masses, --artefacts and --resections are shares of the cases, and no case has more than one.",
            "Give numbers from 0 to 1 that add up to 1 at most.",
        )


def _sequence_names(sequences: str | Sequence[str]) -> list[str]:
    given = sequences.split(",") if isinstance(sequences, str) else sequences
    names = {name.strip().lower() for name in given} - {""}
    known = [DEFAULT_SEQUENCE, *FURTHER_SEQUENCES]
    if not names or names - {*known}:
        raise MeritError(
            "bad_sequences",
            f"The sequence `{min(names - {*known})}` cannot be simulated." if names else "No sequence is named.",
            f"Give --sequences from {','.join(known)}.",
        )
    return [name for name in known if name in names]


def _check_gaps(missing: float, sources: int) -> None:
    if not 0 <= missing < 1:
        raise MeritError("bad_missing", "--missing is a share of the cases.", "Give a number from 0 to less than 1.")
    if missing and sources < 2:
        raise MeritError(
            "bad_missing",
            "Every case keeps a source, so with one sequence alone nothing can be missing.",
            "Add --values, or more --sequences.",
        )


def _write_case(
    folder: Path, seed: int, shares: dict[Corruption, float], sources: Sequence[str], missing: float, case: Case
) -> dict[str, Any]:
    assert case.row is not None
    corruption, present = draw_corruption(seed, case.row, shares), draw_sources(seed, case.row, sources, missing)
    # The hepatobiliary scan is drawn even where it is not written: the row describes it.
    patient = simulate_patient(seed, case.row, corruption=corruption)
    row: dict[str, Any] = {"case": patient.name}
    signs, truth = f"signs/{case.name}.nii.gz", {}
    for name in (name for name in sources if name != _VALUES):
        is_main = name == DEFAULT_SEQUENCE
        suffix = "" if is_main else f"_{name}"
        image, mask = (f"{kind}/{case.name}{suffix}.nii.gz" for kind in ("images", "masks"))
        row[f"image{suffix}"], row[f"mask{suffix}"] = (image, mask) if name in present else (None, None)
        if name in present:
            scan = patient if is_main else simulate_patient(seed, case.row, corruption=corruption, sequence=name)
            write_patient(scan, folder / image, folder / mask, folder / signs if is_main else None)
        if name == "t1" and DEFAULT_SEQUENCE in sources:
            both = {name, DEFAULT_SEQUENCE} <= present
            truth["true_enhancement"] = round(true_enhancement(patient, scan), 4) if both else None
    if _VALUES in sources:
        row |= simulate_values(seed, case.row) if _VALUES in present else dict.fromkeys(VALUE_NAMES)
    return row | {
        "stage": SYSTEMS["scheuer"].stages[patient.stage + 1],
        "patient": patient.name,
        "centre": patient.centre,
        "signs": signs if DEFAULT_SEQUENCE in present else None,
        "usable_fraction": round(patient.usable_fraction, 4),
        "corruption": patient.corruption or "none",
        **truth,
        "simulated": "true",
    }
