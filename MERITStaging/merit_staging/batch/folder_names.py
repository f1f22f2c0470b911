"""Folder names for cases, safe on Linux, macOS and Windows."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

_MAX_BYTES = 80
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d|com[¹²³]|lpt[¹²³])\s*(\..*)?", re.IGNORECASE)
_FILE_OF_OURS = re.compile(r".*\.(csv|html|json|lock|merit|svg)|(private-)?earlier(-\d+)?", re.IGNORECASE)


def folder_name(case_name: str) -> str:
    """The name itself where that is safe; otherwise its safe characters and a hash, so that names stay apart."""
    safe = re.sub(r"[^\w .-]", "_", case_name).encode()[:_MAX_BYTES].decode(errors="ignore").strip(" .-")
    if safe and safe == case_name and not _DEVICE.fullmatch(safe) and not _FILE_OF_OURS.fullmatch(safe):
        return safe
    digest = hashlib.sha256(case_name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{safe.replace('.', '_') or 'case'}-{digest}"


def folder_names(case_names: Iterable[str]) -> list[str]:
    """As `folder_name`, with ~2, ~3 on those that a file system blind to letter case would merge."""
    seen: dict[str, int] = {}
    folders = []
    for name in map(folder_name, case_names):
        key = unicodedata.normalize("NFKC", name).casefold()
        seen[key] = seen.get(key, 0) + 1
        folders.append(name if seen[key] == 1 else f"{name}~{seen[key]}")
    return folders
