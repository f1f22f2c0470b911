"""Check that the body, the liver and the spleen have a human size, side and shape, whoever made the masks.

Cheap signs come first. Only where they raise suspicion is the `Scout` asked, so an ordinary scan runs no extra network.
"""

from dataclasses import dataclass, field

import numpy as np

from merit_staging.core.records import Flag
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import NOT_SPLEEN, PIXEL_SIZE_LOST, Segmentation
from merit_staging.segment.scout import SURE_CONFIDENCE, USUAL_DISTANCE, Scout
from merit_staging.segment.shape import AS_GIVEN, BodyOutline, Reorientation, Shape, lies_as_spleen, strides_of

BODY_MM = (50, 90, 750)  # least depth and width, which are under a newborn's, and greatest width with the arms
LIVER_ML = (200, 6000)
LIVER_MOST_MM = (280, 320, 350)  # z, y, x; the largest of 122 measure 250, 231 and 280
LIVER_ASPECT = (0.4, 1.45)  # height over the geometric mean of depth and width; those 122 have 0.42 to 1.29
_ADULT_BREADTH_MM, _ADULT_HEIGHT_MM, _FLAT = 130, 85, 0.52  # none of those is so broad, and both lower and flatter
_HEAVY_ML, _HEAVY_MOST_MM = 4200, (230, 240, 290)  # against a doubled voxel size; the heaviest of those has 3926 mL
_SMALL_LIVER_ML = 800
_LEAST_FILL = 17  # volume over the product of the SDs: 47 for an ellipsoid, 21 to 37 for livers
_ABRUPT_END = 0.3  # of the largest cross-section
_MOST_GAPS = 0.15  # of the volume
_REGION_CM2 = 40  # regions drawn for staging are smaller in cross-section, and livers larger
_KIDNEY_BELOW_DOME = 0.25  # of the liver's height; the training people's left kidneys all start lower than this
_ON_ORGAN, _OFF_SPLEEN, _WHOLE = 0.5, 0.15, 0.65  # shares of overlap with the scout's organs
_SURE_SPLEEN = 0.45  # a network's confidence; the training people's spleens have more
_CHECK_HEADER = "Check the voxel size and the order of the axes in the scan's header."


@dataclass
class Findings:
    """`unmeasured` structures get no size. `turn` puts the scan right, where it does not lie as its header says."""

    flags: list[Flag] = field(default_factory=list)
    unmeasured: set[str] = field(default_factory=set)
    turn: Reorientation | None = None

    def review(self, code: str, message: str) -> "Findings":
        self.flags.append(Flag(code=code, message=message, review=True))
        return self

    def leave_out(self, structure: str, code: str, message: str) -> None:
        self.flags.append(Flag(code=code, message=message))
        self.unmeasured.add(structure)


def examine_scan(scan: Scan) -> Findings:
    """Look for a fault of the header, in a scan where no liver was found."""
    body = BodyOutline.of(scan)
    return _body_fault(scan, body.shape) or _turned(None if scan.is_slice else Scout(scan, body).better_orientation())


def examine(scan: Scan, segmentation: Segmentation) -> Findings:
    """Check a segmentation that has a liver among its structures."""
    body = BodyOutline.of(scan)
    if fault := _body_fault(scan, body.shape):
        return fault
    labels, label = segmentation.labels, segmentation.label("liver")
    liver = Shape.of(labels, label, scan.spacing_mm)
    if scan.is_slice:
        return _examine_slice(scan, body.shape, liver)
    areas = [_cross_sections_cm2(labels, label, axis, scan.spacing_mm) for axis in range(3)]
    if not areas[0].any():
        return Findings()
    if any(map(_has_gaps, areas)):
        if segmentation.confidence and (turn := Scout(scan, body).better_orientation()):  # why a network leaves gaps
            return _turned(turn)
        return Findings().review("mask_gaps", "The liver's mask skips slices. Fill in those between the drawn ones.")
    spleen = None
    if "spleen" in segmentation.structures:
        spleen = Shape.of(labels, segmentation.label("spleen"), scan.spacing_mm)
    found, scout, drawn = Findings(), Scout(scan, body), np.flatnonzero(areas[0])
    abrupt = [end for end in drawn[[0, -1]] if areas[0][end] > _ABRUPT_END * areas[0].max()]
    stops_short = any(0 < end < len(labels) - 1 for end in abrupt)

    if stops_short or body.long_axis != 0 or not _is_usual(liver, spleen, segmentation):
        if turn := scout.better_orientation(liver.likeliest_turn if liver else AS_GIVEN):
            return _turned(turn)
        if scout.as_given.finds_liver:
            inside, covered = scout.overlap(labels == label, 0)
            if inside < _ON_ORGAN and covered < _ON_ORGAN:
                message = f"Only {inside:.0%} of the liver's mask lies on the liver: it seems to mark another organ."
                return found.review("mask_not_liver", message)
            if covered < _WHOLE:
                message = f"The mask covers about {covered:.0%} of the liver, so no volume or ratio of it is given."
                found.leave_out("liver", "liver_partial", message)
        elif liver and not abrupt and _is_mirror_image(liver):
            return _turned(liver.likeliest_turn)
    sure = segmentation.confidence.get("spleen", 0) > _SURE_SPLEEN
    doubted = liver and spleen and not sure and _may_be_kidney(spleen, liver) and scout.as_given.finds_liver
    if doubted and scout.overlap(labels == segmentation.label("spleen"), 1)[0] < _OFF_SPLEEN:
        message = "What the mask calls the spleen does not lie where the spleen does, so it is not measured."
        found.leave_out("spleen", NOT_SPLEEN, message)
    if "liver" not in found.unmeasured and (cause := _size_fault(liver, whole=not abrupt)):
        found.review("liver_size", f"{cause}. {_CHECK_HEADER} Check too that the mask marks the liver.")
    return found


def _body_fault(scan: Scan, body: Shape) -> Findings | None:
    if scan.grid.is_default and not scan.is_slice:
        message = (
            "The scan has voxels of exactly 1 mm at the origin, as an image has whose header was lost. "
            "Give it its true voxel size, position and orientation or, if 1 mm is true, any other origin."
        )
        return Findings().review("header_lost", message)
    sides_mm = body.extent_mm[1:] if body else np.multiply(scan.voxels.shape, scan.spacing_mm)[1:]
    if BODY_MM[0] <= sides_mm.min() and BODY_MM[1] <= sides_mm.max() <= BODY_MM[2]:
        return None
    cause = f"The body measures {sides_mm[1]:.0f} x {sides_mm[0]:.0f} mm across, which is no human size."
    if scan.grid.is_default:  # a slice that was once a picture: it has no sizes, but its signal can still be read
        message = f"{cause} The slice's pixel size was lost, so no areas or lengths are given."
        return Findings([Flag(code=PIXEL_SIZE_LOST, message=message)], {"liver", "spleen"})
    return Findings().review("body_size", f"{cause} {_CHECK_HEADER}")


def _turned(turn: Reorientation | None) -> Findings:
    if turn is None:
        return Findings()
    if turn == Reorientation(flipped=(2,)):
        message = (
            "The liver lies on the patient's left: either this is situs inversus, or the scan is mirrored left to "
            "right. Check which, and correct the header if it is wrong."
        )
        return Findings(turn=turn).review("liver_on_left", message)
    names = ("head to foot", "front to back", "left to right")
    how = "its axes are swapped"
    if turn.axes == AS_GIVEN.axes:
        how = f"it is mirrored {' and '.join(names[axis] for axis in turn.flipped)}"
    message = f"The body does not lie as the scan's header says: {how}. Correct the header's orientation."
    return Findings(turn=turn).review("orientation_wrong", message)


def _examine_slice(scan: Scan, body: Shape, liver: Shape) -> Findings:
    """One slice shows little of a shape, but a large cross-section of the liver is never mostly on the left."""
    area_cm2 = liver.volume_ml * 10 / scan.spacing_mm[0]
    if body and area_cm2 > 2 * _REGION_CM2 and liver.centre_mm[2] > body.bounds_mm[0, 2] + 0.6 * body.extent_mm[2]:
        return _turned(Reorientation(flipped=(2,)))
    return Findings()


def _cross_sections_cm2(labels: np.ndarray, label: int, axis: int, spacing_mm: tuple[float, ...]) -> np.ndarray:
    strides, across = list(strides_of(spacing_mm)), tuple({0, 1, 2} - {axis})
    strides[axis] = slice(None)
    pixel_cm2 = np.prod([spacing_mm[other] * strides[other].step for other in across]) / 100
    return np.count_nonzero(labels[tuple(strides)] == label, axis=across) * pixel_cm2


def _has_gaps(areas_cm2: np.ndarray) -> bool:
    """A liver's cross-section rises and falls once; a dip is what the slices on either side would fill."""
    filled = np.minimum(np.maximum.accumulate(areas_cm2), np.maximum.accumulate(areas_cm2[::-1])[::-1])
    skipped = (areas_cm2 == 0) & (filled > _ABRUPT_END * areas_cm2.max())
    return bool(areas_cm2.max() > _REGION_CM2 and (skipped.any() or filled.sum() > (1 + _MOST_GAPS) * areas_cm2.sum()))


def _is_usual(liver: Shape, spleen: Shape | None, segmentation: Segmentation) -> bool:
    if liver.volume_ml < _SMALL_LIVER_ML or 1000 * liver.volume_ml < _LEAST_FILL * liver.sd_mm.prod():
        return False
    if liver.liver_distance() > USUAL_DISTANCE or liver.likeliest_turn != AS_GIVEN:
        return False
    if not segmentation.confidence:
        return not spleen or lies_as_spleen(spleen, liver)
    # A network can make a mirrored body's organs look usual, but is then unsure of them or finds no spleen.
    return segmentation.confidence["liver"] > SURE_CONFIDENCE and (spleen is None or lies_as_spleen(spleen, liver))


def _is_mirror_image(liver: Shape) -> bool:
    """By shape alone, for scans in which the scout finds nothing: further from a liver than any of the 122."""
    return liver.volume_ml > _SMALL_LIVER_ML and liver.liver_distance() > 45 > 3 * liver.liver_distance(
        liver.likeliest_turn
    )


def _may_be_kidney(spleen: Shape, liver: Shape) -> bool:
    below_dome_mm = liver.bounds_mm[1, 0] - spleen.bounds_mm[1, 0]
    return not lies_as_spleen(spleen, liver) or below_dome_mm > _KIDNEY_BELOW_DOME * liver.extent_mm[0]


def _size_fault(liver: Shape, whole: bool) -> str | None:
    """The lower limits hold only for a `whole` liver."""
    if liver.volume_ml > LIVER_ML[1] or (whole and liver.volume_ml < LIVER_ML[0]):
        return f"The liver measures {liver.volume_ml:.0f} mL, outside the plausible {LIVER_ML[0]} to {LIVER_ML[1]} mL"
    if not liver:
        return None
    height, depth, width = liver.extent_mm
    breadth = max(np.sqrt(depth * width), 1)
    aspect = height / breadth
    flat = aspect < (_FLAT if breadth > _ADULT_BREADTH_MM and height < _ADULT_HEIGHT_MM else LIVER_ASPECT[0])
    most_mm = _HEAVY_MOST_MM if liver.volume_ml > _HEAVY_ML else LIVER_MOST_MM
    if (liver.extent_mm > most_mm).any() or aspect > LIVER_ASPECT[1] or (whole and flat):
        return f"The liver is {width:.0f} mm wide, {depth:.0f} mm deep and {height:.0f} mm high, as hardly any is"
    return None
