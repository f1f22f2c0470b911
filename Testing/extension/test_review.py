"""A cohort, run and then reviewed from the keyboard."""

import shutil
import types

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scipy import ndimage
from slicer_host import user

from merit_staging.report.table import read_csv
from MERITStagingLib.job import BackgroundJob
from MERITStagingLib.scene.case import SceneCase

GOOD = "=<b>good"


def test_a_cohort_is_reviewed_and_the_decisions_reach_its_folder(app, panel, patient_files, tmp_path):
    ui, (scan, mask), out = panel.ui, patient_files, tmp_path / "out"
    image = sitk.ReadImage(scan)
    noise = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 999, image.GetSize()[::-1], np.int16))
    noise.CopyInformation(image)
    sitk.WriteImage(noise, tmp_path / "noise.nrrd")
    lines = "Which,image,mask", f"{GOOD},{scan},{mask}", f"lost,gone.nrrd,{mask}", f"noise,noise.nrrd,{mask}"
    (tmp_path / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
    app.answers.append(tmp_path / "cohort.csv")
    user.click(ui.cohortBrowse)
    user.type_path(ui.columnsEdit, "case=Which")
    user.type_path(ui.outPath, f'"{out}"')
    user.choose(ui.cohortModelSelector, "Demo")
    user.click(ui.cohortButton)
    assert not user.wait(panel.cohortForm.jobBar)
    listed = user.rows(ui.worklistTable)
    assert [row[:2] for row in listed] == [["noise", "Review"], ["lost", "Refused"], [GOOD, "Done"]]
    assert "Simulated" in user.text(ui.worklistLabel)

    def press(keys):
        user.press(panel, keys)
        return user.wait(panel.jobBar)

    assert not press("n") and not press("x\n") and user.text(ui.patientLabel) == "noise"
    assert listed[1][2] in press("xnoise alone\n")
    assert not SceneCase.all() and not ui.acceptButton.isEnabled(), "the last patient stands in for the refused one"
    assert not press("n")
    (case,) = SceneCase.all()
    volume = case.volume
    assert volume is ui.volumeSelector.currentNode() and user.text(ui.patientLabel) == f"{GOOD} (simulated)"
    assert np.array_equal(slicer.util.arrayFromVolume(volume), sitk.GetArrayFromImage(image))
    assert case.request.model == "demo" and user.text(ui.headlineLabel).startswith(listed[2][2].partition(",")[0])
    assert all(user.in_sight(panel, each) for each in (ui.worklistTable, ui.headlineLabel, ui.endpointsTable))

    user.hold(panel, "a")
    assert not any(row["review_decision"] for row in read_csv(out / "results.csv")[:2]), "a held key accepts unseen"
    ui.nextButton.click()
    panel.jobBar.cancel()
    app.settle()
    assert ui.worklistTable.currentRow() == 2, "X would reject another case than the one in sight"
    other = shutil.copytree(out, tmp_path / "other")
    for result in other.glob("*/result.json"):
        result.write_bytes(result.read_bytes() + b"\n")
    user.type_path(ui.outPath, other)
    assert not ui.rejectButton.isEnabled(), "a case of the same name in another batch passes for the one in sight"
    user.type_path(ui.outPath, out)

    app.panels["SegmentEditor"] = types.SimpleNamespace(
        editor=types.SimpleNamespace(setSegmentationNode=id, setSourceVolumeNode=id)
    )
    press("c")
    panel.exit()
    smaller = ndimage.binary_erosion(sitk.GetArrayFromImage(sitk.ReadImage(mask)) == 1, np.ones((1, 3, 3)))
    millilitres = smaller.sum() * np.prod(image.GetSpacing()) / 1000
    user.paint(case.node("segmentation"), "Segment_1", smaller, volume)
    panel.enter()
    assert not user.wait(panel.jobBar) and app.selected == ["SegmentEditor"]
    press("a")
    rows = {row["case"]: row for row in read_csv(out / "results.csv")}
    assert [(row["review_decision"], row["review_reason"]) for row in rows.values()] == [
        ("corrected", ""),
        ("", ""),
        ("rejected", "noise alone"),
    ]
    assert [row[1] for row in user.rows(ui.worklistTable)] == ["Rejected", "Refused", "Corrected"]

    # Its folder still has the old mask's answer, which must not show beside the new mask.
    user.click_row(ui.worklistTable, 2)
    assert not user.wait(panel.jobBar)
    assert user.text(ui.patientLabel) == f"{GOOD} (simulated)"
    measured = panel.logic.result(ui.volumeSelector.currentNode()).measurements["liver_volume_ml"]
    assert measured.value == pytest.approx(millilitres, rel=1e-3)

    user.click(ui.cohortButton)
    assert not user.wait(panel.cohortForm.jobBar)
    row = read_csv(out / "results.csv")[0]
    assert row["review_decision"] == "corrected" and float(row["liver_volume_ml"]) == pytest.approx(measured.value)

    asked = []
    app.panels["MERITTraining"] = types.SimpleNamespace(trainOn=lambda *arguments: asked.extend(arguments))
    user.click(ui.tuneSegmenterButton)
    assert not user.wait(panel.cohortForm.jobBar) and asked[1] == "train-segmenter"
    (row,) = read_csv(asked[0])
    assert (sitk.GetArrayFromImage(sitk.ReadImage(row["mask"])) == 1).sum() == smaller.sum() and row["case"] == GOOD
    panel.cleanup()
    assert not BackgroundJob.running
