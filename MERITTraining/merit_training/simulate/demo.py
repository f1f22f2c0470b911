"""The demo: one simulated patient with cirrhosis, staged by the bundled model."""

from pathlib import Path

import merit_staging
from merit_staging.core.contents import in_the_way
from merit_staging.core.output import claim
from merit_staging.core.progress import Progress, silent
from merit_staging.report.folder import CASE, REPORT, RESULT
from merit_staging.result import Result, run_into
from merit_training.simulate.cohort import write_patient
from merit_training.simulate.patient import Patient, simulate_patient

_SEED = 703  # the demo model saw no patient of this seed


def demo_patient() -> Patient:
    return simulate_patient(_SEED, stage=3)


def run_demo(folder: Path, progress: Progress = silent) -> tuple[Result, Path]:
    """Return the result and its report's path."""
    patient = demo_patient()
    with claim(folder, CASE) as output:
        scan, mask = output.folder / "scan.nii.gz", output.folder / "mask.nii.gz"
        # Saving replaces an earlier result, which must not be a real patient's.
        earlier = Result.load(folder).provenance.scan_fingerprint if (output.folder / RESULT).exists() else None
        if earlier not in (None, patient.scan.fingerprint):
            raise in_the_way(RESULT)
        write_patient(patient, scan, mask)
        result, _ = run_into(output, lambda: merit_staging.stage(scan, "demo", mask, progress=progress))
    return result, output.folder / REPORT
