"""Tissues, and how bright each may be in each kind of scan. The ranges are wide guesses, not measurements."""

from enum import IntEnum

import numpy as np

Tissue = IntEnum(
    "Tissue",
    "AIR LIVER SPLEEN KIDNEY MEDULLA GALLBLADDER GUT_WALL STOMACH BOWEL ARTERY VEIN PANCREAS MUSCLE FAT SKIN MARROW "
    "CORTEX LUNG HEART FLUID LIVER_VESSEL LESION_A LESION_B LESION_C TUMOUR",
    start=0,
)
REGIONS = 32  # values from here up are regions of unknown tissue
LESIONS = (Tissue.LESION_A, Tissue.LESION_B, Tissue.LESION_C)
# +1 in the liver and -1 in the spleen, so that one interpolation carries both masks.
ORGAN_SIGN = np.zeros(256, np.float32)
ORGAN_SIGN[[Tissue.LIVER, Tissue.LIVER_VESSEL, Tissue.TUMOUR, *LESIONS]] = 1
ORGAN_SIGN[Tissue.SPLEEN] = -1

CONTRASTS = ("hepatobiliary", "enhanced", "t1", "t2", "ct")
_PERCENT = {
    Tissue.LIVER: ((60, 100), (45, 80), (35, 65), (15, 40), (50, 75)),
    Tissue.SPLEEN: ((30, 65), (45, 95), (22, 45), (45, 95), (50, 80)),
    Tissue.KIDNEY: ((40, 90), (70, 120), (25, 48), (55, 95), (50, 95)),
    Tissue.MEDULLA: ((35, 90), (35, 110), (15, 38), (60, 100), (45, 85)),
    Tissue.GALLBLADDER: ((10, 130), (8, 45), (8, 55), (70, 130), (35, 48)),
    Tissue.GUT_WALL: ((28, 60), (35, 80), (22, 48), (20, 50), (45, 68)),
    Tissue.STOMACH: ((3, 60), (3, 50), (3, 50), (3, 120), (0, 65)),
    Tissue.BOWEL: ((3, 70), (3, 55), (3, 55), (3, 100), (0, 75)),
    Tissue.ARTERY: ((30, 65), (70, 130), (8, 45), (2, 35), (55, 100)),
    Tissue.VEIN: ((28, 60), (55, 110), (8, 38), (2, 70), (55, 90)),
    Tissue.PANCREAS: ((38, 70), (45, 85), (35, 62), (20, 45), (48, 70)),
    Tissue.MUSCLE: ((22, 48), (22, 45), (22, 42), (8, 25), (45, 58)),
    Tissue.FAT: ((5, 25), (5, 25), (70, 110), (4, 25), (8, 22)),
    Tissue.SKIN: ((20, 50), (25, 60), (30, 70), (10, 35), (30, 50)),
    Tissue.MARROW: ((12, 38), (12, 40), (25, 65), (10, 35), (70, 100)),
    Tissue.CORTEX: ((3, 15), (3, 15), (3, 20), (2, 10), (90, 100)),
    Tissue.LUNG: ((1, 8), (1, 10), (1, 7), (1, 8), (0, 1)),
    Tissue.HEART: ((30, 60), (40, 75), (22, 48), (10, 35), (50, 70)),
    Tissue.FLUID: ((6, 28), (6, 28), (8, 25), (75, 130), (38, 46)),
    Tissue.LIVER_VESSEL: ((25, 60), (65, 115), (12, 40), (5, 100), (60, 90)),
}
_RANGES = np.array(list(_PERCENT.values())) / 100
_NEIGHBOURS = (Tissue.GALLBLADDER, Tissue.GUT_WALL, Tissue.STOMACH, Tissue.HEART)


def random_signals(rng: np.random.Generator, contrast: str) -> np.ndarray:
    """A signal for each value of a tissue map. Opposed-phase fat is negative, so that it cancels water at edges."""
    signals = np.zeros(256, np.float32)
    if contrast == "random":
        signals[list(_PERCENT)] = rng.uniform(0.05, 1, len(_PERCENT))
        signals[Tissue.LUNG] *= 0.1
    else:
        signals[list(_PERCENT)] = rng.uniform(*_RANGES[:, CONTRASTS.index(contrast)].T)
    if contrast == "t2" and rng.random() < 0.35:
        signals[Tissue.FAT] = rng.uniform(0.5, 1)
    if contrast == "t1" and rng.random() < 0.2:
        signals[Tissue.FAT] = rng.uniform(0.05, 0.25)
    elif contrast == "t1" and rng.random() < 0.35:
        signals[Tissue.FAT] *= -1
        signals[[Tissue.LIVER, Tissue.MARROW]] *= rng.uniform(0.55, 1)
    for lesion in LESIONS:
        signals[lesion] = signals[Tissue.LIVER] * (rng.uniform(0.25, 1.7) if rng.random() < 0.3 else 1)
    signals[Tissue.TUMOUR] = signals[Tissue.LIVER] * rng.uniform(*((1, 2.2) if contrast == "t2" else (0.35, 1.3)))
    for neighbour in _NEIGHBOURS:  # as bright as the liver, so that only shape and texture part them
        if rng.random() < 0.12:
            signals[neighbour] = signals[Tissue.LIVER] * rng.uniform(0.8, 1.2)
    soft = signals[rng.choice([Tissue.MUSCLE, Tissue.GUT_WALL, Tissue.BOWEL], 256 - REGIONS)]
    fatty = rng.random(256 - REGIONS) < rng.uniform(0.3, 0.9)
    signals[REGIONS:] = np.where(fatty, signals[Tissue.FAT], soft) * rng.uniform(0.85, 1.15, 256 - REGIONS)
    return signals
