"""Where the two modules lie: in a folder each in the source tree, and in one folder once installed."""

from pathlib import Path

STAGING = Path(__file__).resolve().parents[1]
TRAINING = STAGING if (STAGING / "merit_training").is_dir() else STAGING.parent / "MERITTraining"
