import numpy as np
import pytest
from measurements.phantoms import scan_of
from scipy.spatial.transform import Rotation

from merit_staging.data.measurements import SPLEEN_HEIGHT, SPLEEN_LENGTH
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.spleen import spleen_lengths


@pytest.mark.parametrize("seed", range(6))
def test_an_ellipsoid_has_its_lengths_however_it_lies_and_a_speck_adds_none(seed):
    spacing_mm, radii_mm = np.array([(3, 1.5, 1.5), (7, 1.2, 1.6)][seed % 2]), np.array([60, 35, 20])
    turn, shape = Rotation.random(random_state=seed).as_matrix(), (150 / spacing_mm).astype(int)
    points_mm = np.moveaxis(np.indices(shape), 0, -1) * spacing_mm - 74.3
    labels = 2 * (np.linalg.norm(points_mm @ turn / radii_mm, axis=-1) < 1).astype(np.uint8)
    labels[0, 0, 0] = 2
    lengths = spleen_lengths(scan_of(labels, spacing_mm), Segmentation(labels))
    assert lengths[SPLEEN_LENGTH] == pytest.approx([120], abs=3)
    assert lengths[SPLEEN_HEIGHT] == pytest.approx([2 * np.linalg.norm(turn[0] * radii_mm)], abs=spacing_mm[0])
