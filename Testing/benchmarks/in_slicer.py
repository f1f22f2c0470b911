"""Times in the Slicer test host: opening a panel, a run through the logic, and the window's longest stall in it.

python -m slicer_host benchmarks/in_slicer.py SCAN    (in Testing/)
"""

import sys
import time
from pathlib import Path

import numpy as np
import qt
import SimpleITK as sitk
import slicer
import vtk
from slicer_host.application import start

from MERITStaging import MERITStagingLogic

application, started = start(), time.perf_counter()
panel = application.open_panel("MERITStaging")
opening = time.perf_counter() - started
scan, series = Path(sys.argv[1]), vtk.vtkStringArray()
if scan.is_dir():  # Slicer's DICOM module hands its reader the files in order
    for file in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(scan)):
        series.InsertNextValue(file)
    scan = series.GetValue(0)
volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(scan), "scan", 0, series)
ticks, timer = [time.perf_counter()], qt.QTimer()
timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
timer.start(10)
assert MERITStagingLogic().stage(volume, model="demo").endpoints
ticks.append(time.perf_counter())
print(opening, ticks[-1] - ticks[0], np.diff(ticks).max())
panel.cleanup()
slicer.util.exit(0)
