import os
from pathlib import Path

import pytest
from hypothesis import settings

import merit_staging  # noqa: F401 (stops ONNX Runtime's telemetry before a test can import it)

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """Real images, which lie beside the checkout. CI has them, so there a skip would hide a fault."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared/data is missing")
    return folder
