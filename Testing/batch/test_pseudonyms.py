"""No name of a folder that holds DICOM, or lies beside it, reaches anything that is shared."""

import hashlib
import json
import shutil

import pytest
from batch.cohorts import cases_on_disk, merit, read_rows, write_table
from read.samples import STUDY, abdomen, save, save_dicom

from merit_staging.batch import run
from merit_staging.batch.private import PRIVATE_FILE
from merit_staging.batch.run import run_batch
from merit_staging.batch.worklist import read_worklist
from merit_staging.core.pool import map_cases
from merit_staging.read.cohort import read_cohort

VOXELS, LABELS = abdomen()


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setattr(run, "map_cases", lambda job, cases, *_, **__: map_cases(job, cases, 1))


def study(folder, number, name="Müller^Zoë", **tags):
    save_dicom(VOXELS[:2] + number, folder, StudyInstanceUID=f"1.2.{number}", PatientName=name, **tags)


def by_place(root):
    return {case.image.relative_to(root).as_posix(): case for case in read_cohort(root).cases}


def shared_text(out):
    files = [path for path in out.rglob("*") if path.name != PRIVATE_FILE]
    return b" ".join(
        str(path.relative_to(out)).encode() + (path.read_bytes() if path.is_file() else b"") for path in files
    )


def test_studies_keep_their_names_wherever_they_lie_and_share_their_patients(tmp_path):
    root = tmp_path / "scans"
    for series in (3, 4):
        save_dicom(VOXELS[:2], root / "Mueller" / "DICOM" / str(series), series, PatientBirthDate="19700102")
    study(root / "ZM 2024", 1, "MULLER^ZOE^^")
    study(root / "Married", 2, "Smith^Zoë", PatientBirthDate="19700102")
    study(root / "Unknown", 3, "Other")
    before = by_place(root)
    assert {case.name[:6] for case in before.values()} == {"study-"}
    assert len({before[place].patient for place in ("Mueller", "ZM 2024", "Married")}) == 1
    assert before["Unknown"].patient == before["Unknown"].name
    (root / "Mueller").rename(root / "zz")
    after = by_place(shutil.move(root, tmp_path / "moved"))
    assert {(c.name, c.patient) for c in after.values()} == {(c.name, c.patient) for c in before.values()}


def test_studies_to_which_an_anonymiser_gave_one_uid_stay_apart(tmp_path):
    for n in range(2):
        save_dicom(VOXELS[:2] + n, tmp_path / str(n), PatientID="")
    shutil.copytree(tmp_path / "0", tmp_path / "copy")
    assert len({case.name for case in read_cohort(tmp_path).cases if not case.problem}) == 3


def test_converted_files_get_pseudonyms_and_their_studys_patient(tmp_path):
    study(tmp_path / "Mueller" / "dicom", 1)
    study(tmp_path / "Smith_J", 2, "Smith^J")
    owners = {
        "Mueller/nifti/t1.nii": "Mueller",
        "Mueller/dicom/Mueller.nii.gz": "Mueller",
        "Smith_J_vibe_20240229_3.nii": "Smith_J",
        "nifti/Smith_J/t1.nii": "Smith_J",
        "Jones.nii": "Jones.nii",
    }
    for n, place in enumerate(owners):
        save(VOXELS + n, tmp_path / place)
    cases = by_place(tmp_path)
    assert {cases[place].name[:5] for place in owners} == {"scan-"}
    assert [cases[place].patient for place in owners] == [cases[owner].patient for owner in owners.values()]
    assert len({case.patient for case in cases.values()}) == 3


def test_a_sidecar_shows_a_converted_file_without_its_dicom(tmp_path):
    save(VOXELS, tmp_path / "Mueller_vibe_3.nii")
    (tmp_path / "Mueller_vibe_3.json").write_text('{"ConversionSoftware": "dcm2niix"}')
    cohort = read_cohort(tmp_path)
    assert (cohort.cases[0].name[:5], cohort.skipped) == ("scan-", ())


@pytest.mark.parametrize("given", ["Uebung", "Uebung/Pruefung"])
def test_only_the_private_file_leads_back(tmp_path, given):
    folder, out = tmp_path / "Uebung" / "Pruefung", tmp_path / "out"
    save_dicom(VOXELS, folder, PatientName="Übung^Prüfung")
    (folder / "Pruefung.nii").write_bytes(b"cut short")
    done = merit("batch", tmp_path / given, "--out", out, "--workers", "1")
    said = (done.stdout + done.stderr).encode()
    assert PRIVATE_FILE in done.stdout
    assert not [word for word in (b"Uebung", b"Pruefung") if word in shared_text(out) + said]
    scans = [folder / "Pruefung.nii", folder]
    assert [(out / row["scan"]).resolve() for row in read_rows(out / PRIVATE_FILE)] == scans
    assert [entry.case.image for entry in read_worklist(out)] == scans
    (out / PRIVATE_FILE).unlink()
    assert [entry.case for entry in read_worklist(out)] == [None, None]
    assert [entry.case.image for entry in read_worklist(out, tmp_path / given)] == scans


def test_a_batch_remembers_its_columns(tmp_path):
    rows = [{"id": row["case"], "file": row["image"], "mask": row["mask"]} for row in cases_on_disk(tmp_path, "a")]
    table = write_table(tmp_path / "t.csv", rows)
    assert run_batch(table, tmp_path / "out", columns={"case": "id", "image": "file"}).left_over == 0
    for cohort in (None, table):
        assert read_worklist(tmp_path / "out", cohort)[0].case.image == tmp_path / "0.nii"


def test_a_batch_of_format_1_opens_and_loses_its_folders_names(tmp_path):
    root, out = tmp_path / "scans", tmp_path / "out"
    save_dicom(VOXELS[:2], root / "Müller")
    study(root / "Mueller", 1)
    save(VOXELS[:2], root / "Mueller_t1.nii")
    matched = "study-" + hashlib.sha256(f"{STUDY}/Müller".encode()).hexdigest()[:8]
    former = {"Mueller_t1": "Mueller_t1.nii", "Mueller": "Mueller", matched: "Müller", "Gone": None}
    for name in former:
        (out / name).mkdir(parents=True)
        (out / name / ".merit-inputs").touch()
        (out / name / "result.json").write_text("{}")
        (out / name / "notes.txt").write_text(name)
    write_table(out / "results.csv", [{"case": name, "folder": name} for name in former])
    (out / "batch.json").write_text(json.dumps({"cohort": "../scans", "finished": True}))
    assert [entry.case and entry.case.image.name for entry in read_worklist(out)] == list(former.values())

    batch = run_batch(root, out)
    assert {former[(e.folder / "notes.txt").read_text()] == e.case.image.name for e in read_worklist(out)} == {True}
    assert {path.name for path in out.iterdir() if path.is_dir() and path.name[0] != "s"} == {"Gone", "private-earlier"}
    assert [row["case"] for row in read_rows(out / "private-earlier" / "results.csv")] == list(former)
    assert batch.left_over_text().startswith("2 folder(s)")


def test_a_tables_identifiers_and_paths_reach_no_output(tmp_path):
    private = {"MRN": "Q7731209", "Patient name": "Zoë Mueller", "DOB": "02/01/1970", "source": "Mueller/t1.nii"}
    rows = [row | private | {"age": "57"} for row in cases_on_disk(tmp_path, "ba")]
    run_batch(write_table(tmp_path / "t.csv", rows), tmp_path / "out", columns={"patient": "MRN"})
    assert [(row["patient"], row["age"]) for row in read_rows(tmp_path / "out" / "results.csv")] == [("a", "57")] * 2
    assert not [text for text in private.values() if text.encode() in shared_text(tmp_path / "out")]
