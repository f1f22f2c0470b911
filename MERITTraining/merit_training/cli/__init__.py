"""The `merit` command: staging's commands, and those of training."""

from merit_staging import cli


def main() -> None:
    cli.main(*(f"{__name__}.{name}" for name in ("simulate", "train", "evaluate", "experiment", "doctor")))
