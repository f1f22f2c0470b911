"""Find the cases in a folder: image files, DICOM studies, and the nnU-Net, BIDS and CARE-Liver layouts."""

import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.read.care import CARE_CASE, CARE_FILES
from merit_staging.read.formats import data_file, image_files, image_format, image_stem, is_dicom, visible
from merit_staging.read.limits import check_count
from merit_staging.read.pseudonyms import file_name, numbered, study_names, study_patients
from merit_staging.read.table import Row

if TYPE_CHECKING:
    from merit_staging.read.dicom.identity import DicomStudy

_CARE_COLUMNS = {CARE_FILES[name].casefold(): "" if name == DEFAULT_SEQUENCE else f"_{name}" for name in CARE_FILES}
_MASK_OF = ("{}_mask", "{}-mask", "mask_{}", "{}_seg", "{}-seg", "{}_liver", "{}_label", "{}-label")
_LONE_MASKS = ("mask", "segmentation", "seg", "organs", "liver", "labels", "label", "rater1", "mask_1")
_MASK_FOLDERS = ("masks", "labels", "labelstr", "labelsts", "segmentations")
_NEVER_A_SCAN = re.compile(r"(.*[_-])?(mask|seg|labels?)|mask[_-].*|(mask|rater|reader)[_-]?\d+|spleen")
_OUR_RESULTS = ("result.json", "batch.json")
_ORGANS = ("liver", "spleen")
_GENERIC_SCANS = ("image", "scan", "img", "mri")
_ORGAN = re.compile(r"(?!(image|scan|img|mri?|ct|hbp|vibe|lava|thrive)$)[a-z_]+|(rib|vertebrae|liver_segment)_\w+")
_NNUNET_CHANNEL = re.compile(r"(?P<case>.+)_(?P<channel>\d{4})")
_BIDS_SUBJECT = re.compile(r"sub-[A-Za-z0-9]+(?=_)")
_UNUSED_IMAGE = "image file(s) that are no case's scan or mask"
_OTHER_FILE = "other file(s), such as tables, archives or DICOM without images"
_RESULTS = "folder(s) of results"


@dataclass
class FolderCases:
    """`rows` are as a table's, by part. `skipped` holds what was passed over, by what it is."""

    rows: list[Row]
    skipped: Mapping[str, list[Path]]
    pseudonyms: int

    def notes(self) -> Iterator[str]:
        masks, patients = (
            sum(bool(row.get("mask")) for row in self.rows),
            {r.get("patient", r["case"]) for r in self.rows},
        )
        yield f"Found {len(self.rows)} case(s) of {len(patients)} patient(s) in the folder, {masks} with a mask."
        if self.pseudonyms:
            yield f"{self.pseudonyms} came from DICOM or lie beside it, and get pseudonyms in place of their own names."
        for what, paths in self.skipped.items():
            if paths:
                yield f"Skipped {len(paths)} {what}; `merit check --paths` lists them."


@dataclass
class _Search:
    """What has been found so far. `from_dicom` holds DICOM files, and image files with a sidecar like dcm2niix's."""

    root: Path
    rows: list[Row] = field(default_factory=list)
    images: list[Path] = field(default_factory=list)
    from_dicom: set[Path] = field(default_factory=set)
    locked: list[Path] = field(default_factory=list)
    skipped: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    seen: set[Path] = field(default_factory=set)

    def visit(self, folder: Path, beside: dict[str, Path]) -> dict[Path, "DicomStudy"]:
        """Search a folder, and give its DICOM studies by the topmost folder that holds each alone.

        `beside` holds the masks, under their scans' names, of a folder such as `masks` beside this one.
        """
        self.seen.add(folder.resolve())
        entries, images = visible(folder), image_files(folder)
        places = [path for path in entries if path.name.casefold() in _MASK_FOLDERS and path.is_dir()]
        masks = [path for place in places for path in image_files(place)]
        filed = {image_stem(path): path for path in masks}
        self.images += images + masks
        self.rows += _rows_in(folder, images, self.root, ChainMap(filed, beside))
        study = self._other_files(entries, images)
        studies = {folder: study} if study else {}
        for child in entries:
            if child.is_dir() and child not in places and child.resolve() not in self.seen:
                studies |= self._visit_child(
                    child, filed if child.name.casefold().startswith(("image", "scan")) else {}
                )
                check_count(len(self.rows) + len(studies))
        if len(set(studies.values())) == 1 and (folder != self.root or study):
            return {folder: next(iter(studies.values()))}  # its series may lie in folders of their own
        return studies

    def _visit_child(self, folder: Path, beside: dict[str, Path]) -> dict[Path, "DicomStudy"]:
        try:
            if not any((folder / name).is_file() for name in _OUR_RESULTS):
                return self.visit(folder, beside)
            self.skipped[_RESULTS].append(folder)
        except PermissionError:  # it becomes a case, so that it is refused and not passed over
            self.locked.append(folder)
        return {}

    def _other_files(self, entries: list[Path], images: list[Path]) -> "DicomStudy | None":
        """Find the study among the files that are no image files, or else note them as skipped."""
        files = [path for path in entries if not image_format(path) and path.is_file()]
        sidecars = {path.with_name(f"{image_stem(path)}.json"): path for path in images}
        self.from_dicom |= {sidecars[path] for path in files if path in sidecars}
        study, first = None, next((n for n, path in enumerate(files) if is_dicom(path)), None)
        if first is not None:
            from merit_staging.read.dicom.identity import study_of

            study = study_of(filter(is_dicom, files[first:]))
            self.from_dicom.add(files[first])
        if not study:
            belong = {*sidecars, *map(data_file, images)}
            self.skipped[_OTHER_FILE] += (path for path in files if path not in belong)
        return study


def read_folder(root: Path) -> FolderCases:
    """Search a folder at all depths. Where it holds DICOM, or files converted from it, no path names a case."""
    search = _Search(root)
    studies = search.visit(root, {})
    names = study_names(studies)
    patients = study_patients(studies, names)
    rows = search.rows
    same_name = Counter(row["case"] for row in rows)
    for row in rows:
        if same_name[row["case"]] > 1:  # a.nii beside a.nrrd
            row["case"] = _scan_of(row)
    # The names of CARE-Liver, the layout that gives a centre, are codes. So are those of BIDS, where no DICOM is near.
    from_dicom = any(not _BIDS_SUBJECT.match(path.name) for path in search.from_dicom)
    below = _patients_below(patients, root)
    renamed = [row for row in rows if from_dicom and "centre" not in row]
    subjects: dict[str, str] = {}
    for row, name in zip(renamed, numbered(file_name(root / _scan_of(row)) for row in renamed), strict=True):
        patient = _patient_beside(root / _scan_of(row), below) or name
        row |= {"case": name, "patient": subjects.setdefault(row.get("patient", name), patient)}
    rows += ({"case": f"locked-{n}", "image": _relative(path, root)} for n, path in enumerate(search.locked, 1))
    rows += ({"case": names[at], "image": _relative(at, root), "patient": patients[at]} for at in studies)

    used = {root / cell for row in rows for part, cell in row.items() if cell and part.startswith(("image", "mask"))}
    mask_folders = {root / row["mask"] for row in rows if row.get("mask")}
    unused = [
        path
        for path in search.images
        if path not in used and not (path.parent in mask_folders and image_stem(path).casefold() in _ORGANS)
    ]
    return FolderCases(rows, {_UNUSED_IMAGE: unused, **search.skipped}, len(renamed) + len(studies))


def _scan_of(row: Row) -> str:
    return next(cell for part, cell in row.items() if part.startswith("image"))


def _patients_below(patients: Mapping[Path, str], root: Path) -> dict[Path, dict[str, set[str]]]:
    """List the patients in and below each folder, by the names of their studies' folders and, all of them, by ""."""
    below: dict[Path, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for place, patient in patients.items():
        for folder in (place, *place.parents):
            below[folder][place.name].add(patient)
            if folder != root or folder == place:  # one study among many files makes no patient of them all
                below[folder][""].add(patient)
    return dict(below)


def _patient_beside(scan: Path, below: Mapping[Path, Mapping[str, set[str]]]) -> str | None:
    """Find whose a converted file is: it lies in one patient's folder, or is named after that, as dcm2niix does."""
    folder = next((folder for folder in scan.parents if folder in below), None)
    if folder is None:
        return None
    words = image_stem(scan).split("_")
    names = [*scan.parent.relative_to(folder).parts, *("_".join(words[:n]) for n in range(len(words), 0, -1)), ""]
    owners = next((below[folder][name] for name in names if name in below[folder]), set())
    return min(owners) if len(owners) == 1 else None


def _relative(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def _rows_in(folder: Path, images: list[Path], root: Path, filed: Mapping[str, Path]) -> list[Row]:
    stems = {image_stem(path).casefold() for path in images}
    if "ged4" in stems or (CARE_CASE.fullmatch(folder.name) and stems & _CARE_COLUMNS.keys()):
        return [_care_row(folder, images, root)]
    channels = {path: _NNUNET_CHANNEL.fullmatch(image_stem(path)) for path in images}
    if folder.name.casefold() in ("imagestr", "imagests") and any(channels.values()):
        return list(_nnunet_rows(channels, root, filed))
    if {"liver", "spleen", "kidney_left"} <= stems:  # TotalSegmentator's masks, perhaps beside their scan
        images = [path for path in images if not _ORGAN.fullmatch(image_stem(path)) or image_stem(path) in _ORGANS]
    return list(_file_rows(images, root, filed))


def _care_row(folder: Path, images: list[Path], root: Path) -> Row:
    files = {image_stem(path).casefold(): path for path in images}
    row = {"case": folder.name}
    for stem, suffix in _CARE_COLUMNS.items():
        for part, name in (("image", stem), ("mask", f"mask_{stem}")):
            if stem in files and name in files:
                row[part + suffix] = _relative(files[name], root)
    if parts := CARE_CASE.fullmatch(folder.name):
        row |= {"patient": parts["patient"], "stage": parts["stage"] or "", "centre": f"Vendor_{parts['vendor']}"}
    return row


def _nnunet_rows(channels: Mapping[Path, re.Match[str] | None], root: Path, filed: Mapping[str, Path]) -> Iterator[Row]:
    """Channel 0000 is the main scan, and the others are further sequences on the same grid."""
    cases: dict[str, dict[int, Path]] = defaultdict(dict)
    for path, match in channels.items():
        cases[match["case"] if match else image_stem(path)][int(match["channel"]) if match else 0] = path
    for case, files in cases.items():
        first = files[min(files)]
        row = {"case": _relative(first.with_name(image_stem(first)), root)}
        for channel, path in files.items():
            suffix = f"_channel{channel}" if channel else ""
            row[f"image{suffix}"] = _relative(path, root)
            row[f"mask{suffix}"] = _relative(filed[case], root) if case in filed else ""
        yield row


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
    if {"liver", "spleen"} <= set(by_stem):
        lone = [path.parent if stems[path] == "liver" else path for path in lone]
    if "liver" in filed:
        lone.append(filed["liver"].parent)
    for scan in scans:
        stem = image_stem(scan)
        mask = masks.get(stem.casefold()) or filed.get(stem) or (lone[0] if lone and len(scans) == 1 else None)
        generic = len(scans) == 1 and scan.parent != root and stem.casefold() in _GENERIC_SCANS
        name = _relative(scan.parent if generic else scan.with_name(stem), root)
        row = {"case": name, "image": _relative(scan, root), "mask": _relative(mask, root) if mask else ""}
        yield row | ({"patient": subject[0]} if (subject := _BIDS_SUBJECT.match(stem)) else {})
