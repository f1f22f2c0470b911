import csv
import re
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from merit_staging.batch.folder_names import folder_name, folder_names
from merit_staging.report.table import read_csv, write_csv

AWKWARD = [
    "../x",
    "..",
    "",
    "=1+1",
    "<b>",
    "a/b",
    "a\\b",
    "C:x",
    "CON",
    "nul.txt",
    "x.",
    " x",
    "Results.CSV",
    "肝" * 200,
]


def cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_formulas_become_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+x", "-1+A1", "@a", " =b", "\tc"]
    write_csv(tmp_path / "a.csv", [{"=h": value} for value in (*texts, -1.5, "-2", "007", None)])
    assert [row[0] for row in cells(tmp_path / "a.csv")] == ["'=h", *(f"'{t}" for t in texts), "-1.5", "-2", "007", ""]


@given(st.text(st.sampled_from("='+-@\", \n\r\t;1é")))
@example("'=1")
def test_any_text_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "a.csv"
    write_csv(path, [{"a": text, "b": "x"}])
    assert read_csv(path) == [{"a": text, "b": "x"}]


def test_a_failed_write_leaves_the_old_table(tmp_path):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    write_csv(tmp_path / "a.csv", [{"a": 1}])
    with pytest.raises(RuntimeError):
        write_csv(tmp_path / "a.csv", [{"a": 2}, {"a": Unprintable()}])
    assert [cells(path) for path in tmp_path.iterdir()] == [[["a"], ["1"]]]


@pytest.mark.parametrize("name", ["007", "1075-A-S4", "Zoë 2.1", "肝"])
def test_a_plain_name_is_its_own_folder(name):
    assert folder_name(name) == name


@given(st.lists(st.one_of(st.sampled_from([*AWKWARD, "a_b", "A_B", "é", "e\u0301"]), st.text()), max_size=8))
@example([*AWKWARD, "a_b", "A_B", "a_b"])
def test_folders_are_safe_and_apart_on_every_system(names):
    folders = folder_names(names)
    assert len({folder.casefold() for folder in folders}) == len(names)
    for folder in folders:
        assert PurePosixPath(folder).parts == PureWindowsPath(folder).parts == (folder,)
        assert not PureWindowsPath(folder).is_reserved()
        assert not re.search(r'[<>:"|?*\x00-\x1f]|^[. -]|[. ]$', folder)
        assert len(folder.encode()) < 100
        assert folder.casefold() != "results.csv"
