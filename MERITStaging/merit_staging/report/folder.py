"""One case's folder. It has a `result.json` only while all its files belong together."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from merit_staging.core import migrate, migrate_folders
from merit_staging.core.contents import UNKNOWN, OutputKind, contents_of
from merit_staging.core.files import sha256, write_text
from merit_staging.core.output import EARLIER, Draft, Output
from merit_staging.core.threads import together
from merit_staging.data.results import ResultRecord
from merit_staging.report import page
from merit_staging.report.wording import is_simulated

if TYPE_CHECKING:
    import SimpleITK as sitk

    from merit_staging.report.images import Images

RESULT, REPORT, PICTURES = "result.json", "report.html", "pictures.json"
THUMBNAIL, SEGMENTATION = "thumbnail.png", "segmentation.seg.nrrd"
NIFTI = "segmentation.seg.nii.gz"
MASKS = (SEGMENTATION, NIFTI)
OVERLAYS = ("evidence.nrrd", "view_uncertainty.nrrd", "segmentation_uncertainty.nrrd")
DICOM_FILES = ("segmentation.dcm", "report.dcm")
_IMAGES = (THUMBNAIL, *MASKS, *OVERLAYS)
CASE = OutputKind(
    "case", "|".join(map(re.escape, (RESULT, REPORT, PICTURES, *_IMAGES, *DICOM_FILES))), RESULT, b'"provenance"'
)


def write_case(draft: Draft, result: ResultRecord, images: "Images | None", source: Path | None) -> None:
    """Write a result's files. A loaded result has no `images`, and takes those of its `source` folder."""
    pictures = {}
    if images:
        pictures = _write_images(result, images, draft)
    elif source and _still_holds(source, result):
        pictures = _saved_pictures(source)
        _carry_over(_IMAGES, source, draft)
    if pictures:
        write_text(draft.folder / PICTURES, json.dumps(pictures, indent=1))
    write_text(draft.folder / REPORT, page.render(result, pictures))
    write_text(draft.folder / RESULT, result.model_dump_json(indent=1))


@contextmanager
def new_case(
    output: Output, result: ResultRecord, inputs: Iterable[Path] = (), input_hash: str | None = None
) -> Iterator[Draft]:
    """Yield the draft that replaces the folder's result. A refusal keeps an earlier answer apart, in `earlier/`.

    A corrected mask stays through a refusal, as do those of its `inputs` that are files of the folder, so that the
    command can be mended and repeated.
    """
    is_refusal = result.status == "refused"
    earlier = _saved(output.folder) if is_refusal else None
    keep_earlier = is_refusal and not (earlier and earlier.status == "refused")
    with output.replace(keep_earlier=keep_earlier, input_hash=input_hash) as draft:
        own = [path.name for path in inputs if path.parent.resolve() == output.folder.resolve()]
        own += [path.name for path in changed_masks(output.folder)] if is_refusal else []
        _carry_over([name for name in own if name in _IMAGES + DICOM_FILES], output.folder, draft)
        yield draft


def changed_masks(folder: Path) -> list[Path]:
    """List the folder's masks that are not as they were written, or that an earlier run took as a correction."""
    if not (present := [folder / name for name in MASKS if (folder / name).is_file()]):
        return []
    contents = contents_of(folder, CASE)
    return [path for path in present if path.name == contents.corrected or not contents.is_unchanged(path)]


def last_answer(folder: Path) -> ResultRecord | None:
    """Read the result that the folder's masks belong to: its own or, after a refusal, the one kept apart."""
    saved = _saved(folder)
    return _saved(folder / EARLIER) if saved and saved.status == "refused" else saved


def keep_exports(draft: Draft, result: ResultRecord, source: Path) -> None:
    """Carry over the DICOM exports that still say what `result` says, when it is saved back to its `source`."""
    if _still_holds(source, result):
        same_answer = dict(_saved(source) or ()) == dict(result)
        _carry_over(DICOM_FILES if same_answer else DICOM_FILES[:1], source, draft)


def report_page(result: ResultRecord, images: "Images | None", source: Path | None) -> str:
    """Render the report without saving anything."""
    if images:
        from merit_staging.report.pictures import draw

        pictures = {name: page.encode(picture) for name, picture in draw(images).items()}
        return page.render(result, pictures | _cuts(images))
    return page.render(result, _saved_pictures(source) if source and _still_holds(source, result) else {})


def saved_mask(result: ResultRecord, source: Path) -> "sitk.Image | None":
    """Read the segmentation that a loaded result was saved with, if its folder still holds it."""
    import SimpleITK as sitk

    from merit_staging.read.itk_paths import readable

    edited = changed_masks(source)  # an editor may have cropped such a file, or split it into layers
    paths = sorted(filter(Path.is_file, (source / name for name in (NIFTI, SEGMENTATION))), key=edited.__contains__)
    if not (paths and _still_holds(source, result)):
        return None
    with readable(paths[0]) as name:
        return sitk.ReadImage(name)


def _saved(folder: Path) -> ResultRecord | None:
    try:
        return ResultRecord.model_validate(migrate.result(json.loads((folder / RESULT).read_bytes())))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _still_holds(source: Path, result: ResultRecord) -> bool:
    """Not if another case has been saved there since: its images must not pass for this result's."""
    saved = _saved(source)
    return all(getattr(saved, name, None) == getattr(result, name) for name in ("provenance", "slices", "measurements"))


def _carry_over(names: Iterable[str], source: Path, draft: Draft) -> None:
    """Copy files with the hashes that they were written with, so that a correction is still known as one."""
    if present := [name for name in names if (source / name).is_file()]:
        recorded = contents_of(source, CASE)
        for name in present:
            _copy(source / name, draft)
            draft.hashes[name] = recorded.files.get(name, UNKNOWN)
        if recorded.corrected in present:
            draft.corrected = recorded.corrected


def _copy(path: Path, draft: Draft) -> None:
    shutil.copyfile(path, draft.folder / path.name)  # without its permissions, which may be read-only
    changed = path.stat().st_mtime  # a kept correction is named after it
    os.utime(draft.folder / path.name, (changed, changed))


def _saved_pictures(source: Path) -> dict[str, str]:
    try:
        return json.loads((source / PICTURES).read_bytes())
    except (OSError, ValueError):
        report = source / REPORT
        return migrate_folders.pictures(report.read_text("utf-8", "replace")) if report.is_file() else {}


def _write_images(result: ResultRecord, images: "Images", draft: Draft) -> dict[str, str]:
    """Write the volumes and the thumbnail, and return the page's pictures."""
    # A loaded result is saved without these, as Slicer's own process does.
    from merit_staging.report.pictures import draw, thumbnail
    from merit_staging.report.volumes import write_image, write_segmentation

    scan, overlays, folder = images.scan, images.overlays, draft.folder
    writes = [partial(write_image, volume, scan.grid, folder / f"{name}.nrrd") for name, volume in overlays.items()]
    if segmentation := images.segmentation:
        masks = {
            SEGMENTATION: partial(write_segmentation, segmentation, scan, folder / SEGMENTATION),
            NIFTI: partial(write_image, segmentation.layers[0].labels, scan.grid, folder / NIFTI),
        }
        if (file := segmentation.corrected) and file.path.is_file() and sha256(file.path) == file.sha256:
            _copy(file.path, draft)  # the user's own bytes stay in place
            draft.corrected = file.path.name
        writes += [write for name, write in masks.items() if name != draft.corrected]
    cuts, pictures, *_ = together(partial(_cuts, images), partial(draw, images), *writes)
    thumbnail(pictures["slice"], is_simulated(result)).save(folder / THUMBNAIL, compress_level=1)
    return {name: page.encode(picture) for name, picture in pictures.items()} | cuts


def _cuts(images: "Images") -> dict[str, str]:
    from merit_staging.report.cuts import cuts

    drawn = cuts(images.scan, images.segmentation) if images.segmentation else ()
    return {name: page.encode(picture) for name, picture in drawn}
