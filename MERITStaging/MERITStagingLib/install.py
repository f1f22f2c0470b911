"""Finding and installing the Python packages that the libraries need, leaving Slicer's own as they are."""

import importlib
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from slicer.i18n import tr as _

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Step
from MERITStagingLib import folders
from MERITStagingLib.job import Steps
from MERITStagingLib.process import Command, IdleWorkers

STAGING = (folders.STAGING / "Resources" / "MERITStaging-requirements.txt",)
TRAINING = (*STAGING, folders.TRAINING / "Resources" / "MERITTraining-requirements.txt")
# These come from the PyTorch extension, which picks the build that suits the graphics driver.
TORCH = ("torch", "torchvision")
# Slicer 5.12's SuperBuild/External_python-*.cmake, with VTK.
BUNDLED = """certifi cffi chardet charset-normalizer couchdb cryptography dcmqi Deprecated dicomweb-client gitdb
GitPython highdicom idna numpy packaging pillow pip pycparser pydicom PyGithub pyjpegls PyJWT PyNaCl pyparsing
python-dateutil requests retrying scipy setuptools SimpleITK six smmap typing_extensions urllib3 vtk wheel wrapt"""
# Another extension may have brought one of these. They share the files of onnxruntime, which would overwrite them.
_OTHER_BUILDS = {"onnxruntime": ("onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")}
_complete: set[tuple[Path, ...]] = set()


def missing(files: tuple[Path, ...]) -> list[Requirement]:
    """The requirements in `files` that are not met. Nothing is imported to find out."""
    if files in _complete:  # asking takes some 50 ms, and the panel asks at each refresh
        return []
    lines = (line for file in files for line in file.read_text(encoding="utf-8").splitlines())
    unmet = [needed for needed in map(Requirement, lines) if not _isMet(needed)]
    if not unmet:
        _complete.add(files)
    return unmet


def lacksTorch(files: tuple[Path, ...]) -> bool:
    return any(needed.name in TORCH for needed in missing(files))


def require(files: tuple[Path, ...]) -> None:
    if needed := missing(files):
        raise MeritError(
            "packages_missing",
            _("These Python packages are missing or too old: {names}.").format(names=", ".join(map(str, needed))),
            _("Run once from the module's panel, which offers to install them, or call the logic's install()."),
        )


def steps(files: tuple[Path, ...], wheels: Path | None = None) -> Steps[None]:
    """Install what is missing, from the folder `wheels` alone if one is given."""
    if lacksTorch(files):
        raise MeritError(
            "torch_missing",
            _("Training needs PyTorch, which is missing or too old."),
            _otherPython() if sys.platform == "darwin" else f"{_otherPython()} {_torchInSlicer()}",
        )
    needed = missing(files)
    IdleWorkers.stop()  # they hold the old packages open
    # Cancelling needs psutil, so it goes first and alone.
    rounds = [[each for each in needed if (each.name == "psutil") == first] for first in (True, False)]
    remedy = _("Check the network or its proxy, and that Slicer's folder is writable; or install offline (see Help).")
    with tempfile.TemporaryDirectory(prefix="MERIT-") as folder:
        constraints = Path(folder, "constraints.txt")
        pins = (f"{name}=={version}\n" for name in (*BUNDLED.split(), *TORCH) if (version := _version(name)))
        constraints.write_text("".join(pins), encoding="utf-8")
        options = ["--no-input", "--disable-pip-version-check", "--prefer-binary", f"--constraint={constraints}"]
        options += ["--no-index", f"--find-links={wheels}"] if wheels else []
        for packages in filter(None, rounds):
            yield Step(_("Installing Python packages"), 0)
            yield Command("pip", ("install", *options, *map(str, packages)), remedy=remedy)
            importlib.invalidate_caches()
    require(files)


def _otherPython() -> str:
    return _("Under Settings, Python, choose an environment of your own that has it.")


def _torchInSlicer() -> str:
    """Not for macOS, where Slicer is an Intel build, for which torch ends at 2.2."""
    return _("Or add the PyTorch extension in the Extensions Manager, and install torch in its module, PyTorch Utils.")


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _isMet(needed: Requirement) -> bool:
    if any(map(_version, _OTHER_BUILDS.get(needed.name, ()))):
        return True
    version = _version(needed.name)
    return version is not None and needed.specifier.contains(version, prereleases=True)
