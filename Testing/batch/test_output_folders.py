"""What happens to the folders of `merit measure`, `stage` and `batch` in daily use."""

import base64
import errno
import io
import json
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from batch.cohorts import cases_on_disk, read_rows, write_table
from PIL import Image
from read.samples import abdomen, refused, save, save_dicom

from merit_staging import MeritError, Result, load_model, measure, pipeline
from merit_staging.batch import run
from merit_staging.batch.run import run_batch
from merit_staging.batch.worklist import read_worklist
from merit_staging.cli import batch as _batch_commands  # noqa: F401
from merit_staging.cli.app import app
from merit_staging.core.output import claim
from merit_staging.core.pool import map_cases
from merit_staging.report import folder as case_folder

MASK = "segmentation.seg.nrrd"


@pytest.fixture(autouse=True)
def cohort(tmp_path, monkeypatch):
    """Cases a and b, with the scans 0.nii and 1.nii, in the working folder; batches start no worker."""
    write_table(tmp_path / "cohort.csv", cases_on_disk(tmp_path, "ab"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        run, "map_cases", lambda job, cases, _, __, progress, **___: map_cases(job, cases, 1, None, progress)
    )


def merit(command):
    app(command.split(), standalone_mode=False)


def run_case(number, out="out", more=""):
    merit(f"measure {number}.nii --mask {number}_mask.nii --out {out} {more}")


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def correct(folder):
    """Erase the spleen, and hide that from the file's times."""
    path = Path(folder, MASK)
    image, status = sitk.ReadImage(path), path.stat()
    sitk.WriteImage(image * sitk.Cast(image == 1, image.GetPixelID()), path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return path.read_bytes()


def corrections(folder):
    return [path.read_bytes() for path in Path(folder).glob("edited-*.seg.nrrd")]


def test_a_correction_is_kept_in_a_copied_folder():
    run_case(0)
    shutil.copytree("out", "untouched", copy_function=shutil.copyfile)
    corrected = correct("out")
    shutil.copytree("out", "copy", copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".*"))
    Result.load("out").save("saved")
    for folder in ("untouched", "copy", "saved") * 2:
        run_case(1, folder)
        assert corrections(folder) == [corrected] * (folder != "untouched")


def test_a_correction_stays_when_its_result_is_saved_again():
    run_case(0)
    corrected = correct("out")
    for _ in range(2):
        Result.load("out").save("out")
    assert [files("out")[MASK]] == corrections("out") == [corrected]


def test_a_read_only_archive_gives_copies_that_can_be_corrected():
    run_case(0)
    Path("out", MASK).chmod(0o444)
    Result.load("out").save("copy")
    assert Path("copy", MASK).stat().st_mode & 0o200


def test_the_folders_own_mask_can_be_given_even_after_a_slip():
    run_case(0)
    corrected = correct("out")
    with refused("scan_missing"):
        merit(f"measure slip.nii --mask out/{MASK} --out out")
    merit(f"measure 0.nii --mask out/{MASK} --out out")
    assert Result.load("out").measurements.get("spleen_volume_ml") is None
    assert Result.load("out/earlier").measurements["spleen_volume_ml"]
    assert corrections("out") == [corrected]


@pytest.mark.parametrize(
    "command",
    ["measure missing.nii", "measure half.nii", "measure 1.nii --mask cohort.csv", "stage 1.nii --model 1.nii"],
)
def test_a_refusal_becomes_the_result_and_the_earlier_one_is_kept_apart(command):
    Path("half.nii").write_bytes(Path("1.nii").read_bytes()[:20_000])
    run_case(0)
    before = files("out")
    for _ in range(2):
        with pytest.raises(MeritError) as error:
            merit(f"{command} --out out")
        assert [flag.code for flag in Result.load("out").flags] == [error.value.code]
        assert set(files("out")) == {"result.json", "report.html", "contents-case.json"}
        assert files("out/earlier") == before


def test_so_does_a_crash(monkeypatch):
    run_case(0)
    monkeypatch.setattr(pipeline, "measure", Mock(side_effect=ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        run_case(1)
    assert (Result.load("out").status, Result.load("out/earlier").status) == ("refused", "ok")


def test_a_full_disk_costs_no_result(monkeypatch):
    run_case(0)
    run_batch("cohort.csv", "results")
    before = files("out"), files("results/a")
    monkeypatch.setattr(case_folder, "write_text", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with refused("file_error", "No space left"):
        run_case(1)
    with refused("scan_missing"):
        run_case("missing")
    shutil.copyfile("1.nii", "0.nii")
    assert run_batch("cohort.csv", "results").refused == 1
    assert (files("out"), files("results/a")) == before


def test_a_second_command_is_refused_before_it_reads_its_scan(monkeypatch):
    def first(*arguments, **options):
        for command in ("measure 1.nii", "stage 1.nii --model demo", "batch cohort.csv"):
            with refused("out_locked"):
                merit(f"{command} --out out")
        monkeypatch.setattr(pipeline, "measure", measure)
        return measure(*arguments, **options)

    monkeypatch.setattr(pipeline, "measure", first)
    run_case(0)
    run_case(0, "alone")
    assert files("out") == files("alone")


def test_a_running_batch_keeps_other_commands_out_of_its_cases():
    def intrude(step):
        if step.message.startswith("1 of"):
            for out in ("results", "results/a", "results/b"):
                with refused("out_locked"):
                    run_case(1, out)
            run_case(1, "results/another")

    assert run_batch("cohort.csv", "results", progress=intrude).ok == 2
    assert Result.load("results/another").status == "ok"
    with claim("results/b", case_folder.CASE), refused("out_locked"):
        run_batch("cohort.csv", "results")


def swap_folders():
    for old, new in ("ax", "ba", "xb"):
        Path("results", old).rename(Path("results", new))


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        (lambda: run_case(1, "results/a"), 1),
        (lambda: shutil.copyfile("results/b/result.json", "results/a/result.json"), 1),
        (lambda: sitk.WriteImage(sitk.ReadImage("0_mask.nii"), f"results/a/{MASK}"), 1),
        (lambda: Path("results/a/thumbnail.png").unlink(), 1),
        (lambda: Path("results/a/contents-case.json").write_text("{"), 1),
        (lambda: shutil.rmtree("results/a"), 1),
        (swap_folders, 0),
        (lambda: Path("results/a/notes.txt").touch(), 2),
        (lambda: Path("results/batch.json").unlink(), 2),
    ],
)
def test_a_batch_redoes_a_case_whose_folder_is_not_as_it_left_it(change, reused):
    run_batch("cohort.csv", "results")
    case, rows = files("results/a"), read_rows(Path("results/results.csv"))
    change()
    assert run_batch("cohort.csv", "results").reused == reused
    assert case.items() <= files("results/a").items() and read_rows(Path("results/results.csv")) == rows


def test_a_copied_batch_is_done_and_an_annotated_table_is_kept():
    run_batch("cohort.csv", "results")
    shutil.copytree("results", "copy", copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".*"))
    Path("copy/results.csv").write_text("case;seen by\na;Dr A\n")
    for folder in ("results", "copy") * 2:
        assert run_batch("cohort.csv", folder).reused == 2
    assert not list(Path("results").glob("earlier*"))
    assert [path.read_text() for path in Path("copy").glob("*/results.csv")] == ["case;seen by\na;Dr A\n"]


def test_an_interrupted_batch_keeps_the_last_tables_apart():
    run_batch("cohort.csv", "results")
    before = files("results")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_batch("cohort.csv", "results", progress=Mock(side_effect=[None, KeyboardInterrupt]))
    assert "results.csv" not in files("results") and files("results/earlier") == before


def test_a_case_may_be_called_earlier_and_its_mask_may_be_a_kept_correction():
    rows = [{"case": "earlier", "image": "0.nii", "mask": "0_mask.nii"}]
    run_batch(write_table(Path("cohort.csv"), rows), "results")
    (folder,) = (entry.folder for entry in read_worklist("results"))
    assert run_batch("cohort.csv", "results").reused == 1
    corrected = correct(folder)
    run_batch("cohort.csv", "results")
    assert corrections(folder) == [corrected]
    write_table(Path("cohort.csv"), [rows[0] | {"mask": next(folder.glob("edited-*"))}])
    assert [run_batch("cohort.csv", "results").reused for _ in range(2)] == [0, 1]
    assert Result.load(folder).measurements.get("spleen_volume_ml") is None


def test_dicom_exports_come_and_go_with_their_result(tmp_path):
    voxels, labels = abdomen(3)
    save_dicom(voxels, tmp_path / "study")
    save(labels, tmp_path / "study.nii")
    merit("stage study --model demo --mask study.nii --dicom --out out")
    exports = {name: files("out")[name] for name in ("segmentation.dcm", "report.dcm")}
    assert pydicom.dcmread("out/report.dcm").Modality == "SR"
    Result.load("out").save("out")
    assert exports.items() <= files("out").items()
    assert not list(Result.load("out").save("shared").parent.glob("*.dcm"))
    with refused("dicom_export"):
        run_case(0, more="--dicom")
    assert Result.load("out").status == "ok" and not list(Path("out").rglob("*.dcm"))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    shutil.copyfile(load_model("demo").path, "model.merit")
    shutil.copyfile("0.nii", "~scan.nii")
    monkeypatch.chdir(tmp_path.parent)
    measure("~/0.nii", "~/0_mask.nii").save("~/case")
    merit("batch ~/cohort.csv --model=~/model.merit --out=~/results")
    merit("check ~/cohort.csv --json=~/check.json")
    assert Result.load("~/case").status == "ok" and len(read_worklist("~/results", "~/cohort.csv")) == 2
    assert not Path("~").exists() and (tmp_path / "check.json").exists()
    monkeypatch.chdir(tmp_path)
    assert measure("~scan.nii", "0_mask.nii").save("~case").exists()


def test_a_loaded_result_takes_its_pictures_from_their_own_file():
    run_case(0)
    pictures = json.loads(files("out")["pictures.json"])
    assert Image.open(io.BytesIO(base64.b64decode(pictures["slice"]))).format == "JPEG"
    Path("out/report.html").unlink()
    assert pictures["slice"] in Result.load("out").save("again").read_text("utf-8")


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/0.1.0.zip", tmp_path / "old")
    return tmp_path / "old/batch"


def test_a_format_1_case_is_saved_whole_with_its_pictures(released):
    old = files(released / "sim-7")
    Result.load(released / "sim-7").save("new")
    new, page = files("new"), old["report.html"].decode()
    pictures = json.loads(new["pictures.json"])
    assert len(pictures) == page.count("data:image") == new["report.html"].decode().count("data:image") == 5
    assert all(f'id="{name}" src="data:image/jpeg;base64,{text}"' in page for name, text in pictures.items())
    assert all(new[name] == old[name] for name in old if name.endswith((".nrrd", ".png")))


def test_a_format_1_batch_is_ours_and_what_may_have_been_edited_is_kept(released):
    corrected, table = correct(released / "sim-7"), files(released)["results.csv"]
    Result.load(released / "sim-7").save(released / "lost/earlier")
    (released / "killed").mkdir()
    for name in (".unfinished", "evidence.nrrd"):
        (released / "killed" / name).touch()
    rows = [{"case": name, "image": "0.nii", "mask": "0_mask.nii"} for name in ("sim-7", "lost", "killed")]
    assert run_batch(write_table(Path("cohort.csv"), rows), released).ok == 3
    assert (
        files(released / "sim-7/earlier")[MASK] == corrected
        and files(released / "private-earlier")["results.csv"] == table
    )
    assert Result.load(released / "lost/earlier").stage == "S4"
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(released / "sim-7" / MASK)), abdomen(0)[1])
    assert not list(released.glob("*/.*"))
