"""What one image's own tags say of its weighting, its component and the contrast agent."""

import re
from typing import Literal, NamedTuple

from merit_staging.data.acquisition import Component, Phase
from merit_staging.read.dicom.tags import Tags, number_of, terms_of

# Values of ImageType and FrameType. The first that fits counts: a subtraction of water images is a subtraction.
_COMPONENTS: dict[Component, str] = {
    "localizer": "LOCALI[SZ]ER|SCOUT|SURVEY",
    "subtraction": "SUB|SUBTRACT(ION|ED)?",
    "projection": "(CSA_)?MIP(_.+)?|M(AX|IN)_?IP|PJN|COLLAPSE",
    "parameter-map": "E?ADC|FA|FF|PDFF|(FAT|WATER)_?FRAC(TION)?|(?!PHASE).+_MAP|[TR][12](_?STAR)?MAP|R2_?STAR",
    "phase-map": "P|PHASE(_MAP)?",
    "real-or-imaginary": "R|I|REAL|IMAGINARY",
    "fat": "F|FAT(_?ONLY)?",
    "water": "W|WATER(_?ONLY)?",
    "in-phase": "IP|IN_?PHASE",
    "opposed-phase": "OP|(OUT|OPP|OUT_OF)_?PHASE",
}
_GE_PARTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_PHASES: dict[str, Phase] = {
    "PRE_CONTRAST": "pre-contrast",
    "ARTERIAL": "arterial",
    "PORTAL_VENOUS": "portal",
    "VENOUS": "portal",
    "DELAYED": "late",
    "POST_CONTRAST": "post-contrast",
}
_AGENTS: dict[Literal["gadoxetate", "gadobenate", "extracellular"], str] = {
    "gadoxetate": "gadoxet|primovist|eovist|eob",
    "gadobenate": "gadoben|multihance|bopta",
    "extracellular": "gadobutrol|gad[ao]vist|gadoter|dotarem|clariscan|prohance|gadopent|magnevist|gadodiamid|omniscan",
}


class Contrast(NamedTuple):
    """`kind` holds the image type's terms. `injected` is the minute of the day at which the bolus began."""

    modality: str | None
    weighting: str | None
    kind: tuple[str, ...]
    is_3d: bool
    echo_ms: float | None
    b_value: float | None
    phase: Phase | None
    agent_text: str
    injected: float | None

    @property
    def component(self) -> Component | None:
        fits = (name for name, term in _COMPONENTS.items() if any(re.fullmatch(term, own) for own in self.kind))
        return next(fits, None)

    @property
    def agent(self) -> Literal["gadoxetate", "gadobenate", "extracellular"] | None:
        return next((name for name, words in _AGENTS.items() if re.search(words, self.agent_text.lower())), None)


def contrast_of(tags: Tags) -> Contrast:
    modality, kind = tags.text("Modality"), _kind(tags)
    echo_ms, b_value = tags.number("EffectiveEchoTime", "EchoTime"), _b_value(tags)
    injected = tags.minute("ContrastBolusStartTime")
    if injected and injected == tags.minute("SeriesTime"):  # filled in by the console, and not by anyone who knew
        injected = None
    stated = [_PHASES[term] for term in (*tags.terms("ContrastBolusAgentPhase"), *kind) if term in _PHASES]
    if tags.text("ContrastBolusAgentAdministered") == "NO":
        stated = ["pre-contrast"]
    return Contrast(
        modality=modality if re.fullmatch("[A-Z]{2}", modality) else None,
        weighting=_weighting(tags, kind, echo_ms, b_value) if modality == "MR" else None,
        kind=kind,
        is_3d=tags.text("MRAcquisitionType") == "3D",
        echo_ms=echo_ms,
        b_value=b_value,
        phase=stated[0] if stated else None,
        agent_text=tags.text("ContrastBolusAgent") + (tags.text("CodeMeaning") if tags.agents else ""),
        injected=injected,
    )


def _kind(tags: Tags) -> tuple[str, ...]:
    """GE names the complex part, and Siemens XA the Dixon image, in private tags."""
    ge_part = _GE_PARTS.get(int(number_of(tags.private(0x0043, "GEMS_PARM_01", 0x2F)) or 0))
    return (
        *(tags.terms("FrameType") or tags.terms("ImageType")),
        *tags.terms("ComplexImageComponent"),
        *terms_of(ge_part),
        *terms_of(tags.private(0x0021, "SIEMENS MR SDI 02", 0xFE, 0x75)),
    )


def _b_value(tags: Tags) -> float | None:
    if (stated := tags.number("DiffusionBValue")) is not None or "EP" not in tags.terms("ScanningSequence"):
        return stated
    own = number_of(tags.private(0x0019, "SIEMENS MR HEADER", 0x0C) or tags.private(0x0043, "GEMS_PARM_01", 0x39))
    return own and own % 100_000  # GE may add a billion


def _weighting(tags: Tags, kind: tuple[str, ...], echo_ms: float | None, b_value: float | None) -> str | None:
    stated, repetition_ms = tags.text("AcquisitionContrast"), tags.number("RepetitionTime")
    if stated == "DIFFUSION" or b_value or {"DIFFUSION", "ADC"} & set(kind):
        return "DWI"
    if stated in ("T1", "T2"):
        return stated
    if echo_ms and echo_ms >= 45:
        return "DWI" if "EP" in tags.terms("ScanningSequence") else "T2"
    if not echo_ms or not repetition_ms:
        return None
    if repetition_ms < 7 and (tags.number("FlipAngle") or 0) >= 45:
        return "bSSFP"
    return "T1" if echo_ms < 30 and repetition_ms < 1000 else None
