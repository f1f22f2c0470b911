"""A system report that holds no paths and no names, with checks that really compute."""

import os
import platform
from collections.abc import Callable
from importlib import metadata
from importlib.util import find_spec

from merit_staging import __version__

_PACKAGES = (
    *("numpy", "scipy", "SimpleITK", "scikit-image", "pydicom", "highdicom", "pydantic", "pandas", "matplotlib"),
    *("pillow", "onnxruntime", "onnxruntime-gpu", "torch", "torchvision", "timm", "onnx", "distributed"),
)


def diagnose() -> tuple[list[str], list[str]]:
    """The report's lines, and the checks that failed."""
    import psutil

    installed = {str(package.name).lower(): package.version for package in metadata.distributions()}
    lines = [
        f"SlicerMERIT {__version__}, Python {platform.python_version()}, {platform.platform()}",
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB of memory",
        *(f"  {name} {installed.get(name.lower(), 'not installed')}" for name in _PACKAGES),
    ]
    checks: dict[str, Callable[[], str]] = {"Staging": _staging, "Segmenter": _segmenter, "Training": _training}
    failed = []
    for name, check in checks.items():
        try:
            lines.append(f"{name}: {check()}")
        except Exception as error:  # whatever went wrong is what the report is for
            lines.append(f"{name}: FAILED, {type(error).__name__}: {error}")
            failed.append(name)
    return lines, failed


def _staging() -> str:
    from merit_staging import load_model, stage
    from merit_staging.segment.segmentation import Segmentation
    from merit_training.simulate.demo import demo_patient

    patient, model = demo_patient(), load_model("demo")
    result = stage(patient.scan, model, Segmentation(patient.labels), brief=True)
    return f"a simulated S4 patient is staged {result.stage}, on {model.networks.provider}"


def _segmenter() -> str:
    from merit_staging import measure
    from merit_training.simulate.demo import demo_patient

    volume = measure(demo_patient().scan).measurements["liver_volume_ml"]
    return f"the simulated patient's liver is found{f', {volume.value:.0f} ml' if volume else ''}"


def _training() -> str:
    if find_spec("torch") is None:
        return "not installed; staging does not need it"
    import timm  # noqa: F401  # it fails here if torchvision does not match torch
    import torch

    # A GPU can be listed and yet have no kernels in this build of torch; only running one tells.
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    ones = torch.ones(1, 8, 16, 16, device=device)
    if torch.nn.functional.conv2d(ones, ones).item() != ones.numel():
        raise ArithmeticError(f"a convolution on {device.type} gave a wrong sum")
    return (
        f"a convolution ran on {torch.cuda.get_device_name() if device.type == 'cuda' else 'the CPU; no GPU was found'}"
    )
