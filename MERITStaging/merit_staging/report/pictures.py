"""A report's pictures, in radiological orientation. Pillow draws them: matplotlib alone would double a run's time."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from merit_staging.report.colours import COOL, OUTLINES, WARM
from merit_staging.report.images import Images
from merit_staging.views.layout import BOXES, LOCAL_BOXES, PIXEL_MM, ROI_PX, windows
from merit_staging.views.locate import slice_areas
from merit_staging.views.plane import Plane

_SIZE_PX = 560
_TILE_PX = 184


def draw(images: Images) -> dict[str, Image.Image]:
    """The slice, and, where there are any, the views and each overlay."""
    scan, views = images.scan, images.views
    if views:
        index = views.location.central
    else:
        assert images.segmentation
        index = int(slice_areas(images.segmentation.labels, 1).argmax())
    pixels = scan.voxels[index]
    field_mm = max(np.multiply(pixels.shape, scan.spacing_mm[1:]))
    plane = Plane.around(scan, (pixels.shape[0] / 2, pixels.shape[1] / 2), field_mm / _SIZE_PX, _SIZE_PX)
    window = np.percentile(pixels, [0.5, 99.8])
    grey = _grey(plane.sample(pixels), window)
    pictures = {"slice": _annotated(grey, plane, images, index)}
    if views:
        pictures["views"] = _tiles(views.central_roi)
    for name, volume in images.overlays.items():
        if name == "segmentation_uncertainty":
            values = plane.sample(volume[index].astype(np.float32)) / 100
            pictures[name] = _tinted(grey, values, COOL, np.clip(4 * values, 0, 0.9))
        elif views:
            zoom = Plane.around(scan, views.location.centre, PIXEL_MM / 3, 3 * ROI_PX)
            values = zoom.sample(volume[index].astype(np.float32)) / 100
            opacity = np.full_like(values, 0.5)
            colours = WARM if name == "evidence" else COOL
            pictures[name] = _tinted(_grey(zoom.sample(pixels), window), values, colours, opacity)
    return pictures


def thumbnail(picture: Image.Image, simulated: bool) -> Image.Image:
    small = picture.reduce(3)
    if simulated:
        _label(ImageDraw.Draw(small), np.array([small.width / 2, 14]), "simulated")
    return small


def _grey(pixels: np.ndarray, window: np.ndarray) -> np.ndarray:
    """[row, column, 3], 0..255."""
    return np.repeat(np.interp(pixels, window, (0, 255))[..., None], 3, -1)


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


def _tinted(grey: np.ndarray, values: np.ndarray, stops: tuple[str, ...], opacity: np.ndarray) -> Image.Image:
    channels = np.transpose([_rgb(stop) for stop in stops])
    colours = np.stack([np.interp(values, np.linspace(0, 1, len(stops)), channel) for channel in channels], -1)
    return Image.fromarray((grey + (colours - grey) * opacity[..., None]).astype(np.uint8))


def _annotated(grey: np.ndarray, plane: Plane, images: Images, index: int) -> Image.Image:
    canvas = grey.astype(np.uint8)
    if images.segmentation:
        for n in range(len(images.segmentation.structures)):
            organ = plane.sample_mask(images.segmentation.labels[index] == n + 1)
            canvas[organ & ~ndimage.binary_erosion(organ)] = _rgb(OUTLINES[n % len(OUTLINES)])
    picture = Image.fromarray(canvas)
    pen = ImageDraw.Draw(picture, "RGBA")
    if images.views:
        to_picture = np.linalg.inv(plane.matrix).T
        for number, box in enumerate(BOXES, 1):
            corners = ((images.views.plane.corners(*box) - plane.offset) @ to_picture)[:, ::-1]
            local = number <= len(LOCAL_BOXES)
            pen.polygon(corners.ravel().tolist(), outline="#ffffff40" if local else "#ffffff", width=1 if local else 2)
            if local:
                _label(pen, corners.mean(0), str(number))
    for side, x in (("R", 14), ("L", _SIZE_PX - 14)):
        _label(pen, np.array([x, _SIZE_PX / 2]), side)
    return picture


def _tiles(roi: np.ndarray) -> Image.Image:
    """The nine local views, exactly as the networks saw them."""
    sheet = Image.new("RGB", (3 * _TILE_PX + 8, 3 * _TILE_PX + 8), "white")
    pen, window = ImageDraw.Draw(sheet), np.percentile(roi, [0.5, 99.8])
    for n, view in enumerate(windows(roi)):
        corner = (n % 3 * (_TILE_PX + 4), n // 3 * (_TILE_PX + 4))
        tile = Image.fromarray(_grey(view, window).astype(np.uint8))
        sheet.paste(tile.resize((_TILE_PX, _TILE_PX), Image.Resampling.BICUBIC), corner)
        _label(pen, np.add(corner, 15), str(n + 1))
    return sheet


def _label(pen: ImageDraw.ImageDraw, place: np.ndarray, text: str) -> None:
    font = ImageFont.load_default(19)
    pen.text(place.tolist(), text, "white", font, anchor="mm", stroke_width=2, stroke_fill="black")
