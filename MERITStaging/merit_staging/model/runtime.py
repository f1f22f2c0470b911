"""Running a model's graphs on ONNX Runtime."""

import os

import onnxruntime as ort

from merit_staging.errors import MeritError


def open_session(graph: bytes) -> ort.InferenceSession:
    """On CUDA where that provider is installed. OMP_NUM_THREADS limits the threads, as it does for NumPy."""
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
    # Each session has its own threads; spinning ones would starve the next session.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[str | tuple[str, dict[str, int]]] = ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" in ort.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"use_tf32": 0}))
    try:
        return ort.InferenceSession(graph, options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise MeritError(
            "model_unreadable",
            f"ONNX Runtime cannot load the model's network ({error}).",
            "Update onnxruntime, or copy the model again.",
        ) from error
