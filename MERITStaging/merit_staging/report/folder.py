"""One case's folder. It has a `result.json` only while all its files belong together."""

import json
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from merit_staging.core import migrate
from merit_staging.core.errors import MeritError
from merit_staging.core.files import atomic, write_text
from merit_staging.core.threads import together
from merit_staging.data.results import ResultRecord
from merit_staging.report import page
from merit_staging.report.wording import is_simulated

if TYPE_CHECKING:
    import SimpleITK as sitk

    from merit_staging.report.images import Images

RESULT, REPORT, THUMBNAIL, SEGMENTATION = "result.json", "report.html", "thumbnail.png", "segmentation.seg.nrrd"
OVERLAYS = ("evidence.nrrd", "view_uncertainty.nrrd", "segmentation_uncertainty.nrrd")
DICOM_FILES = ("segmentation.dcm", "report.dcm")
_IMAGES = (THUMBNAIL, SEGMENTATION, *OVERLAYS)
_UNFINISHED = ".unfinished"
_EDIT_SECONDS = 2  # the coarsest clock of a file system


def save(result: ResultRecord, folder: Path, images: "Images | None", source: Path | None) -> Path:
    """`source` is the folder that a loaded result came from, which has its images."""
    if source and not _still_holds(source, result):
        source = None
    if source == folder.resolve():
        _keep_edits(folder, shutil.copyfile)
    else:
        _clear(folder)
        if source:
            _copy_images(source, folder)
    pictures = _write_images(result, images, folder) if images else _saved_pictures(source)
    write_text(folder / REPORT, page.render(result, pictures))
    write_text(folder / RESULT, result.model_dump_json(indent=1))
    (folder / _UNFINISHED).unlink(missing_ok=True)
    return folder / REPORT


def report_page(result: ResultRecord, images: "Images | None", source: Path | None) -> str:
    """Render the report without saving anything."""
    from merit_staging.report.pictures import draw

    if images:
        return page.render(result, {name: page.encode(picture) for name, picture in draw(images).items()})
    return page.render(result, _saved_pictures(source if source and _still_holds(source, result) else None))


def saved_mask(result: ResultRecord, source: Path) -> "sitk.Image | None":
    """Read the segmentation that a loaded result was saved with, if its folder still holds it."""
    import SimpleITK as sitk

    from merit_staging.read.itk_paths import readable

    if not (_still_holds(source, result) and (source / SEGMENTATION).exists()):
        return None
    with readable(source / SEGMENTATION) as name:
        return sitk.ReadImage(name)


def _still_holds(source: Path, result: ResultRecord) -> bool:
    """Not if another case has been saved there since: its images must not pass for this result's."""
    try:
        saved = ResultRecord.model_validate(migrate.result(json.loads((source / RESULT).read_bytes())))
    except (OSError, ValueError, KeyError):
        return False
    return all(getattr(saved, name) == getattr(result, name) for name in ("provenance", "slices", "measurements"))


def _clear(folder: Path) -> None:
    """Remove an earlier result, and nothing that is the user's."""
    folder.mkdir(parents=True, exist_ok=True)
    present = [folder / name for name in (RESULT, REPORT, *_IMAGES, *DICOM_FILES) if (folder / name).exists()]
    ours = (folder / _UNFINISHED).exists() or (
        folder / RESULT in present and b'"provenance"' in present[0].read_bytes()
    )
    if present and not ours:
        raise MeritError(
            "folder_in_use",
            f"The output folder holds a {present[0].name} that is not from an earlier result, and would be lost.",
            "Give another --out folder.",
        )
    _keep_edits(folder, shutil.move)
    (folder / _UNFINISHED).touch()
    for path in present:
        path.unlink(missing_ok=True)


def _keep_edits(folder: Path, keep: Callable[[Path, Path], object]) -> None:
    """A segmentation that is newer than its result was corrected by the user."""
    if (folder / SEGMENTATION).exists() and (folder / RESULT).exists():
        edited = (folder / SEGMENTATION).stat().st_mtime
        if edited > (folder / RESULT).stat().st_mtime + _EDIT_SECONDS:
            keep(folder / SEGMENTATION, folder / time.strftime("edited-%Y%m%d-%H%M%S.seg.nrrd", time.gmtime(edited)))


def _copy_images(source: Path, folder: Path) -> None:
    for name in _IMAGES:
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)


def _saved_pictures(source: Path | None) -> dict[str, str]:
    return page.pictures_in((source / REPORT).read_text("utf-8")) if source and (source / REPORT).exists() else {}


def _write_images(result: ResultRecord, images: "Images", folder: Path) -> dict[str, str]:
    """Write the volumes and the thumbnail, and return the page's pictures."""
    # A loaded result is saved without these, as Slicer's own process does.
    from merit_staging.report.pictures import draw, thumbnail
    from merit_staging.report.volumes import write_image, write_segmentation

    scan, overlays = images.scan, images.overlays
    writes = [partial(write_image, volume, scan.grid, folder / f"{name}.nrrd") for name, volume in overlays.items()]
    if images.segmentation:
        writes.append(partial(write_segmentation, images.segmentation, scan, folder / SEGMENTATION))
    pictures, *_ = together(partial(draw, images), *writes)
    with atomic(folder / THUMBNAIL) as path:
        thumbnail(pictures["slice"], is_simulated(result)).save(path, compress_level=1)
    return {name: page.encode(picture) for name, picture in pictures.items()}
