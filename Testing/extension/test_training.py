"""The training panel, clicked through: check, train, cancel, resume, then stage with that model and save the scene."""

import shutil
import sys
import unittest
import venv

import pytest
import slicer
from read import samples
from slicer_host import user

from merit_staging.core.errors import MeritError
from merit_staging.core.files import sha256
from MERITStagingLib import install
from MERITTrainingLib import curves


def test_train_then_stage_then_reopen(app, open_panel, small_cohort, patient_files, tmp_path):
    panel, run = open_panel("MERITTraining"), tmp_path / "run"
    ui = panel.ui
    user.click(ui.trainButton)
    assert "Choose a cohort" in user.wait(panel.jobBar)

    user.type_path(ui.cohortPath, small_cohort)
    assert not user.wait(panel.checkBar)
    stages = [line.split(",")[3] for line in small_cohort.read_text(encoding="utf-8").splitlines()[1:]]
    assert user.rows(ui.countsTable)[-1] == ["All", *(str(stages.count(f"S{n}")) for n in range(1, 5))]
    assert "simulated" in user.text(ui.checkLabel)

    user.choose(ui.taskSelector, "Cirrhosis")
    user.choose(ui.weightsSelector, "Random")
    user.choose(ui.deviceSelector, "CPU")
    ui.foldsSpinBox.setValue(1)
    ui.epochsSpinBox.setValue(2)
    app.answers.append(run)
    user.click(ui.outBrowse)
    user.click(ui.trainButton)
    slicer.mrmlScene.Clear(0)
    app.wait_until(lambda: ui.lossPlot.isVisible() or not panel.jobBar.job)
    user.click(panel.jobBar.ui.cancelButton)
    assert user.text(ui.trainButton) == "Resume training" and not ui.resultBox.isVisible()
    (before,) = panel.logic.history(run).values()

    user.click(ui.trainButton)
    assert not user.wait(panel.jobBar)
    history = panel.logic.history(run)
    (after,) = history.values()
    assert len(after) == 2 and after[0] == before[0]
    assert "simulated" in user.text(ui.doneLabel) and "cirrhosis" in ui.cardText.property("plainText")
    user.click(ui.evaluationButton)
    assert app.opened[0].name == "evaluation.html" and app.opened[0].is_file()

    staging = open_panel("MERITStaging")
    volume = app.core.load_volume(patient_files[0], "scan")
    user.click(ui.useButton)
    assert app.selected == ["MERITStaging"]
    user.click(staging.ui.runButton)
    assert not user.wait(staging.jobBar)
    result, shown = staging.logic.result(volume), user.text(staging.ui.headlineLabel)
    assert result.model.sha256 == sha256(run / "model.merit") and result.task == "cirrhosis"

    app.core.save_scene(tmp_path / "scene.mrb")
    shutil.rmtree(run)  # as on a colleague's computer
    app.core.open_scene(tmp_path / "scene.mrb")
    app.settle()
    assert user.text(staging.ui.headlineLabel) == shown
    assert staging.logic.result(staging.ui.volumeSelector.currentNode()) == result
    assert ui.epochsSpinBox.property("value") == 2 and ui.outPath.property("text") == str(run)


def test_a_cohorts_problems_show_before_training(app, open_panel, patient_files, tmp_path):
    panel, scan = open_panel("MERITTraining"), patient_files[0]
    cohort = tmp_path / "cohort.csv"
    cohort.write_text(f"case,image,stage\na,{scan},S2\nb,{scan},S4\nc,gone.nii,S1\n", encoding="utf-8")
    user.type_path(panel.ui.cohortPath, cohort)
    assert not user.wait(panel.checkBar)
    assert user.text(panel.ui.checkLabel).startswith("2 of 3 cases")
    assert [row[0] for row in user.rows(panel.ui.problemsTable)] == ["c", "a, b"]

    user.choose(panel.ui.kindSelector, "A segmenter")
    user.choose(panel.ui.methodSelector, "Monte Carlo")
    assert not panel.ui.taskSelector.isVisible()
    with pytest.raises(MeritError, match="mask") as raised:
        panel.logic.trainSegmenter(cohort, tmp_path / "run", **panel.options.values())
    assert raised.value.code not in ("wrong_usage", "job_failed")


def test_train_a_segmenter_in_another_python_and_offer_it(app, open_panel, tmp_path, monkeypatch):
    for seed in range(2):
        for name, array in zip(("scan", "mask"), samples.abdomen(seed), strict=True):
            samples.save(array, tmp_path / f"{name}{seed}.nrrd")
    cohort = tmp_path / "cohort.csv"
    cohort.write_text("case,image,mask\na,scan0.nrrd,mask0.nrrd\nb,scan1.nrrd,mask1.nrrd\n", encoding="utf-8")
    panel = open_panel("MERITTraining")
    ui = panel.ui
    user.type_path(ui.cohortPath, cohort)
    user.type_path(ui.outPath, tmp_path / "run")
    user.choose(ui.kindSelector, "A segmenter")
    user.choose(ui.methodSelector, "Monte Carlo")
    user.choose(ui.deviceSelector, "CPU")
    ui.epochsSpinBox.setValue(1)
    assert not user.wait(panel.checkBar)
    monkeypatch.setattr(install, "TRAINING", (tmp_path / "torch.txt",))
    install.TRAINING[0].write_text("torch>=999", encoding="utf-8")  # so Slicer's own Python will not do
    venv.create(tmp_path / "bare", symlinks=sys.platform != "win32")
    user.type_path(ui.pythonPath, tmp_path / "bare")
    user.click(ui.trainButton)
    assert "-m pip install -r" in user.wait(panel.jobBar)
    user.type_path(ui.pythonPath, sys.prefix)
    with monkeypatch.context() as launched:
        launched.setenv("PYTHONHOME", str(tmp_path))  # as Slicer's launcher sets it, which stops any other Python
        user.click(ui.trainButton)
        app.wait_until(lambda: not panel.jobBar.job or panel.jobBar.job._process)
    assert not user.wait(panel.jobBar) and not user.wait(panel.jobBar)
    assert "Method: dropout" in ui.cardText.property("plainText")
    assert ui.lossPlot.isVisible() and not ui.scorePlot.isVisible() and not ui.evaluationButton.isVisible()

    staging = open_panel("MERITStaging")
    user.click(ui.useButton)
    assert staging.ui.segmenterSelector.property("currentText") == "run/model.merit"
    assert staging.logic.request.model is None


def test_a_reviewed_cohort_starts_tuning_the_bundled_segmenter(app, open_panel, tmp_path):
    panel = open_panel("MERITTraining")
    user.type_path(panel.ui.columnsEdit, "patient=MRN")  # of another cohort
    panel.trainOn(tmp_path / "reviewed.csv", "train-segmenter")
    app.wait_until(lambda: panel.jobBar.job._process)
    assert panel.jobBar.job._process._command.arguments == (
        *("train-segmenter", str(tmp_path / "reviewed.csv")),
        *(f"--out={tmp_path / 'reviewed-segmenter'}", "--init=bundled"),
    )


def test_a_curve_runs_from_corner_to_corner():
    image = curves.plot("Loss", [[(1, 1.0), (5, 0.0)]]).toImage()
    blue = [
        (x, y) for x in range(curves.WIDTH) for y in range(curves.HEIGHT) if image.pixelColor(x, y).name() == "#0072b2"
    ]
    (left, top), (right, bottom) = min(blue), max(blue)
    assert right - left > 0.7 * curves.WIDTH and bottom - top > 0.6 * curves.HEIGHT


def test_the_self_test(app):
    from MERITTraining import MERITTrainingTest

    unittest.defaultTestLoader.loadTestsFromTestCase(MERITTrainingTest).debug()
