"""Values from the literature that a patient's are drawn over. They give no stage."""

from dataclasses import dataclass

from merit_staging.data.measurements import APRI, FIB4, LSVR, size_key


@dataclass(frozen=True)
class Band:
    """A stage's mean, less and plus one SD; or the range beyond a cut-off, which has no mean and may have no end."""

    name: str
    text: str
    low: float
    high: float | None
    mean: float | None = None


@dataclass(frozen=True)
class Published:
    """`reach` is where the axis ends, unless the patient lies beyond it."""

    bands: tuple[Band, ...]
    reach: float
    source: str
    limits: str


def _by_stage(*values: tuple[float, float]) -> tuple[Band, ...]:
    return tuple(
        Band(f"F{stage}, n = {people}", f"{mean:g} ± {sd:g}", mean - sd, mean + sd, mean)
        for stage, (people, (mean, sd)) in enumerate(zip((374, 48, 40, 65, 97), values, strict=True))
    )


_PICKHARDT = "Mean ± SD by METAVIR stage: Pickhardt et al., Eur Radiol 27:3060 (2017), doi:10.1007/s00330-016-4648-0."
_ON_CT = "Measured on CT, in another population, and the stages overlap widely."
_BLOOD = (
    "Cut-offs from another population; there are no values by stage. AST and platelets change for other reasons too."
)
PUBLISHED = {
    size_key("spleen"): Published(
        _by_stage((215.1, 88.5), (294.8, 153.4), (291.6, 197.1), (509.6, 402.6), (790.7, 450.3)),
        1300,
        _PICKHARDT,
        f"{_ON_CT} A spleen can be large for other reasons, such as a blood disorder, an infection or a blocked vein.",
    ),
    LSVR: Published(
        _by_stage((0.26, 0.06), (0.25, 0.08), (0.331, 0.12), (0.39, 0.15), (0.56, 0.30)),
        0.9,
        _PICKHARDT,
        f"{_ON_CT} It depends on how the segments were drawn, and surgery or a tumour changes it.",
    ),
    FIB4: Published(
        (
            Band("Low", "under 1.45", 0, 1.45),
            Band("High", "over 3.25", 3.25, None),
            Band("Low, fatty liver", "under 1.30", 0, 1.30),
            Band("High, fatty liver", "over 2.67", 2.67, None),
        ),
        5,
        "Sterling et al. (2006), and the cut-offs used in fatty liver disease.",
        f"{_BLOOD} The score rises with age.",
    ),
    APRI: Published(
        (Band("Low", "0.5 or less", 0, 0.5), Band("High", "over 1.5", 1.5, None)), 2.5, "Wai et al. (2003).", _BLOOD
    ),
}
