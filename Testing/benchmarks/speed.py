"""The speed benchmark. Run it on a quiet Linux machine; it prints the figures of docs/speed.md.

python Testing/benchmarks/speed.py [PART ...] [--earlier TREE] [--share 0.2]

Without a part it runs all, and `gpu` only where there is one. TREE is another release's source, to time beside it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

TESTING = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTING))
from benchmarks import inputs  # noqa: E402

BATCH_SCANS, TRAINING_SCANS, STUDY_SLICES = 100, 300, 703
MERIT, OUT = ("-m", "merit_training"), object()
# A child's peak memory starts from its parent's, so a small process stands between this one and the one measured.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_maxrss / 2**20, used.ru_utime + used.ru_stime)"
)
WARM = (
    "import sys, time, merit_staging; run = lambda scan: merit_staging.stage(scan, 'demo').save(sys.argv[3]); "
    "run(sys.argv[1]); started = time.perf_counter(); run(sys.argv[2]); print(time.perf_counter() - started)"
)
WORKLIST = (
    "import sys, time; from merit_staging.batch.worklist import read_worklist; started = time.perf_counter(); "
    "read_worklist(sys.argv[1]); print(time.perf_counter() - started)"
)


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    busy_cores: float
    last_line: str

    @property
    def printed(self):
        return [float(number) for number in self.last_line.split()]


def timed(*arguments, tree=TESTING.parent):
    """Run Python with these arguments, on the libraries of `tree`. OUT stands for a new folder."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / name) for name in ("MERITStaging", "MERITTraining"))}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-c", PEAK, sys.executable, *(out if each is OUT else each for each in arguments)]
        started = time.perf_counter()
        done = subprocess.run(command, cwd=tree / "Testing", env=env, check=True, stdout=subprocess.PIPE, text=True)
        seconds, lines = time.perf_counter() - started, done.stdout.splitlines()
    peak, processor = map(float, lines.pop().split())
    return Run(seconds, peak, processor / seconds, lines[-1] if lines else "")


def compared(work, *arguments, repeats=1, seconds=lambda run: run.seconds):
    """Print the median time on this tree and on the earlier one, which take turns."""
    turns = [[timed(*arguments, tree=tree) for tree in trees()] for _ in range(repeats)]
    runs = [sorted(own, key=seconds)[repeats // 2] for own in zip(*turns, strict=True)]
    ratio = "".join(f"; ratio {seconds(runs[0]) / seconds(run):.2f}" for run in runs[1:])
    row(work, "; earlier ".join(f"{seconds(run):.2f} s, {run.peak_gb:.2f} GB" for run in runs) + ratio)


def trees():
    return [TESTING.parent, *filter(None, [OPTIONS.earlier])]


def scaled(count):
    return round(OPTIONS.share * count)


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
    other = inputs.dicom(inputs.ORDINARY, folder, index=1)
    for name, path in inputs.scans(folder).items():
        compared(f"`merit stage`, {name}", *MERIT, "stage", path, "--model=demo", "--out", OUT, repeats=3)
        compared(f"Python, after another scan, {name}", "-c", WARM, other, path, OUT, seconds=lambda r: r.printed[0])


def sequences(folder):
    model, (main, *further) = inputs.seven_sequences(folder)
    for given in [], [f"--with={name}={path}" for name, path in further]:
        runs = (timed(*MERIT, "stage", main[1], *given, "--model", model, "--out", OUT) for _ in range(3))
        run = sorted(runs)[1]
        row(f"`merit stage`, {1 + len(given)} sequence(s)", f"{run.seconds:.2f} s, {run.peak_gb:.2f} GB")


def slicer(folder):
    path = inputs.nifti(inputs.ORDINARY, folder)
    second, runs = inputs.nifti(inputs.ORDINARY, folder, 1), {}
    for _ in range(3):
        for tree in trees():
            script = TESTING / "benchmarks/in_slicer.py"
            runs.setdefault(tree, []).append(timed("-m", "slicer_host", script, path, second, tree=tree).printed)
    works = "opening the panel", "a first run", "its longest stall", "another patient", "after a correction"
    for n, work in enumerate(works):
        row(f"Slicer, {work}", "; earlier ".join(f"{median(run[n] for run in own):.2f} s" for own in runs.values()))
    run = timed(TESTING.parent / "MERITStaging/CLI/MERITBatch.py", "--volume", path, "--model=demo", "--sequence=hbp")
    row("The CLI module", f"{run.seconds:.1f} s")


def batch(folder):
    count = scaled(BATCH_SCANS)
    arguments = "batch", inputs.unmasked(folder, count), "--model=demo", "--out", OUT
    compared(f"`merit batch`, each of {count} scans", *MERIT, *arguments, seconds=lambda run: run.seconds / count)


def train(folder):
    """One epoch, so that nearly all the time is that around the staging networks' training."""
    count = scaled(TRAINING_SCANS)
    cohort = inputs.without_masks(inputs.labelled(folder, count))
    compared(f"`merit train --epochs 1`, {count} volumes", *MERIT, "train", cohort, "--epochs=1", "--out", OUT)


def evaluate(folder):
    """Cohorts of blood values alone show how the tables and statistics grow, without the scans' time."""
    cohorts = [(f"{scaled(300)} volumes", inputs.labelled(folder, scaled(300)), "demo")]
    cohorts += [(f"{count} rows of values", *inputs.values_alone(folder, count)) for count in (300, 3000)]
    for n, (name, cohort, model) in enumerate(cohorts):
        given, results = (cohort, "--model", model), folder / f"batch-{n}"
        row(f"`merit batch`, {name}", f"{timed(*MERIT, 'batch', *given, '--out', results).seconds:.1f} s")
        for title, options in ("", []), (" --batch", ["--batch", results]):
            run = timed(*MERIT, "evaluate", *given, *options, "--out", OUT)
            row(f"`merit evaluate{title}`, {name}", f"{run.seconds:.1f} s, {run.peak_gb:.2f} GB")
        row(f"The worklist, {name}", f"{timed('-c', WORKLIST, results).printed[0]:.3f} s")


def gpu(folder):
    against_baseline("A training sample on the GPU", "train", ["paper", "fast"], "cuda")
    run = timed(*MERIT, "train", inputs.slices(folder, STUDY_SLICES), "--device=cuda", "--out", folder / "study")
    row(f"`merit train`, {STUDY_SLICES} slices, four folds", f"{run.seconds:.0f} s. {run.last_line}")


if __name__ == "__main__":
    os.environ.pop("OMP_NUM_THREADS", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    parts = {part.__name__: part for part in (networks, scan, sequences, slicer, batch, train, evaluate, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--earlier", type=lambda text: Path(text).resolve())
    parser.add_argument("--share", type=float, default=1, help="of each cohort's size, for a shorter run")
    OPTIONS = parser.parse_args()
    print("| Work | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in OPTIONS.parts or [name for name in parts if name != "gpu" or shutil.which("nvidia-smi")]:
            parts[name](Path(temporary))
