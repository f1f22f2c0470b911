"""The speed benchmark. Run it on a quiet Linux machine; it prints the figures of docs/speed.md.

python Testing/benchmarks/speed.py [networks] [scan] [slicer] [batch] [evaluate] [gpu]

Without a name it runs all of these, and `gpu` only where there is one.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TESTING = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTING))
from benchmarks import inputs  # noqa: E402

BATCH_SCANS, STUDY_SLICES = 100, 703
MERIT = "-m", "merit_training"
# A child's peak memory starts from its parent's, so a small process stands between this one and the one measured.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss / 2**20, used.ru_utime + used.ru_stime)"
)
WARM = (
    "import sys, time, merit_staging; run = lambda scan: merit_staging.stage(scan, 'demo').save(sys.argv[3]); "
    "run(sys.argv[1]); started = time.perf_counter(); run(sys.argv[2]); print(time.perf_counter() - started)"
)


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    busy_cores: float
    last_line: str

    @property
    def printed(self):
        return [float(number) for number in self.last_line.split()]


def timed(*arguments, repeats=1):
    """Python with these arguments: the run with the median time."""
    runs = []
    for _ in range(repeats):
        started = time.perf_counter()
        command = [sys.executable, "-c", PEAK, sys.executable, *map(str, arguments)]
        lines = subprocess.run(command, cwd=TESTING, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        seconds, (peak, processor) = time.perf_counter() - started, map(float, lines.pop().split())
        runs.append(Run(seconds, peak, processor / seconds, lines[-1] if lines else ""))
    return sorted(runs)[repeats // 2]


def row(work, result):
    print(f"| {work} | {result} |", flush=True)


def against_baseline(title, work, kinds, device):
    seconds = {}
    for kind in ("baseline", *kinds):
        run = timed("benchmarks/networks.py", work, kind, device)
        seconds[kind], device_gb = run.printed
        memory = f", {device_gb or run.peak_gb:.1f} GB" * (work == "train")
        row(f"{title}, {kind}", f"{1000 * seconds[kind]:.4g} ms ({seconds['baseline'] / seconds[kind]:.1f}x){memory}")


def networks(folder):
    against_baseline("One slice", "slice", ["fast"], "cpu")
    against_baseline("A training sample", "train", ["paper", "fast"], "cpu")


def scan(folder):
    row("`import torch, timm`", f"{timed('-c', 'import torch, timm', repeats=3).seconds:.1f} s")
    row("`merit --help`", f"{timed(*MERIT, '--help', repeats=5).seconds:.2f} s")
    other = inputs.dicom(inputs.ORDINARY, folder, index=1)
    for name, path in inputs.scans(folder).items():
        run = timed(*MERIT, "stage", path, "--model=demo", "--out", folder / "case", repeats=3)
        row(f"`merit stage`, {name}", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB")
        row(
            f"Python, after another scan, {name}", f"{timed('-c', WARM, other, path, folder / 'case').printed[0]:.1f} s"
        )
    path, model = inputs.nifti(inputs.ORDINARY, folder), inputs.four_folds(folder)
    run = timed(*MERIT, "stage", path, "--model", model, "--out", folder / "case", repeats=3)
    row("`merit stage`, 320 x 260 x 72, NIfTI, four folds", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB")


def slicer(folder):
    for name, path in inputs.scans(folder).items():
        opening, run, stall = timed("-m", "slicer_host", "benchmarks/in_slicer.py", path).printed
        row(f"`logic.stage`, {name}", f"{run:.1f} s; longest stall {stall:.2f} s; the panel opened in {opening:.2f} s")
        run = timed(
            TESTING.parent / "MERITStaging/CLI/MERITBatch.py", "--volume", path, "--model=demo", "--sequence=hbp"
        )
        row(f"The CLI module, {name}", f"{run.seconds:.1f} s")


def batch(folder):
    run = timed(*MERIT, "batch", inputs.unmasked(folder, BATCH_SCANS), "--model=demo", "--out", folder / "batch")
    each = run.seconds / BATCH_SCANS
    row(f"`merit batch`, {BATCH_SCANS} scans", f"{each:.2f} s a scan; {run.busy_cores:.1f} cores busy")


def evaluate(folder):
    for cases in (300, 3000):
        cohort = inputs.labelled(folder, cases)
        run = timed(*MERIT, "evaluate", cohort, "--model=demo", "--out", folder / f"evaluation-{cases}")
        row(f"`merit evaluate`, {cases} cases", f"{run.seconds:.0f} s, {run.peak_gb:.2f} GB")


def gpu(folder):
    against_baseline("A training sample on the GPU", "train", ["paper", "fast"], "cuda")
    run = timed(*MERIT, "train", inputs.slices(folder, STUDY_SLICES), "--device=cuda", "--out", folder / "study")
    row(f"`merit train`, {STUDY_SLICES} slices, four folds", f"{run.seconds:.0f} s. {run.last_line}")


if __name__ == "__main__":
    os.environ.pop("OMP_NUM_THREADS", None)
    parts = {part.__name__: part for part in (networks, scan, slicer, batch, evaluate, gpu)}
    print("| Work | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or [name for name in parts if name != "gpu" or shutil.which("nvidia-smi")]:
            parts[name](Path(temporary))
