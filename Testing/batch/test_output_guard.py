"""The guard itself, on a made-up kind of output whose files all hold their result's letter."""

import errno
import os
import random
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from read.samples import refused

from merit_staging.core.contents import OutputKind, contents_of
from merit_staging.core.output import check, claim, recover

KIND = OutputKind("trial", r"last\.json|mask\.seg\.nrrd|table\.csv|extra\.csv", "last.json", b"result")
NAMES = ("last.json", "mask.seg.nrrd", "table.csv")


def write(folder, letter, names=NAMES, **options):
    with claim(folder, KIND) as output, output.replace(**options) as draft:
        for name in names:
            (draft.folder / name).write_text(f"result {letter}")


def texts(folder, pattern="*"):
    return {path.read_text() for path in folder.glob(pattern) if path.is_file() and "contents-" not in path.name}


def shown(folder):
    return {name: (folder / name).read_text() for name in (*NAMES, "extra.csv") if (folder / name).exists()}


class Killed(BaseException):
    pass


def killed_at(step, monkeypatch, action):
    """Run `action` as if the process died at its `step`-th change to the disk. Return whether it got that far."""
    steps = count()

    def mortal(function):
        def call(*arguments, **options):
            if next(steps) >= step:
                raise Killed
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "mkdir", "rmdir", "unlink"):
            patch.setattr(os, name, mortal(getattr(os, name)))
        patch.setattr("merit_staging.core.output._locked", lambda folder: open(os.devnull))  # noqa: PTH123, SIM115
        try:
            action()
        except Killed:
            return True
    return False


@pytest.mark.parametrize("how", ["replaced", "kept", "without a list"])
def test_a_kill_at_any_step_leaves_one_whole_result_and_the_users_work(tmp_path, monkeypatch, how):
    start = tmp_path / "start"
    write(start, "0")
    write(start, "A", (*NAMES, "extra.csv"), keep_earlier=True)
    (start / "mask.seg.nrrd").write_text("corrected")
    if how == "without a list":
        (start / "contents-trial.json").unlink()
    either, ends = (shown(start), dict.fromkeys(NAMES, "result B")), set()
    for step in count():
        folder = shutil.copytree(start, tmp_path / str(step))
        died = killed_at(step, monkeypatch, lambda at=folder: write(at, "B", keep_earlier=how == "kept"))
        assert shown(folder) in either or not (folder / "last.json").exists()
        killed_at(step % 5, monkeypatch, lambda at=folder: recover(at))
        with claim(folder, KIND):
            ends.add(either.index(shown(folder)))
        assert {"corrected", "result 0"} <= texts(folder, "**/*")
        assert how == "replaced" or "result A" in texts(folder, "**/*")
        assert not list(folder.glob(".*"))
        if not died:
            break
    assert step > 10 and ends == {0, 1}


def test_a_full_disk_changes_nothing(tmp_path):
    write(tmp_path, "A")
    before = sorted(tmp_path.rglob("*"))
    with refused("file_error", "No space left"), claim(tmp_path, KIND) as output, output.replace() as draft:
        (draft.folder / "last.json").write_text("result B")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert (sorted(tmp_path.rglob("*")), texts(tmp_path)) == (before, {"result A"})


def test_a_file_that_another_program_holds_open_delays_the_result_and_costs_nothing(tmp_path, monkeypatch):
    def as_on_windows(source, target, replace=os.replace):
        if Path(source) == tmp_path / "table.csv":
            raise PermissionError(errno.EACCES, "in use")
        replace(source, target)

    write(tmp_path, "A")
    with monkeypatch.context() as patch, refused("file_error", "close its files"):
        patch.setattr(os, "replace", as_on_windows)
        write(tmp_path, "B")
    (tmp_path / "table.csv").write_text("saved meanwhile")
    recover(tmp_path)
    assert (texts(tmp_path), texts(tmp_path, "edited-*/*")) == ({"result B"}, {"saved meanwhile"})


@pytest.mark.parametrize("seed", range(10))
def test_whatever_is_done_to_a_folder_no_edit_is_lost(tmp_path, seed):
    rng, folder, edits = random.Random(seed), tmp_path / "0", set()
    write(folder, "first")
    for turn in range(1, 16):
        for name in rng.sample(["mask.seg.nrrd", "table.csv", "extra.csv", "notes"], 2):
            if name != "notes" or not (folder / name).exists():
                (folder / name).write_text(f"{name} {turn}")
                os.utime(folder / name, (0, 0))  # times tell nothing, and every kept file wants the same name
                edits.add(f"{name} {turn}")
        if rng.random() < 0.3:
            hidden = shutil.ignore_patterns(".*")
            folder = shutil.copytree(folder, tmp_path / str(turn), copy_function=shutil.copyfile, ignore=hidden)
        if rng.random() < 0.3:
            (folder / rng.choice(["last.json", "contents-trial.json"])).unlink()
        write(folder, turn, keep_earlier=rng.random() < 0.3)
        assert shown(folder) == dict.fromkeys(NAMES, f"result {turn}")
        assert edits <= texts(folder, "**/*")


def test_the_same_result_is_kept_once(tmp_path):
    for letter in "AAB":
        write(tmp_path, letter)
        write(tmp_path, "refusal", keep_earlier=True)
    kept = {path.name: texts(path) for path in tmp_path.glob("earlier*")}
    assert kept == {"earlier": {"result B"}, "earlier-2": {"result A"}}


def test_a_folder_of_the_users_that_is_called_earlier_stays_where_it_is(tmp_path):
    write(tmp_path, "A")
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/scan.nii").write_text("mine")
    write(tmp_path, "refusal", keep_earlier=True)
    assert (texts(tmp_path / "earlier"), texts(tmp_path / "earlier-2")) == ({"mine"}, {"result A"})


def test_links_are_never_written_through(tmp_path):
    write(tmp_path / "real", "A")
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "mine").write_text("mine")
    for name, target in (("mask.seg.nrrd", "mine"), ("table.csv", "nowhere")):
        (tmp_path / "real" / name).unlink()
        (tmp_path / "real" / name).symlink_to(tmp_path / target)
    write(tmp_path / "link", "B")
    assert shown(tmp_path / "real") == dict.fromkeys(NAMES, "result B")
    assert texts(tmp_path) == {"mine"} and (tmp_path / "link").is_symlink()
    with claim(tmp_path / "real", KIND), refused("out_locked"):
        write(tmp_path / "link", "C")


@pytest.mark.parametrize("name", ["out", "out/table.csv", "out/last.json"])
def test_someone_elses_file_in_the_way_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for attempt in (lambda: check(tmp_path / "out", KIND), lambda: write(tmp_path / "out", "A")):
        with refused("out_in_use", "would be lost"):
            attempt()
    assert sorted(tmp_path.rglob("*")) == before


def test_a_damaged_list_reaches_no_file_outside_its_folder(tmp_path):
    write(tmp_path / "out", "A")
    (tmp_path / "mine").write_text("result A")
    listed = tmp_path / "out/contents-trial.json"
    listed.write_text(listed.read_text().replace("table.csv", "../mine"))
    write(tmp_path / "out", "B")
    assert texts(tmp_path) == texts(tmp_path / "out/earlier") == {"result A"}


def test_two_kinds_share_a_folder(tmp_path):
    other = OutputKind("other", r"page\.html", "page.html")
    write(tmp_path, "A")
    with claim(tmp_path, other) as output, output.replace() as draft:
        (draft.folder / "page.html").write_text("page")
    write(tmp_path, "B")
    assert texts(tmp_path, "**/*") == {"result B", "page"}
    assert contents_of(tmp_path, other).is_whole(tmp_path)


def test_a_lock_refuses_a_second_writer_and_dies_with_its_process(tmp_path):
    script = (
        "import sys; from merit_staging.core.output import OutputKind, claim\n"
        "with claim(sys.argv[1], OutputKind('other', '')): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        with refused("out_locked"):
            write(tmp_path, "A")
        write(tmp_path / "inside", "A")  # it is no case of a batch
        holder.kill()
    write(tmp_path, "B")
    assert not list(tmp_path.glob(".*"))
