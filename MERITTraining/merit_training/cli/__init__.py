"""The `merit` command: staging's commands, and those of training."""

from merit_staging import cli

TRAINING_COMMANDS = [f"{__name__}.{name}" for name in ("simulate", "train", "evaluate", "experiment", "doctor")]


def main() -> None:
    cli.main(*TRAINING_COMMANDS)
