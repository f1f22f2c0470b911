import numpy as np
import pytest
from scipy import ndimage

from merit_staging.data.separable import blur_slices


@pytest.mark.parametrize("seed", range(8))
def test_the_blur_is_scipys(seed):
    rng = np.random.default_rng(seed)
    stack, sigma_px = rng.random(rng.integers(1, (4, 70, 70))), rng.uniform(0.3, 12, 2)
    expected = ndimage.gaussian_filter(stack, [0, *sigma_px], mode="constant", truncate=3)
    assert blur_slices(stack, sigma_px, truncate=3) == pytest.approx(expected, abs=1e-5)
