"""The docs' tutorials, run as written but for the length of training, and their links."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk

from merit_staging.export.table import read_csv
from merit_training.simulate.patient import simulate_patient
from merit_training.staging.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)


def follow(page, folder, training=()):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *arguments = shlex.split(line)
        assert program == "merit"
        shorter = training if arguments[0] == "train" else ()
        subprocess.run([sys.executable, "-m", "merit_training", *arguments, *shorter], cwd=folder, check=True)


def test_the_training_page(tmp_path):
    follow("training.md", tmp_path)
    assert (tmp_path / "run/evaluation/evaluation.html").exists()


def test_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("staging.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("ok S4")


def test_the_care_liver_tutorial(tmp_path):
    for index in range(10):
        patient, vendor = simulate_patient(21, index, index % 4), "AB"[index // 4 % 2]
        part, suffix = ("train", f"-S{index % 4 + 1}") if index < 8 else ("validation", "")
        folder = tmp_path / part / f"Vendor_{vendor}" / f"{index:04}-{vendor}{suffix}"
        folder.mkdir(parents=True)
        sitk.WriteImage(patient.grid.to_image(patient.voxels), folder / "GED4.nii.gz")
        if index % 4:
            sitk.WriteImage(patient.grid.to_image((patient.labels == 1).astype("uint8")), folder / "mask_GED4.nii.gz")
    follow("care-liver.md", tmp_path, training=("--epochs=1", "--folds=2", "--weights=none"))
    rows = read_csv(tmp_path / "submission/LiFS_pred.csv")
    assert [row["Case"] for row in rows] == ["0008-A", "0009-A"]
    assert all(0 < float(row["Subtask1_prob_S4"]) + float(row["Subtask2_prob_S1"]) < 1 for row in rows)


def test_every_setting_is_documented():
    text = (ROOT / "docs/training.md").read_text("utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == ["preset"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
