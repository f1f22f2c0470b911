"""Small cohorts on disk, and `merit` as a user runs it."""

import csv
import os
import subprocess
import sys

from read.samples import abdomen, save

MERIT = [sys.executable, "-m", "merit_training"]
ENVIRONMENT = {**os.environ, "PYTHONUTF8": "1"}


def merit(*arguments):
    return subprocess.run([*MERIT, *arguments], capture_output=True, encoding="utf-8", env=ENVIRONMENT)


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def cases_on_disk(folder, names):
    """A different scan for each name, as the rows of a table in `folder`."""
    rows = []
    for n, name in enumerate(names):
        voxels, labels = abdomen(n)
        save(voxels, folder / f"{n}.nii")
        save(labels, folder / f"{n}_mask.nii")
        rows.append({"case": name, "image": f"{n}.nii", "mask": f"{n}_mask.nii"})
    return rows
