"""The measurements' keys, and how to show them."""

LIVER_SPLEEN_VOLUME = "liver_spleen_volume_ratio"
SIGNAL_RATIO = "liver_spleen_signal_ratio"
HETEROGENEITY = "liver_heterogeneity"
NODULARITY = "liver_surface_nodularity_mm"
ENHANCEMENT = "relative_liver_enhancement"
SPLEEN_LENGTH, SPLEEN_HEIGHT = "spleen_length_mm", "spleen_craniocaudal_length_mm"
LSVR = "lsvr"
FIB4, APRI = "fib4", "apri"
OF_SIGNAL = SIGNAL_RATIO, HETEROGENEITY, NODULARITY, ENHANCEMENT  # unlike sizes, these depend on the sequence

_FIXED = {
    LIVER_SPLEEN_VOLUME: ("Liver-to-spleen volume ratio", "", 2),
    SIGNAL_RATIO: ("Liver-to-spleen signal ratio", "", 2),
    HETEROGENEITY: ("Liver heterogeneity", "", 3),
    NODULARITY: ("Liver surface nodularity", "mm", 2),
    ENHANCEMENT: ("Relative liver enhancement", "", 2),
    SPLEEN_LENGTH: ("Spleen length, pole to pole", "mm", 0),
    SPLEEN_HEIGHT: ("Spleen length, craniocaudal", "mm", 0),
    LSVR: ("Liver segmental volume ratio (LSVR)", "", 2),
    FIB4: ("FIB-4", "", 2),
    APRI: ("APRI", "", 2),
}
OF_A_SCAN = tuple(key for key in _FIXED if key not in (FIB4, APRI))  # beside each structure's size


def is_of_a_scan(key: str) -> bool:
    return key in OF_A_SCAN or key.endswith(("_volume_ml", "_area_mm2"))


def size_key(structure: str, area: bool = False) -> str:
    return f"{structure}_area_mm2" if area else f"{structure}_volume_ml"


def ratio_key(numerator: tuple[str, ...], denominator: tuple[str, ...]) -> str:
    return f"{'+'.join(numerator)}/{'+'.join(denominator)}_ratio"


def describe(key: str) -> tuple[str, str, int]:
    """A key's label, its unit and the decimals worth showing."""
    if key in _FIXED:
        return _FIXED[key]
    for suffix, noun, unit, decimals in ("_volume_ml", "volume", "mL", 2), ("_area_mm2", "area", "mm²", 1):
        if key.endswith(suffix):
            name = key.removesuffix(suffix).replace("_", " ")
            return (
                f"{name[:1].upper()}{name[1:]} {noun}",
                unit,
                0 if name in ("liver", "spleen") or name.startswith("liver segment") else decimals,
            )
    sides = key.removesuffix("_ratio").replace("_", " ").split("/")
    return "Ratio " + " / ".join(f"({side.replace('+', ' + ')})" if "+" in side else side for side in sides), "", 3
