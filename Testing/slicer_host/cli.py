"""Slicer's runner of CLI modules."""

import os
import subprocess
import sys
from pathlib import Path

import slicer


class CliNode:
    """A module's panel reuses its node. Values and outputs are read only after exit status 0, so else the last stay."""

    def __init__(self, script, folder):
        self._script, self._folder = script, Path(folder)
        self.returned, self.table = {}, []

    def run(self, **flags):
        flags |= {"returnparameterfile": self._folder / "returned.params", "table": self._folder / "table.tsv"}
        done = run_python(self._script, *(part for name, value in flags.items() for part in (f"--{name}", value)))
        if done.returncode == 0:
            lines = flags["returnparameterfile"].read_text(encoding="utf-8").splitlines()
            self.returned |= dict(line.split(" = ", 1) for line in lines)
            self.table = _read_table(flags["table"])
        return done


def run_python(*arguments, python_path=()):
    """Without `site`, the checkout's editable install is out of reach: only what was packaged can be imported."""
    packages = [path for path in sys.path if path.endswith("site-packages")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*python_path, *packages]))}
    command = [sys.executable, "-S", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, check=False)


def _read_table(path):
    table = slicer.modules.tables.logic().AddTable(str(path))
    names = [table.GetColumnName(column) for column in range(table.GetNumberOfColumns())]
    return [{name: table.GetCellText(row, n) for n, name in enumerate(names)} for row in range(table.GetNumberOfRows())]
