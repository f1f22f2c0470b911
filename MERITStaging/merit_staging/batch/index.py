"""A batch's index page: each case's thumbnail, values and flags, with doubted masks first."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from merit_staging.batch.record import INDEX_FILE, Batch
from merit_staging.core.files import atomic
from merit_staging.data.measurements import APRI, FIB4, LSVR, SPLEEN_LENGTH, describe, size_key
from merit_staging.report.table import is_mask_doubted, worklist_order

_SECTIONS = {"review": "To review", "refused": "Refused", "ok": "Done"}
_SHOWN = {
    size_key("liver"): "Liver",
    size_key("spleen"): "Spleen",
    SPLEEN_LENGTH: "Spleen length",
    LSVR: "LSVR",
    FIB4: "FIB-4",
    APRI: "APRI",
}


def write_index(out: Path, batch: Batch, rows: Sequence[Mapping[str, Any]]) -> None:
    cards: list[dict[str, Any]] = [
        {"row": row, "values": _values(row), "is_doubted": is_mask_doubted(row)}
        for row in sorted(rows, key=worklist_order)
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


def _values(row: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """List the main measurements, or else the first few sizes, each as its label, value and interval."""
    own = {key: describe(key)[0] for key in row if key.endswith(("_volume_ml", "_area_mm2"))}
    values = []
    for key, label in (_SHOWN if row.get(size_key("liver")) else _SHOWN | own | _SHOWN).items():
        if isinstance(row.get(key), float):  # a cohort's own columns are text
            _, unit, decimals = describe(key)
            low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
            interval = f"{low:.{decimals}f} to {high:.{decimals}f}" if isinstance(high, float) else ""
            values.append((label, f"{row[key]:.{decimals}f} {unit}", interval))
    return values[: len(_SHOWN)]
