"""Colours that read alike to the colour-blind and in grey print."""

# Stops along inferno and viridis, which rise steadily in lightness.
WARM = ("#000004", "#57106e", "#bc3754", "#f98e09", "#fcffa4")
COOL = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
OUTLINES = ("#f0a030", "#56b4e9", "#cc79a7", "#009e73")
