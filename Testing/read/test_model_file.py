import json
import zipfile

import pytest
from read.samples import patch, refused

from merit_staging.core import archive
from merit_staging.core.archive import Card, read_archive, write_archive

GRAPH = bytes(range(256)) * 8


class ToyCard(Card):
    kind: str = "toy"


@pytest.fixture
def model(tmp_path):
    write_archive(tmp_path / "a.merit", ToyCard(name="a"), {"a.onnx": GRAPH})
    return tmp_path / "a.merit"


def rewrite(path, graph=GRAPH, card=None, **changes):
    with zipfile.ZipFile(path) as old:
        text = card or json.dumps(json.loads(old.read("card.json")) | changes)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        new.writestr("card.json", text)
        new.writestr("a.onnx", graph)


def test_a_model_reads_back(model):
    assert read_archive(model, ToyCard).graphs == {"a.onnx": GRAPH}


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-40]),
        lambda path: patch(path, 1000, "<I", 0),
        lambda path: rewrite(path, graph=GRAPH[1:]),
        lambda path: rewrite(path, card="[]"),
        lambda path: rewrite(path, card="{"),
        lambda path: rewrite(path, card="[" * 100_000),
        lambda path: rewrite(path, format_version="1"),
        lambda path: rewrite(path, checksums={}),
        lambda path: rewrite(path, checksums={"b.onnx": "0"}),
    ],
)
def test_a_damaged_model(model, damage):
    damage(model)
    with refused("model_damaged"):
        read_archive(model, ToyCard)


def test_a_newer_format_is_named_before_its_unknown_fields_are(model):
    rewrite(model, format_version=archive.FORMAT_VERSION + 1, novelty=1)
    with refused("model_too_new", "Update"):
        read_archive(model, ToyCard)


def test_another_kind_of_model(model):
    rewrite(model, kind="segmenter")
    with refused("model_wrong_kind"):
        read_archive(model, ToyCard)


def test_an_oversized_model_is_refused_before_it_is_unpacked(model, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", len(GRAPH))
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with refused("model_too_large"):
        read_archive(model, ToyCard)
