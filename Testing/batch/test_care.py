"""`merit care`, by the Dockerfile's own command, on a data set in which every case lacks something else."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from read.samples import refused

from merit_staging import load_model, stage
from merit_staging.batch import care
from merit_staging.core.worker import CRASHED
from merit_staging.data.staging_system import SYSTEMS
from merit_staging.read.care import read_care_cases
from merit_staging.report.table import read_csv

ROOT = Path(__file__).parents[2]
BUNDLED = ROOT / "MERITStaging/merit_staging/bundled"
WHOLE = "Vendor-A/0001-A/GED4.nii.gz"
STAGES = ["S1", "S2", "S3", "S4"]


def awkward(name):
    """The demo's scan or mask with its axes swapped and flipped, a sheared sform and a fourth axis."""
    image = nib.load(BUNDLED / name).as_reoriented([[1, -1], [0, 1], [2, -1]])
    affine = image.affine.copy()
    affine[0, 2] += 0.01
    image = nib.Nifti1Image(np.asarray(image.dataobj)[..., None], affine)
    image.header["descrip"] = b"Mueller"
    return image


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content) if isinstance(content, bytes) else nib.save(content, folder / name)


def blank():
    return nib.Nifti1Image(np.zeros((40, 50, 12), np.float32), np.diag([-5, 6, 8, 1]))


@pytest.fixture(scope="module")
def entry(tmp_path_factory):
    data, out = tmp_path_factory.mktemp("input"), tmp_path_factory.mktemp("output")
    put(data, WHOLE, awkward("demo_scan.nii.gz"))
    put(data, "Vendor-A/0001-A/mask_GED4.nii.gz", b"never read")
    put(data, "Vendor-A/0002-A/GED4.nii.gz", (BUNDLED / "demo_scan.nii.gz").read_bytes()[:50_000])
    put(data, "Vendor-B1/0003-B1-S2/DWI_800.nii.gz", blank())
    put(data, "Vendor-C/0004-C/GED4.nii.gz", b"")
    (data / "Vendor-C/0005-C").mkdir()
    put(data, "info.csv", b"case;Vendor;Missing Modality\n0001-A;A;\n0003-B1;B1;T1, GED4\n0006-C;C;\xc8\xab\nTotal;3;")
    dockerfile = (ROOT / "Dockerfile").read_text("utf-8")
    program, *words = json.loads(re.search(r"^ENTRYPOINT (.*)", dockerfile, re.M)[1])
    workdir = re.search(r"^WORKDIR (.*)", dockerfile, re.M)[1]
    mounts = {"/input": data, "/output": out, f"{workdir}/model.merit": BUNDLED / "demo.merit"}
    assert program == "merit" and mounts.keys() < {*words}
    command = [sys.executable, "-m", "merit_training", *(mounts.get(word, word) for word in words), "--workers=1"]
    return data, out, subprocess.run(command, capture_output=True, text=True, check=True)


def test_every_case_has_its_row_and_the_unstaged_are_named(entry):
    data, out, done = entry
    assert (out / "LiFS_pred.csv").read_text("utf-8").splitlines()[0] == "Case,Modality Input,S1,S2,S3,S4"
    first, *others = read_csv(out / "LiFS_pred.csv")
    assert (first["Case"], first["Modality Input"]) == ("0001-A", "GED4")
    assert {name: float(first[name]) for name in STAGES} == pytest.approx(stage(data / WHOLE, "demo").probabilities)
    assert [row["Case"] for row in others] == ["0002-A", "0003-B1", "0004-C", "0005-C", "0006-C"]
    for row in others:
        assert row["Modality Input"] == ""
        assert [float(row[name]) for name in STAGES] == load_model("demo").card.calibration.prevalence
    assert "prevalence: 0002-A, 0003-B1, 0004-C, 0005-C, 0006-C." in done.stdout
    assert "0002-A: The mask of GED4 is empty. The scan is truncated" in (out / "notes.txt").read_text("utf-8")


def test_every_scan_with_a_header_has_a_mask_on_its_own_grid(entry):
    data, out, _ = entry
    scans = {
        "0001-A/GED4_pred.nii.gz": WHOLE,
        "0002-A/GED4_pred.nii.gz": "Vendor-A/0002-A/GED4.nii.gz",
        "0003-B1/DWI_800_pred.nii.gz": "Vendor-B1/0003-B1-S2/DWI_800.nii.gz",
    }
    assert {*out.glob("LiSeg_pred/*/*")} == {out / "LiSeg_pred" / name for name in scans}
    for name, scan in scans.items():
        mask, image = nib.load(out / "LiSeg_pred" / name), nib.load(data / scan)
        assert (mask.shape, mask.get_data_dtype()) == (image.shape, image.get_data_dtype())
        assert np.array_equal(mask.affine, image.affine) and np.array_equal(mask.get_qform(), image.get_qform())
        assert np.unique(mask.dataobj).tolist() == ([0, 1] if scan == WHOLE else [0])
    found = np.asarray(nib.load(out / "LiSeg_pred/0001-A/GED4_pred.nii.gz").dataobj) == 1
    truth = np.asarray(awkward("demo_mask.nii.gz").dataobj) == 1
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.85


def test_a_simulated_models_entry_says_so(entry):
    _, out, done = entry
    assert "SIMULATED" in done.stdout and "SIMULATED" in (out / "notes.txt").read_text("utf-8")
    assert all(nib.load(path).header["descrip"].item().startswith(b"simulated") for path in out.glob("*/*/*.gz"))


@pytest.fixture
def crashing(monkeypatch, tmp_path):
    """A data set of one case, on which the worker dies."""
    monkeypatch.setattr(care, "map_cases", lambda job, cases, *_, **__: [(case, CRASHED) for case in cases])
    put(tmp_path, "input/Vendor-A/0009-A/GED4.nii.gz", blank())
    return tmp_path / "input"


@pytest.mark.parametrize("edited", [False, True])
def test_a_new_entry_replaces_the_old_one_and_keeps_the_users_work(entry, crashing, tmp_path, edited):
    out = shutil.copytree(entry[1], tmp_path / "out")
    if edited:
        put(out, "LiSeg_pred/0001-A/GED4_pred.nii.gz", b"corrected")
    care.write_entry(crashing, "demo", out)
    assert [row["Case"] for row in read_csv(out / "LiFS_pred.csv")] == ["0009-A"]
    assert list(out.glob("LiSeg_pred/*/*")) == [out / "LiSeg_pred/0009-A/GED4_pred.nii.gz"]
    assert [path.read_bytes() for path in out.glob("*/LiSeg_pred/0001-A/*")] == [b"corrected"] * edited


def test_someone_elses_entry_is_not_replaced(crashing, tmp_path):
    put(tmp_path, "out/LiFS_pred.csv", b"Case,Modality Input,S1,S2,S3,S4\n")
    with refused("out_in_use"):
        care.write_entry(crashing, "demo", tmp_path / "out")


def test_other_systems_are_summed_at_their_milestones_or_refused(crashing, tmp_path, monkeypatch):
    demo = load_model("demo").card

    def entry_of(system, prevalence):
        card = demo.model_copy(update={"system": system, "calibration": SimpleNamespace(prevalence=prevalence)})
        monkeypatch.setattr(care.Model, "card", card)
        return care.write_entry(crashing, "demo", tmp_path / "out")[0]

    ishak = entry_of(SYSTEMS["ishak"], [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.37])
    assert ishak.probabilities == pytest.approx([0.07, 0.08, 0.16, 0.69])
    with refused("model_unfit", "S2-S3"):
        entry_of(SYSTEMS["scheuer"].cut_at((2, 4), 1, 4), [0.2, 0.3, 0.5])


def test_an_entry_among_the_scans_is_no_case_but_a_second_data_set_is_refused(entry, tmp_path):
    with refused("cohort_empty"):
        read_care_cases(entry[1])
    put(tmp_path, "Vendor-A/0001-A/T1.nii.gz", b"")
    shutil.copytree(entry[1], tmp_path, dirs_exist_ok=True)
    assert [case.name for case in read_care_cases(tmp_path)] == ["0001-A"]
    put(tmp_path, "train/Vendor-A/0001-A-S4/T1.nii.gz", b"")
    with refused("case_duplicate"):
        read_care_cases(tmp_path)


def test_the_dockerfile_copies_only_what_exists_and_is_let_in():
    copied = " ".join(re.findall(r"^COPY (.*) \S+$", (ROOT / "Dockerfile").read_text("utf-8"), re.M)).split()
    assert copied == re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text("utf-8"), re.M)
    assert all((ROOT / name).exists() for name in copied if name != "model.merit")
