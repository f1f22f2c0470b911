"""A folder of scans as the rows of a cohort table: image files, DICOM studies and the CARE-Liver layout."""

import hashlib
import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from merit_staging.read.formats import image_files, image_format, image_stem, is_dicom, visible
from merit_staging.read.limits import check_count
from merit_staging.read.table import Row

if TYPE_CHECKING:
    from merit_staging.read.dicom.identity import Study

_CARE_CASE = re.compile(r"(?P<patient>\d+-(?P<vendor>[A-Z]\d?))(-(?P<stage>S\d))?")
_CARE_COLUMNS = {
    "ged4": "",
    "t1": "_t1",
    "t2": "_t2",
    "dwi_800": "_dwi",
    "ged1": "_arterial",
    "ged2": "_portal",
    "ged3": "_delayed",
}
_MASK_OF = ("{}_mask", "{}-mask", "mask_{}", "{}_seg", "{}-seg", "{}_liver", "{}_label", "{}-label")
_LONE_MASKS = ("mask", "segmentation", "seg", "organs", "liver", "labels", "label")
_MASK_FOLDERS = ("masks", "labels", "labelstr", "labelsts", "segmentations")
_NEVER_A_SCAN = re.compile(r"(.*[_-])?(mask|seg|labels?)|mask[_-].*|spleen")
_OUR_RESULTS = ("result.json", "batch.json")


@dataclass
class _Found:
    """What lies in and below a folder: rows for image files, and DICOM studies by the folder that holds each."""

    rows: list[Row] = field(default_factory=list)
    studies: dict[Path, "Study"] = field(default_factory=dict)


def folder_rows(root: Path) -> list[Row]:
    found = _search(root, root, set(), {})
    rows = [*found.rows, *_study_rows(found.studies, root)]
    names = Counter(row["case"] for row in rows)
    for row in found.rows:
        if names[row["case"]] > 1:  # a.nii beside a.nrrd
            row["case"] = row.get("image", row["case"])
    return rows


def _search(folder: Path, root: Path, seen: set[Path], beside: dict[str, Path]) -> _Found:
    """`beside` holds the masks, under their scans' names, of a folder such as `masks` beside this one."""
    found = _Found()
    seen.add(folder.resolve())
    entries, images = visible(folder), image_files(folder)
    stems = {image_stem(path).casefold() for path in images}
    if "ged4" in stems or (_CARE_CASE.fullmatch(folder.name) and stems & _CARE_COLUMNS.keys()):
        return _Found([_care_row(folder, images, root)])
    if {"liver", "spleen", "kidney_left"} <= stems:  # one scan's masks, from TotalSegmentator
        return found
    places = [path for path in entries if path.name.casefold() in _MASK_FOLDERS and path.is_dir()]
    filed = {image_stem(path): path for place in places for path in image_files(place)}
    found.rows += _file_rows(images, root, ChainMap(filed, beside))
    if study := _study_in(entries):
        found.studies[folder] = study
    for child in entries:
        if child.is_dir() and child not in places and child.resolve() not in seen:
            below = _search_child(
                child, root, seen, filed if child.name.casefold().startswith(("image", "scan")) else {}
            )
            found.rows += below.rows
            found.studies |= below.studies
            check_count(len(found.rows) + len(found.studies))
    if len(set(found.studies.values())) == 1 and (folder != root or root in found.studies):
        found.studies = {folder: next(iter(found.studies.values()))}  # its series may lie in folders of their own
    return found


def _search_child(folder: Path, root: Path, seen: set[Path], beside: dict[str, Path]) -> _Found:
    try:
        ours = any((folder / name).is_file() for name in _OUR_RESULTS)
        return _Found() if ours else _search(folder, root, seen, beside)
    except PermissionError:  # it becomes a case, so that it is refused and not passed over
        return _Found([{"case": _pseudonym("locked", _relative(folder, root)), "image": _relative(folder, root)}])


def _pseudonym(kind: str, text: str) -> str:
    return f"{kind}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _relative(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def _care_row(folder: Path, images: list[Path], root: Path) -> Row:
    files = {image_stem(path).casefold(): path for path in images}
    row = {"case": folder.name}
    for stem, suffix in _CARE_COLUMNS.items():
        for part, name in (("image", stem), ("mask", f"mask_{stem}")):
            if stem in files and name in files:
                row[part + suffix] = _relative(files[name], root)
    if parts := _CARE_CASE.fullmatch(folder.name):
        row |= {"patient": parts["patient"], "stage": parts["stage"] or "", "centre": f"Vendor_{parts['vendor']}"}
    return row


def _file_rows(images: list[Path], root: Path, filed: Mapping[str, Path]) -> Iterator[Row]:
    """Each scan is named by its path, or by its folder where it lies alone there under a name like `image`."""
    stems = {path: image_stem(path).casefold() for path in images}
    masks = {stem: path for path, stem in stems.items() if path.name.lower().endswith(".seg.nrrd")}
    by_stem = {stem: path for path, stem in stems.items() if not path.name.lower().endswith(".seg.nrrd")}
    for stem in by_stem:
        if mask := next((by_stem[name] for form in _MASK_OF if (name := form.format(stem)) in by_stem), None):
            masks.setdefault(stem, mask)
    lone = [path for stem in _LONE_MASKS for path, own in stems.items() if own == stem and len(images) > 1]
    taken = {*masks.values(), *lone}
    scans = [path for path in images if path not in taken and not _NEVER_A_SCAN.fullmatch(stems[path])]
    if "liver" in filed:
        lone.append(filed["liver"].parent)
    for scan in scans:
        stem = image_stem(scan)
        mask = masks.get(stem.casefold()) or filed.get(stem) or (lone[0] if lone and len(scans) == 1 else None)
        generic = len(scans) == 1 and scan.parent != root and stem.casefold() in ("image", "scan", "img", "mri")
        name = _relative(scan.parent if generic else scan.with_name(stem), root)
        yield {"case": name, "image": _relative(scan, root), "mask": _relative(mask, root) if mask else ""}


def _study_in(entries: list[Path]) -> "Study | None":
    files = [path for path in entries if not image_format(path) and path.is_file()]
    first = next((n for n, path in enumerate(files) if is_dicom(path)), None)
    if first is None:
        return None
    from merit_staging.read.dicom.identity import study_of

    return study_of(filter(is_dicom, files[first:]))


def _study_rows(studies: Mapping[Path, "Study"], root: Path) -> Iterator[Row]:
    """Studies with one patient ID and name share a patient, called after the first of their cases."""
    first: dict[tuple[str, str], str] = {}
    for folder, study in studies.items():
        place = _relative(folder, root)
        name = root.name if folder == root else place
        if study.is_named_in(name):  # a folder named after its patient must not give that name to the results
            name = _pseudonym("study", f"{study.uid}/{place}")
        patient = first.setdefault(study.patient, name) if study.patient[0] else name
        yield {"case": name, "image": place, "patient": patient}
