"""`merit care`: an entry for the CARE-Liver challenge of 2026, with a row for every case and a mask for every scan."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk

from merit_staging.core.contents import OutputKind
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, atomic, user_path, write_text
from merit_staging.core.output import claim
from merit_staging.core.pool import default_workers, map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.core.records import Flag, ModelInfo, says_simulated
from merit_staging.core.worker import attempt
from merit_staging.data.measurements import ENHANCEMENT
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.inference.card import StagingCard
from merit_staging.inference.model import Model, load_model
from merit_staging.inference.variables import VALUES
from merit_staging.measurements.subject import PRE_CONTRAST
from merit_staging.pipeline import stage
from merit_staging.read.care import CARE_FILES, MASKS_FOLDER, CareCase, read_care_cases
from merit_staging.read.scan import read_scan
from merit_staging.report.table import write_csv
from merit_staging.report.wording import is_simulated
from merit_staging.result import Result
from merit_staging.segment.organs import find_organs
from merit_staging.segment.segmenter import Segmenter, load_segmenter

STAGES_FILE, NOTES_FILE = "LiFS_pred.csv", "notes.txt"
_TITLE = "A CARE-Liver entry by SlicerMERIT"
_ENTRY = OutputKind(
    "care", "|".join(map(re.escape, (STAGES_FILE, MASKS_FOLDER, NOTES_FILE))), NOTES_FILE, _TITLE.encode()
)
_STAGES = ("S1", "S2", "S3", "S4")
_SIMULATED = (
    "SIMULATED: the model or the scans are simulated, so this entry says nothing of patients. Do not submit it."
)
_GEOMETRY = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z", "qform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


@dataclass(frozen=True)
class CaseEntry:
    """One case's part of an entry.

    `probabilities` are those of S1 to S4, from the `sequences`; where there are none, they are the model's prevalence.
    `notes` say what was wrong with a scan or a mask.
    """

    name: str
    probabilities: tuple[float, ...]
    sequences: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    simulated: bool = False

    def noting(self, *notes: str) -> "CaseEntry":
        return replace(self, notes=(*self.notes, *notes))


def write_entry(
    source: PathLike,
    model: PathLike | Model | None,
    out: PathLike,
    *,
    segmenter: PathLike | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> list[CaseEntry]:
    """Stage and segment the challenge's cases in the folder `source`, and write the entry to `out`.

    No case stops it. Masks that lie among the scans are not read, as an entry must be automatic.

    Raises:
        MeritError: Before writing anything, if the folder, the model or the segmenter is not fit for the challenge.
    """
    model, cases = load_model(model), read_care_cases(source)
    _check(model.card, segmenter)
    workers = workers or default_workers(len(cases), model.path.stat().st_size)
    with claim(out, _ENTRY) as output, output.replace() as draft:
        job = _CaseJob(model, segmenter and user_path(segmenter).resolve(), draft.folder.absolute() / MASKS_FOLDER)
        job.folder.mkdir()
        entries = [
            job.after_failure(case, outcome) if isinstance(outcome, MeritError) else outcome
            for case, outcome in map_cases(job, cases, workers, progress=progress, isolate=True)
        ]
        write_csv(draft.folder / STAGES_FILE, list(map(_row, entries)))
        notes = (f"{entry.name}: {note}" for entry in entries for note in entry.notes)
        lines = [f"{_TITLE}, with the model {model.info.name}.", *summary_lines(entries), "", *notes]
        write_text(draft.folder / NOTES_FILE, "\n".join(lines) + "\n")
    return entries


def summary_lines(entries: Sequence[CaseEntry]) -> list[str]:
    """Say how many cases were staged, which only got the prevalence, and whether anything is simulated."""
    unstaged = [entry.name for entry in entries if not entry.sequences]
    noted = sum(bool(entry.notes) for entry in entries)
    return [
        *[_SIMULATED] * any(entry.simulated for entry in entries),
        f"{len(entries) - len(unstaged)} of {len(entries)} cases were staged from their scans.",
        *[f"Without a usable scan, and so given the model's prevalence: {', '.join(unstaged)}."] * bool(unstaged),
        *[f"{noted} case(s) have a scan or a mask to look at; {NOTES_FILE} says why."] * bool(noted),
    ]


def _four_stages(probabilities: Sequence[float], card: StagingCard) -> tuple[float, ...]:
    """Sum a model's classes into S1 to S4, which part at substantial fibrosis, advanced fibrosis and cirrhosis."""
    starts = [0, *map(card.system.class_of, card.system.milestones)]
    return tuple(np.add.reduceat(probabilities, starts).tolist())


@dataclass
class _RememberingSegmenter:
    """Lets staging and the entry's masks share one segmentation of each scan. They are large, so few are kept."""

    segmenter: Segmenter
    keeps: bool = True
    found: dict[object, Segmentation] = field(default_factory=dict)

    @property
    def info(self) -> ModelInfo | None:
        return self.segmenter.info

    def segment(self, scan: Scan, seed: int = 0) -> Segmentation:
        key = scan.fingerprint, scan.spacing_mm, seed
        segmentation = self.found.pop(key, None) or self.segmenter.segment(scan, seed)
        if self.keeps:
            self.found[key] = segmentation
        return segmentation


@dataclass(frozen=True)
class _CaseJob:
    """Stages one case and writes its masks. This is what travels to a worker."""

    model: Model
    segmenter: PathLike | None
    folder: Path

    def __call__(self, case: CareCase) -> CaseEntry:
        segmenter = _RememberingSegmenter(load_segmenter(self.segmenter))
        result = attempt(
            lambda scans: stage(None, self.model, scans=scans, segmenter=segmenter, brief=True), case.scans
        )
        entry = self._unstaged(case, result) if isinstance(result, MeritError) else self._staged(case, result)
        segmenter.keeps = False
        for sequence in case.scans:
            entry = self._with_mask(entry, case, sequence, segmenter)
        return entry if "hbp" in case.scans else entry.noting("It has no GED4, and so no mask of it.")

    def after_failure(self, case: CareCase, error: MeritError) -> CaseEntry:
        """Complete a case whose worker died or hung. A full disk fails the entry as a whole."""
        if error.code == "file_error":
            raise error
        entry = self._unstaged(case, error)
        for sequence in case.scans:
            if not self._mask_path(case, sequence).exists():
                entry = self._with_empty_mask(entry, case, sequence, error)
        return entry

    def _staged(self, case: CareCase, result: Result) -> CaseEntry:
        card, used = self.model.card, {source.name for source in result.sources if source.status == "used"}
        if VALUES in used:  # the challenge gives no values, so these are our own measurements
            used |= {result.provenance.sequence or card.sequence}
            used |= {PRE_CONTRAST} & case.scans.keys() if ENHANCEMENT in card.variables else set()
        return CaseEntry(
            case.name,
            _four_stages(list((result.probabilities or {}).values()), card),
            tuple(name for name in CARE_FILES if name in used),
            tuple(flag.message for flag in result.flags if flag.review or flag.code == "source_dropped"),
            is_simulated(result),
        )

    def _unstaged(self, case: CareCase, error: MeritError) -> CaseEntry:
        card, note = self.model.card, f"It has the model's prevalence for its probabilities. {error.cause}"
        return CaseEntry(case.name, _four_stages(card.calibration.prevalence, card), (), (note,), card.simulated)

    def _with_mask(self, entry: CaseEntry, case: CareCase, sequence: str, segmenter: Segmenter) -> CaseEntry:
        """Write one scan's liver, or an empty mask if none is found, and add to the entry what is to be said of it."""
        found = attempt(partial(_find_liver, segmenter), case.scans[sequence])
        if isinstance(found, MeritError):
            return self._with_empty_mask(entry, case, sequence, found)
        liver, header, flags = found
        entry = replace(entry, simulated=entry.simulated or says_simulated(flags))
        _save_like(header, liver, self._mask_path(case, sequence), entry.simulated)
        return entry.noting(*(f"Check the mask of {CARE_FILES[sequence]}. {f.message}" for f in flags if f.review))

    def _with_empty_mask(self, entry: CaseEntry, case: CareCase, sequence: str, why: MeritError) -> CaseEntry:
        header = attempt(_header, case.scans[sequence])
        if isinstance(header, MeritError) or why.code == "scan_too_large":
            return entry.noting(f"{CARE_FILES[sequence]} has no mask. {why.cause}")
        _save_like(header, np.zeros((1, 1, 1), np.uint8), self._mask_path(case, sequence), entry.simulated)
        return entry.noting(f"The mask of {CARE_FILES[sequence]} is empty. {why.cause}")

    def _mask_path(self, case: CareCase, sequence: str) -> Path:
        return self.folder / case.name / f"{CARE_FILES[sequence]}_pred.nii.gz"


def _check(card: StagingCard, segmenter: PathLike | None) -> None:
    if not {*card.system.milestones} <= {*card.system.steps}:
        cause = f"The challenge asks for S1 to S4, and the model's classes are {', '.join(card.classes)}."
        raise MeritError("model_unfit", cause, "Train it with --task four-stage.")
    measures = card.variable_source and card.variable_source.measured and card.sequence in CARE_FILES
    if not (measures or card.image_sources.keys() & CARE_FILES.keys()):
        cause = f"The model reads none of the challenge's sequences: {', '.join(CARE_FILES)}."
        raise MeritError("model_unfit", cause, "Train one on the challenge's folders.")
    if "liver" not in load_segmenter(segmenter).card.structures:
        raise MeritError("segmenter_unfit", "The segmenter finds no liver.", "Give one that does, or none.")


def _find_liver(segmenter: Segmenter, path: Path) -> tuple[np.ndarray, nib.Nifti1Header, list[Flag]]:
    """Give the liver on the file's own axes, [i, j, k], with the file's header and all flags."""
    scan = read_scan(path)
    found = find_organs(scan, None, segmenter).segmentation
    assert found is not None
    image = scan.grid.to_image((found.labels == found.label("liver")).view(np.uint8))
    return sitk.GetArrayFromImage(image).T, _header(path), [*scan.flags, *found.flags]


def _header(path: Path) -> nib.Nifti1Header:
    return nib.Nifti1Image.from_filename(path).header


def _save_like(header: nib.Nifti1Header, mask: np.ndarray, path: Path, simulated: bool) -> None:
    """Write a mask with a scan's own shape, number type and geometry, field for field, and none of its text.

    ITK would square up a sheared sform and drop a fourth axis of one, and the scorer compares these.
    """
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    voxels = np.broadcast_to(mask.reshape((*mask.shape, 1, 1, 1, 1)[: len(shape)]), shape)
    image = nib.Nifti1Image(voxels, None, dtype=dtype.newbyteorder("=") if dtype.kind in "iuf" else np.uint8)
    for name in _GEOMETRY:
        image.header[name] = header[name]
    image.header["descrip"] = b"simulated: from a simulated model or scan" * simulated
    with atomic(path) as draft:
        nib.save(image, draft)


def _row(entry: CaseEntry) -> dict[str, object]:
    used = ", ".join(CARE_FILES[name].removesuffix("_800") for name in entry.sequences)
    return {"Case": entry.name, "Modality Input": used, **dict(zip(_STAGES, entry.probabilities, strict=True))}
