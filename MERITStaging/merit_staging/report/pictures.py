"""A report's pictures, in radiological orientation. Pillow draws them: matplotlib alone would double a run's time."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont
from scipy import ndimage

from merit_staging.data.geometry import slice_areas
from merit_staging.report.colours import COOL, OUTLINES, WARM
from merit_staging.report.cuts import Window
from merit_staging.report.images import Images
from merit_staging.views.cut import Views
from merit_staging.views.layout import PIXEL_MM, ROI_PX, View
from merit_staging.views.plane import Plane

_SIZE_PX = 560
_GAP_PX = 4
_LEFT_OUT = OUTLINES[2]
_SHARES = np.arange(256) / 100  # what each value of an overlay stands for


def draw(images: Images) -> dict[str, Image.Image]:
    """The slice, and, where there are any, the views, each overlay and what was left out."""
    scan, views = images.scan, images.views
    if views:
        index = views.location.central
    else:
        assert images.segmentation
        index = int(slice_areas(images.segmentation.labels, 1).argmax())
    window = Window.of(scan, images.segmentation)
    pixels = window.grey(scan.voxels[index])
    field_mm = max(np.multiply(pixels.shape, scan.spacing_mm[1:]))
    plane = Plane.around(scan, (pixels.shape[0] / 2, pixels.shape[1] / 2), field_mm / _SIZE_PX, _SIZE_PX)
    grey = _shown(pixels, plane, cubic=True)
    pictures = {"slice": _annotated(grey, plane, images, index)}
    if images.segmentation and images.segmentation.uncertainty is not None:
        percent = _shown(images.segmentation.uncertainty[index], plane)
        pictures["segmentation_uncertainty"] = _tinted(grey, percent, COOL, np.minimum(4 * _SHARES, 0.9))
    if views:
        pictures["views"] = _tiles(views.central_roi, views.layout)
        zoom = Plane.around(scan, views.location.centre, PIXEL_MM / 3, 3 * ROI_PX)
        close = _shown(pixels, zoom, cubic=True)
        for name, volume in images.view_overlays.items():  # 0 is outside what was mapped, and stays untinted
            colours = WARM if name == "evidence" else COOL
            pictures[name] = _tinted(close, _shown(volume[index], zoom), colours, 0.5 * (_SHARES > 0))
        if "evidence" in images.view_overlays and not scan.is_slice:
            pictures["coronal"] = _coronal(images, views, window)
        if views.lesions and views.lesions.found:
            worst = views.lesions.worst
            pictures["left_out"] = _shown(window.grey(scan.voxels[worst]), plane, cubic=True).convert("RGB")
            _outline(pictures["left_out"], views.lesions.found[worst], plane, _LEFT_OUT, 2)
            _sides(ImageDraw.Draw(pictures["left_out"]), _SIZE_PX / 2)
    return pictures


def thumbnail(picture: Image.Image, simulated: bool) -> Image.Image:
    small = picture.reduce(3)
    if simulated:
        _label(ImageDraw.Draw(small), np.array([small.width / 2, 14]), "simulated")
    return small


def _grey(pixels: np.ndarray) -> np.ndarray:
    return np.interp(pixels, np.percentile(pixels, [0.5, 99.8]), (0, 255)).astype(np.uint8)


def _shown(pixels: np.ndarray, plane: Plane, cubic: bool = False) -> Image.Image:
    return Image.fromarray(plane.sample_quickly(pixels, cubic))


def _outline(picture: Image.Image, mask: np.ndarray, plane: Plane, colour: str, width_px: int = 1) -> None:
    region = plane.sample_quickly(mask * np.uint8(255)) > 127
    picture.paste(colour, mask=Image.fromarray(region & ~ndimage.binary_erosion(region, iterations=width_px)))


def _coronal(images: Images, views: Views, window: Window) -> Image.Image:
    """Draw the evidence from the front, through the middle of the region read, and mark the slices that were read."""
    scan, row = images.scan, views.location.centre[0]
    spacing_mm, shape = np.array(scan.spacing_mm[::2]), np.array(scan.voxels.shape[::2])
    matrix = np.diag([-1, 1] / spacing_mm * shape[1] * spacing_mm[1] / _SIZE_PX)  # the head is up
    plane = Plane(matrix, (views.location.central, shape[1] / 2) - matrix @ np.full(2, _SIZE_PX / 2), _SIZE_PX)
    grey, evidence = window.grey(scan.voxels[:, row]), images.view_overlays["evidence"][:, row]
    picture = _tinted(_shown(grey, plane), _shown(evidence, plane), WARM, 0.5 * (_SHARES > 0))
    pen = ImageDraw.Draw(picture, "RGBA")
    for index in views.location.slices:
        y = (index - plane.offset[0]) / matrix[0, 0]
        pen.line([0, y, _SIZE_PX, y], "#ffffffb0")
    _sides(pen, 20)
    return picture


def _sides(pen: ImageDraw.ImageDraw, y: float) -> None:
    for side, x in (("R", 14), ("L", _SIZE_PX - 14)):
        _label(pen, np.array([x, y]), side)


def _tinted(grey: Image.Image, percent: Image.Image, stops: tuple[str, ...], opacity: np.ndarray) -> Image.Image:
    """`opacity` has an entry for each of `_SHARES`."""
    channels = np.transpose([ImageColor.getrgb(stop) for stop in stops])
    tables = [np.interp(_SHARES, np.linspace(0, 1, len(stops)), channel) for channel in channels]
    *colour, alpha = (percent.point(table.tolist()) for table in (*tables, 255 * opacity))
    return Image.composite(Image.merge("RGB", colour), grey.convert("RGB"), alpha)


def _annotated(grey: Image.Image, plane: Plane, images: Images, index: int) -> Image.Image:
    picture = grey.convert("RGB")
    if images.segmentation:
        for n in range(len(images.segmentation.structures)):
            _outline(picture, images.segmentation.labels[index] == n + 1, plane, OUTLINES[n % len(OUTLINES)])
    if images.views and images.views.lesions and index in images.views.lesions.found:
        _outline(picture, images.views.lesions.found[index], plane, _LEFT_OUT, 2)
    pen = ImageDraw.Draw(picture, "RGBA")
    if images.views:
        to_picture = np.linalg.inv(plane.matrix).T
        for number, view in enumerate(images.views.layout, 1):
            box = view.top, view.left, view.size_px
            corners = ((images.views.plane.corners(*box) - plane.offset) @ to_picture)[:, ::-1]
            local = view.scope == "local"
            pen.polygon(corners.ravel().tolist(), outline="#ffffff40" if local else "#ffffff", width=1 if local else 2)
            if local:
                _label(pen, corners.mean(0), str(number))
    _sides(pen, _SIZE_PX / 2)
    return picture


def _tiles(roi: np.ndarray, layout: Sequence[View]) -> Image.Image:
    """Draw the local views, exactly as the networks saw them."""
    local = [(number, view) for number, view in enumerate(layout, 1) if view.scope == "local"]
    across = math.ceil(math.sqrt(len(local) or 1))
    pitch_px, grey = (_SIZE_PX + _GAP_PX) // across, _grey(roi)
    sheet = Image.new("RGB", (_SIZE_PX, _SIZE_PX), "white")
    pen = ImageDraw.Draw(sheet)
    for n, (number, view) in enumerate(local):
        corner = n % across * pitch_px, n // across * pitch_px
        tile = Image.fromarray(view.crop(grey)).resize((pitch_px - _GAP_PX,) * 2, Image.Resampling.BICUBIC)
        sheet.paste(tile, corner)
        _label(pen, np.add(corner, 15), str(number))
    return sheet


def _label(pen: ImageDraw.ImageDraw, place: np.ndarray, text: str) -> None:
    font = ImageFont.load_default(19)
    pen.text(place.tolist(), text, "white", font, anchor="mm", stroke_width=2, stroke_fill="black")
