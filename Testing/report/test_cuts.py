"""The report's pictures of the whole volume."""

import numpy as np
import pytest
import SimpleITK as sitk
from measurements.phantoms import scan_of
from read.samples import abdomen, image_of

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.report.cuts import MOST_SLICES, Window, cuts

VOXELS, LABELS = abdomen()


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "SLA"])
def test_cuts_are_upright_in_proportion_and_numbered_as_in_the_file(orientation):
    voxels = VOXELS.copy()
    voxels[10, 9:14, 14:19] = 5000  # high up, in front, on the right
    scan = Scan.of(sitk.DICOMOrient(image_of(voxels), orientation))
    labels = LABELS * (np.indices(LABELS.shape)[0] < 8).astype(np.uint8)
    drawn = dict(cuts(scan, Segmentation(labels)))
    axial = [name for name in drawn if name.startswith("axial") and not name.endswith("outlines")]
    assert axial == [f"axial-{n}" for n in range(12)][:: 1 if "I" in orientation else -1]
    picture = np.asarray(drawn[axial[1]])
    assert (np.argwhere(picture == 255).mean(0) / picture.shape < 0.3).all()
    assert picture.shape[1] / picture.shape[0] == pytest.approx(76 * 4 / (50 * 5), rel=0.03)
    assert [f"{name}-outlines" in drawn for name in axial] == labels.any(axis=(1, 2))[::-1].tolist()
    coronal = np.asarray(drawn[[name for name in drawn if name.startswith("coronal")][3]])
    liver, spleen = (np.argwhere(coronal == label) for label in (1, 2))
    # The liver's slices 2 to 7 of 12, seen with the head up.
    assert np.percentile(liver[:, 0], [0, 100]) / len(coronal) == pytest.approx([4 / 12, 10 / 12], abs=0.03)
    assert not len(spleen) or liver[:, 1].max() < spleen[:, 1].min()


def test_a_long_scan_is_shown_around_its_organs():
    scan = scan_of(np.pad(VOXELS.repeat(8, 0), [(200, 200), (0, 0), (0, 0)]), (1, 5, 4))
    labels = np.pad(LABELS.repeat(8, 0), [(200, 200), (0, 0), (0, 0)])
    shown = [
        int(name[6:]) for name, _ in cuts(scan, Segmentation(labels)) if name[:6] == "axial-" and name[6:].isdigit()
    ]
    assert 60 < len(shown) <= MOST_SLICES and 170 < min(shown) < 216 and 288 < max(shown) < 330


@pytest.mark.parametrize(("liver", "spleen", "air"), [(900, 400, 0), (900, 400, -1024), (150, 400, 0)])
def test_the_window_leaves_a_bright_or_dark_liver_its_texture(liver, spleen, air):
    voxels = np.choose(LABELS, [np.where(VOXELS > 100, 400, air), liver, spleen]) * np.random.default_rng(0).normal(
        1, 0.04, LABELS.shape
    )
    grey = Window.of(scan_of(voxels, (8, 5, 4)), Segmentation(LABELS)).grey(voxels)
    assert 70 < grey[LABELS == 1].mean() < 190 and grey[LABELS == 1].max() < 230 and grey[LABELS == 1].std() > 3
    assert np.median(grey[LABELS == 2]) < 240
