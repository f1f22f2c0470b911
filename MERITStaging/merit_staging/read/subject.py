"""Read a patient's scans and masks into a `Subject`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.cohort import MARKED_SIMULATED, Case
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.data.subject import Subject
from merit_staging.read.case import read_case_scan
from merit_staging.read.mask import read_mask
from merit_staging.read.scan import read_scan

ScanSource: TypeAlias = PathLike | sitk.Image | Scan
MaskSource: TypeAlias = PathLike | sitk.Image | Segmentation


@dataclass(frozen=True, eq=False)
class ScanInput:
    """One sequence as a user gives it. `series` and `segment` choose within the image and the mask."""

    image: ScanSource
    mask: MaskSource | None = None
    series: str | None = None
    segment: str | None = None


@dataclass(frozen=True)
class Wanted:
    """The sequences to read. `main` is what a scan without a name is; `extra` ones only serve a measurement.

    `kinds` holds, for each sequence that a model reads, the kinds of image that it learnt from, such as "MR T2".
    `further` keeps what else the masks hold beside liver and spleen.
    """

    main: str = DEFAULT_SEQUENCE
    kinds: Mapping[str, Collection[str]] = field(default_factory=dict)
    extra: Sequence[str] = ()
    further: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.main, *self.kinds, *self.extra]))


def read_subject(
    plain: ScanInput | None, named: Mapping[str, ScanInput], values: Mapping[str, object], wanted: Wanted
) -> Subject:
    """Read the scans that are wanted. A DICOM study, given as the `plain` scan, supplies those that are not `named`.

    A scan that cannot be read is listed in the subject's `unread`, so that the others can still answer.
    """
    if plain and wanted.main in named:
        cause = f"The sequence `{wanted.main}` is given twice: by that name, and as the main scan."
        raise MeritError("sequence_twice", cause, "Leave one out.")
    inputs, unread = (
        _in_study(plain, [name for name in wanted.names if name not in named], wanted) if plain else ({}, {})
    )
    inputs |= named
    scans: dict[str, Scan] = {}
    masks = {}
    for name in filter(inputs.__contains__, wanted.names):
        given = inputs[name]
        try:
            scan = read_scan(given.image, given.series, name)
            _refuse_repeat(scan, scans)
            if given.mask is not None:
                masks[name] = read_mask(given.mask, scan, given.segment, wanted.further)
            scans[name] = scan.taken_as(name, wanted.kinds[name]) if name in wanted.kinds else scan
        except MeritError as error:
            unread[name] = error
    return Subject(scans, masks, values, unread)


def subject_of(case: Case, wanted: Wanted) -> Subject:
    """Read a cohort's case. Its other columns become its values."""
    if case.problem:
        raise MeritError(*case.problem.args)
    image = case.image if case.row is None else read_case_scan(case, wanted.main)
    plain = None if image is None else ScanInput(image, case.mask, case.series, case.segment)
    named = {name: ScanInput(**vars(files)) for name, files in case.scans.items()}
    return replace(read_subject(plain, named, case.columns, wanted), flags=(MARKED_SIMULATED,) * case.simulated)


def _in_study(
    plain: ScanInput, names: Sequence[str], wanted: Wanted
) -> tuple[dict[str, ScanInput], dict[str, MeritError]]:
    """Assign a DICOM folder's series to the sequences. Any other scan is just the main sequence."""
    inputs, unread = {wanted.main: plain}, {}
    folder = user_path(plain.image) if isinstance(plain.image, str | Path) else None
    if len(names) == 1 or folder is None or not folder.is_dir():
        return inputs, {}
    from merit_staging.read.dicom.load import find_series

    try:
        matches = find_series(folder, names)
    except MeritError:  # reading the main scan will say why
        return inputs, {}
    main = matches.pop(wanted.main)
    for name, match in matches.items():
        if match.series and match.series != plain.series:
            inputs[name] = ScanInput(folder, series=match.series)
        elif not match.series and len(match.candidates) > 1:
            cause = f"Series {' or '.join(match.candidates)} may be the sequence `{name}`."
            unread[name] = MeritError("series_ambiguous", cause, f"Choose one in a cohort's `series_{name}` column.")
    others = inputs.keys() & wanted.kinds.keys() - {wanted.main}
    if others and not (plain.series or main.candidates or plain.mask is not None):  # the study has no such sequence
        del inputs[wanted.main]
    return inputs, unread


def _refuse_repeat(scan: Scan, earlier: Mapping[str, Scan]) -> None:
    """One image under two names would count as two pieces of evidence."""
    for name, other in earlier.items():
        if other.voxels.shape == scan.voxels.shape and other.fingerprint == scan.fingerprint:
            raise MeritError("same_image", f"It is the same image as `{name}`.", "Give each sequence's own scan.")
