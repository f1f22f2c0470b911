import pytest
from training.tiny import write_slices


@pytest.fixture(scope="session")
def rows(tmp_path_factory):
    return write_slices(tmp_path_factory.mktemp("slices"), 24, seed=11)
