"""The demo: one simulated patient with cirrhosis, staged by the bundled model."""

from pathlib import Path

import merit_staging
from merit_staging.core.progress import Progress, silent
from merit_staging.report.folder import RESULT
from merit_staging.result import Result
from merit_training.simulate.cohort import in_the_way, write_patient
from merit_training.simulate.patient import Patient, simulate_patient

_SEED = 703  # the demo model saw no patient of this seed


def demo_patient() -> Patient:
    return simulate_patient(_SEED, stage=3)


def run_demo(folder: Path, progress: Progress = silent) -> tuple[Result, Path]:
    """Return the result and its report's path."""
    patient = demo_patient()
    scan, mask = folder / "scan.nii.gz", folder / "mask.nii.gz"
    # Saving replaces an earlier result, which must not be a real patient's.
    if (folder / RESULT).exists() and Result.load(folder).provenance.scan_fingerprint != patient.scan.fingerprint:
        raise in_the_way(folder / RESULT)
    write_patient(patient, scan, mask)
    result = merit_staging.stage(scan, "demo", mask, progress=progress)
    return result, result.save(folder)
