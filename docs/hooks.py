"""MkDocs hooks that add the screenshots, and end three pages with a reference made from the code."""

import inspect
import json
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File, Files

from merit_staging.cli import COMMANDS
from merit_staging.cli.app import app
from merit_staging.core.records import Record
from merit_staging.data import results
from merit_training.cli import TRAINING_COMMANDS
from merit_training.staging.settings import PAPER, Settings


def on_files(files: Files, config: Any) -> None:
    for path in Path(__file__).parents[1].glob("Resources/Screenshots/*.png"):
        files.append(File.generated(config, path.name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    reference = {"commands.md": _commands, "training.md": _settings, "python.md": _records}.get(
        page.file.src_uri, tuple
    )
    return "\n".join([markdown.replace("../Resources/Screenshots/", ""), "", *reference()])


def _commands() -> Iterator[str]:
    for module in (*COMMANDS, *TRAINING_COMMANDS):
        import_module(module)
    for name, command in typer.main.get_group(app).commands.items():
        text = command.get_help(typer.Context(command, info_name=f"merit {name}"))
        yield f"## merit {name}\n\n```text\n{text}\n```\n"


def _settings() -> Iterator[str]:
    def cell(value: object) -> str:
        return "unset" if value is None else f"`{json.dumps(value)}`"

    yield "|Setting|`fast`|`paper`, where it differs|Meaning|\n|-|-|-|-|"
    for name, field in Settings.model_fields.items():
        yield f"|`{name}`|{cell(field.default)}|{cell(PAPER[name]) if name in PAPER else ''}|{field.description}|"


def _records() -> Iterator[str]:
    found = [each for each in vars(results).values() if inspect.isclass(each) and issubclass(each, Record)]
    for record in reversed(found):
        if fields := [f"`{name}`" for name in inspect.get_annotations(record)]:
            yield f"### {record.__name__}\n\n{inspect.cleandoc(record.__doc__ or '')}\n\nFields: {', '.join(fields)}.\n"
