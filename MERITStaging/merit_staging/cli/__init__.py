"""The commands of `merit` that need no training code. Each imports what it needs only when it runs."""

from importlib import import_module

from merit_staging.cli.app import run

COMMANDS = ("merit_staging.cli.case", "merit_staging.cli.batch", "merit_staging.cli.demo")


def main(*more_commands: str) -> None:
    """Run the command line. Importing a module adds its commands, in the order that `--help` lists them."""
    for module in (*COMMANDS, *more_commands):
        import_module(module)
    run()
