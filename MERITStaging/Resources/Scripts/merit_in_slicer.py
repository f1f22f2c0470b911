"""Any `merit` command in Slicer's own Python, ending Slicer with the command's exit status.

    Slicer --no-splash --no-main-window --python-script merit_in_slicer.py batch cohort.csv --out results

`install [WHEELS]` and `install-training [WHEELS]` install the Python packages without asking. Slicer takes `--help`
and `--version` for its own, so write `help [COMMAND]` and `version`.
"""

import sys
import traceback

import slicer

status = 1  # Slicer stays open after an uncaught exception, and would end with 0 when closed
try:
    from MERITStagingLib.unattended import main

    status = main(sys.argv[1:])
except Exception:
    traceback.print_exc()
finally:
    slicer.util.exit(status)
