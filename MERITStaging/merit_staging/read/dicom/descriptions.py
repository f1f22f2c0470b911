"""What a series' description says of it. This is free text, so it counts only where the tags are silent."""

import re
from typing import TypeVar

from merit_staging.data.acquisition import Component, Phase

Name = TypeVar("Name")

# In these patterns "<" and ">" are the ends of a word, and a space is any run of separators, or none.
_WEIGHTINGS = {
    "T1": "<t1(?!\\d)|<(vibe|lava|e?thrive)>",
    "T2": "<t2(?!\\d)|<(haste|ssfse|mrcp)>",
    "DWI": "<(dwi|dti|diff(usion)?)>",
}
_DERIVED: dict[Component, str] = {
    "localizer": "<(locali[sz]er|(aah)?scout|survey|locator|3 pl(ane)? loc|(care|test) bolus|bolus tra?c?k)",
    "subtraction": "(?<!with.)(?<!no.)(?<![+&/])<(sub|subs|subtra[ck]t\\w*)>|^\\([\\d/.]+\\)-\\([\\d/.]+\\)",
    "projection": "<(mip|minip)>",
    "parameter-map": "<(e?adc|pdff|fat frac\\w*|[tr][12]\\*? (star)? map)>|_ff$",
    "phase-map": "<phase (map|images?)>|<pha images>|_pha$",
}
_DIXON: dict[Component, str] = {
    "fat": "^fat:|^fat$|_f$|<fat only>|<(m?dixon|flex|ideal|wfs)>.*(?<!no.)<fat$",
    "water": "^water:|_w$|<water only>|<water$",
    "in-phase": "<in phase>|_in$",
    "opposed-phase": "<(out( of)?|opp(osed)?) phase>|_opp$",
}
_PHASES: dict[Phase, str] = {
    "pre-contrast": "<pr[eé]>(?! (scan|sat|op|pulse|treat|tace|rfa|transplant))|<pr[eé](contrast|gad|gd|km)"
    "|<(nativ[eo]?|plain|unenhanced|non (con|contrast|enhanced))>|(^|\\s)-(c|gd|gad)>|<c-(\\s|$)|<mask$"
    "|<(no|without|w/?o|before|ohne|vor|sans|avant|sin|sem|senza|zonder) (contrast[eo]?|gado?|gd|km|iv|mdc|injection)>"
    "|平扫|単純|(造影|增强)前",
    "arterial": "<(art|arteri[ae]l\\w*|artery)>|动脉期|動脈",
    "portal": "<(portal\\w*|porto\\w*|pvp?|ven|venous|ven(ö|oe)s\\w*)>|[门静]脉期|門脈",
    "delayed": "<(equil\\w*|transition\\w*)>|平衡",
    "hepatobiliary": "<hbp>|<hb phase|h[eé]pato (bil|cyt|cell|spe[cz])|肝胆|肝細胞",
}
_VAGUE_PHASES: dict[Phase, str] = {
    "late": "<(late|delay\\w*|sp(ä|ae)t\\w*|tardi\\w+)>|延迟|遅延",
    "post-contrast": "<post>(?! (op|proc|treat|tace|rfa|transplant))|<post(contrast|gad|gd|km)|\\+ c>|<c\\+",
}
_TIME = re.compile(
    r"(?<![\d.,:])(?:(?P<hours>\d(?:[.,]\d)?) ?h(?:rs?|ours?)?"
    r"|(?P<minutes>\d{1,3}(?:[.,]\d+)?)(?::(?P<and_seconds>\d\d))?[ _-]?(?:min[a-z]*|mn|分钟?)"
    r"(?: ?(?P<then_seconds>\d\d) ?s(?:ec)?)?"
    r"|(?P<seconds>\d{2,3})[ _-]?s(?:ec[a-z]*|ek)?)(?![a-z])"
)
_BOTH = "<(with|w|mit|avec|con|com) (and|und|et|y|e)? (without|w/?o|ohne|sans|sin|sem|senza)>"  # a whole exam's name
_DURATION = re.compile(r"(?<![a-z])ta[\W_]*[\d:.]+[\W_]*(min|s)")  # of the acquisition itself
_LONGEST_BREATH_HOLD_S = 25


def weighting_in(description: str) -> str | None:
    return _only(_WEIGHTINGS, description)


def derived_in(description: str) -> Component | None:
    return next(iter(_found(_DERIVED, description)), None)


def dixon_in(description: str) -> Component | None:
    return _only(_DIXON, description)


def phase_in(description: str) -> Phase | None:
    """None where it names several, as that of a whole dynamic series or protocol does."""
    description = re.sub(_expanded(_BOTH), "", description.casefold())
    exact, vague = _found(_PHASES, description), _found(_VAGUE_PHASES, description)
    if len(exact) > 1 or (exact == ["pre-contrast"] and vague):
        return None
    return next(iter([*exact, *vague]), None)


def minutes_in(description: str) -> float | None:
    """The one time that it names: "20 min", "1:20min", "80s" or "1.5h"."""
    times = set()
    for match in _TIME.finditer(_DURATION.sub("", description.casefold())):
        part = {name: float(text.replace(",", ".")) for name, text in match.groupdict("0").items()}
        seconds = part["seconds"] + part["and_seconds"] + part["then_seconds"]
        if not 0 < part["seconds"] <= _LONGEST_BREATH_HOLD_S:
            times.add(60 * part["hours"] + part["minutes"] + seconds / 60)
    return times.pop() if len(times) == 1 else None


def _only(patterns: dict[Name, str], description: str) -> Name | None:
    found = _found(patterns, description)
    return found[0] if len(found) == 1 else None


def _found(patterns: dict[Name, str], description: str) -> list[Name]:
    text = description.casefold().strip()
    return [name for name, pattern in patterns.items() if text and re.search(_expanded(pattern), text)]


def _expanded(pattern: str) -> str:
    """Regular expressions' own word ends will not do: descriptions join words with underscores and digits."""
    return re.sub(r"<(?!!)", "(?<![a-z])", pattern).replace(">", "(?![a-z])").replace(" ", r"[\W_]*")
