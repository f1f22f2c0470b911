"""A cohort and a network small enough to train in seconds."""

import SimpleITK as sitk

from merit_staging.report.table import write_csv
from merit_training.simulate.patient import simulate_patient

TINY = {"weights": "none", "trunk_blocks": [1], "vit_width": 12, "vit_depth": 1, "batch_size": 4}


def write_slices(folder, count, seed):
    """Single slices with masks and signs, the stages in turn, every fifth with a mass. Returns the table's rows."""
    rows = []
    for index in range(count):
        patient = simulate_patient(seed, index, index % 4, None if index % 5 else "mass")
        largest = int((patient.labels == 1).sum((1, 2)).argmax())
        row = {"case": f"secret-{index}", "stage": f"S{index % 4 + 1}", "centre": "AB"[index // 4 % 2]}
        for column, array in (("image", patient.voxels), ("mask", patient.labels == 1), ("signs", patient.signs)):
            row[column] = str(folder / f"{column}-{index}.nrrd")
            sitk.WriteImage(patient.grid.to_image(array.astype("int16"))[:, :, largest], row[column])
        rows.append(row | {"usable_fraction": 1 if index % 5 else 0.8})
    return rows


def table(path, rows, without=()):
    write_csv(path, [{key: value for key, value in row.items() if key not in without} for row in rows])
    return path
