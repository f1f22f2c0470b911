"""Several settings typed on one line, as in `patient=MRN, stage=Biopsy` or `platelets=140, age=61`."""

import re

from merit_staging.core.errors import MeritError


def parse(text: str | None) -> dict[str, str]:
    """Split the line. A comma parts two settings only where a name and `=` follow it."""
    pairs = [part.partition("=") for part in re.split(r"[,;](?=[^,;=]*=)", text) if part.strip()] if text else []
    found = {name.strip(): value.strip() for name, _, value in pairs}
    if len(found) != len(pairs) or not all(name and value for name, value in found.items()):
        cause = "A setting lacks its name or its value, or is given twice."
        raise MeritError("bad_setting", cause, "Write NAME=VALUE, with commas between.")
    return found
