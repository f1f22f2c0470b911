"""Times in the Slicer test host: opening a panel, a run through the logic, and the window's longest stall in it.

python -m slicer_host benchmarks/in_slicer.py SCAN    (in Testing/)
"""

import sys
import time

import numpy as np
import qt
import slicer
from slicer_host.application import start

from MERITStaging import MERITStagingLogic

application, started = start(), time.perf_counter()
panel = application.open_panel("MERITStaging")
opening = time.perf_counter() - started
volume = application.core.load_volume(sys.argv[1], "scan")
ticks, timer = [time.perf_counter()], qt.QTimer()
timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
timer.start(10)
MERITStagingLogic().stage(volume, model="demo")
ticks.append(time.perf_counter())
print(opening, ticks[-1] - ticks[0], np.diff(ticks).max())
panel.cleanup()
slicer.util.exit(0)
