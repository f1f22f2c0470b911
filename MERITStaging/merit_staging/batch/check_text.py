"""A cohort's check in words, for a terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from merit_staging.batch.check import NO_CENTRE, Check
from merit_staging.cohort import Cohort


def check_lines(check: Check, skipped: Sequence[Path], paths_of: Cohort | None = None) -> Iterator[str]:
    """Paths may identify patients, so they are shown only if the cohort is passed as `paths_of`."""
    for case in check.read:
        size, spacing = " x ".join(map(str, case.size)), " x ".join(f"{mm:.3g}" for mm in case.spacing_mm)
        yield f"read     {case.case}: {size} voxels of {spacing} mm, {'with' if case.has_mask else 'no'} mask"
    if paths_of:
        for source in paths_of.cases:
            yield f"path     {source.name}: {source.image}" + (f", mask {source.mask}" if source.mask else "")
        yield from (f"skipped  {path}" for path in skipped)
    elif skipped:
        yield f"skipped  {len(skipped)} image files that are no case's scan or mask; --paths lists them"
    yield from (f"note     {finding.case}: {finding.message}" for finding in check.warnings)
    yield from (f"note     The same image is listed as {' and '.join(names)}." for names in check.same_image)
    for finding in check.problems:
        for_batch = " (`merit batch` still reads the case.)" if finding.code.startswith("stage_") else ""
        yield f"refused  {finding.case}: {finding.message}{for_batch}"
    yield ""
    yield from _counts(check)
    system = f" Staging system: {check.staging_system}." if check.staging_system else ""
    yield (
        f"{check.usable} of {check.cases} {'simulated ' * check.simulated}cases can be used "
        f"({check.patients} patients, {check.with_mask} with a mask).{system}"
    )


def _counts(check: Check) -> Iterator[str]:
    centres = {} if list(check.by_centre) == [NO_CENTRE] else check.by_centre
    width = max(map(len, ["centre", *centres]))
    yield "centre".ljust(width) + "".join(f"{name:>10}" for name in check.by_stage)
    for centre, counts in (*centres.items(), ("all", check.by_stage)):
        yield centre.ljust(width) + "".join(f"{count:>10}" for count in counts.values())
