"""A `merit` command as a job that prints to the terminal, for `Slicer --python-script`."""

import sys

from merit_staging.errors import MeritError
from merit_staging.progress import Step
from MERITStagingLib import install
from MERITStagingLib.job import Job, Steps
from MERITStagingLib.process import Command, absolute

_INSTALLS = {"install": install.STAGING, "install-training": install.TRAINING}


def main(arguments: list[str]) -> int:
    """Returns 0 when done, 1 when an input was refused or the job failed, and 2 on wrong usage."""
    job, last = Job(_steps(arguments)), ""

    def tell(step: Step) -> None:
        nonlocal last
        if step.message != last:
            last = step.message
            print(f"{step.fraction:4.0%} {last}", flush=True)

    job.onProgress.append(tell)
    try:
        print("\n".join(job.wait()))
    except MeritError as error:
        print(f"merit: {error}", file=sys.stderr)
        return 2 if error.code == "wrong_usage" else 1
    return 0


def _steps(arguments: list[str]) -> Steps[list[str]]:
    if arguments and arguments[0] in _INSTALLS:
        yield from install.steps(_INSTALLS[arguments[0]], absolute(arguments[1]) if arguments[1:] else None)
        return ["The Python packages are installed."]
    install.require(install.STAGING)
    return (yield Command("merit_training", tuple(arguments)))
