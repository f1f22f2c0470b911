"""Bring what earlier releases stored up to today's format, as it is read. No other module knows of format 1."""

from typing import Any

Json = dict[str, Any]
# Format 1 knew stages 1 to 4 alone. These are the stages at which each task's classes began.
FORMAT_1_STEPS = {"four-stage": [2, 3, 4], "cirrhosis": [4], "substantial-fibrosis": [2]}


def result(stored: Json) -> Json:
    """Migrate a `result.json`. It keeps the words in which it was given, which were always Scheuer's."""
    if stored["format_version"] != 1:
        return stored
    return stored | {
        "format_version": 2,
        "system": _system(stored, "S") if stored["task"] else None,
        "interval": _interval(stored) if stored["rulings"] else None,
        "views": [view | {"scope": "global" if view["name"] == "global" else "local"} for view in stored["views"]],
    }


def model_card(stored: Json) -> Json:
    """Migrate the card of a staging model or a segmenter."""
    if stored["format_version"] != 1:
        return stored
    card: Json = stored | {"format_version": 2}
    if card["kind"] != "staging":
        return card
    trust = card.pop("trust")
    # The weighting was known only from DICOM tags; a scan without them passed for the hepatobiliary phase.
    sequence = {("MR T2",): "t2", ("MR DWI",): "dwi"}.get(tuple(trust["limits"]["sequences"]), "hbp")
    source = {
        "sequence": sequence,
        "preprocessing": card.pop("preprocessing") | {"views": _ten_views()},
        "graphs": list(card["checksums"]),
        "fusion": card.pop("fusion"),
        "base_rate": card.pop("base_rate"),
    }
    ordinal = trust["calibration"]
    calibration = {
        "class_counts": trust["class_counts"],
        "weights": {sequence: ordinal["weights"]},
        "limits": {sequence: trust["limits"]},
        "patterns": [{"sources": [sequence], "ordinal": ordinal | {"weights": [1]}, "guarantees": trust["guarantees"]}],
    }
    letter = "F" if card["staging_system"] == "METAVIR" else "S"
    system = _system(card, letter)
    del card["classes"], card["staging_system"]
    validation = {name.replace("S", letter): value for name, value in card["validation"].items()}
    return card | {
        "system": system,
        "sequence": sequence,
        "sources": [source],
        "calibration": calibration,
        "validation": validation,
    }


def _interval(stored: Json) -> list[int]:
    """Find the classes that the stored set or, without one, the stored rulings do not exclude."""
    if chosen := stored["conformal_set"]:
        return [stored["classes"].index(chosen["classes"][end]) for end in (0, -1)]
    rulings = list(stored["rulings"]["endpoints"].values())
    return [rulings.count("rule-in"), len(rulings) - rulings.count("rule-out")]


def _system(stored: Json, letter: str) -> Json:
    return {
        "name": stored["staging_system"],
        "stages": [f"{letter}{stage}" for stage in range(5)],
        "substantial": 2,
        "advanced": 3,
        "cirrhosis": 4,
        "steps": FORMAT_1_STEPS[stored["task"]],
        "seen": [1, 4],
    }


def _ten_views() -> list[Json]:
    local = [
        {"name": f"{row} {column}", "scope": "local", "top": 32 * y, "left": 32 * x, "size_px": 96}
        for y, row in enumerate(("anterior", "central", "posterior"))
        for x, column in enumerate(("right", "middle", "left"))
    ]
    return [*local, {"name": "global", "scope": "global", "top": 0, "left": 0, "size_px": 160}]
