"""The speed benchmark's scans and cohorts, all of simulated patients."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from read.samples import save_dicom

from merit_staging.report.table import read_csv, write_csv
from merit_training.simulate.cohort import simulate_cohort
from merit_training.simulate.patient import simulate_patient
from merit_training.simulate.sequences import FURTHER_SEQUENCES

ORDINARY, LARGE = (320, 260, 72), (512, 512, 320)
_SEED = 99


@cache
def nifti(size, folder, index=0):
    patient = simulate_patient(_SEED, index)
    return _enlarged(patient.grid.to_image(patient.voxels), size, folder / f"{size[2]}-{index}.nii.gz")


def _enlarged(image, size, path):
    """Write a scan on a finer grid, with fresh noise, so that it compresses as badly as a real one."""
    spacing = np.multiply(image.GetSpacing(), image.GetSize()) / size
    fine = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, image.GetOrigin(), spacing.tolist())
    sitk.WriteImage(
        sitk.AdditiveGaussianNoise(fine, 0.03 * float(sitk.GetArrayViewFromImage(image).std()), seed=1), path
    )
    return path


def dicom(size, folder, index=0):
    image, path = sitk.ReadImage(nifti(size, folder, index)), folder / f"dicom-{size[2]}-{index}"
    x, y, z = image.GetSpacing()
    geometry = {"PixelSpacing": [round(y, 5), round(x, 5)], "ImagePositionPatient": lambda k: [0, 0, k * round(z, 3)]}
    save_dicom(sitk.GetArrayFromImage(image), path, SliceThickness=round(z, 3), **geometry)
    return path


@cache
def scans(folder):
    return {
        f"{' x '.join(map(str, size))}, {name}": write(size, folder)
        for size in (ORDINARY, LARGE)
        for name, write in (("NIfTI", nifti), ("DICOM", dicom))
    }


def seven_sequences(folder):
    """Give a barely trained model of all seven, one network each, and a patient's scans of the ordinary size."""
    from merit_training import train

    names = ["hbp", *FURTHER_SEQUENCES]
    cohort = simulate_cohort(12, folder / "sequences", seed=_SEED, sequences=names)
    model, row = train(cohort, folder / "seven", folds=1, epochs=1), read_csv(cohort)[0]
    images = {name: sitk.ReadImage(cohort.parent / row.get(f"image_{name}", row["image"])) for name in names}
    return model, [(name, _enlarged(image, ORDINARY, folder / f"{name}.nii.gz")) for name, image in images.items()]


def unmasked(folder, count):
    write_csv(folder / "unmasked.csv", [{"case": n, "image": nifti(ORDINARY, folder, n % 4)} for n in range(count)])
    return folder / "unmasked.csv"


@cache
def labelled(folder, count):
    """Volumes with masks and stages."""
    return simulate_cohort(count, folder / f"cohort-{count}", seed=_SEED)


def values_alone(folder, count):
    """Give a cohort without scans, and a model of it."""
    from merit_training import train

    rng, path = np.random.default_rng(_SEED), folder / f"values-{count}.csv"
    stages = rng.integers(1, 5, count)
    platelets = (260 * np.exp(rng.normal(-0.15 * stages, 0.2))).round()
    write_csv(path, [{"case": n, "stage": f"S{stages[n]}", "platelets": platelets[n]} for n in range(count)])
    return path, train(path, folder / f"values-{count}", variables=["platelets"])


def without_masks(cohort):
    write_csv(cohort.with_name("no-masks.csv"), [row | {"mask": ""} for row in read_csv(cohort)])
    return cohort.with_name("no-masks.csv")


def slices(folder, count):
    """Each patient's slice with the most liver, as in the paper."""
    cohort = labelled(folder, count)
    rows = read_csv(cohort)
    for row in rows:
        images = {column: sitk.ReadImage(cohort.parent / row[column]) for column in ("image", "mask")}
        largest = int((sitk.GetArrayViewFromImage(images["mask"]) == 1).sum((1, 2)).argmax())
        for column, image in images.items():
            row[column] = f"{column}-{row['case']}.nrrd"
            sitk.WriteImage(image[:, :, largest], cohort.parent / row[column])
    write_csv(cohort.with_name("slices.csv"), rows)
    return cohort.with_name("slices.csv")
