"""Every page's examples, run in order in one folder, as a reader would. A block's language says how."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import SimpleITK as sitk
from distributed import LocalCluster
from docs.pages import PAGES, ROOT, examples, text
from segmenter.shapes import write_vessels

from merit_staging.read.cohort import read_cohort
from merit_staging.report.table import read_csv, write_csv
from merit_training.cli import main
from merit_training.simulate.cohort import write_patient
from merit_training.simulate.patient import simulate_patient
from merit_training.staging.settings import resolve_settings

# Each is part of one example, and of no other.
NOT_RUN = {
    "python3 -m venv": ".ci/run does it, outside the checkout",
    "pip install .": ".ci/run does it, outside the checkout",
    'pip install ".[train]"': "Testing/run installs that extra",
    'pip install ".[cluster]"': "Testing/run installs that extra",
    "docker build": "it needs Docker and a registry",
    "docker run": "Testing/batch/test_care.py runs the image's command",
    "docker save": "it needs the image",
    "Testing/run": "it is running",
    "torchrun": "Testing/training runs it, with two processes",
    "PythonSlicer -m pip freeze": "it needs desktop Slicer",
    "PythonSlicer -m pip download": "it needs desktop Slicer",
    "slicer.cli.runSync": "it needs desktop Slicer; Testing/extension calls the module's script as Slicer does",
    "--init bundled": "Testing/segmenter tunes one member, in a fraction of the time",
    "experiment encoders": "Testing/training ranks two small backbones, in a fraction of the time",
    "recipes.liver_spleen.train": "it trains for half an hour",
    "benchmarks/speed.py": "it takes 15 minutes, on a quiet machine",
    "recipes.compare_on_lidc": "it trains ten networks",
}
# Added to a command; of two options, the last holds.
SHORTER = {
    "simulate": "--cases=12",
    "train": "--epochs=1 --folds=1 --weights=none",
    "train-segmenter": "--epochs=1 --samples=2",
    "experiment": "--epochs=1 --folds=1 --weights=none --settings=half.toml --task=cirrhosis",
}
SHORTER_ON = {"index.md": {}, "simulator.md": {"simulate": "--cases=4"}}  # the tutorial runs as written
PLACEHOLDERS = {r"\bSCAN\b": "scan.nii.gz", r"\bCOHORT\b": "cohort.csv", r"(?<=experiment )NAME": "occlusion"}
SLICER = "Slicer --no-splash --no-main-window --python-script"


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """What the pages take a reader to have."""
    folder, rows = tmp_path_factory.mktemp("given"), []
    for index in range(8):
        files = {"image": f"{index}.nii.gz", "mask": f"{index}_mask.nii.gz", "signs": f"{index}_signs.nii.gz"}
        write_patient(simulate_patient(21, index, index % 4), *(folder / name for name in files.values()))
        rows.append({"case": index, "stage": f"S{index % 4 + 1}", "fib4": 1 + index / 2} | files)
    write_csv(folder / "cohort.csv", rows)
    shutil.copy(folder / "3.nii.gz", folder / "scan.nii.gz")
    (folder / "half.toml").write_text("hold_out_one_in = 2", "utf-8")
    (folder / "vessels").mkdir()
    shutil.copy(write_vessels(folder / "vessels").with_name("image0.nii.gz"), folder / "vessel.nii.gz")
    return folder


class Reader:
    """Has a method for each language."""

    def __init__(self, page, request):
        self.page, self.fixture = page, request.getfixturevalue

    def follow(self):
        # The demo stands in for a model that the page does not train itself.
        written = re.findall(r"--out (\w+)", " ".join(code for _, code in examples(self.page)))
        names = PLACEHOLDERS | {f"{run}/model.merit": "demo" for run in {"run", "RUN"}.difference(written)}
        for language, code in examples(self.page):
            if any(part in code for part in NOT_RUN):
                continue
            if "../shared/data" in code:
                code = code.replace("../shared/data", shlex.quote(str(self.fixture("shared_data"))))
            for name, value in names.items():
                code = re.sub(name, value, code)
            assert hasattr(self, language), f"Fence this block, with a language that is known here:\n{code}"
            getattr(self, language)(code)
        for opened in re.findall(r"[Oo]pen `(.*?\.html)`", text(self.page)):
            assert Path(opened).is_file()

    def sh(self, line):
        if "tcp://HOST:8786" in line:  # into a new folder, or every case would be done already
            line = line.replace("tcp://HOST:8786", self.fixture("cluster")) + " --out=on-cluster"
        line = line.removeprefix("PYTHONPATH=MERITTraining ")  # installed for editing, it is on the path
        if line.startswith("merit "):
            assert self._merit(line) == 0, line
        else:
            line = line.replace(SLICER, "python -m slicer_host")
            line = re.sub(r" (?=(Testing|MERITStaging)/)", f" {shlex.quote(str(ROOT))}/", line)
            path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
            subprocess.run(
                line, shell=True, check=True, env=os.environ | {"PATH": path, "PYTHONPATH": f"{ROOT}:{ROOT}/Testing"}
            )

    def console(self, session):
        line, output = session.removeprefix("$ ").split("\n", 1)
        self.fixture("capsys").readouterr()
        self._merit(line)
        assert "".join(self.fixture("capsys").readouterr()).split() == output.split()

    def python(self, code):
        if self.page != "slicer.md":
            exec(code, {})
            return
        Path("console.py").write_text(f"import slicer\n{code}slicer.util.exit()", "utf-8")
        self.sh(f"{SLICER} console.py")

    def toml(self, settings):
        Path("settings.toml").write_text(settings, "utf-8")
        assert resolve_settings("settings.toml") != resolve_settings()

    def csv(self, table):
        Path("table.csv").write_text(table, "utf-8")
        assert [case.name for case in read_cohort("table.csv").cases] == re.findall(r"\n(\w+),", table)

    def text(self, diagram):
        assert not re.search(r"^\W*(merit|python3?|pip|import|from) ", diagram, re.M), "mark it as sh or python"

    def _merit(self, line):
        """In this process, which has imported torch already. Options in [brackets] are left out."""
        words = shlex.split(re.sub(r"\[--.*?\]", "", line), comments=True)
        shorter = SHORTER_ON.get(self.page, SHORTER).get(words[1], "")
        patch = self.fixture("monkeypatch")
        patch.setattr(sys, "argv", [*words, *shorter.split()])
        patch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it, and the Slicer host needs its own back
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code


@pytest.fixture
def cluster():
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=60) as started:
        yield started.scheduler_address


@pytest.fixture
def follow(given, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(given, tmp_path / "reader"))
    return lambda page: Reader(page, request).follow()


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page)) and page != "care-liver.md"])
def test_a_pages_examples_run(follow, page):
    follow(page)


def test_the_care_liver_tutorial_ends_in_an_entry(follow):
    for index in range(10):
        part, suffix, vendor = "train", f"-S{index % 4 + 1}", "AB"[index // 4 % 2]
        if index >= 8:
            part, suffix = "validation", ""
        folder = Path(part, f"Vendor-{vendor}", f"{index:04}-{vendor}{suffix}")
        folder.mkdir(parents=True)
        # Without the header's "simulated", as real scans are.
        sitk.WriteImage(sitk.ReadImage(f"{index % 8}.nii.gz") + 0, folder / "GED4.nii.gz")
        if index % 8:
            sitk.WriteImage(sitk.ReadImage(f"{index % 8}_mask.nii.gz") == 1, folder / "mask_GED4.nii.gz")
    follow("care-liver.md")
    rows = read_csv(Path("entry/LiFS_pred.csv"))
    assert [(row["Case"], row["Modality Input"]) for row in rows] == [("0008-A", "GED4"), ("0009-A", "GED4")]
    assert len(list(Path("entry/LiSeg_pred").glob("*/GED4_pred.nii.gz"))) == 2
    assert "SIMULATED" not in Path("entry/notes.txt").read_text("utf-8")
    assert Path("model.merit").is_file()


@pytest.mark.parametrize("part", NOT_RUN)
def test_an_excuse_covers_one_example(part):
    assert sum(part in code for page in PAGES for _, code in examples(page)) == 1
