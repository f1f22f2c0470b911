"""`merit check`: read a whole cohort as a run would, and say what is in it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from merit_staging.core.errors import MeritError
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.core.records import SIMULATED_SCAN, Flag, Record, says_simulated
from merit_staging.data.acquisition import DEFAULT_SEQUENCE, SEQUENCES
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.staging_system import DEFAULT_SYSTEM
from merit_staging.read.cohort import CohortSource, read_cohort

UNSTAGED, NO_CENTRE, NO_SCAN = "unstaged", "(none)", "no_scan"


class Finding(Record):
    case: str
    code: str
    message: str


class CheckedScan(Record):
    """`size` and `spacing_mm` follow the file's own axes. `series` says which DICOM series it is."""

    sequence: str
    size: list[int]
    spacing_mm: list[float]
    has_mask: bool
    fingerprint: str
    series: str | None


class Checked(Record):
    """A case that can be read. The fields that it shares with `scans` are those of the first."""

    case: str
    size: list[int] = []  # noqa: RUF012
    spacing_mm: list[float] = []  # noqa: RUF012
    has_mask: bool = False
    fingerprint: str | None = None
    scans: list[CheckedScan]
    flags: list[Flag]


class Check(Record):
    """The counts are of the usable cases: those without a problem. `same_image` lists groups of case names.

    `notes` say which column played which part, and what was skipped.
    """

    cases: int
    usable: int
    patients: int
    with_mask: int
    staging_system: str | None
    simulated: bool
    by_sequence: dict[str, int]
    by_stage: dict[str, int]
    by_centre: dict[str, dict[str, int]]
    problems: list[Finding]
    warnings: list[Finding]
    same_image: list[list[str]]
    read: list[Checked]
    notes: list[str]


def check_cohort(
    source: CohortSource, workers: int | None = None, progress: Progress = silent, sequence: str = DEFAULT_SEQUENCE
) -> Check:
    """Read every scan of a cohort. `sequence` is what its plain `image` is taken to be."""
    cohort = read_cohort(source)
    usable, read, problems = [], [], []
    for case, outcome in map_cases(
        partial(_check_case, sequence.lower()), cohort.cases, workers, progress=progress, isolate=True
    ):
        problem = outcome if isinstance(outcome, MeritError) else case.problem
        if not isinstance(outcome, MeritError):
            read.append(outcome)
        if problem:
            problems.append(Finding(case=case.name, code=problem.code, message=str(problem)))
        else:
            usable.append(case)
    by_image, by_centre = defaultdict(list), defaultdict(list)
    for checked in read:
        for scan in checked.scans:
            by_image[scan.fingerprint].append(checked.case)
    for case in usable:
        by_centre[case.centre or NO_CENTRE].append(case)
    flags = [(checked.case, flag) for checked in read for flag in checked.flags]
    unsaid = {SIMULATED_SCAN, *[NO_SCAN] * (not by_image)}  # a table of values alone lacks nothing
    return Check(
        cases=len(cohort.cases),
        usable=len(usable),
        patients=len({case.patient for case in usable}),
        with_mask=sum(bool(case.mask) or any(files.mask for files in case.scans.values()) for case in usable),
        staging_system=cohort.system and cohort.system.name,
        simulated=cohort.simulated or says_simulated(flag for _, flag in flags),
        by_sequence=Counter(scan.sequence for checked in read for scan in checked.scans),
        by_stage=_by_stage(cohort, usable),
        by_centre={name: _by_stage(cohort, by_centre[name]) for name in sorted(by_centre)},
        problems=problems,
        warnings=[Finding(case=c, code=f.code, message=f.message) for c, f in flags if f.code not in unsaid],
        same_image=[names for names in by_image.values() if len(names) > 1],
        read=read,
        notes=list(cohort.notes),
    )


def _check_case(main: str, case: Case) -> Checked:
    from merit_staging.read.subject import Wanted, subject_of

    subject = subject_of(case.without_stage_problem(), Wanted(main, dict.fromkeys([main, *SEQUENCES, *case.scans], ())))
    if error := subject.unread.get(main) or (None if subject.scans else next(iter(subject.unread.values()), None)):
        raise error
    scans, flags = [], [*subject.flags]
    for name, scan in subject.scans.items():
        mask, acquisition = subject.masks.get(name), scan.acquisition
        flags += [*scan.flags, *(mask.flags if mask else ())]
        scans.append(
            CheckedScan(
                sequence=name,
                size=list(scan.grid.size),
                spacing_mm=list(scan.grid.spacing_mm),
                has_mask=mask is not None,
                fingerprint=scan.fingerprint,
                series=acquisition.series and f"series {acquisition.series} ({acquisition.summary})",
            )
        )
    flags += [
        Flag(code="source_dropped", message=f"{name} would not be used. {why}") for name, why in subject.unread.items()
    ]
    if case.image and main not in subject.scans:  # its study holds other sequences alone
        flags += filter(None, [next(iter(subject.scans.values())).acquisition.mismatch(main)])
    if not scans:
        flags.append(Flag(code=NO_SCAN, message="It has no scan, so only its values can be used."))
    first = scans[0].model_dump(exclude={"sequence", "series"}) if scans else {}
    return Checked(case=case.name, scans=scans, flags=flags, **first)


def _by_stage(cohort: Cohort, cases: Sequence[Case]) -> dict[str, int]:
    """Count the cases of each stage. Stage 0 is listed only where the cohort has it."""
    counts = Counter(cohort.stage_name(case) or UNSTAGED for case in cases)
    first = int(all(case.stage != 0 for case in cohort.cases))
    return {name: counts[name] for name in (*(cohort.system or DEFAULT_SYSTEM).stages[first:], UNSTAGED)}


def check_lines(check: Check, paths_of: Cohort | None = None) -> Iterator[str]:
    """Paths may identify patients, so they are shown only if the cohort is passed as `paths_of`."""
    for case in check.read:
        for scan in case.scans:
            size, spacing = " x ".join(map(str, scan.size)), " x ".join(f"{mm:.3g}" for mm in scan.spacing_mm)
            which = f"; {scan.sequence}" * (len(check.by_sequence) > 1 or bool(scan.series))
            which += f" is {scan.series}" * bool(scan.series)
            masked = "with" if scan.has_mask else "no"
            yield f"read     {case.case}: {size} voxels of {spacing} mm, {masked} mask{which}"
    if paths_of:
        for source in paths_of.cases:
            yield f"path     {source.name}: {', '.join(map(str, source.paths))}"
        yield from (f"skipped  {path}" for path in paths_of.skipped)
    yield from (f"note     {finding.case}: {finding.message}" for finding in check.warnings)
    yield from (f"note     The same image is listed as {' and '.join(names)}." for names in check.same_image)
    for finding in check.problems:
        for_batch = " (`merit batch` still reads the case.)" if finding.code.startswith("stage_") else ""
        yield f"refused  {finding.case}: {finding.message}{for_batch}"
    yield ""
    yield from _counts(check)
    if check.by_sequence.keys() != {DEFAULT_SEQUENCE}:
        yield f"Sequences: {', '.join(f'{name} {count}' for name, count in check.by_sequence.items()) or 'none'}."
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
