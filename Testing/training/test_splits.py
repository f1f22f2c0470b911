from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from merit_staging import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import SYSTEMS
from merit_training.staging.settings import Settings, resolve_settings
from merit_training.staging.splits import make_splits

SYSTEM = SYSTEMS["metavir"].cut_at((1, 2, 3), 0, 3)


def cohort(seed):
    """Sixty patients of one to three scans, some of them at two centres."""
    rng = np.random.default_rng(seed)
    stages = np.repeat([0, 1, 2, 3], [14, 8, 8, 30])
    return [
        Case(f"{patient}-{scan}", Path(), str(patient), stage=stage, centre="ABC"[(patient + scan // 2) % 3])
        for patient, stage in enumerate(stages)
        for scan in range(rng.integers(1, 4))
    ]


@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from(["patient", "centre"]))
def test_no_patient_is_on_both_sides(seed, folds, by):
    cases = cohort(seed)
    splits = make_splits(cases, SYSTEM, Settings(folds=folds, split=by, seed=seed))
    for split in splits:
        assert not {cases[n].patient for n in split.train} & {cases[n].patient for n in split.held_out}
        assert by == "patient" or len({cases[n].centre for n in split.held_out}) == 1
    if len(splits) > 1:
        assert sorted(np.concatenate([split.held_out for split in splits])) == list(range(len(cases)))


@given(st.integers(0, 999))
def test_every_fold_gets_its_share_of_every_stage(seed):
    cases = cohort(seed)
    for split in make_splits(cases, SYSTEM, Settings(seed=seed)):
        stages = {cases[n].patient: cases[n].stage for n in split.held_out}
        assert np.abs(np.bincount(list(stages.values())) - [3.5, 2, 2, 7.5]).max() <= 0.5


def test_settings_come_from_preset_then_file_then_flags(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('preset = "paper"\nepochs = 7\nfolds = 2\n', "utf-8-sig")
    settings = resolve_settings(file, folds=3, seed=None)
    assert (settings.vit_width, settings.epochs, settings.folds) == (1024, 7, 3)
    for text, message in (("epoch = 7", "epoch: Extra"), ("epochs = 0", "epochs"), ("epochs 7", "line 1")):
        file.write_text(text)
        with pytest.raises(MeritError, match=message):
            resolve_settings(file)
