"""A `merit` command as a job that prints to the terminal, for `Slicer --python-script`."""

import sys
from contextlib import suppress

from merit_staging.core.errors import MeritError
from merit_staging.core.progress import Step
from MERITStagingLib import install
from MERITStagingLib.job import BackgroundJob, Steps
from MERITStagingLib.process import Command, absolute

_INSTALLS = {"install": install.STAGING, "install-training": install.TRAINING}


def main(arguments: list[str]) -> int:
    """Returns 0 when done, 1 when an input was refused or the job failed, and 2 on wrong usage."""
    job, last = BackgroundJob(_steps(arguments)), ""

    def tell(step: Step) -> None:
        nonlocal last
        if step.message != last:
            last = step.message
            print(f"{step.fraction:4.0%} {last}", flush=True)

    job.onProgress.append(tell)
    with suppress(MeritError):
        job.wait()
    print(*job.messages, sep="\n", flush=True)
    if not job.error:
        return 0
    print(f"merit: {job.error}", file=sys.stderr, flush=True)
    return 2 if job.error.code == "wrong_usage" else 1


def _steps(arguments: list[str]) -> Steps[None]:
    if arguments and arguments[0] in _INSTALLS:
        yield from install.steps(_INSTALLS[arguments[0]], absolute(arguments[1]) if arguments[1:] else None)
        yield Step("The Python packages are installed.", 1)
    else:
        install.require(install.STAGING)
        # Slicer answers --help and --version itself, wherever they stand.
        first, *rest = arguments or ["help"]
        yield Command("merit_training", (*rest, f"--{first}") if first in ("help", "version") else tuple(arguments))
