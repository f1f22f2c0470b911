"""Too little memory, oversized or reaching model files, and narrow encodings end in an error's message."""

import os
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from merit_staging import load_model
from merit_staging.core import threads
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.onnx import open_session
from merit_staging.core.worker import attempt
from merit_staging.inference.networks import Networks


def graph_of(nodes, initializers=()):
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    size = helper.make_tensor_value_info("size", TensorProto.INT64, [1])
    graph = helper.make_graph(nodes, "g", [size], [output], initializers)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def called_damaged():
    try:
        sitk.Image([2**16] * 3, sitk.sitkFloat32)
    except RuntimeError:
        raise MeritError("scan_damaged", "The scan is damaged.", "Copy it again.") from None


def in_onnx_runtime():
    open_session(graph_of([helper.make_node("ConstantOfShape", ["size"], ["y"])])).run(None, {"size": [2**48]})


@pytest.mark.parametrize("work", [lambda: np.empty(2**58), called_damaged, in_onnx_runtime])
def test_each_librarys_lack_of_memory_is_called_that(work):
    with pytest.raises(MeritError) as caught, memory_explained():
        work()
    assert caught.value.code == attempt(lambda _: work(), None).code == "out_of_memory"


def test_a_thread_that_cannot_start_is_a_lack_of_memory(monkeypatch):
    monkeypatch.setattr(threads, "thread_limit", lambda: 2)
    usual = threading.stack_size(2**48)
    try:
        with pytest.raises(MeritError, match="not enough memory"), memory_explained():
            threads.together(int, int)
    finally:
        threading.stack_size(usual)


@pytest.mark.parametrize("error", [FileNotFoundError(2, "No such file", "out of memory.nii"), RuntimeError("other")])
def test_other_errors_pass(error):
    with pytest.raises(type(error)), memory_explained():
        raise error


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "merit_training", "measure", "scan.mha", "--out", "out"],
        ["-c", "import merit_staging as m\ntry: m.stage('scan.mha', 'demo')\nexcept m.MeritError as e: exit(str(e))"],
    ],
    ids=["command", "python"],
)
def test_a_large_scan_in_little_memory(tmp_path, arguments):
    header = "NDims = 3\nDimSize = 512 512 321\nElementSpacing = 0.7 0.7 0.7\nElementType = MET_DOUBLE\n"
    with (tmp_path / "scan.mha").open("wb") as file:
        file.write(f"ObjectType = Image\nBinaryData = True\n{header}ElementDataFile = LOCAL\n".encode())
        file.truncate(file.tell() + 512 * 512 * 321 * 8)  # sparse, so it costs no disk
    limited = ["sh", "-c", 'ulimit -v 1000000 && exec "$@"', "sh", sys.executable, *arguments]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(limited, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "not enough memory" in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_member_of_3_gb_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.merit", "w") as archive:
        archive.writestr("card.json", "{}")
        archive.writestr("fold-1.onnx", b"")
        archive.getinfo("fold-1.onnx").file_size = 3 * 10**9
    with pytest.raises(MeritError, match="2 GiB for a network"):
        load_model(tmp_path / "a.merit")


def test_a_network_whose_output_is_a_tensor_of_another_size():
    names = ("evidence", "maps", "atypicality")
    nodes = [helper.make_node("ConstantOfShape", ["size"], [name]) for name in names]
    roi, *outputs = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("roi", *names))
    graph = helper.make_graph(nodes, "g", [roi], outputs, [numpy_helper.from_array(np.array([1, 1000, 4]), "size")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    with pytest.raises(MeritError, match="no views' evidence"):
        Networks([model.SerializeToString()])(np.zeros((1, 160, 160)))


def test_a_network_that_fails_as_it_runs():
    session = open_session(graph_of([helper.make_node("ConstantOfShape", ["size"], ["y"])]))
    with pytest.raises(MeritError, match="network failed"):
        session.run(None, {"size": [-1]})


@pytest.mark.parametrize("place", ["initializer", "constant", "branch"])
@pytest.mark.parametrize("location", ["weights.bin", "{folder}/weights.bin", "../..{folder}/weights.bin"])
def test_a_graph_cannot_read_weights_from_outside_its_file(tmp_path, monkeypatch, place, location):
    def answer():
        node = helper.make_node("Constant", [], ["w"], value=weights)
        if place == "branch":
            output = helper.make_tensor_value_info("v", TensorProto.FLOAT, None)
            branch = helper.make_graph([helper.make_node("Constant", [], ["v"], value=weights)], "b", [], [output])
            node = helper.make_node("If", ["asked"], ["w"], then_branch=branch, else_branch=branch)
        first = [helper.make_node("Cast", ["size"], ["asked"], to=TensorProto.BOOL)]
        last = [helper.make_node("Neg", ["w"], ["y"])]
        graph = graph_of(last, [weights]) if place == "initializer" else graph_of([*first, node, *last])
        return open_session(graph).run(None, {"size": [1]})[0].tolist()

    monkeypatch.chdir(tmp_path)
    weights = numpy_helper.from_array(np.ones(400, np.float32), "w")
    assert answer() == [-1] * 400
    (tmp_path / "weights.bin").write_bytes(weights.raw_data)
    external_data_helper.set_external_data(weights, location.format(folder=tmp_path))
    weights.ClearField("raw_data")
    with pytest.raises(MeritError, match="cannot load"):
        answer()


def test_output_in_cp1252_spells_out_what_it_lacks():
    code = "from merit_staging.cli.app import *; app.command('x')(lambda: say('é ≥S2 肝')); run()"
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output([sys.executable, "-c", code, "x"], env=env).strip() == b"\xe9 >=S2 \\u809d"
