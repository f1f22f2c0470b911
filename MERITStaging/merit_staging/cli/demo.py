"""`merit demo`: one bundled simulated patient with cirrhosis, staged by the bundled model."""

from pathlib import Path
from typing import TYPE_CHECKING

from merit_staging.cli.app import Out, app, progress_bar
from merit_staging.cli.case import tell
from merit_staging.core.progress import Progress, silent

if TYPE_CHECKING:
    from merit_staging.result import Result


@app.command()
def demo(out: Out = Path("merit-demo")) -> None:
    """Stage a simulated patient with the bundled demo model."""
    with progress_bar() as progress:
        result, report = run_demo(out, progress)
    tell(result, report)


def run_demo(folder: Path, progress: Progress = silent) -> tuple["Result", Path]:
    """Copy the patient's scan and mask to `folder`, and stage them there. Return the result and its report's path."""
    from merit_staging.core.archive import BUNDLED
    from merit_staging.core.contents import in_the_way
    from merit_staging.core.output import claim, write_new
    from merit_staging.pipeline import stage
    from merit_staging.read.scan import read_scan
    from merit_staging.report.folder import CASE, REPORT, RESULT
    from merit_staging.result import Result, run_into

    scan, mask = read_scan(BUNDLED / "demo_scan.nii.gz"), BUNDLED / "demo_mask.nii.gz"
    with claim(folder, CASE) as output:
        # Saving replaces an earlier result, which must not be a real patient's.
        earlier = Result.load(folder).provenance.scan_fingerprint if (output.folder / RESULT).exists() else None
        if earlier not in (None, scan.fingerprint):
            raise in_the_way(RESULT)
        names = "scan.nii.gz", "mask.nii.gz"
        write_new({output.folder / name: (BUNDLED / f"demo_{name}").read_bytes() for name in names})
        result, _ = run_into(output, lambda: stage(scan, "demo", mask, progress=progress))
    return result, output.folder / REPORT
