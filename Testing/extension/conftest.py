import shutil
import sys

import pytest
import slicer
from slicer_host.application import start
from slicer_host.widgets import qMRMLNodeComboBox

# The modules import `qt` and Slicer's base classes, so the host must stand before any test is collected.
start().load_modules()


@pytest.fixture
def app(monkeypatch):
    """The application with an empty scene and no settings."""
    import qt

    application = start()
    if sys.platform != "win32":
        monkeypatch.setattr(sys, "executable", str(application.launcher))
    slicer.mrmlScene.Clear(0)
    qt.QSettings().clear()
    for record in (application.answers, application.asked, application.opened, application.selected):
        record.clear()
    yield application
    application.settle()


@pytest.fixture
def open_panel(app):
    panels = []

    def opened(name):
        panels.append(app.open_panel(name))
        return panels[-1]

    yield opened
    for panel in panels:
        panel.cleanup()
        panel.parent.hide()
        for selector in panel.parent.findChildren(qMRMLNodeComboBox):
            selector.setMRMLScene(None)


@pytest.fixture
def panel(open_panel):
    return open_panel("MERITStaging")


@pytest.fixture
def logic(app):
    from MERITStaging import MERITStagingLogic

    return MERITStagingLogic()


@pytest.fixture(scope="session")
def patient_files(tmp_path_factory):
    """A simulated patient's scan and mask (1 liver, 2 spleen)."""
    from merit_staging.core.archive import BUNDLED

    folder = tmp_path_factory.mktemp("patient")
    return [shutil.copy(BUNDLED / f"demo_{name}", folder / name) for name in ("scan.nii.gz", "mask.nii.gz")]


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory):
    from merit_training.simulate.cohort import simulate_cohort

    return simulate_cohort(8, tmp_path_factory.mktemp("cohort"), workers=1)
