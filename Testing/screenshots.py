"""Take the pictures in Resources/Screenshots: `python Testing/screenshots.py [staging] [cohort] [training]`.

The real panels are clicked through on the test host, with real jobs on simulated patients. Nothing is retouched.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import slicer
from PIL import Image
from slicer_host import user, views
from slicer_host.application import PANEL_SIZE, SOURCE, start

from merit_training.simulate.cohort import simulate_cohort

OUT = SOURCE / "Resources" / "Screenshots"
PANEL_WIDTH, VIEW_WIDTH, GAP = PANEL_SIZE[0], 700, 4
app = start()
app.load_modules()


def grab(panel):
    frame = panel.parent
    app.settle()
    frame.resize(PANEL_WIDTH, frame.layout().totalHeightForWidth(PANEL_WIDTH))
    app.settle()
    frame.grab().save("panel.png")
    with Image.open("panel.png") as picture:
        return picture.convert("RGB")


def save(name, panel, with_views=True, height=None):
    """The panel, and beside it the Red view over the 3D view. `height` cuts it off where the desktop's window does."""
    whole = grab(panel)
    sheet = left = whole.crop((0, 0, whole.width, height or whole.height))
    if with_views:
        top = min(left.height, 560)
        app.core.red.ResizeSliceNode(VIEW_WIDTH, top)
        view = app.core.red.GetSliceNode()
        offset = view.GetSliceOffset()
        app.core.red.FitSliceToBackground()
        view.SetSliceOffset(offset)
        view.SetFieldOfView(*(1.15 * extent for extent in view.GetFieldOfView()))  # room for the legend
        sheet = Image.new("RGB", (left.width + VIEW_WIDTH, left.height), left.getpixel((0, 0)))
        sheet.paste(left)
        sheet.paste(Image.fromarray(views.render_slice(app.core, VIEW_WIDTH, top)[::-1]), (left.width, 0))
        if (rest := left.height - top - GAP) > 0:
            sheet.paste(Image.fromarray(views.render_3d(app.core, VIEW_WIDTH, rest)[::-1]), (left.width, top + GAP))
    sheet.save(OUT / f"{name}.png", optimize=True)


def finish(*bars):
    error = user.wait(*bars)
    assert not error, error


def staging():
    panel = app.open_panel("MERITStaging")
    ui = panel.ui
    user.click(ui.demoButton)
    finish(panel.jobBar)
    user.click_row(ui.viewsTable, 3)
    save("staging", panel)
    user.select(ui.maskSelector, None)
    user.choose(ui.modelSelector, "None")
    user.click(ui.runButton)
    finish(panel.jobBar)
    ui.publishedSection.setProperty("collapsed", False)
    save("measuring", panel)
    return panel


def cohort():
    table = simulate_cohort(8, Path("patients"), seed=704, artefacts=0.25, resections=0.25)
    panel = app.open_panel("MERITStaging")
    ui = panel.ui
    user.type_path(ui.cohortPath, Path("patients", table.name))
    user.type_path(ui.outPath, "results")
    user.choose(ui.cohortModelSelector, "Demo")
    user.click(ui.cohortButton)
    finish(panel.cohortForm.jobBar)
    for keys in ("n", "xartefact over the liver\n", "a", "a"):
        user.press(panel, keys)
        finish(panel.jobBar)
    save("cohort", panel, height=PANEL_SIZE[1])
    return panel


def training():
    table = simulate_cohort(40, Path("cohort"), seed=705)
    panel = app.open_panel("MERITTraining")
    ui = panel.ui
    user.type_path(ui.cohortPath, Path("cohort", table.name))
    finish(panel.checkBar)
    user.type_path(ui.outPath, "run")
    ui.foldsSpinBox.setValue(2)
    ui.epochsSpinBox.setValue(20)
    user.click(ui.trainButton)
    app.wait_until(lambda: not panel.jobBar.job, timeout_s=3600)
    finish(panel.jobBar)
    save("training", panel, with_views=False)
    return panel


if __name__ == "__main__":
    scenes = {scene.__name__: scene for scene in (staging, cohort, training)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or scenes:
            scenes[name]().cleanup()
            slicer.mrmlScene.Clear(0)
