"""Colours that read alike to the colour-blind and in grey print."""

# Stops along inferno and viridis, which rise steadily in lightness.
WARM = ("#000004", "#57106e", "#bc3754", "#f98e09", "#fcffa4")
COOL = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
OUTLINES = ("#f0a030", "#56b4e9", "#cc79a7", "#009e73")
FURTHER = 3  # which of these outlines all of a user's further structures
_CLASSES = ("#92c5de", "#4393c3", "#2166ac", "#fdb863", "#e08214", "#b35806", "#7f3b08")


def class_colours(count: int) -> list[str]:
    """Colour a model's classes, from cool for the lowest to warm for the highest."""
    return [_CLASSES[round(n * (len(_CLASSES) - 1) / (count - 1))] for n in range(count)]
