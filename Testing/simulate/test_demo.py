import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from merit_staging import MeritError
from merit_staging.cli.demo import run_demo
from merit_staging.core.archive import BUNDLED
from merit_staging.data.results import Provenance
from merit_staging.result import Result
from merit_training.simulate.demo import demo_patient

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from merit_training.cli import main; main()"


def test_the_bundled_patient_is_the_simulators():
    patient = demo_patient()
    for name, array in (("scan", patient.voxels), ("mask", patient.labels)):
        bundled, simulated = sitk.ReadImage(BUNDLED / f"demo_{name}.nii.gz"), patient.grid.to_image(array)
        assert bundled.IsSameImageGeometryAs(simulated, 1e-4, 1e-4)
        difference = np.abs(sitk.GetArrayFromImage(bundled).astype(int) - sitk.GetArrayFromImage(simulated))
        assert difference.max() <= 1 and difference.mean() < 1e-3  # another processor may round a few voxels otherwise


def test_the_demo_stages_cirrhosis_without_torch_and_runs_twice(tmp_path):
    command = [sys.executable, "-X", "utf8", "-c", WITHOUT_TORCH, "demo"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    first = Result.load(tmp_path / "merit-demo")
    assert "simulated" in printed.lower()
    assert (first.status, first.stage) == ("ok", "S4")
    assert "simulated_scan" in [flag.code for flag in first.flags]
    second, report = run_demo(tmp_path / "merit-demo")
    assert second.probabilities == pytest.approx(first.probabilities, abs=1e-4)
    assert "simulated" in report.read_text(encoding="utf-8").lower()


@pytest.mark.parametrize("name", ["result.json", "mask.nii.gz"])
def test_the_demo_leaves_another_cases_files_alone(tmp_path, name):
    other = Result(status="ok", provenance=Provenance(scan_fingerprint="0" * 16)).model_dump_json()
    (tmp_path / name).write_text(other, encoding="utf-8")
    with pytest.raises(MeritError, match="Choose another --out"):
        run_demo(tmp_path)
    assert {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()} == {name: other}
