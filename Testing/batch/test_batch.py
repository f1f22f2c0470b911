"""One awkward cohort through the command, and everything that it leaves."""

import json
import re
from html.parser import HTMLParser
from urllib.parse import unquote

import jsonschema
import pytest
from batch.cohorts import cases_on_disk, merit, read_rows, write_table
from read.samples import IDENTIFIERS, VOXEL_ML, abdomen, save_dicom

from merit_staging.batch.worklist import read_worklist
from merit_staging.result import Result

NAMES = ["007", "../x", "=1+1", "<b>#1", "results.csv", "a", "A"]
VOXELS, LABELS = abdomen(99)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    rows = cases_on_disk(folder, NAMES)
    rows[0] |= {"stage": "F0", "age": "54", "status": "alive"}
    rows[1] |= {"stage": "F4", "centre": "@B"}
    save_dicom(VOXELS, folder / "Müller PX4711", 3, EchoTime=90, RepetitionTime=2000)
    save_dicom(VOXELS, folder / "Müller PX4711", 4, EchoTime=95, RepetitionTime=2000)
    (folder / "cut.nii").write_bytes((folder / "0.nii").read_bytes()[:9000])
    for name, image, series in [
        ("t2", "Müller PX4711", "3"),
        ("which", "Müller PX4711", ""),
        ("gone", "Müller PX4711/20240229", ""),
        ("cut", "cut.nii", ""),
        ("a", "0.nii", ""),
    ]:
        rows.append({"case": name, "image": image, "mask": "0_mask.nii", "series": series})
    table, out = write_table(folder / "cohort.csv", rows), folder / "out"
    done = merit(
        "batch", table, "--model", "demo", "--workers", "1", "--dicom", "--prevalence", "40,30,15,15", "--out", out
    )
    return done, out, read_rows(out / "results.csv")


def test_bad_cases_cost_their_own_rows_and_the_exit_status(run):
    done, _, rows = run
    assert [row["status"] == "refused" for row in rows] == [False] * 8 + [True] * 4
    assert [row["flags"] for row in rows[8:]] == ["series_ambiguous", "scan_missing", "scan_damaged", "case_duplicate"]
    assert done.returncode == 1
    assert re.fullmatch(r"merit: 4 of 12 cases were refused.*\n", done.stderr)


def test_the_table_has_the_fixed_columns_and_each_cases_own_numbers(run):
    _, out, rows = run
    fixed = "case status reason stage p_S1 p_S2 p_S3 p_S4 uncertainty liver_volume_ml"
    assert " ".join(list(rows[0])[:10]) == fixed
    assert (rows[0]["age"], rows[0]["cohort_status"], rows[1]["known_stage"]) == ("54", "alive", "F4")
    for row in rows[:8]:
        result = Result.load(out / row["folder"])
        assert [float(row[f"p_S{n}"]) for n in (1, 2, 3, 4)] == list(result.probabilities.values())
        assert result.prevalence.assumed == pytest.approx([0.4, 0.3, 0.15, 0.15])
        assert float(row["liver_volume_ml"]) == pytest.approx(VOXEL_ML * (LABELS == 1).sum())
    assert len({Result.load(out / row["folder"]).provenance.scan_fingerprint for row in rows[:8]}) == 8


def test_a_t2_scan_gets_no_stage(run):
    row = run[2][7]
    assert (row["status"], row["stage"]) == ("review", "")
    assert "T2" in row["reason"]


def test_names_stay_text_in_paths_and_tables(run):
    _, out, rows = run
    assert (rows[2]["case"], rows[1]["centre"]) == ("'=1+1", "'@B")
    assert {path.parent.parent for path in out.parent.rglob("result.json")} == {out}
    assert len({row["folder"].casefold() for row in rows}) == len(list(out.glob("*/result.json"))) == 12


def test_the_index_page_links_every_case_with_the_doubtful_first(run):
    _, out, rows = run
    tags = []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    text = (out / "index.html").read_text("utf-8")
    Page().feed(text)
    assert "b" not in dict(tags)
    assert "&lt;b&gt;#1" in text
    links = [out / unquote(attributes["href"]) for _, attributes in tags if attributes.get("class") == "card"]
    pictures = [out / unquote(attributes["src"]) for tag, attributes in tags if tag == "img"]
    assert (len(links), len(pictures)) == (12, 8)
    assert all(path.is_file() for path in links + pictures)
    statuses = [{row["folder"]: row["status"] for row in rows}[link.parent.name] for link in links]
    assert statuses == sorted(statuses, key=["review", "refused", "ok"].index)


def test_all_of_it_says_simulated(run):
    done, out, rows = run
    assert {row["simulated"] for row in rows} == {"True"}
    assert "simulated patients" in done.stdout
    assert "simulated patients" in (out / "index.html").read_text("utf-8")


def test_identifiers_reach_the_dicom_exports_and_nothing_else(run):
    done, out, _ = run
    holding = [
        path.relative_to(out).as_posix()
        for path in sorted(out.rglob("*"))
        if path.is_file() and any(word.encode() in path.read_bytes() for word in IDENTIFIERS)
    ]
    assert holding == ["t2/report.dcm", "t2/segmentation.dcm"]
    assert not [word for word in IDENTIFIERS if word in done.stdout + done.stderr]


def test_every_result_meets_the_schema_and_a_broken_one_does_not(run):
    schema = json.loads(merit("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    results = [json.loads(path.read_bytes()) for path in run[1].glob("*/result.json")]
    assert [validator.is_valid(result) for result in results] == [True] * 12
    for broken in (results[0] | {"stage": 5}, results[0] | {"format_version": 3}, {"status": "ok"}):
        assert not validator.is_valid(broken)


def test_the_worklist_finds_each_folder_and_scan(run):
    _, out, _ = run
    entries = read_worklist(out)
    assert [entry.name for entry in entries[:7]] == NAMES
    assert [entry.case.image for entry in entries[:7]] == [out.parent / f"{n}.nii" for n in range(7)]
    assert all((entry.folder / "report.html").is_file() for entry in entries)
