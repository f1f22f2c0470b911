"""A batch's index page: a thumbnail for each case, the least certain first."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from merit_staging.batch.record import INDEX_FILE, Batch
from merit_staging.core.files import atomic
from merit_staging.report.table import worklist_order

_SECTIONS = {"review": "To review", "refused": "Refused", "ok": "Done"}


def write_index(out: Path, batch: Batch, rows: Sequence[Mapping[str, Any]]) -> None:
    cards: list[dict[str, Any]] = [
        {"row": row, "thumbnail": row["status"] != "refused"} for row in sorted(rows, key=worklist_order)
    ]
    sections = [
        (status, title, [card for card in cards if card["row"]["status"] == status])
        for status, title in _SECTIONS.items()
    ]
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    with atomic(out / INDEX_FILE) as partial:
        stream = pages.get_template("index.html").stream(batch=batch, sections=sections)
        stream.dump(str(partial), encoding="utf-8", errors="replace")
