"""One patient, end to end. The panel, the console, the Slicer CLI module and `merit` all call these two functions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from merit_staging.calibration.prevalence import Shares
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import PathLike
from merit_staging.core.progress import Progress, Step, silent
from merit_staging.core.records import SIMULATED_SCAN, Flag, says_simulated
from merit_staging.core.threads import each_by_name, together
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.cohort import Case
from merit_staging.data.measurements import ENHANCEMENT
from merit_staging.data.results import Provenance, status_of
from merit_staging.data.scan import Scan
from merit_staging.data.staging_system import Correction
from merit_staging.data.subject import Subject
from merit_staging.inference.decision import decide
from merit_staging.inference.explanation import explain
from merit_staging.inference.maps import overlay_volumes
from merit_staging.inference.model import Model, load_model
from merit_staging.inference.scans import ScanOpinion, read_opinion
from merit_staging.inference.variables import VALUES, by_name, for_model
from merit_staging.measurements.serum import INPUT_NAMES
from merit_staging.measurements.subject import PRE_CONTRAST, measure_subject
from merit_staging.read.subject import MaskSource, ScanInput, ScanSource, Wanted, read_subject, subject_of
from merit_staging.read.values import parse_value, value_name
from merit_staging.report.correction import with_correction
from merit_staging.report.images import Images
from merit_staging.result import Result
from merit_staging.segment.segmenter import Segmenter
from merit_staging.segment.subject import SegmentedSubject, segment_subject

Ratios = Sequence[tuple[str, str]]


@memory_explained()
def measure(
    scan: ScanSource | Subject | Case | None = None,
    mask: MaskSource | None = None,
    *,
    scans: Mapping[str, ScanSource] | None = None,
    masks: Mapping[str, MaskSource] | None = None,
    values: Mapping[str, object] | None = None,
    segmenter: PathLike | Segmenter | None = None,
    series: str | None = None,
    segment: str | None = None,
    ratios: Ratios = (),
    case_folder: PathLike | None = None,
    progress: Progress = silent,
) -> Result:
    """Measure the liver and spleen, with error bars unless `mask` is given. Raises MeritError on a refused input.

    Args:
        scan: A file, a DICOM folder, a SimpleITK image, or a whole `Subject`.
        mask: Your own mask of it, in place of the segmenter's.
        scans: Further sequences by name. With `t1`, before contrast, relative enhancement is measured.
        masks: Your own masks of those.
        values: Blood values and age by name, for FIB-4 and APRI.
        segmenter: A file from `train_segmenter`, or any `Segmenter`, in place of the bundled one.
        series: Picks from a DICOM folder or a 4D file.
        segment: Picks the liver from a mask with several labels.
        ratios: Further ratios of sizes, as in `[("plaque", "plaque+lumen")]`.
        case_folder: Where this case was saved before. A mask that has been corrected there is used.

    Example:
        `measure("scan.nii.gz", values={"ast": 60, "platelets": 140}).measurements["spleen_volume_ml"]`
    """
    progress(Step("Reading the scan", 0.0))
    plain = _plain(scan, mask, series, segment)
    named = [name.lower() for name in (plain.scans if isinstance(plain, Subject | Case) else scans or ())]
    # The first scan leads, but the order of a table's columns is no choice.
    has_main = isinstance(plain, ScanInput) or (isinstance(plain, Case) and (plain.image or DEFAULT_SEQUENCE in named))
    wanted = Wanted(DEFAULT_SEQUENCE if has_main or not named else named[0], extra=[PRE_CONTRAST], further=True)
    subject = _subject(plain, scans, masks, values, wanted, ())
    subject = with_correction(subject, case_folder)
    progress(Step("Finding the liver", 0.2))
    found = segment_subject(subject, segmenter)
    if wanted.main in found.problems:
        raise found.problems[wanted.main]
    lead = found.lead([wanted.main])
    found = found.for_measuring(lead, segmenter)
    progress(Step("Measuring", 0.8))
    (measurements, notes), provenance = together(
        partial(measure_subject, found, lead, ratios), partial(_provenance, found, lead)
    )
    if not measurements:
        raise _nothing_given("a scan, or the values for FIB-4 or APRI")
    return Result.of(
        _all_flags(found.flags(lead) if lead else (), subject, notes),
        measurements=measurements,
        provenance=provenance,
        images=Images(subject.scans[lead], found.organs[lead].segmentation) if lead else None,
    )


@memory_explained()
def stage(
    scan: ScanSource | Subject | Case | None = None,
    model: PathLike | Model | None = None,
    mask: MaskSource | None = None,
    *,
    scans: Mapping[str, ScanSource] | None = None,
    masks: Mapping[str, MaskSource] | None = None,
    values: Mapping[str, object] | None = None,
    segmenter: PathLike | Segmenter | None = None,
    series: str | None = None,
    segment: str | None = None,
    slice_index: int | None = None,
    prevalence: Shares | None = None,
    correction: Correction = "label-shift",
    ratios: Ratios = (),
    case_folder: PathLike | None = None,
    brief: bool = False,
    also_measure: Sequence[str] = (),
    progress: Progress = silent,
) -> Result:
    """Stage a patient from whatever sources there are, and measure as `measure` does, whose arguments it takes too.

    A source that cannot be used is dropped and named. Raises MeritError if none is left.

    Args:
        scan: The model's main sequence, or a DICOM study that supplies all of them. It may be None.
        model: A `.merit` file, a run's folder, or "demo".
        slice_index: Is read in place of the slice with the most liver; along the scan's own axial axis.
        prevalence: The class shares to expect, in order or by name.
        correction: Applies them by Bayes' rule or, with "base-rate", as the paper does.
        brief: Gives the same answer without measurements, overlays and the sampled masks' answers.
        also_measure: The keys of measurements that a brief answer holds all the same, if a model could use them.

    Example:
        `stage("hbp.nii.gz", "run/model.merit", scans={"t2": "t2.nii.gz"}, values={"platelets": 140}).stage`
    """
    model = load_model(model)
    card, sources = model.card, model.card.image_sources
    measured = [*(card.variable_source.measured if card.variable_source else ()), *also_measure]
    kinds = {name: card.calibration.limits[name].sequences for name in sources}
    measures = bool(measured) or not brief
    wanted = Wanted(card.sequence, kinds, [PRE_CONTRAST] * (not brief or ENHANCEMENT in measured), measures)
    progress(Step("Reading the scan", 0.0))
    plain = _plain(scan, mask, series, segment)
    subject = _subject(plain, scans, masks, values, wanted, card.variables)
    subject = with_correction(subject, case_folder)
    progress(Step("Finding the liver", 0.2))
    by_foreground = [name for name, source in sources.items() if source.preprocessing.roi_source == "foreground"]
    found = segment_subject(subject, segmenter, by_foreground)
    lead = found.lead([card.sequence, *sources])
    found = found.for_measuring(lead if measures else None, segmenter)
    progress(Step("Staging and measuring", 0.6))
    (opinions, problems, images), (measurements, notes), provenance = together(
        partial(_opinions, model, found, lead, slice_index, brief),
        partial(measure_subject, found, lead if measures else None, ratios),
        partial(_provenance, found, lead),
    )
    observations = {name: opinion.observation for name, opinion in opinions.items()}
    is_sound = lead is not None and found.is_sound(lead)
    main = observations.get(card.sequence)  # the signal of a scan that the model drops must not answer as a value
    is_corrupt = main and status_of(main.checked(card.calibration.limits[card.sequence])) != "ok"
    usable = for_model(measurements, is_sound, is_main=lead == card.sequence and not is_corrupt)
    if card.variable_source:
        seen, remarks = card.variable_source.observe(by_name(subject.values, usable))
        observations |= {VALUES: seen} if seen else {}
        notes = [*remarks, *notes]
    if not observations:
        raise _refusal(model, problems, notes)
    decision, flags = decide(observations, card, problems, prevalence, correction)
    if lead and lead not in opinions:  # it is only measured
        flags += [flag for flag in found.flags(lead) if not flag.review]
    if card.sequence in problems and card.sequence not in sources:
        flags.append(Flag(code="source_dropped", message=f"The scan was not used. {problems[card.sequence]}"))
    if lead and not is_sound and status_of(flags) == "ok":  # other sources answer, and its mask is not to be believed
        measurements, why = (
            for_model(measurements, False, False),
            " ".join(f.message for f in found.flags(lead) if f.review),
        )
        notes = [Flag(code="no_measurements", message=f"The scan is not measured. {why}")]
    explanations = {
        name: explain(subject.scans[name], opinion, sources[name], card.calibration.limits[name])
        for name, opinion in opinions.items()
    }
    return Result.of(
        _all_flags(flags, subject, notes),
        decision=decision,
        explanation=explanations.pop(lead, None) if lead else None,
        further_scans=explanations,
        measurements={key: usable.get(key) for key in also_measure} if brief else measurements,
        model=model.info,
        provenance=provenance,
        images=images,
    )


def _plain(
    scan: ScanSource | Subject | Case | None, mask: MaskSource | None, series: str | None, segment: str | None
) -> ScanInput | Subject | Case | None:
    if not (scan is None or isinstance(scan, Subject | Case)):
        return ScanInput(scan, mask, series, segment)
    if mask is not None or series or segment:
        cause = "A mask, series or segment is given for the main scan, but no main scan."
        raise MeritError("mask_without_scan", cause, "Give that scan first, or name the mask's sequence.")
    return scan


def _subject(
    plain: ScanInput | Subject | Case | None,
    scans: Mapping[str, ScanSource] | None,
    masks: Mapping[str, MaskSource] | None,
    values: Mapping[str, object] | None,
    wanted: Wanted,
    variables: Sequence[str],
) -> Subject:
    """Read the patient, however given, and flag what was given by name and has no use."""
    if isinstance(plain, Case):
        return subject_of(plain, wanted)
    scans, masks, values, given = dict(scans or {}), dict(masks or {}), dict(values or {}), Subject()
    if isinstance(plain, Subject):
        scans, masks, values = {**plain.scans, **scans}, {**plain.masks, **masks}, {**plain.values, **values}
        given, plain = plain, None
    if lone := masks.keys() - scans.keys():
        raise MeritError("mask_without_scan", f"There is a mask of `{min(lone)}`, but no such scan.", "Give both.")
    named = {name.lower(): ScanInput(image, masks.get(name)) for name, image in scans.items()}
    unused = [name for name in named if name not in wanted.names]
    unused += [name for name in values if value_name(name) not in {*variables, *INPUT_NAMES}]
    for name in values.keys() - {*unused} - {name for name in values if value_name(name) in variables}:
        parse_value(name, values[name], decimal_comma=True)
    known = ", ".join(dict.fromkeys([*wanted.names, *variables, *INPUT_NAMES]))
    flags = [
        Flag(code="not_used", message=f"`{name}` has no use here, where the names are {known}.") for name in unused
    ]
    subject = read_subject(plain, named, values, wanted)
    return replace(subject, unread={**given.unread, **subject.unread}, flags=(*given.flags, *flags))


def _opinions(
    model: Model, found: SegmentedSubject, lead: str | None, slice_index: int | None, brief: bool
) -> tuple[dict[str, ScanOpinion], dict[str, MeritError], Images | None]:
    """Read each of the model's sequences, say why any gives no opinion, and map the leading scan.

    `slice_index` is the leading scan's.
    """
    sources, networks = model.card.image_sources, model.networks
    chosen = _canonical_index(found.subject.scans[lead], slice_index) if lead and lead in sources else None

    def opinion(name: str) -> ScanOpinion:
        scan, segmentation = found.subject.scans[name], found.organs[name].segmentation
        central = chosen if name == lead else None
        sampled = not (brief or (segmentation and segmentation.drawn))  # a user's liver has no samples
        flags = found.flags(name)
        return read_opinion(scan, segmentation, sources[name], networks[name], flags, central, each_mask=sampled)

    opinions, problems = each_by_name(opinion, filter(found.organs.__contains__, sources))
    images = None if brief or lead is None else _images(found, lead, opinions.get(lead), model)
    return opinions, {**found.problems, **problems}, images


def _canonical_index(scan: Scan, slice_index: int | None) -> int | None:
    if slice_index is not None and not 0 <= slice_index < len(scan.voxels):
        raise MeritError(
            "no_such_slice", f"The scan has no slice {slice_index}.", f"Choose from 0 to {len(scan.voxels) - 1}."
        )
    return None if slice_index is None else scan.grid.slice_index(slice_index)


def _refusal(model: Model, problems: Mapping[str, MeritError], notes: Sequence[Flag]) -> MeritError:
    """Say why no source is left: for the first that was given, or else what the model reads."""
    card = model.card
    if first := next((problems[name] for name in (card.sequence, *card.image_sources) if name in problems), None):
        return first
    said = "".join(f" {flag.message}" for flag in notes if flag.code.startswith("value_"))
    return _nothing_given(f"any of {', '.join([*card.image_sources, *card.variables])}", said)


def _nothing_given(what: str, why: str = "") -> MeritError:
    return MeritError("no_source", f"The case has nothing that can be used.{why}", f"Give {what}.")


def _all_flags(first: Sequence[Flag], subject: Subject, notes: Sequence[Flag]) -> list[Flag]:
    """Gather the flags. If any scan is simulated, also one that was not used, just one of them says so."""
    simulated = (flag for scan in subject.scans.values() for flag in scan.flags if flag.code == SIMULATED_SCAN)
    flags = [*first, *subject.flags, *simulated, *notes]
    return [flag for n, flag in enumerate(flags) if flag.code != SIMULATED_SCAN or not says_simulated(flags[:n])]


def _images(found: SegmentedSubject, lead: str, opinion: ScanOpinion | None, model: Model) -> Images:
    scan, segmentation = found.subject.scans[lead], found.organs[lead].segmentation
    if opinion is None:
        return Images(scan, segmentation)
    overlays = overlay_volumes(scan, opinion.views, opinion.evidence.maps, segmentation, model.networks[lead])
    return Images(scan, segmentation, opinion.views, overlays)


def _provenance(found: SegmentedSubject, lead: str | None) -> Provenance:
    if lead is None:
        return Provenance()
    scan, organs, given = found.subject.scans[lead], found.organs[lead], found.subject.masks.get(lead)
    mask = organs.segmentation
    return Provenance(
        sequence=lead,
        scan_fingerprint=scan.fingerprint,
        scan_size=list(scan.grid.size),
        scan_spacing_mm=list(scan.grid.spacing_mm),
        mask_source=("corrected" if given.corrected else "mask") if given else "segmenter" if mask else "foreground",
        structures=mask and mask.layers[0].names,
        further_structures=list(mask.further) if mask else [],
        mask_fingerprint=mask and mask.fingerprint,
        given_mask_fingerprint=given and (given.corrects if given.corrected else given.fingerprint),
        segmenter=organs.segmenter,
        acquisition=scan.acquisition if scan.acquisition.words or scan.acquisition.series else None,
    )
