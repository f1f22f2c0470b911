"""The model files that the user has added, kept in Slicer's settings."""

import json
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from slicer.i18n import tr as _

from merit_staging.core import migrate
from merit_staging.core.files import PathLike, version_of
from merit_staging.data.staging_system import StagingSystem
from MERITStagingLib import folders, settings
from MERITStagingLib.process import absolute

DEMO = "demo"


@dataclass(frozen=True)
class ModelEntry:
    """`source` is what `merit --model` takes. `classes` is empty for a segmenter and for an unreadable file.

    `sequences` begin with the main one, and `variables` are those that the user gives.
    """

    source: str
    label: str
    classes: tuple[str, ...] = ()
    simulated: bool = False
    isSegmenter: bool = False
    checksum: int | None = None  # of the card, which holds the networks' own
    sequences: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()


def source(model: PathLike | None) -> str | None:
    """A form that means the same in any working folder."""
    if not model:
        return None
    return DEMO if model == DEMO else str(absolute(model).resolve())


def describe(source: str) -> ModelEntry:
    """A glance at the card, for menus. Jobs check the whole file."""
    path = folders.STAGING / "merit_staging" / "bundled" / "demo.merit" if source == DEMO else Path(source)
    return _describe(source, path, version_of(path))


@lru_cache(maxsize=64)
def _describe(source: str, path: Path, _version: object) -> ModelEntry:
    place = f"{path.parent.name}/{path.name}"
    try:
        with zipfile.ZipFile(path) as archive, archive.open("card.json") as file:
            card, checksum = migrate.model_card(json.loads(file.read(2**24))), archive.getinfo("card.json").CRC
        label = _("{name} (simulated)").format(name=place) if card["simulated"] else place
        classes = StagingSystem(**card["system"]).classes if "system" in card else ()
        parts = card["sources"] if classes else []
        sequences = tuple(dict.fromkeys(each["sequence"] for each in (card, *parts) if "sequence" in each))
        variables = tuple(each["name"] for part in parts for each in part.get("variables", ()) if not each["measured"])
        if source == DEMO:
            return ModelEntry(DEMO, _("Demo (simulated; not for patients)"), classes, True, sequences=sequences)
        isSegmenter = card["kind"] == "segmenter"
        return ModelEntry(source, label, classes, card["simulated"], isSegmenter, checksum, sequences, variables)
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        return ModelEntry(source, _("{name} (missing or damaged)").format(name=place))


def choices(chosen: str | None) -> dict[str, str]:
    """List the staging models for a menu. One that a scene or the console has chosen is listed, added or not."""
    listed = map(describe, [*added(), *filter(None, [chosen]), DEMO])
    return {"": _("None: segment and measure")} | {each.source: each.label for each in listed if not each.isSegmenter}


def added() -> list[str]:
    return json.loads(settings.read(settings.MODELS) or "[]")


def add(source: str) -> None:
    settings.write(settings.MODELS, json.dumps(list(dict.fromkeys([*added(), source]))))


def forget(source: str) -> None:
    settings.write(settings.MODELS, json.dumps([other for other in added() if other != source]))


def default() -> str | None:
    """The model that a new scene starts with."""
    source = settings.read(settings.DEFAULT_MODEL)
    return source if source in added() else None


def setDefault(source: str | None) -> None:
    """A simulated model never becomes the default."""
    if not (source and describe(source).simulated):
        settings.write(settings.DEFAULT_MODEL, source)
