"""What a model can be trained to tell apart."""

from typing import Literal

STAGES = ("S1", "S2", "S3", "S4")
# The lowest stage (0-3) that counts as positive for each endpoint.
ENDPOINTS = {">=S2": 1, ">=S3": 2, "S4": 3}

Task = Literal["four-stage", "cirrhosis", "substantial-fibrosis"]
Correction = Literal["label-shift", "base-rate"]  # for other class shares than a model was calibrated on
TASK_ENDPOINTS: dict[str, tuple[str, ...]] = {
    "four-stage": tuple(ENDPOINTS),
    "cirrhosis": ("S4",),
    "substantial-fibrosis": (">=S2",),
}
TASK_CLASSES: dict[str, tuple[str, ...]] = {
    "four-stage": STAGES,
    "cirrhosis": ("S1-S3", "S4"),
    "substantial-fibrosis": ("S1", "S2-S4"),
}


def class_of(stage: int, task: str) -> int:
    """The class (0..K-1) of a stage (0-3 for S1-S4): the number of the task's endpoints that it reaches."""
    return sum(stage >= ENDPOINTS[endpoint] for endpoint in TASK_ENDPOINTS[task])
