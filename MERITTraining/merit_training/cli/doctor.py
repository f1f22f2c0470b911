"""`merit doctor`: a system report that holds no paths and no names, with checks that really compute."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from merit_staging.cli.app import app, say
from merit_staging.core.errors import MeritError
from merit_staging.core.version import __version__
from merit_training import require_torch

_PACKAGES = """numpy scipy SimpleITK scikit-image pydicom highdicom pydantic nibabel matplotlib pillow typer loky
onnxruntime onnxruntime-gpu torch torchvision timm onnx distributed"""
_FOLDERS = re.compile(r"[\\/][^:\n]*[\\/]")


def diagnose() -> tuple[list[str], list[str]]:
    """The report's lines, and the checks that failed."""
    lines = [
        f"SlicerMERIT {__version__}, Python {platform.python_version()}, {platform.platform()}",
        *(f"  {name} {_version(name)}" for name in _PACKAGES.split()),
    ]
    checks = {"Machine": _machine, "Staging": _staging, "Segmenter": _segmenter, "Training": _training}
    failed = []
    for name, check in checks.items():
        try:
            lines.append(f"{name}: {check()}")
        except Exception as error:  # whatever went wrong is what the report is for
            cause = _FOLDERS.sub(".../", str(error).replace(str(Path.home()), "/~"))
            lines.append(f"{name}: FAILED, {type(error).__name__}: {cause}")
            failed.append(name)
    return lines, failed


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _machine() -> str:
    import psutil

    return f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory"


def _staging() -> str:
    import onnxruntime

    from merit_staging import load_model, stage
    from merit_staging.data.acquisition import DEFAULT_SEQUENCE
    from merit_staging.data.segmentation import Segmentation
    from merit_training.simulate.demo import demo_patient

    patient, model = demo_patient(), load_model("demo")
    result = stage(patient.scan, model, Segmentation(patient.labels), brief=True)
    provider, cuda = model.networks[DEFAULT_SEQUENCE].provider, "CUDAExecutionProvider"
    # ONNX Runtime goes on without the GPU when it cannot load CUDA or run a kernel.
    fell_back = cuda in onnxruntime.get_available_providers() and provider != cuda
    note = "; onnxruntime-gpu cannot use a GPU: check the driver, CUDA and cuDNN" if fell_back else ""
    return f"a simulated S4 patient is staged {result.stage}, on {provider}{note}"


def _segmenter() -> str:
    from merit_staging import measure
    from merit_training.simulate.demo import demo_patient

    volume = measure(demo_patient().scan).measurements["liver_volume_ml"]
    return f"the simulated patient's liver is found{f', {volume.value:.0f} ml' if volume else ''}"


def _training() -> str:
    try:
        require_torch()
    except MeritError as error:
        if error.code != "no_torch":
            raise
        return f"not available, and staging does not need it. {error}"
    import torch

    # A GPU can be listed and yet have no kernels in this build of torch; only running one tells.
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    ones = torch.ones(1, 8, 16, 16, device=device)
    if torch.nn.functional.conv2d(ones, ones).item() != ones.numel():
        raise ArithmeticError(f"a convolution on {device.type} gave a wrong sum")
    build = f"torch for CUDA {torch.version.cuda}" if torch.version.cuda else "torch without CUDA"
    if device.type == "cpu":
        return f"a convolution ran on the CPU ({build}); no GPU was found"
    gpu = torch.cuda.get_device_properties(device)
    return f"a convolution ran on {gpu.name} ({build}), {gpu.total_memory / 2**30:.0f} GiB"


@app.command()
def doctor() -> None:
    """Print what a bug report needs, and try the models and the GPU."""

    lines, failed = diagnose()
    say("\n".join(lines))
    if failed:
        raise MeritError("doctor_failed", f"These failed: {', '.join(failed)}.", "The lines above say why.")
