"""Running a model's graphs on ONNX Runtime."""

import onnxruntime as ort

from merit_staging.core.errors import MeritError
from merit_staging.core.threads import thread_limit

# TF32, which is on by default, keeps ten bits of each factor. And the default search would time every algorithm
# for each new shape of input, which then runs only once.
_CUDA = "CUDAExecutionProvider", {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


def open_session(graph: bytes) -> ort.InferenceSession:
    """On CUDA where that provider is installed."""
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = thread_limit()
    # Each session has its own threads; spinning ones would starve the next session.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # or each session would keep its own hundred megabytes of scratch space
    options.enable_mem_pattern = False  # one block for all scratch space is too large for the allocator to reuse
    cuda = [_CUDA] if _CUDA[0] in ort.get_available_providers() else []
    try:
        if cuda:
            ort.preload_dlls()  # finds the CUDA libraries that pip installed, as importing torch would
        return ort.InferenceSession(graph, options, providers=[*cuda, "CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise MeritError(
            "model_unreadable",
            f"ONNX Runtime cannot load the model's network ({error}).",
            "Update onnxruntime, or copy the model again.",
        ) from error
