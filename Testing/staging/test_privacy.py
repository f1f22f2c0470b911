"""The commands open no socket, and write only in `--out` and the temporary folder. These tests only watch."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import SimpleITK as sitk
from training.tiny import table

from merit_training.simulate.demo import demo_patient

# As sitecustomize, it watches the workers too. Python's own view is all that there is where strace cannot run.
WATCHER = """
import os, sys

def watch(event, arguments):
    opened = event == "socket.__new__" and arguments[1] != 1  # a Unix socket is a pipe between our own processes
    if opened or event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os.write(2, f"WATCHER: {event} {arguments[1:]}\\n".encode())
    if event == "import" and arguments[0] == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        os.write(2, b"WATCHER: onnxruntime is imported with its telemetry on\\n")
        os._exit(3)

sys.addaudithook(watch)
"""
WRITES = re.compile(r"O_WRONLY|O_RDWR|O_CREAT|\b(mkdir|rename|creat|link|symlink|unlink)(at2?)?\(")
CALLS = "trace=%network,%file"


@pytest.fixture(scope="module")
def tracer():
    """strace, in a network namespace that holds nothing, sees native code too."""
    command = ["unshare", "-rn", "strace", "-f", "--seccomp-bpf", "-qq", "-y", "-e", CALLS, "-o"]
    present = shutil.which("unshare") and shutil.which("strace")
    return command if present and not subprocess.run([*command, os.devnull, "true"]).returncode else None


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder, patient = tmp_path_factory.mktemp("scans"), demo_patient()
    sitk.WriteImage(patient.grid.to_image(patient.voxels), folder / "a.nii")
    sitk.WriteImage(patient.grid.to_image(patient.labels), folder / "mask.nii")
    table(folder / "cohort.csv", [{"case": "a", "image": "a.nii", "mask": "mask.nii"}])
    return folder


def watched(tracer, folder, *arguments):
    """Run `merit` as a new user. Returns its Python-level and native uses of sockets, and its stray writes."""
    home, temporary, work, hook, out = (folder / name for name in ("home", "tmp", "work", "hook", "out"))
    for made in home, temporary, work, hook:
        made.mkdir()
    (hook / "sitecustomize.py").write_text(WATCHER)
    path = os.pathsep.join([str(hook), *sys.path])
    env = {"HOME": home, "TMPDIR": temporary, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    command = [*([*tracer, folder / "trace"] if tracer else []), sys.executable, "-m", "merit_training", *arguments]
    env["PATH"] = os.environ["PATH"]
    done = subprocess.run([*command, "--out", out], cwd=work, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    calls = (folder / "trace").read_text().splitlines() if tracer else []
    sockets = [line for line in done.stderr.splitlines() + calls if "WATCHER" in line or "AF_INET" in line]
    # /dev/shm holds the workers' semaphores, and Python itself writes __pycache__.
    allowed = (str(out), str(temporary), '"/dev/shm/', '"/dev/null"', "__pycache__")
    writes = [call for call in calls if WRITES.search(call) and "= -1 " not in call]
    strays = [call for call in writes if not any(place in call for place in allowed)]
    return sockets, [*home.rglob("*"), *work.rglob("*"), *strays]


@pytest.mark.parametrize(
    "arguments",
    ["stage {}/a.nii --model demo", "measure {}/a.nii --mask {}/mask.nii", "batch {}/cohort.csv --model demo"],
)
def test_staging_opens_no_socket_and_leaves_nothing_behind(tracer, scans, tmp_path, arguments):
    before = sorted(scans.iterdir())
    assert watched(tracer, tmp_path, *(word.format(scans) for word in arguments.split())) == ([], [])
    assert sorted(scans.iterdir()) == before and list((tmp_path / "out").rglob("result.json"))
