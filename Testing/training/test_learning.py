"""The staging trainer learns: it ranks patients whom it never saw."""

import socket

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score
from training.tiny import TINY, table

from merit_staging import stage
from merit_training import train

# Streaks across, fine grain, coarse grain, streaks down: no one feature of an untrained network puts these in order.
BLUR_PX = ((0, 6), (0, 0), (4, 4), (6, 0))


def write_textures(folder, count):
    """Slices with a texture for each stage. Returns the table's rows."""
    rng, rows = np.random.default_rng(0), []
    liver = np.hypot(*(np.indices((176, 176)) - 88)) < 84
    for index in range(count):
        grain = gaussian_filter(rng.normal(size=liver.shape), BLUR_PX[index % 4])
        row = {"case": f"c{index}", "stage": f"S{index % 4 + 1}"}
        for column, array in ("image", liver * (400 + 100 * grain / grain.std())), ("mask", liver):
            image = sitk.GetImageFromArray(array.astype(np.int16))
            image.SetSpacing((1.5, 1.5))
            row[column] = str(folder / f"{column}{index}.nrrd")
            sitk.WriteImage(image, row[column])
        rows.append(row)
    return rows


def test_the_model_ranks_held_out_patients_and_training_asks_for_no_connection(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: asked.append(address) or [])
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: asked.append(address))
    rows = write_textures(tmp_path, 36)
    options = TINY | {"epochs": 5, "folds": 1, "learning_rate": 0.02, "corrupted_views": 0, "device": "cpu"}
    model = train(table(tmp_path / "cohort.csv", rows[:24]), out=tmp_path / "run", **options)
    stages = np.array([int(row["stage"][1]) for row in rows[24:]])
    answers = [stage(row["image"], model, row["mask"], brief=True).endpoints for row in rows[24:]]
    areas = [
        roc_auc_score(stages >= lowest, [answer[endpoint] for answer in answers])
        for lowest, endpoint in enumerate((">=S2", ">=S3", "S4"), 2)
    ]
    assert min(areas) > 0.9, areas
    assert not asked
