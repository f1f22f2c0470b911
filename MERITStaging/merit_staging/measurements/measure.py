"""Every measurement of one scan, with error bars from the spread of the sampled masks (Jeon et al., 2022)."""

from collections.abc import Sequence

import numpy as np

from merit_staging.core.records import Flag, Measurement
from merit_staging.core.threads import together
from merit_staging.data.measurements import SPLEEN_HEIGHT, SPLEEN_LENGTH, size_key
from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.liver import appearance
from merit_staging.measurements.sizes import Ratio, Values, parse_ratios, sizes

Z_90 = 1.645
_UNFITTED = (1.0, 0.0)
_WIDTHS_OF = dict.fromkeys([SPLEEN_LENGTH, SPLEEN_HEIGHT], size_key("spleen"))  # unless they have their own


def take_measurements(
    scan: Scan, segmentation: Segmentation, ratios: Sequence[tuple[str, str]] = ()
) -> tuple[dict[str, Measurement | None], list[Flag]]:
    """The measurements by key, None where one cannot be taken, and flags that say why."""
    parsed = parse_ratios(ratios, (*segmentation.structures, *segmentation.further))
    values, flags = _measure(scan, segmentation, parsed)
    shares = {key for key, (part, whole) in parsed.items() if set(part) <= set(whole)}
    measurements: dict[str, Measurement | None] = {}
    for key, taken in values.items():
        fitted = segmentation.interval_widths
        widths = fitted.get(key) or fitted.get(_WIDTHS_OF.get(key, key), _UNFITTED)
        if key in parsed and key not in segmentation.interval_widths and taken is not None:
            widths = _ratio_widths(parsed[key], values, segmentation, scan.is_slice)
        count = 1 if segmentation.drawn and "spleen" not in key else None  # only the spleen is sampled
        measurements[key] = (
            None if taken is None else summarise(taken[:count], *widths, 1.0 if key in shares else np.inf)
        )
    return measurements, flags


def sample_values(scan: Scan, segmentation: Segmentation, ratios: Sequence[tuple[str, str]] = ()) -> Values:
    """Each measurement on the consensus and then on every sample; NaN for a sample on which it cannot be taken."""
    return _measure(scan, segmentation, parse_ratios(ratios, segmentation.structures))[0]


def summarise(values: np.ndarray, scale: float = 1.0, floor: float = 0.0, largest: float = np.inf) -> Measurement:
    """The consensus's value with a 90% interval, kept within 0..`largest`.

    Samples tend to agree more than they should: `scale` widens their SD, and `floor` adds the error that all share.
    """
    value, samples = float(values[0]), values[1:][np.isfinite(values[1:])]
    if len(samples) < 2:
        return Measurement(value=value)
    sd = float(np.hypot(scale * samples.std(ddof=1), floor * value))
    return Measurement(
        value=value,
        sd=sd,
        low=max(value - Z_90 * sd, 0.0),
        high=min(value + Z_90 * sd, largest),
        samples=[each if np.isfinite(each) else None for each in values[1:].tolist()],
    )


def _ratio_widths(ratio: Ratio, values: Values, segmentation: Segmentation, area: bool) -> tuple[float, float]:
    """Widths for a ratio that the segmenter has none for, from those of its parts.

    The parts' floors are propagated to first order, as independent errors.
    """
    keys = {name: size_key(name, area) for side in ratio for name in side}
    size = {name: 0.0 if (taken := values[key]) is None else float(taken[0]) for name, key in keys.items()}
    scales, floors = np.transpose([segmentation.interval_widths.get(key, _UNFITTED) for key in keys.values()])
    above, below = (np.array([size[name] * (name in side) for name in keys]) for side in ratio)
    pull = above / (above.sum() or 1) - below / (below.sum() or 1)
    return float(scales.max()), float(np.linalg.norm(pull * floors))


def _measure(scan: Scan, segmentation: Segmentation, ratios: dict[str, Ratio]) -> tuple[Values, list[Flag]]:
    if "liver" not in segmentation.structures:
        return sizes(scan, segmentation, ratios)
    (values, flags), (more_values, more_flags) = together(
        lambda: sizes(scan, segmentation, ratios), lambda: appearance(scan, segmentation)
    )
    return values | more_values, flags + more_flags
