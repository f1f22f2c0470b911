"""Reading and writing `.merit` files, for staging models and segmenters alike."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from merit_staging.core import migrate
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import atomic, sha256
from merit_staging.core.records import ModelInfo, Record
from merit_staging.core.version import __version__

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 8 * 2**30  # four folds of the `paper` preset are 3.9 GB
MAX_GRAPH_BYTES = 2**31 - 1  # the limit of ONNX's format
MAX_CARD_BYTES = 16 * 2**20
BUNDLED = Path(__file__).parent.parent / "bundled"
_CARD = "card.json"


class Card(Record):
    """What every model file says of itself."""

    format_version: int = FORMAT_VERSION
    kind: str
    name: str
    software_version: str = __version__
    simulated: bool = False
    author: str | None = None
    licence: str | None = None
    citation: str | None = None
    checksums: dict[str, str] = {}  # noqa: RUF012

    @property
    def lists_its_graphs(self) -> bool:
        """Tell whether `checksums` names every graph that the model needs."""
        return bool(self.checksums)


CardT = TypeVar("CardT", bound=Card)


@dataclass(frozen=True)
class Archive(Generic[CardT]):
    card: CardT
    graphs: dict[str, bytes] = field(repr=False)
    sha256: str

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(name=self.card.name, sha256=self.sha256, simulated=self.card.simulated)


def write_archive(path: Path, card: Card, graphs: Mapping[str, bytes]) -> None:
    checksums = {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}
    text = card.model_copy(update={"checksums": checksums}).model_dump_json(indent=1)
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in {_CARD: text.encode(), **graphs}.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so equal models are equal files


@memory_explained()
def read_archive(path: Path, card_type: type[CardT]) -> Archive[CardT]:
    """Open a model of the kind that `card_type` describes, with every graph checked against the card."""
    if not path.is_file():
        raise MeritError("model_missing", f"There is no model file {path}.", "Give the path of a .merit file.")
    try:
        with zipfile.ZipFile(path) as archive:
            card = _read_card(path, archive, card_type)
            graphs = {name: archive.read(name) for name in card.checksums}
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, OSError, RuntimeError) as error:
        raise _damaged(path, "its card is not valid" if isinstance(error, ValidationError) else str(error)) from error
    if not card.lists_its_graphs or any(
        hashlib.sha256(graphs[name]).hexdigest() != card.checksums[name] for name in graphs
    ):
        raise _damaged(path, "its networks do not match their checksums")
    return Archive(card, graphs, sha256(path))


def _read_card(path: Path, archive: zipfile.ZipFile, card_type: type[CardT]) -> CardT:
    sizes = [entry.file_size for entry in archive.infolist()]
    if (
        sum(sizes) > MAX_UNPACKED_BYTES
        or max(sizes) > MAX_GRAPH_BYTES
        or archive.getinfo(_CARD).file_size > MAX_CARD_BYTES
    ):
        raise MeritError(
            "model_too_large",
            f"{path.name} would unpack to more than the limit of 8 GiB, 2 GiB for a network, or 16 MiB for its card.",
            "Use a model written by `merit train`, with fewer folds if need be.",
        )
    content = json.loads(archive.read(_CARD))
    if content["format_version"] > FORMAT_VERSION:
        raise MeritError(
            "model_too_new",
            f"{path.name} has format version {content['format_version']}; this release reads {FORMAT_VERSION}.",
            "Update SlicerMERIT.",
        )
    kind = card_type.model_fields["kind"].default
    if content["kind"] != kind:
        raise MeritError(
            "model_wrong_kind",
            f"{path.name} is a {content['kind']} model, where a {kind} model is needed.",
            "Give a staging model as --model and a segmenter as --segmenter.",
        )
    return card_type.model_validate(migrate.model_card(content))


def _damaged(path: Path, reason: str) -> MeritError:
    return MeritError("model_damaged", f"{path.name} is damaged or is no model file ({reason}).", "Copy it again.")
