"""Real pip, on wheels made here, into an environment made here."""

import sys
import sysconfig
import tomllib
import types
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from slicer_host import user
from slicer_host.application import SOURCE

from merit_staging.core.errors import MeritError
from MERITStagingLib import install
from MERITStagingLib.job import BackgroundJob


def write_wheel(folder, name, version, requires=None):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        fields = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", fields + (f"Requires-Dist: {requires}\n" if requires else ""))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def needing(app, tmp_path, monkeypatch):
    """Requirement files for a Slicer whose Python is a new environment that sees this one's packages."""
    venv.create(tmp_path / "python", symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", vars={"base": tmp_path / "python"})
    Path(paths["purelib"], "bundled.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    monkeypatch.setattr(sys, "executable", str(Path(paths["scripts"], "python")))
    monkeypatch.syspath_prepend(paths["purelib"])
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))

    def files(*lines):
        (tmp_path / "needs.txt").write_text("\n".join(lines), encoding="utf-8")
        return (tmp_path / "needs.txt",)

    return files


def test_the_lists_are_those_of_pyproject():
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    staging, training = (file.read_text(encoding="utf-8").splitlines() for file in install.TRAINING)
    assert set(staging) == set(project["dependencies"])
    assert set(training) == {*project["optional-dependencies"]["train"], "torchvision"}  # timm would fetch any build


def test_the_panel_asks_first_then_installs_then_goes_on(app, panel, needing, tmp_path):
    write_wheel(tmp_path, "merit_test_wheel", "1.0")
    needs, done = needing("numpy", "merit_test_wheel>=1"), []

    def work():
        return "worked"
        yield

    app.answers.append(False)
    panel.jobBar.start(work(), done.append, needs=needs)
    assert "Nothing was installed" in user.wait(panel.jobBar)
    assert "merit_test_wheel" in app.asked[0] and "numpy" not in app.asked[0]
    assert install.missing(needs) and not done

    app.answers.append(True)
    panel.jobBar.start(work(), done.append, needs=needs)
    assert not user.wait(panel.jobBar)
    assert done == ["worked"] and metadata.version("merit_test_wheel") == "1.0"


def test_a_bundled_package_is_never_replaced(needing, tmp_path):
    write_wheel(tmp_path, "merit_greedy_wheel", "1.0", requires="numpy>=99")
    write_wheel(tmp_path, "numpy", "99.0")
    before = metadata.version("numpy")
    with pytest.raises(MeritError, match="ResolutionImpossible"):
        BackgroundJob(install.steps(needing("merit_greedy_wheel"), wheels=tmp_path)).wait()
    assert metadata.version("numpy") == before


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_torch_is_left_to_its_extension_or_on_macos_to_another_python(app, panel, needing, monkeypatch, platform):
    needs = needing("torch>=999", "merit_test_wheel")
    monkeypatch.setattr(install, "sys", types.SimpleNamespace(platform=platform))
    panel.jobBar.start(iter(()), needs=needs)
    advice = user.wait(panel.jobBar)
    assert "environment" in advice and ("PyTorch extension" in advice) == (platform != "darwin") and not app.asked


def test_another_extensions_numpy_1_and_onnxruntime_gpu_are_accepted(monkeypatch):
    theirs, version = {"numpy": "1.26.4", "onnxruntime": None, "onnxruntime-gpu": "1.22.0"}, install._version
    monkeypatch.setattr(install, "_version", lambda name: theirs.get(name, version(name)))
    monkeypatch.setattr(install, "_complete", set())
    assert not install.missing(install.STAGING)
