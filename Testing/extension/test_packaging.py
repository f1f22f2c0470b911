"""The extension as CMake installs it, and the two batch routes run from there."""

import ast
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import cmake
import ctk_cli
import numpy as np
import pytest
import SimpleITK as sitk
from slicer_host.application import MODULES, SOURCE
from slicer_host.cli import CliNode, run_python

from merit_staging.core.version import __version__
from merit_staging.report.table import read_csv
from MERITStagingLib import climodule

LIBRARY = "lib/Slicer-5.12"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    program = Path(cmake.CMAKE_BIN_DIR, "cmake")
    options = (f"-DSlicer_DIR={SOURCE / 'Testing' / 'slicer_host' / 'cmake'}",)
    subprocess.run([program, "-S", SOURCE, "-B", folder / "build", *options], check=True)
    subprocess.run([program, "--install", folder / "build", "--prefix", folder], check=True, stdout=subprocess.DEVNULL)
    return folder / LIBRARY


def run_in_slicer(installed, script, *arguments):
    modules = installed / "qt-scripted-modules"
    return run_python("-m", "slicer_host", "--modules", modules, script, *arguments, python_path=[SOURCE / "Testing"])


def test_every_file_is_packaged_and_none_twice(installed):
    expected = [
        path.relative_to(SOURCE / module).as_posix()
        for module in MODULES
        for path in (SOURCE / module).rglob("*")
        if path.is_file()
        and not {"__pycache__", "CLI", "CMakeLists.txt", "recipes"} & set(path.relative_to(SOURCE).parts)
    ]
    modules = installed / "qt-scripted-modules"
    packaged = [path.relative_to(modules).as_posix() for path in modules.rglob("*") if path.is_file()]
    assert sorted(packaged) == sorted(expected)
    assert {"merit_staging/bundled/demo.merit", "merit_staging/bundled/liver_spleen.merit"} <= set(packaged)
    assert {path.stem for path in modules.glob("*.py")} == set(MODULES)
    assert {path.name for path in (installed / "cli-modules").iterdir()} == {"MERITBatch.py", "MERITBatch.xml"}
    assert {path.name for path in installed.parents[1].glob("share/*/MERIT/*")} == {"LICENSE", "NOTICE"}


def test_the_index_entry_agrees_with_cmake():
    entry = json.loads((SOURCE / "MERIT.json").read_bytes())
    assert {"$schema", "category", "scm_url"} <= entry.keys()
    depends = re.search(r'EXTENSION_DEPENDS "(.*)"', (SOURCE / "CMakeLists.txt").read_text(encoding="utf-8"))[1]
    assert "project(MERIT)" in (SOURCE / "CMakeLists.txt").read_text(encoding="utf-8")  # the entry's file has its name
    assert depends == (";".join(entry["build_dependencies"]) or "NA")


def test_loading_and_opening_the_modules_imports_nothing_heavy(installed, tmp_path):
    script = tmp_path / "look.py"
    script.write_text(
        "import sys, slicer\nfrom slicer_host.application import start, MODULES\n"
        "panels = [start().open_panel(name) for name in MODULES]\n"
        "print(*{name.partition('.')[0] for name in sys.modules})\nslicer.util.exit(0)",
        encoding="utf-8",
    )
    done = run_in_slicer(installed, script)
    assert done.returncode == 0, done.stderr
    heavy = {"torch", "onnxruntime", "pydantic", "SimpleITK", "pandas", "matplotlib", "psutil", "typer", "scipy"}
    assert "MERITTrainingLib" in done.stdout.split() and not heavy & set(done.stdout.split())


def test_every_control_has_a_tooltip():
    controls = ("Button", "ComboBox", "SpinBox", "CheckBox", "LineEdit", "TableWidget")
    widgets = [
        widget for path in SOURCE.glob("MERIT*/Resources/UI/*.ui") for widget in ElementTree.parse(path).iter("widget")
    ]
    controlling = [w for w in widgets if w.get("class").endswith(controls) and not w.get("class").startswith("ctk")]
    assert len(controlling) > 40
    assert not [widget.get("name") for widget in controlling if widget.find("property[@name='toolTip']") is None]


def test_translated_strings_are_literals_that_lupdate_can_collect():
    sources = [*SOURCE.glob("MERIT*/MERIT*.py"), *SOURCE.glob("MERIT*/MERIT*Lib/**/*.py")]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_bytes()))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_"]
    assert len(calls) > 100 and all(isinstance(call.args[0], ast.Constant) for call in calls)


def test_the_cli_description_matches_the_script():
    path = SOURCE / "MERITStaging" / "CLI" / "MERITBatch.xml"
    with path.open(encoding="utf-8") as file:
        described = ctk_cli.CLIModule(stream=file)
    arguments, options, returned = described.classifyParameters()
    flags = {*vars(climodule.parser().parse_args([]))} - {"returnparameterfile"}
    assert not arguments and {option.longflag.lstrip("-") for option in options} == flags
    assert tuple(value.name for value in returned) == climodule.RETURNED
    assert "directory" not in {option.typ for option in options}  # its button shows a folder before one is chosen
    assert described.version == __version__
    assert path.with_suffix(".py").read_bytes().startswith(b"#!/usr/bin/env python-real\n")


def test_the_installed_cli_stages_one_case_and_a_refusal_leaves_nothing_of_it(app, installed, patient_files, tmp_path):
    scan, mask = patient_files
    outputs = {"labels": tmp_path / "l.nrrd", "evidence": tmp_path / "e.nrrd"}
    node = CliNode(installed / "cli-modules" / "MERITBatch.py", tmp_path)
    done = node.run(volume=scan, mask=mask, model="demo", sequence="hbp", slice=-1, workers=0, **outputs)
    assert done.returncode == 0 and "<filter-progress>" in done.stdout, done.stderr
    given, returned = sitk.ReadImage(mask), node.returned
    liver = sitk.GetArrayFromImage(given) == 1
    assert float(returned["liverVolumeMl"]) == pytest.approx(liver.sum() * np.prod(given.GetSpacing()) / 1000, rel=1e-3)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(outputs["labels"])) == 1, liver)
    assert sitk.GetArrayFromImage(sitk.ReadImage(outputs["evidence"]))[liver].any()
    (row,) = node.table
    assert returned["status"] == "ok" and "simulated" in returned["summary"] and row["simulated"] == "True"
    assert row["stage"] == returned["stage"] != "none"

    node.run(volume=tmp_path / "gone.nrrd", model="demo", sequence="hbp", **outputs)
    assert returned.pop("status") == "refused" and returned.pop("summary") and set(returned.values()) == {"none"}
    assert [(row["status"], row["stage"]) for row in node.table] == [("refused", "")]
    assert not any(sitk.GetArrayFromImage(sitk.ReadImage(path)).any() for path in outputs.values())


@pytest.mark.parametrize(("stated", "said"), [([], "review.*is not stated"), (["--sequence", "T2"], "refused.*not t2")])
def test_the_cli_takes_no_scan_for_the_models_sequence_unasked(patient_files, tmp_path, stated, said):
    files = {"volume": patient_files[0], "mask": patient_files[1], "returnparameterfile": tmp_path / "returned"}
    climodule.main([*(f"--{name}={path}" for name, path in files.items()), "--model=demo", *stated])
    returned = (tmp_path / "returned").read_text(encoding="utf-8")
    assert "stage = none" in returned and re.match(f"status = {said}", returned, re.DOTALL)


def test_the_cli_takes_values(tmp_path):
    climodule.main(["--values", "age=60, ast=50, alt=25, platelets=100", "--table", str(tmp_path / "table.csv")])
    assert float(read_csv(tmp_path / "table.csv")[0]["fib4"]) == pytest.approx(60 * 50 / (100 * 5))


def test_the_cli_in_the_source_tree_gives_a_cohorts_table_despite_its_bad_case(app, patient_files, tmp_path):
    for path in patient_files:
        shutil.copy(path, tmp_path)
    cohort = tmp_path / "cohort.csv"
    cohort.write_text("case,image,mask\ngood,scan.nii.gz,mask.nii.gz\nbad,gone.nii.gz,mask.nii.gz\n", encoding="utf-8")
    node = CliNode(SOURCE / "MERITStaging" / "CLI" / "MERITBatch.py", tmp_path)
    node.run(cohort=cohort, out=tmp_path / "out", workers=1)
    assert "1 ok, 0 to review, 1 refused" in node.returned["summary"]
    assert (node.returned["status"], node.returned["stage"]) == ("refused", "none")
    assert [(row["case"], row["status"]) for row in node.table] == [("good", "ok"), ("bad", "refused")]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [(["help", "batch"], 0, "--workers"), (["card", "gone.merit"], 1, "gone.merit"), (["stage", "--bad"], 2, "--bad")],
)
def test_the_python_script_route_ends_with_the_true_status(installed, arguments, status, said):
    done = run_in_slicer(installed, installed / "qt-scripted-modules/Resources/Scripts/merit_in_slicer.py", *arguments)
    assert done.returncode == status and said in done.stdout + done.stderr
