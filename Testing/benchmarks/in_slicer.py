"""Times in the Slicer test host, with the panel open. It runs on release 0.2.0's tree too.

python -m slicer_host benchmarks/in_slicer.py SCAN [SECOND_SCAN]    (in Testing/)

Prints seconds: to open the panel, a first run, the window's longest stall in it, a second run, and a run after a
brush stroke on that one's mask. The second run is of another patient if one is given, or else of the scan loaded anew.
"""

import sys
import time
from pathlib import Path

import numpy as np
import qt
import SimpleITK as sitk
import slicer
import vtk
from slicer_host import user
from slicer_host.application import start

from MERITStaging import MERITStagingLogic


def load(scan):
    series = vtk.vtkStringArray()
    if Path(scan).is_dir():  # Slicer's DICOM module hands its reader the files in order
        for file in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(scan):
            series.InsertNextValue(file)
        scan = series.GetValue(0)
    return slicer.modules.volumes.logic().AddArchetypeVolume(scan, "scan", 0, series)


def run(volume):
    """The result, the seconds until the panel shows it, and the longest stall."""
    ticks, timer = [time.perf_counter()], qt.QTimer()
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(10)
    result = MERITStagingLogic().stage(volume, model="demo")
    application.settle()
    ticks.append(time.perf_counter())
    timer.stop()
    assert result.endpoints
    return result, ticks[-1] - ticks[0], np.diff(ticks).max()


def erase_a_stroke(volume):
    node = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")[-1]
    liver = node.GetSegmentation().GetNthSegmentID(0)
    mask = slicer.util.arrayFromSegmentBinaryLabelmap(node, liver, volume)
    widest = mask[mask.sum(axis=(1, 2)).argmax()]
    widest[: widest.any(axis=1).argmax() + 10] = 0
    user.paint(node, liver, mask, volume)


application, started = start(), time.perf_counter()
panel = application.open_panel("MERITStaging")
opening = time.perf_counter() - started
_, first, stall = run(load(sys.argv[1]))
volume = load(sys.argv[-1])
found, second, _ = run(volume)
erase_a_stroke(volume)
corrected, correction, _ = run(volume)
assert corrected.measurements["liver_volume_ml"].value < found.measurements["liver_volume_ml"].value
print(opening, first, stall, second, correction)
panel.cleanup()
slicer.util.exit(0)
