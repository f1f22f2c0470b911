#!/usr/bin/env python-real
"""The MERIT Batch CLI module. Slicer installs this file on its own, so all it does is find the library."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Source: MERITStaging/CLI. Installed: cli-modules beside qt-scripted-modules, or on Windows cli-modules/Release.
    above = Path(__file__).resolve().parents
    for folder in (above[1], above[1] / "qt-scripted-modules", above[2] / "qt-scripted-modules"):
        if (folder / "MERITStagingLib").is_dir():
            sys.path.insert(0, str(folder))
            break

    from MERITStagingLib.climodule import main

    sys.exit(main(sys.argv[1:]))
