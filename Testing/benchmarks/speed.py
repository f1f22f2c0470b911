"""The speed benchmark. Run it on a quiet Linux machine; it prints the table of docs/speed.md.

python Testing/benchmarks/speed.py [networks] [scan] [slicer] [batch]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.export.table import write_csv
from merit_training.simulate.patient import simulate_patient

TESTING = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTING))
from read.samples import save_dicom  # noqa: E402

ORDINARY, LARGE = (320, 260, 72), (512, 512, 320)
BATCH_SCANS = 100
MERIT = "-m", "merit_training"
# A child's peak memory starts from its parent's, so a small process stands between this one and the one measured.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss / 2**20, used.ru_utime + used.ru_stime)"
)
WARM = (
    "import sys, time, merit_staging; run = lambda: merit_staging.stage(sys.argv[1], 'demo').save(sys.argv[2]); run(); "
    "started = time.perf_counter(); run(); print(time.perf_counter() - started)"
)


def timed(*arguments, repeats=1):
    """Of the run with the median time: seconds, peak GB, busy cores, and the last line printed."""
    runs = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, "-c", PEAK, sys.executable, *map(str, arguments)]
        lines = subprocess.run(command, cwd=TESTING, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        seconds, (peak, processor) = time.perf_counter() - started, map(float, lines.pop().split())
        runs.append((seconds, peak, processor / seconds, lines[-1] if lines else ""))
    return sorted(runs)[repeats // 2]


def row(work, result):
    print(f"| {work} | {result} |", flush=True)


def scan_of(size, folder, index=0):
    """A simulated patient on a finer grid, with fresh noise, so that it compresses as badly as a real scan."""
    path = folder / f"{size[2]}-{index}.nii.gz"
    if not path.exists():
        patient = simulate_patient(99, index)
        image = patient.grid.to_image(patient.voxels)
        spacing = np.multiply(image.GetSpacing(), image.GetSize()) / size
        fine = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, image.GetOrigin(), spacing.tolist())
        sitk.WriteImage(sitk.AdditiveGaussianNoise(fine, 0.03 * float(patient.voxels.std()), seed=1), path)
    return path


def networks(folder):
    for work, title, kinds in (("slice", "One slice", ["fast"]), ("train", "A training sample", ["paper", "fast"])):
        _, base_peak, _, base = timed("benchmarks/networks.py", work, "baseline")
        row(f"{title}, baseline", f"{float(base):.2f} s, {base_peak:.1f} GB")
        for kind in kinds:
            _, peak, _, seconds = timed("benchmarks/networks.py", work, kind)
            memory = f", {peak:.1f} GB" * (work == "train")
            row(f"{title}, `{kind}`", f"{float(seconds):.3f} s ({float(base) / float(seconds):.1f}x){memory}")


def scan(folder):
    row("`import torch, timm`", f"{timed('-c', 'import torch, timm', repeats=3)[0]:.1f} s")
    row("`merit --help`", f"{timed(*MERIT, '--help', repeats=5)[0]:.2f} s")
    image = sitk.ReadImage(scan_of(ORDINARY, folder))
    x, y, z = image.GetSpacing()
    geometry = {"PixelSpacing": [round(y, 5), round(x, 5)], "ImagePositionPatient": lambda k: [0, 0, k * round(z, 3)]}
    save_dicom(sitk.GetArrayFromImage(image), folder / "dicom", SliceThickness=round(z, 3), **geometry)
    ordinary = {"320 x 260 x 72, NIfTI": scan_of(ORDINARY, folder), "320 x 260 x 72, DICOM": folder / "dicom"}
    for name, path in (ordinary | {"512 x 512 x 320, NIfTI": scan_of(LARGE, folder)}).items():
        repeats = 3 if name in ordinary else 1
        seconds, peak, *_ = timed(*MERIT, "stage", path, "--model=demo", "--out", folder / "case", repeats=repeats)
        row(f"`merit stage`, {name}", f"{seconds:.1f} s, {peak:.2f} GB")
    for name, path in ordinary.items():
        row(
            f"Python `stage().save()`, second call, {name}",
            f"{float(timed('-c', WARM, path, folder / 'case')[3]):.1f} s",
        )


def slicer(folder):
    path = scan_of(ORDINARY, folder)
    opening, run, stall = map(float, timed("-m", "slicer_host", "benchmarks/in_slicer.py", path)[3].split())
    row("Slicer: opening the panel", f"{opening:.2f} s")
    row("Slicer: `logic.stage`, 320 x 260 x 72", f"{run:.1f} s; longest stall of the window {stall:.2f} s")
    seconds = timed(TESTING.parent / "MERITStaging/CLI/MERITBatch.py", "--volume", path, "--model", "demo")[0]
    row("Slicer: the CLI module, 320 x 260 x 72", f"{seconds:.1f} s")


def batch(folder):
    cases = [{"case": n, "image": scan_of(ORDINARY, folder, n % 4)} for n in range(BATCH_SCANS)]
    write_csv(folder / "cohort.csv", cases)
    seconds, _, cores, _ = timed(*MERIT, "batch", folder / "cohort.csv", "--model=demo", "--out", folder / "batch")
    row(
        f"`merit batch`, {BATCH_SCANS} scans of 320 x 260 x 72",
        f"{seconds / BATCH_SCANS:.2f} s a scan; {cores:.1f} cores busy",
    )


if __name__ == "__main__":
    os.environ.pop("OMP_NUM_THREADS", None)
    parts = {part.__name__: part for part in (networks, scan, slicer, batch)}
    print("| Work | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or parts:
            parts[name](Path(temporary))
