"""The bundled ensemble on people and scans that it never saw."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation
from segmenter.shapes import ball, scan_of

from merit_staging.core.errors import MeritError
from merit_staging.read.mask import read_labels
from merit_staging.read.scan import read_scan
from merit_staging.segment.plausibility import dice
from merit_staging.segment.segmenter import BUNDLED_SEGMENTER, load_segmenter
from merit_training.segmenter.degrade import degraded
from merit_training.simulate.patient import simulate_patient


def read(folder, image, mask):
    scan = read_scan(folder / f"{image}.nii.gz")
    return scan, read_labels(folder / f"{mask}.nii.gz", scan)


@pytest.fixture(scope="module")
def t1(shared_data):
    scan, labels = read(shared_data / "chaos_mr/t1dual/10", "in_phase", "liver")
    return scan, labels, load_segmenter().segment(scan)


def test_the_file_is_small_and_states_its_terms():
    card = load_segmenter().card
    assert BUNDLED_SEGMENTER.stat().st_size < 15e6
    assert "CC BY-NC-SA" in card.describe() and "Kavur" in card.describe() and not card.simulated
    assert all(card.interval_widths[key].floor > 0 for key in ("liver_volume_ml", "liver_surface_nodularity_mm"))


def test_every_interval_of_a_spleen_widens_with_the_doubt_about_it():
    widths = [width for key, width in load_segmenter().card.interval_widths.items() if "spleen" in key]
    sure, unsure = ({"liver": 0.7, "spleen": spleen} for spleen in (0.6, 0.25))
    assert widths and all(width.floor_at(unsure) > 2 * width.floor_at(sure) for width in widths)


def test_t1_of_a_test_subject(t1):
    _, labels, found = t1
    assert dice(found.labels == 1, labels == 1) > 0.9
    assert len({sample.tobytes() for sample in found.samples}) == 4 and not found.flags
    assert [ndimage.label(found.labels == label)[1] for label in (1, 2)] == [1, 1]
    wrong = (found.labels == 1) != (labels == 1)
    assert found.uncertainty[wrong].mean() > 3 * found.uncertainty[labels == 1].mean()


def test_a_poor_scan_gets_a_wider_interval_and_goes_to_review(shared_data):
    scan = read_scan(shared_data / "chaos_mr/t2spir/15/image.nii.gz")
    good, poor = (load_segmenter().segment(each) for each in (scan, degraded(scan, "heavy noise, thick slices")))
    assert poor.interval_widths["liver_volume_ml"][1] > 1.5 * good.interval_widths["liver_volume_ml"][1]
    assert [[flag.code for flag in found.flags if flag.review] for found in (good, poor)] == [[], ["liver_uncertain"]]


def test_t2_of_a_test_subject(shared_data):
    scan, labels = read(shared_data / "chaos_mr/t2spir/20", "image", "organs")
    found = load_segmenter().segment(scan).labels
    assert dice(found == 1, labels == 1) > 0.9 and dice(found == 2, labels == 2) > 0.85


def test_axis_order_and_units_change_nothing(t1):
    scan, _, found = t1
    turned = read_scan(sitk.DICOMOrient(scan.grid.to_image(scan.voxels * 4), "IRA"))
    assert np.array_equal(load_segmenter().segment(turned).labels, found.labels)


def test_a_strongly_oblique_scan_gives_the_same_liver(t1):
    scan, _, found = t1
    image, direction = scan.grid.to_image(scan.voxels), Rotation.from_euler("xz", [35, 30], degrees=True).as_matrix()
    centre = image.TransformContinuousIndexToPhysicalPoint([side / 2 for side in image.GetSize()])
    grid = (
        [120] * 3,
        sitk.Transform(),
        sitk.sitkLinear,
        centre - direction @ [180, 180, 180],
        [3] * 3,
        direction.ravel(),
    )
    oblique = read_scan(sitk.Resample(image, *grid))
    expected = read_labels(scan.grid.to_image(found.labels), oblique)
    assert dice(load_segmenter().segment(oblique).labels == 1, expected == 1) > 0.92


def test_a_liver_cut_off_at_both_ends_is_found(shared_data):
    scan, labels = read(shared_data / "totalsegmentator_mr", "image", "liver")
    assert dice(load_segmenter().segment(scan).labels == 1, labels == 1) > 0.85


def test_a_simulated_cirrhotic_liver_is_found():
    patient = simulate_patient(5, 0, stage=3)
    assert dice(load_segmenter().segment(patient.scan).labels == 1, patient.labels == 1) > 0.92


@pytest.mark.parametrize("kind", ["blank", "noise", "clouds", "ball", "chest", "lungs", "noisy lungs"])
def test_scans_without_a_liver_are_refused(kind, shared_data):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(40, 80, 96))
    if kind in ("chest", "lungs", "noisy lungs"):
        image = sitk.ReadImage(shared_data / "formats/slicerio/CTChest4.nrrd")
        scan = read_scan(image if kind == "chest" else image[:, :, 13:])
        if kind == "noisy lungs":  # as MRI has them
            scan = scan_of(np.abs(rng.normal(scan.voxels.clip(-160, 240) + 160, 25)), scan.spacing_mm)
    else:
        made = {"blank": noise * 0, "noise": noise, "clouds": ndimage.gaussian_filter(noise, 3)}
        scan = scan_of(
            made.get(kind, ball(noise.shape, (20, 40, 48), 90, np.array([5, 3.5, 3.5])) + 0.03 * noise), (5, 3.5, 3.5)
        )
    with pytest.raises(MeritError) as refusal:
        load_segmenter().segment(scan)
    assert refusal.value.code in ("no_liver", "liver_implausible", "chest_scan")
