import json
import re
import subprocess
import sys
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pandas
import pytest
import SimpleITK as sitk

from merit_staging import MeritError, Result, load_model, measure, stage
from merit_staging.data.segmentation import Segmentation
from merit_staging.report import wording
from merit_training.simulate.demo import demo_patient
from merit_training.simulate.patient import simulate_patient

WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, timm=None); from merit_training.cli import main; main()"


def pictures_in(text):
    return dict(re.findall(r'<img id="(\w+)" src="data:image/jpeg;base64,([^"]+)"', text))


def merit(*arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture(scope="module")
def patient():
    return demo_patient()


@pytest.fixture(scope="module")
def images(patient):
    return patient.grid.to_image(patient.voxels), patient.grid.to_image(patient.labels)


@pytest.fixture(scope="module")
def result(images):
    return stage(images[0], "demo", images[1])


def test_a_reader_can_redo_the_fusion_from_result_json(result, tmp_path):
    result.save(tmp_path)
    saved = json.loads((tmp_path / "result.json").read_text())
    fused = []
    for read in saved["slices"]:
        *local, whole = np.array([view["evidence"] for view in read["views"]])
        fused.append(sum(local) + whole + sum(local) * whole / 4)
        assert read["opinion"]["belief"] == pytest.approx(fused[-1] / (fused[-1].sum() + 4))
    assert (len(fused), len(local)) == (load_model("demo").card.sources[0].preprocessing.slices, 9)
    assert saved["uncertainty"] == pytest.approx(4 / (np.mean(fused, 0).sum() + 4))
    p = saved["probabilities"]
    assert list(saved["endpoints"].values()) == pytest.approx([1 - p["S1"], p["S3"] + p["S4"], p["S4"]])
    assert (saved["status"], saved["stage"], saved["model"]["simulated"]) == ("ok", "S4", True)


def test_all_48_axis_orders_and_flips_give_the_same_answer(images, result):
    for order, flips in product(permutations(range(3)), product([False, True], repeat=3)):
        scan, mask = (sitk.Flip(sitk.PermuteAxes(image, order), flips) for image in images)
        turned = stage(scan, "demo", mask, brief=True)
        assert turned.probabilities == pytest.approx(result.probabilities, abs=1e-6)
        corners = np.array(turned.views[0].corners_lps_mm)
        assert corners == pytest.approx(np.array(result.views[0].corners_lps_mm), abs=2e-3)
        assert scan.TransformPhysicalPointToIndex(corners[2].tolist())[turned.slice_axis] == turned.central_slice


def test_scale_and_offset_of_the_intensities_do_not_matter(images, result):
    rescaled = sitk.Cast(images[0], sitk.sitkFloat32) * 0.013 + 5
    assert stage(rescaled, "demo", images[1], brief=True).probabilities == pytest.approx(result.probabilities, abs=1e-4)


def test_a_single_slice_is_read_as_that_slice_of_the_volume(images, result):
    scan, mask = (image[:, :, result.central_slice] for image in images)
    (alone,) = stage(scan, "demo", mask).slices
    assert alone.opinion.belief == pytest.approx(result.slices[1].opinion.belief, abs=1e-4)
    with pytest.raises(MeritError, match="needs a liver mask"):
        stage(scan, "demo")


def test_a_chosen_slice(images, result):
    assert stage(images[0], "demo", images[1], slice_index=result.central_slice - 2).slices[1].index == (
        result.central_slice - 2
    )
    for index, message in ((0, "no liver in slice 0"), (999, "no slice 999"), (-1, "no slice -1")):
        with pytest.raises(MeritError, match=message):
            stage(images[0], "demo", images[1], slice_index=index)


@pytest.mark.parametrize("kind", ["blank", "uniform", "gaussian"])
def test_noise_and_blanks_get_no_stage(patient, kind):
    rng, shape = np.random.default_rng(0), patient.voxels.shape
    voxels = {"blank": np.zeros(shape), "uniform": rng.uniform(0, 900, shape), "gaussian": rng.normal(300, 60, shape)}
    scan = type(patient.scan)(voxels[kind].astype(np.float32), patient.grid)
    found = stage(scan, "demo", Segmentation(patient.labels))
    assert (found.status, found.stage, found.conformal_set) == ("review", None, None)
    assert {"no_anatomy", "out_of_distribution"} <= {flag.code for flag in found.flags}
    assert found.uncertainty > 0.8


def test_the_evidence_overlay_lies_on_the_signs():
    contrasts = []
    for index in range(6):
        patient = simulate_patient(41, index, stage=3)
        evidence = stage(patient.scan, "demo", Segmentation(patient.labels)).images.overlays["evidence"]
        liver = (evidence > 0) & (patient.labels == 1)
        contrasts.append(evidence[liver & (patient.signs > 0)].mean() - evidence[liver & (patient.signs == 0)].mean())
    assert np.median(contrasts) > 5


def test_prevalence_is_corrected_once_and_never_narrows_the_guaranteed_interval(images, result):
    shares = [0.7, 0.2, 0.07, 0.03]
    shifted = stage(images[0], "demo", images[1], prevalence=shares)
    expected = np.array(list(result.probabilities.values())) * shares / result.prevalence.calibration
    assert list(shifted.probabilities.values()) == pytest.approx(expected / expected.sum())
    assert shifted.interval == result.interval and {*shifted.conformal_set.classes} >= {*result.conformal_set.classes}
    swapped = stage(images[0], "demo", images[1], prevalence=shares, correction="base-rate")
    assert shifted.endpoints["S4"] < swapped.endpoints["S4"] < result.endpoints["S4"]
    for earlier in (result, shifted, swapped):
        assert earlier.with_prevalence(shares).probabilities == pytest.approx(shifted.probabilities)
        assert earlier.with_prevalence(None).probabilities == pytest.approx(result.probabilities)


def test_sampled_masks_say_how_much_the_answer_moves(patient, result):
    samples = [patient.labels, np.roll(patient.labels, (3, 9), (0, 2))]
    found = stage(patient.scan, "demo", Segmentation(patient.labels, samples=samples))
    same, moved = found.mask_sensitivity.probabilities
    assert same == pytest.approx(list(result.probabilities.values()))
    assert moved != pytest.approx(same)
    assert "of 2 plausible liver masks" in " ".join(wording.reliability(found))


def test_the_page_stands_alone_and_keeps_text_as_text(result, tmp_path):
    named = result.model_copy(update={"model": result.model.model_copy(update={"name": "<script>x</script>"})})
    text = named.save(tmp_path).read_text("utf-8")
    assert "<script>x" not in text and not re.search(r"https?:|src=\"(?!data:)", text)
    assert all(words in text for words in ("S1 or lower", "Assumed prevalence", "Simulated", "no error bars"))
    assert set(pictures_in(text)) == {"slice", "views", "evidence", "coronal", "view_uncertainty"}


def test_a_loaded_result_is_saved_whole(result, tmp_path):
    first = result.save(tmp_path / "a").read_text("utf-8")
    second = Result.load(tmp_path / "a").with_prevalence([70, 20, 7, 3]).save(tmp_path / "b").read_text("utf-8")
    assert pictures_in(first) == pictures_in(second) and "70%" in second
    assert {path.name for path in tmp_path.glob("a/*")} == {path.name for path in tmp_path.glob("b/*")}


def test_a_loaded_result_does_not_take_the_images_of_a_case_that_replaced_it(result, tmp_path):
    result.save(tmp_path / "a")
    loaded, other = Result.load(tmp_path / "a"), simulate_patient(41, 0)
    stage(other.scan, "demo", Segmentation(other.labels)).save(tmp_path / "a")
    for folder in tmp_path / "b", tmp_path / "a":
        assert not pictures_in(loaded.save(folder).read_text("utf-8"))
        assert {path.name for path in folder.iterdir()} == {"report.html", "result.json", "contents-case.json"}


def test_loaded_measurements_do_not_take_a_corrected_mask(patient, tmp_path):
    measure(patient.scan, Segmentation(patient.labels)).save(tmp_path / "a")
    loaded = Result.load(tmp_path / "a")
    measure(patient.scan, Segmentation(patient.labels % 2)).save(tmp_path / "a")
    loaded.save(tmp_path / "b")
    assert {path.name for path in tmp_path.glob("b/*")} == {"report.html", "result.json", "contents-case.json"}


def test_threads_change_nothing_that_is_saved(patient, tmp_path, monkeypatch):
    for threads in "1", "3,2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        stage(patient.scan, "demo").save(tmp_path / threads)
    alone, several = ({path.name: path.read_bytes() for path in folder.iterdir()} for folder in tmp_path.iterdir())
    assert len(alone) == 10 and alone == several


def test_an_earlier_patients_dicom_exports_do_not_outlive_their_result(result, tmp_path):
    result.save(tmp_path)
    (tmp_path / "report.dcm").write_text("another patient")
    result.save(tmp_path)
    assert not list(tmp_path.glob("*.dcm"))
    assert [path.read_text() for path in tmp_path.glob("edited-*/report.dcm")] == ["another patient"]


@pytest.mark.parametrize("scan", ["btcv_ct/11", "chaos_mr/t2spir/01"])
def test_other_contrasts_get_no_stage_even_without_tags(shared_data, scan):
    found = stage(shared_data / scan / "image.nii.gz", "demo", shared_data / scan / "organs.nii.gz")
    assert (found.status, found.stage) == ("review", None)


def test_a_real_scan_is_staged_without_torch_with_the_views_on_its_liver(shared_data, tmp_path):
    folder = shared_data / "chaos_mr/t1dual/10"
    done = merit(
        "stage", folder / "in_phase.nii.gz", "--mask", folder / "liver.nii.gz", "--model=demo", "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    found, liver = Result.load(tmp_path), sitk.ReadImage(folder / "liver.nii.gz") > 0
    assert found.central_slice == sitk.GetArrayFromImage(liver).sum((1, 2)).argmax()
    shape = sitk.LabelShapeStatisticsImageFilter()
    shape.Execute(liver[:, :, found.central_slice : found.central_slice + 1])
    assert np.mean(found.views[-1].corners_lps_mm, 0) == pytest.approx(shape.GetCentroid(1), abs=2)
    assert found.measurements["liver_volume_ml"].value == pytest.approx(1269, abs=1)
    overlay = sitk.ReadImage(tmp_path / "view_uncertainty.nrrd")
    assert overlay.GetSize() == liver.GetSize() and overlay.GetOrigin() == pytest.approx(liver.GetOrigin())
    assert overlay[liver.TransformPhysicalPointToIndex(shape.GetCentroid(1))] > 0


def test_exit_status_and_messages(result, tmp_path):
    refused = merit("stage", "scan.nii", "--out", tmp_path)
    assert refused.returncode == 1 and refused.stderr.count("\n") == 1
    assert "merit train" in refused.stderr and "`merit measure` needs no model" in refused.stderr
    assert merit("stage", "scan.nii").returncode == 2
    assert "pip install" in merit("train", "cohort.csv", "--out", tmp_path).stderr
    result.save(tmp_path)
    assert merit("stage", "missing.nii", "--model", "demo", "--out", tmp_path).returncode == 1
    assert (Result.load(tmp_path).status, Result.load(tmp_path / "earlier").status) == ("refused", "ok")


def test_doctor_and_cards():
    done = merit("doctor")
    assert done.returncode == 0 and "is staged S4" in done.stdout and sys.prefix not in done.stdout
    assert "SIMULATED" in merit("card", "demo").stdout
    assert "CC BY-NC-SA" in merit("card", "segmenter").stdout


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "merit_training", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "SimpleITK", "pydantic", "onnxruntime", "torch"}


def test_the_mask_lies_on_the_scans_own_grid(images, tmp_path):
    scan, mask = (sitk.DICOMOrient(image, "RAI") for image in images)
    result = measure(scan, mask)
    result.save(tmp_path)
    for found in result.mask, Result.load(tmp_path).mask:
        assert np.array_equal(sitk.GetArrayFromImage(found), sitk.GetArrayFromImage(mask))
        assert found.GetDirection() == pytest.approx(scan.GetDirection())
        assert found.GetOrigin() == pytest.approx(scan.GetOrigin())


def test_a_result_shows_in_a_notebook_and_is_a_table_row(result, tmp_path):
    assert repr(result) == f"<Result: {wording.headline(result)}>"
    assert result._repr_html_().count("data:image") == result.save(tmp_path).read_text("utf-8").count("data:image") > 40
    frame = pandas.DataFrame([result.row(), result.with_prevalence({"S1": 70, "S2": 20, "S3": 7, "S4": 3}).row()])
    assert frame.p_S4[0] == result.probabilities["S4"] > frame.p_S4[1] and frame.simulated.all()


def test_a_misspelt_correction_is_refused(images):
    with pytest.raises(MeritError, match="Use label-shift or base-rate"):
        stage(images[0], "demo", images[1], prevalence=[40, 30, 15, 15], correction="base_rate")


def test_the_order_of_the_views_is_the_cards(images, result):
    """The global view first: the graph's evidence is turned round to match."""
    model = load_model("demo")
    (source,) = model.card.sources
    views = source.preprocessing.views
    turned = source.preprocessing.model_copy(update={"views": (views[-1], *views[:-1])})
    card = model.card.model_copy(update={"sources": [source.model_copy(update={"preprocessing": turned})]})

    def networks(rois):
        evidence = model.networks["hbp"](rois)
        return replace(evidence, views=np.roll(evidence.views, 1, axis=1))

    networks.maps_tiles = False
    other = replace(model, archive=replace(model.archive, card=card))
    other.__dict__["networks"] = {"hbp": networks}
    found = stage(images[0], other, images[1])
    assert found.probabilities == pytest.approx(result.probabilities)
    assert (found.views[0].scope, found.views[0].shapley) == ("global", pytest.approx(result.views[-1].shapley))
