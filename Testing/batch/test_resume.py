import json
import os
import re
import shutil
import subprocess
import time
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from batch.cohorts import ENVIRONMENT, MERIT, cases_on_disk, read_rows, write_table
from distributed import LocalCluster
from read.samples import abdomen, refused, save, save_dicom

from merit_staging.batch import job, run
from merit_staging.batch.index import write_index
from merit_staging.batch.record import Batch
from merit_staging.batch.run import run_batch
from merit_staging.batch.worklist import read_worklist
from merit_staging.core.archive import BUNDLED, read_archive, write_archive
from merit_staging.core.errors import MeritError
from merit_staging.core.pool import map_cases
from merit_staging.data.cohort import Case
from merit_staging.inference.model import load_model
from merit_staging.read import input_hash as hashing
from merit_staging.result import Result
from merit_staging.segment.card import SegmenterCard
from merit_training.simulate.cohort import simulate_cohort

VOXELS, LABELS = abdomen(50)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "cohort.csv", cases_on_disk(tmp_path, "abc"))


@pytest.fixture
def in_process(monkeypatch):
    """Saves starting a worker, where the test is not about workers."""
    monkeypatch.setattr(run, "map_cases", lambda job, cases, *_, **__: map_cases(job, cases, workers=1))


def written(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("*/result.json")}


def redone(table, out, *arguments, **options):
    before = written(out)
    run_batch(table, out, *arguments, **options)
    return "".join(sorted(name for name, time in written(out).items() if before.get(name) != time))


def test_a_scan_that_is_out_of_reach_for_a_while_costs_no_result(table, tmp_path, in_process):
    out = tmp_path / "out"
    run_batch(table, out)
    away = (tmp_path / "0.nii").rename(tmp_path / "away")
    for _ in range(2):
        assert run_batch(table, out).refused == 1
    assert (Result.load(out / "a").status, Result.load(out / "a/earlier").status) == ("refused", "ok")
    assert (out / "a/earlier/segmentation.seg.nrrd").exists()
    away.rename(tmp_path / "0.nii")
    assert run_batch(table, out).ok == 3


@pytest.mark.parametrize("code", ["timed_out", "scan_unreadable", "worker_crashed"])
def test_nor_does_a_drive_that_hangs_or_is_locked(table, tmp_path, in_process, monkeypatch, code):
    run_batch(table, tmp_path / "out")
    monkeypatch.setattr(job, "input_hash", Mock(side_effect=MeritError(code, "", "")))
    assert run_batch(table, tmp_path / "out").refused == 3
    assert Result.load(tmp_path / "out/a/earlier").status == "ok"


def test_a_case_that_the_table_calls_simulated_says_so_itself(table, tmp_path, in_process):
    out, rows = tmp_path / "out", read_rows(table)
    for marked, again in (("", "abc"), ("b", "b"), ("b", ""), ("c", "bc")):
        write_table(table, [row | {"simulated": row["case"] == marked} for row in rows])
        assert redone(table, out) == again
        for file, mark in (("result.json", b"simulated_scan"), ("report.html", b"(simulated)")):
            assert "".join(name for name in "abc" if mark in (out / name / file).read_bytes()) == marked


def test_cases_that_share_a_dicom_folder_hash_it_once(tmp_path, monkeypatch):
    files = [save_dicom(VOXELS[:2], tmp_path, number)[0] for number in (1, 2, 3)]
    monkeypatch.setattr(hashing, "sha256", Mock(wraps=hashing.sha256))
    assert len({hashing.input_hash(Case("a", file, "a"), "") for file in files}) == 3
    assert hashing.sha256.call_count == 6


def test_only_what_changed_is_redone(table, tmp_path, in_process):
    out = tmp_path / "out"
    assert redone(table, out) == "abc"
    os.utime(tmp_path / "0.nii")
    assert redone(table, out) == ""
    date = (tmp_path / "0.nii").stat().st_mtime_ns
    os.utime(save(VOXELS, tmp_path / "0.nii"), ns=(date, date))
    save(LABELS * (LABELS == 1), tmp_path / "2_mask.nii")
    assert redone(table, out) == "ac"
    (out / "b/result.json").write_text('{"provenance"')
    assert redone(table, out) == "b"
    write_table(table, [row | {"segment": "1" * (row["case"] == "a")} for row in read_rows(table)])
    assert redone(table, out) == "a"


def test_another_model_or_setting_redoes_the_case(tmp_path, in_process):
    table, out = write_table(tmp_path / "cohort.csv", cases_on_disk(tmp_path, "a")), tmp_path / "out"
    demo, path = load_model("demo"), tmp_path / "model.merit"
    shutil.copyfile(demo.path, path)
    assert [redone(table, out, model) for model in (None, "demo", path)] == ["a", "a", ""]
    write_archive(path, demo.card.model_copy(update={"name": "other", "simulated": False}), demo.archive.graphs)
    assert redone(table, out, path) == "a"
    assert redone(table, out, path, prevalence=[1 / 4] * 4) == "a"


def test_another_segmenter_redoes_only_the_cases_without_a_mask(tmp_path, in_process):
    simulated = read_rows(simulate_cohort(1, tmp_path, seed=5, workers=1))[0]
    table = write_table(
        tmp_path / "two.csv", [*cases_on_disk(tmp_path, "a"), {"case": "b", "image": simulated["image"]}]
    )
    bundled, other = read_archive(BUNDLED / "liver_spleen.merit", SegmenterCard), tmp_path / "other.merit"
    write_archive(other, bundled.card.model_copy(update={"name": "other"}), bundled.graphs)
    assert [redone(table, tmp_path / "out", segmenter=file) for file in (None, None, other)] == ["ab", "", "b"]


def test_changed_voxels_beside_a_header_or_in_a_dicom_folder_are_seen(tmp_path, in_process):
    save(LABELS, tmp_path / "m.nii")
    rows = [{"case": "a", "image": "a.mhd", "mask": "m.nii"}, {"case": "b", "image": "b", "mask": "m.nii"}]
    table = write_table(tmp_path / "cohort.csv", rows)
    for offset in (0, 1):
        shutil.rmtree(tmp_path / "b", ignore_errors=True)
        save(VOXELS + offset, tmp_path / "a.mhd")
        save_dicom(VOXELS + offset, tmp_path / "b")
        assert redone(table, tmp_path / "out") == "ab"


def test_an_edit_of_a_dicom_file_that_keeps_its_size_and_date_is_seen(tmp_path):
    file = save_dicom(VOXELS[:2], tmp_path)[1]
    date, before = file.stat().st_mtime_ns, hashing.input_hash(Case("a", tmp_path, "a"), "")
    time.sleep(0.02)  # a tick of the file system's clock
    file.write_bytes(file.read_bytes()[:-2] + b"ab")
    os.utime(file, ns=(date, date))
    assert hashing.input_hash(Case("a", tmp_path, "a"), "") != before


def test_a_case_that_turns_bad_keeps_no_old_result_and_no_file_of_the_users_is_lost(table, tmp_path, in_process):
    out = tmp_path / "out"
    run_batch(table, out)
    for name in ("notes.txt", "a/notes.txt", "a/report.dcm", "a/.partial-1-report.html"):
        (out / name).write_text("mine")
    (tmp_path / "0.nii").rename(tmp_path / "away")
    assert run_batch(table, out).refused == 1
    assert {path.name for path in (out / "a").glob("*")} == {
        "contents-case.json",
        "earlier",
        "notes.txt",
        "report.html",
        "result.json",
    }
    assert Result.load(out / "a").status == "refused"
    (tmp_path / "away").rename(tmp_path / "0.nii")
    assert redone(table, out) == "a"
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["results.csv", "index.html", "batch.json", "a/segmentation.seg.nrrd", "b"])
def test_a_folder_with_someone_elses_files_in_the_way_is_refused(table, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    with refused("out_in_use"):
        run_batch(table, tmp_path / "out")
    assert [file.read_text() for file in (tmp_path / "out").rglob("*") if file.is_file()] == ["{}"]


def test_a_mask_among_the_results_is_not_overwritten(table, tmp_path, in_process):
    run_batch(table, tmp_path / "out")
    write_table(table, [{"case": "a", "image": "0.nii", "mask": "out/a/segmentation.seg.nrrd"}])
    with refused("out_in_use", "overwritten"):
        run_batch(table, tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"model": __file__}, "model_damaged"),
        ({"segmenter": __file__}, "model_damaged"),
        ({"model": "demo", "prevalence": [0.5, 0.5]}, "bad_prevalence"),
        ({"prevalence": [1 / 4] * 4}, "no_model"),
    ],
)
def test_what_is_wrong_with_the_whole_batch_fails_before_any_case(table, tmp_path, options, code):
    with refused(code):
        run_batch(table, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_killed_worker_costs_one_row_which_the_next_run_makes_good(table, tmp_path, request):
    def kill_on_the_second_case(step):
        if step.message.startswith("1 of"):
            (worker,) = set(psutil.Process().children()) - others - trackers()
            worker.kill()

    def trackers():
        return {child for child in psutil.Process().children() if "resource_tracker" in " ".join(child.cmdline())}

    others = set(psutil.Process().children())
    run_batch(table, tmp_path / "out", workers=1, progress=kill_on_the_second_case)
    assert [row["flags"] == "worker_crashed" for row in read_rows(tmp_path / "out/results.csv")] == [False, True, False]
    request.getfixturevalue("in_process")
    assert redone(table, tmp_path / "out") == "b"


def test_after_a_kill_the_same_batch_finishes_the_rest(tmp_path, in_process):
    table, out = write_table(tmp_path / "cohort.csv", cases_on_disk(tmp_path, "abcdefgh")), tmp_path / "out"
    command = [*MERIT, "batch", table, "--workers", "1", "--out", out]
    environment = ENVIRONMENT | {"MERIT_EVENTS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as process:
        next(line for line in process.stdout if json.loads(line).get("fraction"))
        process.kill()
        process.communicate(timeout=60)  # until its worker has gone too
    assert not (out / "results.csv").exists()
    batch = run_batch(table, out)
    assert 0 < batch.reused < batch.ok == 8
    assert not list(out.rglob(".partial*"))


def test_a_dask_cluster_gives_the_same_table(table, tmp_path, request):
    with LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as cluster:
        run_batch(table, tmp_path / "there", "demo", scheduler=cluster.scheduler_address)
    request.getfixturevalue("in_process")
    run_batch(table, tmp_path / "here", "demo")
    assert read_rows(tmp_path / "there/results.csv") == read_rows(tmp_path / "here/results.csv")


def test_the_estimated_prevalence_is_the_fixed_point_of_em_over_the_ok_cases(tmp_path, in_process):
    batch = run_batch(
        simulate_cohort(4, tmp_path / "in", seed=5, workers=1), tmp_path / "out", "demo", prevalence=[70, 10, 10, 10]
    )
    results = [Result.load(entry.folder) for entry in read_worklist(tmp_path / "out") if entry.row["status"] == "ok"]
    estimate = np.array(list(batch.estimated_prevalence.values()))
    weighted = (
        np.array([r.prevalence.probabilities_at_calibration for r in results])
        * estimate
        / results[0].prevalence.calibration
    )
    assert (weighted / weighted.sum(1, keepdims=True)).mean(0) == pytest.approx(estimate, abs=1e-4)
    assert batch.prevalence_text() in (tmp_path / "out/index.html").read_text("utf-8")


def test_done_cases_are_shown_least_certain_first(tmp_path):
    answers = {"sure": ("S4", 0.9), "split": ("S2", 0.1), "likely": ("S1", 0.7)}
    rows = [
        {"case": name, "folder": name, "status": "ok", "stage": stage, f"p_{stage}": probability}
        for name, (stage, probability) in answers.items()
    ]
    write_index(tmp_path, Batch(ok=3), rows)
    assert re.findall("<h3>(.*)</h3>", (tmp_path / "index.html").read_text("utf-8")) == ["split", "likely", "sure"]


def test_the_input_hash_covers_the_segment_and_slice_of_a_case_made_in_python(tmp_path):
    choices = {}, {"segment": "2"}, {"slice": "2"}
    assert len({hashing.input_hash(Case("a", tmp_path, "a", **choice), "") for choice in choices}) == 3
