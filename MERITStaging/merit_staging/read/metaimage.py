"""ITK takes a compressed MetaImage's voxels on trust, even where the stream breaks off. This does not."""

import re
import zlib
from pathlib import Path

from merit_staging.read.limits import MAX_FILES

LAST_LINE = re.compile(rb"ElementDataFile\s*=\s*(.*?)\s*?\n")


def check_voxels(path: Path, header: bytes, expected_bytes: int) -> None:
    """Raises EOFError or zlib.error unless they are all there."""
    last = LAST_LINE.search(header)
    if last is None:
        return
    if re.match(rb"LIST|.*%", last[1]):
        _check_slice_files(path.parent, last[1].decode(), header[last.end() :].decode())
        return
    local = last[1].upper() == b"LOCAL"
    data, start = (path, last.end()) if local else (path.parent / last[1].decode(), 0)
    compressed = re.search(rb"CompressedData\s*=\s*[Tt1]", header[: last.start()])
    if (_unpacked_bytes(data, start, expected_bytes) if compressed else data.stat().st_size - start) < expected_bytes:
        raise EOFError


def _check_slice_files(folder: Path, pattern: str, listed: str) -> None:
    """ITK checks the lengths of these itself, but prints the path of one that is missing."""
    name, *numbers = pattern.split()
    names = listed.split("\n")
    if "%" in name:
        first, last, step = (*map(int, numbers), *(1, 0, 1)[len(numbers) :])[:3]
        names = [name % number for number in range(first, min(max(last, first), first + MAX_FILES) + 1, step)]
    if not all((folder / name.strip()).exists() for name in names):
        raise EOFError


def _unpacked_bytes(path: Path, start: int, at_most: int) -> int:
    stream, unpacked = zlib.decompressobj(wbits=47), 0  # a zlib or a gzip wrapper
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof:
            chunk = file.read(2**16)
            unpacked += len(stream.decompress(chunk))
            if not chunk or unpacked > at_most:
                raise EOFError
    return unpacked
