"""MkDocs hooks that add the screenshots to the manual, and each command's help to commands.md."""

from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File, Files

from merit_staging.cli import COMMANDS
from merit_staging.cli.app import app
from merit_training.cli import TRAINING_COMMANDS


def on_files(files: Files, config: Any) -> None:
    for path in Path(__file__).parents[1].glob("Resources/Screenshots/*.png"):
        files.append(File.generated(config, path.name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri != "commands.md":
        return markdown.replace("../Resources/Screenshots/", "")
    for module in (*COMMANDS, *TRAINING_COMMANDS):
        import_module(module)
    commands = typer.main.get_group(app).commands
    helps = {name: each.get_help(typer.Context(each, info_name=f"merit {name}")) for name, each in commands.items()}
    return markdown + "".join(f"\n\n## merit {name}\n\n```text\n{text}\n```" for name, text in helps.items())
