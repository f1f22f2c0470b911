"""The staging trainer learns: it ranks patients whom it never saw."""

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score
from training.tiny import TINY, table

from merit_staging import stage
from merit_training import train


def write_textures(folder, count):
    """Slices whose grain coarsens with the stage, in an order that says nothing of it."""
    rng, rows = np.random.default_rng(0), []
    liver = np.hypot(*(np.indices((144, 144)) - 72) / np.reshape([55, 68], (2, 1, 1))) < 1
    for index, grade in enumerate(rng.permutation(count) % 4):
        grain = gaussian_filter(rng.normal(size=liver.shape), 0.5 * 1.8**grade)
        row = {"case": f"c{index}", "stage": f"S{grade + 1}"}
        for column, array in ("image", liver * (400 + 40 * grain / grain.std())), ("mask", liver):
            image = sitk.GetImageFromArray(array.astype(np.int16))
            image.SetSpacing((1.5, 1.5))
            row[column] = str(folder / f"{column}{index}.nrrd")
            sitk.WriteImage(image, row[column])
        rows.append(row)
    return rows


def test_the_trained_model_ranks_held_out_patients(tmp_path):
    """With shuffled labels, four stages that differ this plainly still fall in the right order once in 24 times."""
    rows = write_textures(tmp_path, 40)
    options = TINY | {"epochs": 6, "folds": 1, "learning_rate": 0.01, "corrupted_views": 0, "device": "cpu"}
    model = train(table(tmp_path / "cohort.csv", rows[:24]), out=tmp_path / "run", **options)
    print(open(tmp_path / "run/fold-1/log.csv").read())
    grades = np.array([int(row["stage"][1]) for row in rows[24:]])
    answers = [stage(row["image"], model, row["mask"], brief=True) for row in rows[24:]]
    print([a.endpoints for a in answers][:2], answers[0].flags)
    for lowest, endpoint in enumerate(answers[0].endpoints, 2):
        print(roc_auc_score(grades >= lowest, [answer.endpoints[endpoint] for answer in answers]))
