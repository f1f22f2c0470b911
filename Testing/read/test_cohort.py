from pathlib import Path

import numpy as np
import openpyxl
import pytest
from read.samples import abdomen, refused, save, save_dicom

from merit_staging.data.cohort import ScanFiles
from merit_staging.read import limits
from merit_staging.read.case import read_case
from merit_staging.read.cohort import read_cohort
from merit_staging.read.columns import cohort_path

VOXELS, LABELS = abdomen()
CLEAN = "case,image,stage,centre\n007,scans/é.nii.gz,S3,Zürich\nNA,b.nii,S1,\n"


def table(folder, text, encoding="utf-8"):
    (folder / "cohort.csv").write_bytes(text.encode(encoding))
    return read_cohort(folder / "cohort.csv")


def facts(cohort):
    return [
        (c.name, c.image and c.image.relative_to(cohort.folder).as_posix(), c.stage, c.centre, c.problem)
        for c in cohort.cases
    ]


EXPECTED = [("007", "scans/é.nii.gz", 3, "Zürich", None), ("NA", "b.nii", 1, None, None)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("centre\n", "centre\n,,(Scheuer),\n") + "case,image,stage,centre\nTotal,,2,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Fibrosis study; case, image counts,,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("case,image,stage,centre", "Case ID,IMAGE,Stage,Center"),
        CLEAN.replace("scans/é", "scans\\é").replace("S1,", "S1"),
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        f"```csv\n{CLEAN}```\n",
        "~~~\nimage,case,stage,centre\nscans/é.nii.gz,007,S3,Zürich\nb.nii,NA,S1,\n~~~\n",
        "".join(f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.replace("\n", "\n---,:--:\n", 1).splitlines()),
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    assert facts(table(tmp_path, text)) == EXPECTED


def test_excel_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on each case"])
    sheet = book.create_sheet("Cohort")
    for row in (
        ["Study"],
        [],
        ["Case", "Image", "Stage", "Centre"],
        [7, "scans/é.nii.gz", 3.0, "Zürich"],
        [],
        ["NA", "b.nii", 1],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert facts(read_cohort(tmp_path / "a.xlsx")) == EXPECTED
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with refused("cohort_ambiguous"):
        read_cohort(tmp_path / "a.xlsx")


def test_a_patient_merged_down_two_rows_is_one_patient(tmp_path):
    book = openpyxl.Workbook()
    for row in (["patient", "case", "image"], ["p", "a", "a.nii"], [None, "b", "b.nii"], [None, "c", "c.nii"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "a.xlsx")
    assert [case.patient for case in read_cohort(tmp_path / "a.xlsx").cases] == ["p", "p", "c"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_not_guessed(tmp_path, encoding):
    with refused("cohort_unreadable", "CSV UTF-8"):
        table(tmp_path, CLEAN, encoding)


def test_optional_and_other_columns(tmp_path):
    text = "case,image,mask,patient,series,Rater 2,simulated\na,a.nii,m.nii,p,3b,r/m.nii,no\nb,a.nii,NA,,,,TRUE\n"
    cohort = table(tmp_path, text)
    first, second = cohort.cases
    assert (first.mask, first.patient, first.series) == (tmp_path / "m.nii", "p", "3b")
    assert (second.mask, second.patient, second.series, second.problem) == (None, "b", None, None)
    assert cohort_path(cohort.folder, first.columns["rater 2"]) == tmp_path / "r/m.nii"
    assert (first.simulated, second.simulated, cohort.simulated) == (False, True, True)
    assert not table(tmp_path, text.replace("TRUE", "0")).simulated


def test_empty_cells_and_whole_numbers_as_r_and_pandas_write_them(tmp_path):
    header = "case,image,stage,series,segment,slice,staging_system,simulated\n"
    cohort = table(tmp_path, header + "a,a.nii,S1,NA,NA,NA,NA,NA\nb,b.nii,S2,3.0,1.0,10.0,,0.0\nc,c,S2,1.2.0,,,,\n")
    choices = [(case.series, case.segment, case.slice) for case in cohort.cases]
    assert choices == [(None, None, None), ("3", "1", "10"), ("1.2.0", None, None)]
    assert (cohort.system.name, cohort.simulated) == ("Scheuer", False)


def test_a_row_names_its_own_series_and_segment(tmp_path):
    save_dicom(VOXELS, tmp_path / "d", 3)
    save_dicom(VOXELS + 1, tmp_path / "d", 4)
    save(LABELS * 60, tmp_path / "m.nii")
    scan, mask = read_case(table(tmp_path, 'case,image,mask,series,segment\na,d,m.nii,4,"60,120"\n').cases[0])
    assert np.array_equal(scan.voxels, VOXELS + 1)
    assert np.array_equal(mask.labels, LABELS)


def test_a_bad_row_is_its_own_problem(tmp_path):
    cases = table(tmp_path, "case,image\na,a.nii\nb,\n,c.nii\na,d.nii\nA,e.nii\n").cases
    codes = [case.problem and case.problem.code for case in cases]
    assert codes == [None, "case_incomplete", "case_incomplete", "case_duplicate", None]
    with refused("case_duplicate", "Row 5 .* row 2"):
        read_case(cases[3])


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "cohort_columns"),
        ("name,file\na,b\n", "cohort_columns"),
        ("case,image,stage,Stage\na,b,1,2\n", "cohort_columns"),
        ("case,image\n", "cohort_empty"),
        ("case,image_path,stage\na,a.nii,S1\n", "cohort_columns"),
        ("case,image,patient,Patient ID\na,a.nii,1,2\n", "cohort_columns"),
    ],
)
def test_a_table_that_cannot_be_read(tmp_path, text, code):
    with refused(code):
        table(tmp_path, text)


def test_too_many_cases(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CASES", 1)
    with refused("cohort_too_large"):
        table(tmp_path, CLEAN)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def pairs(root):
    return {case.name: case.mask and case.mask.relative_to(root).as_posix() for case in read_cohort(root).cases}


def test_a_plain_folder_pairs_masks_and_never_takes_one_for_a_scan(tmp_path):
    touch(tmp_path, "007.nii.gz", "007_mask.nii.gz", "b.nrrd", "b.seg.nrrd", "c.mha", "masks/c.nii", "d.nii", "d.mha")
    touch(tmp_path, "p1/image.nii.gz", "p1/liver.nii.gz", "lost_mask.nii", "._007.nii.gz", "notes.txt")
    touch(tmp_path, "out/batch.json", "out/007/evidence.nrrd", "imagesTr/e.nii.gz", "labelsTr/e.nii.gz")
    assert pairs(tmp_path) == {
        "007": "007_mask.nii.gz",
        "b": "b.seg.nrrd",
        "c": "masks/c.nii",
        "d.nii": None,
        "d.mha": None,
        "imagesTr/e": "labelsTr/e.nii.gz",
        "p1": "p1/liver.nii.gz",
    }


def test_a_folder_of_masks_is_listed_once_for_all_the_scans_beside_it(tmp_path, monkeypatch):
    touch(tmp_path, *(name for n in range(5) for name in (f"scan{n}/{n}.nii", f"masks/{n}.nii")))
    listed, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda folder: listed.append(folder.name) or iterdir(folder))
    assert pairs(tmp_path) == {f"scan{n}/{n}": f"masks/{n}.nii" for n in range(5)}
    assert listed.count("masks") == 1


def test_totalsegmentators_files_are_masks_and_not_cases(tmp_path):
    organs = [f"{name}.nii.gz" for name in ("aorta", "kidney_left", "liver", "spleen")]
    touch(
        tmp_path, "a/mri.nii", "b/mri.nii", *(f"{place}/{o}" for place in ("a/segmentations", "b/ts") for o in organs)
    )
    assert pairs(tmp_path) == {"a": "a/segmentations", "b": None}
    assert [path.parent.name for path in read_cohort(tmp_path).skipped] == ["segmentations"] * 2 + ["ts"] * 4


def test_a_scan_among_totalsegmentators_files_is_a_case(tmp_path):
    touch(tmp_path, *(f"p2/{name}.nii.gz" for name in ("image", "kidney_left", "liver", "spleen", "rib_left_1")))
    touch(tmp_path, "p1/image.nii.gz", "p3/liver.nii.gz", "p4/T1_late.nii", "p4/liver.nii", "p4/spleen.nii", "p5.zip")
    assert pairs(tmp_path) == {"p1": None, "p2": "p2", "p3/liver": None, "p4/T1_late": "p4"}
    notes = " ".join(read_cohort(tmp_path).notes)
    assert all(words in notes for words in ("4 case(s)", "2 with a mask", "Skipped 2 image", "Skipped 1 other"))


def test_the_nnunet_layout(tmp_path):
    touch(tmp_path, *(f"imagesTr/liver_{name}.nii.gz" for name in ("0_0000", "0_0001", "1_0000")))
    touch(tmp_path, *(f"labelsTr/liver_{n}.nii.gz" for n in range(3)), "imagesTs/liver_7_0000.nii.gz")
    expected = {f"imagesTr/liver_{n}_0000": f"labelsTr/liver_{n}.nii.gz" for n in range(2)}
    assert pairs(tmp_path) == expected | {"imagesTs/liver_7_0000": None}
    cohort = read_cohort(tmp_path)
    assert cohort.cases[0].scans["channel1"].image.name == "liver_0_0001.nii.gz"
    assert [path.name for path in cohort.skipped] == ["liver_2.nii.gz"]


def test_sessions_of_a_bids_subject_are_one_patient(tmp_path):
    stems = [f"sub-{n}/ses-{s}/anat/sub-{n}_ses-{s}_T1w" for n, s in ("11", "12", "21")]
    touch(tmp_path, *(stem + ending for stem in stems for ending in (".nii.gz", ".json")))
    cases = read_cohort(tmp_path).cases
    assert ([case.name for case in cases], [case.patient for case in cases]) == (stems, ["sub-1", "sub-1", "sub-2"])
    save_dicom(VOXELS[:1], tmp_path / "sourcedata")
    first, second, third, _ = read_cohort(tmp_path).cases
    assert first.patient == second.patient != third.patient
    assert not [case for case in (first, second, third) if "sub" in case.name + case.patient]


def test_raters_masks_are_no_cases(tmp_path):
    touch(tmp_path, "a/image.nii", "a/rater1.nii", "a/rater2.nii")
    assert pairs(tmp_path) == {"a": "a/rater1.nii"}
    assert [path.name for path in read_cohort(tmp_path).skipped] == ["rater2.nii"]


def test_a_locked_folder_does_not_stop_the_cohort(tmp_path, monkeypatch):
    touch(tmp_path, "a.nii", "Müller/b.nii")
    iterdir = Path.iterdir

    def locked(folder):
        if folder.name == "Müller":
            raise PermissionError
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", locked)
    assert list(pairs(tmp_path)) == ["a", "locked-1"]


def test_the_care_liver_layout(tmp_path):
    touch(tmp_path, *(f"Vendor_A/1075-A-S4/{name}.nii.gz" for name in ("GED1", "GED4", "T2", "mask_GED4", "mask_T2")))
    touch(tmp_path, "Vendor_B1/0002-B1/GED4.nii.gz", "Vendor-B2/0003-B2-S1/T1.nii.gz")
    cohort = read_cohort(tmp_path)
    assert facts(cohort) == [
        ("0003-B2-S1", None, 1, "Vendor_B2", None),
        ("1075-A-S4", "Vendor_A/1075-A-S4/GED4.nii.gz", 4, "Vendor_A", None),
        ("0002-B1", "Vendor_B1/0002-B1/GED4.nii.gz", None, "Vendor_B1", None),
    ]
    assert [case.mask and case.mask.name for case in cohort.cases] == [None, "mask_GED4.nii.gz", None]
    assert [list(case.scans) for case in cohort.cases] == [["t1"], ["t2", "arterial"], []]
    assert cohort.cases[1].scans["t2"].mask.name == "mask_T2.nii.gz"
    with refused("case_incomplete"):
        read_case(cohort.cases[0])


def test_further_sequences(tmp_path):
    header = "case,image,Image_T2,mask_t2,series_t2,image_mre,mask_2,image_quality,image_path\n"
    first, second = table(tmp_path, header + "a,a.nii,d,m.nii,3,,r.nii,good,x.nii\nb,,,,,e.nii,,,\n").cases
    assert first.scans == {"t2": ScanFiles(tmp_path / "d", tmp_path / "m.nii", "3")}
    assert list(first.columns) == ["mask_2", "image_quality", "image_path"]
    assert (second.image, second.scans, second.problem) == (None, {"mre": ScanFiles(tmp_path / "e.nii")}, None)


def test_a_table_of_values_alone(tmp_path):
    (case,) = table(tmp_path, "case,stage,platelets\na,S2,140\n").cases
    assert (case.image, case.stage, case.columns, case.problem) == (None, 2, {"platelets": "140"}, None)
    with refused("case_incomplete", "Row 2 has no image"):
        read_case(case)


def test_the_authors_stack_of_slices(tmp_path):
    np.save(tmp_path / "imgs.npy", VOXELS[:3])
    np.save(tmp_path / "labs.npy", [0.0, 3.0, 1.0])
    cohort = read_cohort(tmp_path)
    assert [case.stage for case in cohort.cases] == [1, 4, 2]
    assert cohort == read_cohort(tmp_path / "imgs.npy")
    scan, mask = read_case(cohort.cases[2])
    assert np.array_equal(scan.voxels, VOXELS[2:3])
    assert (scan.spacing_mm[1:], mask) == ((1.5, 1.5), None)


@pytest.mark.parametrize(
    ("images", "labels", "code"),
    [
        (VOXELS[:2].astype(object), [0, 1], "cohort_unreadable"),
        (VOXELS[0], [0, 1], "cohort_unreadable"),
        (VOXELS[:2], [1, 4], "stage_unknown"),
        (VOXELS[:2], [1], "stage_unknown"),
    ],
)
def test_a_stack_that_is_pickled_or_mislabelled(tmp_path, images, labels, code):
    np.save(tmp_path / "imgs.npy", images)
    np.save(tmp_path / "labs.npy", labels)
    with refused(code):
        read_cohort(tmp_path)
