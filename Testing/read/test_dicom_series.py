"""What each series is, and which is read."""

import random

import pytest
from pydicom.dataset import Dataset
from read.samples import refused, rewrite, save_dicom, save_enhanced
from read.test_dicom import T2, VOXELS, offset_of

from merit_staging.data.acquisition import SEQUENCES, Acquisition
from merit_staging.read.dicom import descriptions, frames
from merit_staging.read.dicom.choice import SeriesMatch
from merit_staging.read.dicom.load import acquisition_of, find_series
from merit_staging.read.scan import read_scan


def study(folder, *series):
    """Series n, from 1, has the offset n. Each is a description, a time and further tags."""
    for n, (text, time, *tags) in enumerate(series, 1):
        save_dicom(VOXELS + n, folder, n, SeriesDescription=text, AcquisitionTime=time, **dict(*tags))
    return folder


def typed(*terms):
    return {"ImageType": ["DERIVED", "PRIMARY", *terms]}


@pytest.mark.parametrize(
    ("tags", "component"),
    [
        (typed("DIXON", "FAT"), "fat"),
        (typed("F", "F", "DERIVED"), "fat"),
        (typed("DIXON", "WATER", "SUB"), "subtraction"),
        (typed("PHASE MAP", "P", "FFE"), "phase-map"),
        (typed("DIXON", "IN PHASE"), "in-phase"),
        (typed("DIXON", "FAT_FRACTION"), "parameter-map"),
        (typed("T1 MAP"), "parameter-map"),
        (typed("MIP_COR"), "projection"),
        (typed("PROJECTION IMAGE", "M", "FFE"), None),
        ({"SeriesDescription": "FAT: Ax LAVA-Flex"}, "fat"),
        ({"SeriesDescription": "t1_vibe_dixon_tra_F"}, "fat"),
        ({"SeriesDescription": "t1_vibe_dixon_tra_F", **typed("WATER")}, "water"),
        ({"SeriesDescription": "t1_vibe_W_SUB", **typed("WATER")}, "subtraction"),
        ({"SeriesDescription": "(8123/9/1)-(8123/7/1)"}, "subtraction"),
        ({"SeriesDescription": "3-Plane Loc"}, "localizer"),
        ({"SeriesDescription": "Ax T1 fat sat with sub"}, None),
        ({"SeriesDescription": "subcostal T1 FAT-SAT"}, None),
    ],
)
def test_a_lone_series_is_judged_by_its_tags_and_then_its_description(tmp_path, tags, component):
    save_dicom(VOXELS, tmp_path, **tags)
    found = read_scan(tmp_path).acquisition
    assert found.component == component
    assert found.is_anatomical == (component in (None, "water", "in-phase")) == (found.mismatch("hbp") is None)


@pytest.mark.parametrize(
    ("text", "phase", "minutes"),
    [
        ("vibe 1:20min", None, 4 / 3),
        ("t1_vibe_fs_20min", None, 20),
        ("Ax LAVA 1,5 min", None, 1.5),
        ("dyn 80s", None, 4 / 3),
        ("2min30s", None, 2.5),
        ("MultiHance 1.5h", None, 90),
        ("vibe bh 18s TA 3:20min 3mm", None, None),
        ("t1_vibe_PRE", "pre-contrast", None),
        ("T1 nativ", "pre-contrast", None),
        ("pre-TACE vibe prescan", None, None),
        ("Liver pre and post", None, None),
        ("dyn art/portal", None, None),
        ("late arterial", "arterial", None),
        ("part 2 department", None, None),
        ("Ax LAVA +C delay", "late", None),
        ("hépato-biliaire", "hepatobiliary", None),
        ("肝細胞相 15分", "hepatobiliary", 15),
    ],
)
def test_what_descriptions_say(text, phase, minutes):
    assert (descriptions.phase_in(text), descriptions.minutes_in(text)) == (phase, pytest.approx(minutes))


@pytest.mark.parametrize(("early", "late"), [("151000", "152900"), ("235000", "000900")])
def test_the_clock_tells_that_a_late_series_is_hepatobiliary(tmp_path, early, late):
    scan = read_scan(study(tmp_path, ("vibe 1:20min", early), ("vibe late", late)))
    assert (offset_of(scan), scan.acquisition.phase, scan.acquisition.minutes_after_contrast) == (
        2,
        "hepatobiliary",
        20.3,
    )
    assert "the portal phase" in read_scan(tmp_path, "1").acquisition.mismatch("hbp").message


@pytest.mark.parametrize(
    "series",
    [
        [("vibe 1:20min", None), ("vibe late", None)],
        [("vibe", "100000"), ("vibe", "102000")],
        [("vibe portal", "100000"), ("vibe late", "100400")],
        [("vibe 15min", "101500"), ("vibe 20min", "102000")],
    ],
)
def test_doubt_is_a_question(tmp_path, series):
    with refused("series_ambiguous"):
        read_scan(study(tmp_path, *series))


def test_a_clock_that_an_anonymiser_stopped_says_nothing(tmp_path):
    study(tmp_path, ("vibe arterial", "120000"), ("vibe", "120000"))
    assert read_scan(tmp_path, "2").acquisition.phase is None


def test_the_bolus_time_outranks_descriptions(tmp_path):
    bolus = {"ContrastBolusStartTime": "100000", "ContrastBolusAgent": "Primovist"}
    study(tmp_path, ("vibe", "095500"), ("HBP 20min", "100110", bolus), ("copy of portal", "102100", bolus))
    found = [read_scan(tmp_path, number).acquisition for number in "123"]
    assert [(one.phase, one.minutes_after_contrast, one.agent) for one in found] == [
        ("pre-contrast", None, None),
        ("portal", 1.2, "gadoxetate"),
        ("hepatobiliary", 21, "gadoxetate"),
    ]
    assert offset_of(read_scan(tmp_path)) == 3


def test_an_extracellular_agent_has_no_hepatobiliary_phase(tmp_path):
    found = read_scan(study(tmp_path, ("vibe 20min", None, {"ContrastBolusAgent": "10 ml GADOVIST"}))).acquisition
    assert "extracellular" in found.mismatch("hbp").message
    assert found.mismatch("delayed") is None


def test_one_study_supplies_every_sequence_and_its_headers_are_read_once(tmp_path, monkeypatch):
    coronal = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1], "ImagePositionPatient": lambda k: [0, 8 * k, 0]}
    study(
        tmp_path,
        ("haste", "094500", T2),
        ("dyn", "095800", typed("WATER")),
        ("dyn", "095800", typed("IN_PHASE")),
        ("art", "100025"),
        ("art", "100025", typed("SUB")),
        ("dyn", "100110"),
        ("b50", "100600", {"DiffusionBValue": 50.0}),
        ("b800", "100600", {"DiffusionBValue": 800.0}),
        ("ep2d_ADC", "100600", typed("DIFFUSION", "ADC")),
        ("dual", "101700"),
        ("HBP", "102000"),
        ("cor HBP", "102100", coronal),
    )
    read, read_header = [], frames.read_header
    monkeypatch.setattr(frames, "read_header", lambda path: read.append(path) or read_header(path))
    found = find_series(tmp_path, [*SEQUENCES, "adc", "mre"])
    sure = {name: match.series for name, match in found.items() if match.series}
    assert sure == {"t2": "1", "t1": "2", "arterial": "4", "portal": "6", "adc": "9", "hbp": "11"}
    assert (found["dwi"], found["mre"]) == (SeriesMatch(None, ("7", "8")), SeriesMatch(None))
    assert found["delayed"] == SeriesMatch(None)
    assert {name: str(int(offset_of(read_scan(tmp_path, sequence=name)))) for name in sure} == sure
    assert len(read) == 12 * len(VOXELS)


def test_a_series_that_could_be_two_sequences_is_neither(tmp_path):
    study(tmp_path, ("vibe", None), ("haste", None, T2))
    assert find_series(tmp_path, ["hbp", "t2"])["hbp"].series == "1"
    assert all(match.candidates and not match.series for match in find_series(tmp_path, ["hbp", "t1"]).values())


def test_a_lone_anatomical_series_is_read_whatever_was_wanted(tmp_path):
    scan = read_scan(study(tmp_path, ("survey", None), ("haste", None, T2), ("vibe", None, typed("FAT"))))
    assert offset_of(scan) == 2
    assert scan.acquisition.mismatch("hbp").review
    assert scan.acquisition.mismatch("hbp", trained_on=["MR T2"]) is None


def test_what_is_unknown_is_no_mismatch():
    assert not any(Acquisition().mismatch(name) for name in SEQUENCES)
    assert Acquisition(modality="CT", phase="arterial").mismatch("mine") is None
    assert Acquisition(component="subtraction").mismatch("mine")
    assert [name for name in SEQUENCES if not Acquisition(weighting="T1", phase="late").mismatch(name)] == [
        "hbp",
        "delayed",
    ]


def test_ges_private_tag_names_a_phase_map(tmp_path):
    rewrite(
        save_dicom(VOXELS, tmp_path), lambda one: one.private_block(0x43, "GEMS_PARM_01", True).add_new(0x2F, "SS", 1)
    )
    assert read_scan(tmp_path).acquisition.component == "phase-map"


def test_an_enhanced_file_names_its_phase_and_siemens_dixon_image_frame_by_frame(tmp_path):
    def change(dataset):
        for n, group in enumerate(dataset.PerFrameFunctionalGroupsSequence):
            usage, private = Dataset(), Dataset()
            usage.ContrastBolusAgentPhase = "ARTERIAL"
            group.ContrastBolusUsageSequence = [usage]
            private.private_block(0x21, "SIEMENS MR SDI 02", True).add_new(
                0x75, "CS", ["DIXON", ["FAT", "WATER"][n % 2]]
            )
            group.private_block(0x21, "SIEMENS MR SDI 02", True).add_new(0xFE, "SQ", [private])

    path = save_enhanced([VOXELS, VOXELS + 1], tmp_path / "a")
    rewrite([path], change)
    scan = read_scan(path)
    assert (offset_of(scan), scan.acquisition.component, scan.acquisition.phase) == (1, "water", "arterial")
    assert acquisition_of(path) == Acquisition(modality="MR", phase="arterial")


@pytest.mark.parametrize(
    ("tag", "values", "kind"),
    [
        ("TemporalPositionIdentifier", (1, 2), None),
        ("ContrastBolusAgent", (None, "Primovist"), "2D"),
        ("AcquisitionNumber", (1, 2), "3D"),
        ("TriggerTime", (0, 60000), "3D"),
        ("AcquisitionTime", ("100000", "100040"), "3D"),
        ("AcquisitionTime", ("100000", "102000"), "2D"),
    ],
)
def test_halves_of_two_phases_are_not_one_volume(tmp_path, tag, values, kind):
    save_dicom(VOXELS, tmp_path, MRAcquisitionType=kind, **{tag: lambda k: values[k // 3]})
    with refused("slices_mixed", tag):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    "tags",
    [
        {"AcquisitionNumber": lambda k: k // 2, "AcquisitionTime": lambda k: f"100{k // 2}00"},
        {"AcquisitionNumber": lambda k: k % 2, "AcquisitionTime": lambda k: ["235950", "000030"][k % 2]},
        {"AcquisitionTime": lambda k: f"100{4 * (k % 2)}00", **T2},
        {"MRAcquisitionType": "3D", "AcquisitionNumber": lambda k: k, "TemporalPositionIdentifier": lambda k: k},
    ],
)
def test_breath_holds_interleaving_and_slice_counters_are_ordinary(tmp_path, tags):
    save_dicom(VOXELS, tmp_path, **{"MRAcquisitionType": "2D"} | tags)
    assert offset_of(read_scan(tmp_path)) == 0


def test_no_description_reaches_the_acquisition_or_breaks_reading(tmp_path):
    words, chance = (
        ["pre", "20min", "_F", "Müller", "1:20", "+C", "sub", "99999 s", "(", "0min", "art", "t2"],
        random.Random(0),
    )
    for n in range(30):
        path = save_dicom(VOXELS[:1], tmp_path / str(n), SeriesDescription=" ".join(chance.sample(words, 4)))[0]
        found = acquisition_of(path)
        assert found.weighting == "T1"
        assert "ller" not in found.model_dump_json()


NOT_ENHANCED = ("T1 FS w/o contrast", "T1 sin contraste", "vibe pré gado", "LAVA -C", "LAVA MASK", "T1 造影前")
WHOLE_EXAMS = ("MRI ABDOMEN WITH AND WITHOUT CONTRAST", "ABD W/WO CONTRAST", "ABD W & W/O GAD", "Leber mit und ohne KM")


@pytest.mark.parametrize(
    ("tags", "could_be"),
    [
        *(({"SeriesDescription": text}, False) for text in NOT_ENHANCED),
        *(({"SeriesDescription": None, "ProtocolName": text}, True) for text in WHOLE_EXAMS),
        ({"ImageType": ["DERIVED", "SECONDARY", "SUBTRACT"]}, False),
        ({"ContrastBolusAgent": "Dotarem"}, False),
        ({"ContrastBolusAgent": "Eovist"}, True),
    ],
)
def test_whether_a_lone_series_could_be_hepatobiliary(tmp_path, tags, could_be):
    save_dicom(VOXELS[:2], tmp_path, SpecificCharacterSet="ISO_IR 192", **tags)
    assert (read_scan(tmp_path).acquisition.mismatch("hbp") is None) == could_be
