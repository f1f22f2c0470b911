"""The `merit` command. Importing a module adds its commands, in the order that `--help` lists them."""

from importlib import import_module

from merit_staging.cli.app import run

_COMMANDS = (
    "merit_training.cli.simulate",
    "merit_staging.cli.case",
    "merit_staging.cli.batch",
    "merit_training.cli.train",
    "merit_training.cli.evaluate",
    "merit_training.cli.experiment",
    "merit_training.cli.doctor",
)


def main() -> None:
    for module in _COMMANDS:
        import_module(module)
    run()
