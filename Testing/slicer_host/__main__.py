"""`python -m slicer_host [--modules FOLDER] SCRIPT ...` stands in for `Slicer --no-main-window --python-script`."""

import runpy
import sys
from pathlib import Path

from slicer_host.application import start

application = start()
del sys.argv[0]
if sys.argv[0] == "--modules":
    application.load_modules([Path(sys.argv[1])])
    del sys.argv[:2]
else:
    application.load_modules()
if {"-h", "--help", "--version"} & set(sys.argv):  # Slicer takes these for its own, wherever they stand
    print("Usage: Slicer [options]")
    sys.exit(0)
runpy.run_path(sys.argv[0], run_name="__main__")
assert application.exit_status is not None, "Slicer would stay open: the script never called slicer.util.exit"
sys.exit(application.exit_status)
