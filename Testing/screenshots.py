"""Take the pictures in Resources/Screenshots, in a desktop Slicer that has the modules and their packages.

    Slicer --no-splash --python-script Testing/screenshots.py FOLDER [staging] [cohort] [training]

The panels run real jobs on simulated patients. FOLDER keeps the patients and the runs for the next time. Training
uses the Python that MERIT Training is set to. Nothing is retouched.
"""

import os
import sys
import traceback
from pathlib import Path

import qt
import slicer

from MERITStagingLib.unattended import main as merit

OUT = Path(__file__).resolve().parents[1] / "Resources" / "Screenshots"
window = slicer.util.mainWindow()


def pause(ms=500):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(ms, loop.quit)
    loop.exec_()


def finish(*bars):
    pause()
    while any(bar.job for bar in bars):
        pause()
    pause()
    assert not (error := "".join(bar.ui.errorLabel.text for bar in bars)), error


def press(button, bar):
    assert button.enabled, button.name
    button.click()
    finish(bar)


def type_into(edit, text):
    edit.setText(text)
    edit.editingFinished()
    pause()


def choose(combo, label):
    combo.setCurrentIndex(combo.findText(label, qt.Qt.MatchStartsWith))
    pause()


def simulate(name, *options):
    if not (table := Path(name, "cohort.csv")).exists():
        assert merit(["simulate", f"--out={name}", *options]) == 0
    return str(table)


def open_panel(name, width=520):
    slicer.mrmlScene.Clear(0)
    slicer.util.selectModule(name)
    window.resizeDocks([slicer.util.findChild(window, "PanelDockWidget")], [width], qt.Qt.Horizontal)
    pause()
    panel = slicer.util.getModuleWidget(name)
    return panel, panel.ui


def save(name, widget=window):
    pause(2000)
    widget.grab().save(str(OUT / f"{name}.png"), "png", 0)


def staging():
    panel, ui = open_panel("MERITStaging")
    press(ui.demoButton, panel.jobBar)
    panel.logic.showView(panel.logic.request.volume, 3)
    save("staging")
    ui.maskSelector.setCurrentNode(None)
    choose(ui.modelSelector, "None")
    press(ui.runButton, panel.jobBar)
    ui.publishedSection.collapsed = False
    save("measuring")
    ui.publishedSection.collapsed = True


def cohort():
    table = simulate("patients", "--cases=8", "--seed=704", "--artefacts=0.25", "--resections=0.25")
    panel, ui = open_panel("MERITStaging")
    type_into(ui.cohortPath, table)
    type_into(ui.outPath, "results")
    choose(ui.cohortModelSelector, "Demo")
    press(ui.cohortButton, panel.cohortForm.jobBar)
    press(ui.nextButton, panel.jobBar)
    ui.reasonEdit.setText("artefact over the liver")
    for button in (ui.rejectButton, ui.acceptButton, ui.acceptButton):
        press(button, panel.jobBar)
    save("cohort")


def training():
    table = simulate("cohort", "--cases=32", "--seed=705", "--sequences=hbp,t2", "--values")
    panel, ui = open_panel("MERITTraining")
    type_into(ui.cohortPath, table)
    finish(panel.checkBar)
    type_into(ui.outPath, "run")
    type_into(ui.variablesSelector, "age,platelets")
    choose(ui.weightsSelector, "Random")
    ui.foldsSpinBox.setValue(2)
    ui.epochsSpinBox.setValue(10)
    finish(panel.jobBar)
    if not ui.resultBox.visible:
        press(ui.trainButton, panel.jobBar)
    ui.settingsSection.collapsed = True
    save("training", panel.parent)


def main():
    status, scenes = 1, {scene.__name__: scene for scene in (staging, cohort, training)}
    try:
        Path(sys.argv[1]).mkdir(exist_ok=True)
        os.chdir(sys.argv[1])
        window.showNormal()
        window.resize(1600, 1000)
        slicer.util.setStatusBarVisible(False)
        slicer.util.findChild(window, "DataProbeCollapsibleWidget").collapsed = True
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        for name in sys.argv[2:] or scenes:
            scenes[name]()
        status = 0
    except Exception:
        traceback.print_exc()
    slicer.util.exit(status)


qt.QTimer.singleShot(0, main)  # once the window stands
