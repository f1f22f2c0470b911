"""Which column plays which part, and the rows whose cells cannot be trusted."""

import csv
import io
import random
import subprocess
import sys

import pytest
from read.samples import refused

from merit_staging.read.cohort import read_cohort, read_labelled_cohort

OWN_HEADERS = "case,image,MRN,METAVIR\n" + "".join(f"c{n},{n}.nii,{'AABB'[n]},{n}\n" for n in range(4))


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "cohort.csv").write_text(text, "utf-8", newline="")
        return tmp_path / "cohort.csv"

    return write


def codes(cohort):
    return {case.name: case.problem and case.problem.code for case in cohort.cases}


def test_own_headers_are_named_until_they_are_chosen(write):
    table = write(OWN_HEADERS)
    notes = " ".join(read_cohort(table).notes)
    assert "--column patient=MRN" in notes and "--column stage=METAVIR" in notes
    with refused("column_unused", "--column patient=MRN"):
        read_labelled_cohort(table, {"stage": "METAVIR"})
    cohort = read_labelled_cohort(table, {"patient": "mrn", "Stage": "METAVIR"})
    assert [(case.patient, cohort.stage_name(case)) for case in cohort.cases] == [
        ("c0", "F0"),
        ("c0", "F1"),
        ("c2", "F2"),
        ("c2", "F3"),
    ]
    assert cohort.notes[0] == "Columns: case=case, image=image, stage=METAVIR, patient=MRN."


def test_a_header_names_the_staging_system(write):
    cohort = read_cohort(write("case,image,Ishak score\na,a.nii,3\n"), {"stage": "Ishak score"})
    assert cohort.stage_name(cohort.cases[0]) == "Ishak 3"


def column(header, cells):
    return f"case,image,{header}\n" + "".join(f"c{n},{n}.nii,{cell}\n" for n, cell in enumerate(cells.split()))


@pytest.mark.parametrize(
    ("header", "cells", "part"),
    [
        *((name, "1 2", "patient") for name in ("MRN", "Subject", "pt_id", "NHS number", "PatientName", "住院号")),
        *((name, "1 2", "patient") for name in ("patient_mrn", "EPIC MRN", "deid_patient_id", "patient_study_id")),
        ("Study ID", "1 2 2", "patient"),
        ("RID", "11 12 12 13 14 15", "patient"),
        ("wer", "AB01 AB02 AB02 AB03 AB04 AB05", "patient"),
        *((name, "1 2", "stage") for name in ("fibrosis_stage", "Biopsy", "Ishak", "label")),
        ("result", "F1 F4", "stage"),
        *((name, "a.nii b.nii", "mask") for name in ("mask_path", "Segmentation", "label", "mask_1")),
    ],
)
def test_a_column_that_looks_like_a_part_stops_training_until_it_is_settled(write, header, cells, part):
    table = write(column(header, cells))
    with refused("column_unused", f"`{header}` looks like the {part}"):
        read_labelled_cohort(table)
    for settled in ({"columns": {part: header}}, {"columns": {part: "none"}}, {"used": [header.upper()]}):
        assert not any(codes(read_labelled_cohort(table, **settled)).values())


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("patient_age", "50 50 61"),
        ("id", "1 2 3"),
        ("mask_volume_ml", "1500 1400"),
        ("biopsy_date", "2020-01-02 2021-03-04"),
        ("platelets", "150000 150000 90000 80000 70000 60000"),
        ("stage,reader_stage", "F1,F2 F2,F2"),
        ("patient,MRN", "a,1 b,2"),
        ("patient,MRN", "a,1 a,2 b,3 c, d,"),
        ("stage,ishak", "1,2 4,6"),
        ("mask,mask_old", "a.nii,b.nii"),
        ("scanner", "MR01 MR02 MR01 MR03 MR02 MR01"),
        ("icd10", "K74 B18 K70 K74 B18 K76"),
        ("liver_lesion", "/ / ."),
    ],
)
def test_other_columns_stop_nothing(write, header, cells):
    assert read_labelled_cohort(write(column(header, cells))).lookalikes == {}


@pytest.mark.parametrize(
    ("part", "other", "cells"), [("patient", "MRN", "a,1 b,1 c,2"), ("stage", "METAVIR", "II,F4 III,F1 I,F2")]
)
def test_a_column_that_contradicts_the_one_that_was_taken_stops_training(write, part, other, cells):
    table = write(column(f"{part},{other}", cells))
    with refused("column_unused", f"--column {part}={other} if it is, or --column {part}={part} if"):
        read_labelled_cohort(table)
    for header in (part, other):
        assert read_labelled_cohort(table, {part: header}).headers[part] == header


def test_words_about_an_image_are_no_further_sequence_nor_a_ditto_mark(write, tmp_path):
    (tmp_path / "dicom").mkdir()
    cohort = read_cohort(write(column("image_format,image_quality", "dicom,good dicom,same")))
    assert [(case.scans, case.problem) for case in cohort.cases] == [({}, None)] * 2


def test_an_empty_column_does_not_stand_for_the_patient(write):
    with refused("column_unused", "patient=MRN"):
        read_labelled_cohort(write(column("patient,MRN", ",1 ,1")))


def test_a_segmenter_is_stopped_by_neither_raters_nor_stages(write):
    table = write(column("rater1,Reader B,METAVIR", "a.nii,b.nii,F1"))
    (case,) = read_labelled_cohort(table, {"mask_2": "Reader B"}, stages=False).cases
    assert case.columns == {"rater1": "a.nii", "mask_2": "b.nii", "metavir": "F1"}


def test_a_choice_displaces_the_column_of_that_name(write):
    table = write("Patient,file,stage,F,T2\np,a.nii,IIIb,F2,t.nii\n")
    choices = {"case": "patient", "image": "file", "stage": "F", "image_t2": "T2"}
    (case,) = read_cohort(table, choices).cases
    assert (case.name, case.stage, case.columns, list(case.scans)) == ("p", 2, {"stage": "IIIb"}, ["t2"])
    assert read_cohort(table, choices | {"stage": None}).cases[0].problem is None


@pytest.mark.parametrize(
    ("choices", "saying"), [({"pateint": "MRN"}, "no part"), ({"patient": "NHS"}, "are: case, im")]
)
def test_a_wrong_choice(write, choices, saying):
    with refused("cohort_columns", saying):
        read_cohort(write(OWN_HEADERS), choices)


def test_spellings_of_one_patient(write):
    cohort = read_cohort(write(column("patient", "P1 p1 P-01 007 7 7.0 1-11 11-1 P10 NA")))
    assert [case.patient for case in cohort.cases] == ["P1"] * 3 + ["007"] * 3 + ["1-11", "11-1", "P10", "c9"]
    assert [note.partition(": ")[2] for note in cohort.notes[1:]] == ["row 11.", "rows 3, 4, 6, 7."]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("b,b.nii,12,3,4,x", "row_ragged"),
        ("b,b.nii,12,3,4,", "row_ragged"),
        ("b,b.nii,4", "row_ragged"),
        ("b,b.nii,12.3,4", None),
        ('b,b.nii,"12,3",4,x', None),
        ('b,b.nii,1,4,5" tall', None),
        ('b,b.nii,1,4,"one, two\nthree, four, five, six, seven"', None),
        ('b,b.nii,1,4,"', "row_quote"),
        ('b,"b.nii,1,4,x', "row_quote"),
        ('b,b.nii,",",x', "row_ragged"),
        ("b,b.nii,1,〃,x", "row_quote"),
    ],
)
def test_a_ragged_row_or_a_stray_quote_costs_that_row_alone(write, row, code):
    cohort = read_cohort(write(f'case,image,kPa,stage,note\na,a.nii,6,1,x\n{row}\nc,c.nii,7,2,"y"\n'))
    assert codes(cohort) == {"a": None, "b": code, "c": None}
    assert [case.stage for case in cohort.cases] == [1, None if code else 4, 2]


def test_two_ditto_marks_swallow_no_row(write):
    cohort = read_cohort(write('case,image,centre\na,a.nii,Leeds\nb,b.nii,"\nc,c.nii,"\nd,d.nii,York\n'))
    assert codes(cohort) == {"a": None, "b": "row_quote", "c": "row_quote", "d": None}
    assert cohort.cases[2].problem.cause.startswith("Row 4 ")


def test_a_ragged_row_takes_no_name_from_a_cell_that_has_moved(write):
    cohort = read_cohort(write("kPa,image,case\n6,a.nii,a\n12,3,Müller.nii,b\n"))
    assert codes(cohort) == {"a": None, "row-3": "row_ragged"}


def test_rows_that_are_no_case_are_said(write):
    cohort = read_cohort(write("Study,\n\ncase,image\na,a.nii,\n\nTotal,\n"))
    assert (codes(cohort), cohort.notes[1]) == ({"a": None}, "Skipped as no case: rows 1, 6.")


def test_whatever_the_csv_module_writes_is_read_back(write):
    rng = random.Random(0)
    for separator in ",;\t" * 10:
        notes = ["x" + "".join(rng.choices(['"', ", ", "\n", "é", " ", "'"], k=6)) + "x" for _ in range(5)]
        text = io.StringIO()
        rows = [["case", "note", "image"], *([f"c{n}", note, "a.nii"] for n, note in enumerate(notes))]
        csv.writer(text, delimiter=separator, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows(rows)
        assert [case.columns["note"] for case in read_cohort(write(text.getvalue())).cases] == notes


def test_a_dataframe(tmp_path, monkeypatch):
    pandas = pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    frame = pandas.DataFrame({"id": [7, 8], "image": ["a.nii", tmp_path / "b.nii"], "stage": [4, None]})
    cases = read_cohort(frame.set_index("id"), {"case": "id"}).cases
    assert [(c.name, c.image, c.stage) for c in cases] == [
        ("7", tmp_path / "a.nii", 4),
        ("8", tmp_path / "b.nii", None),
    ]
    with refused("cohort_unreadable", "A list"):
        read_cohort([{"case": "a"}])


def test_a_real_table_of_values(shared_data):
    cohort = read_labelled_cohort(shared_data / "mayo_pbc" / "mayo_pbc.csv", {"case": "id"})
    assert (len(cohort.cases), sum(case.stage is None for case in cohort.cases)) == (418, 6)
    assert not any(codes(cohort).values())


@pytest.mark.parametrize("command", ["evaluate --model demo", "calibrate --model demo"])
def test_commands_print_the_columns_and_stop_at_one_that_is_overlooked(write, tmp_path, command):
    arguments = [*command.split(), write(OWN_HEADERS), "--column", "stage=METAVIR", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-m", "merit_training", *arguments], capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "out").exists()) == (1, False)
    assert "stage=METAVIR" in done.stdout and "--column patient=MRN" in done.stderr
