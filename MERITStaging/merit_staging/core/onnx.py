"""Running a model's graphs on ONNX Runtime."""

import os
from typing import Any

import onnxruntime as ort

from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.threads import thread_limit

# TF32, which is on by default, keeps ten bits of each factor. And the default search would time every algorithm
# for each new shape of input, which then runs only once.
_CUDA = "CUDAExecutionProvider", {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_EXTERNAL_DATA = b"\n\x08location"  # the key under which a tensor names its file, as protobuf writes it


class _Session(ort.InferenceSession):
    @memory_explained()
    def run(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().run(*arguments, **options)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = f"The model's network failed ({error})."
            raise MeritError("model_failed", cause, "Copy the model again, or train it again.") from error


@memory_explained()
def open_session(graph: bytes) -> ort.InferenceSession:
    """Load a graph, on CUDA where that provider is installed. Loading and running it raise only MeritError."""
    ort.disable_telemetry_events()  # for a program that imported ONNX Runtime before this package
    if _EXTERNAL_DATA in graph:  # older releases of ONNX Runtime follow an absolute path, whatever the folder below
        cause = "SlicerMERIT cannot load a network that takes its weights from another file."
        raise MeritError("model_unreadable", cause, "Use a model written by `merit train` or `merit train-segmenter`.")
    options = ort.SessionOptions()
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    # A graph may name files that hold its weights, which no checksum covers. They are sought where none can be.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    options.intra_op_num_threads = thread_limit()
    # Each session has its own threads; spinning ones would starve the next session.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # or each session would keep its own hundred megabytes of scratch space
    options.enable_mem_pattern = False  # one block for all scratch space is too large for the allocator to reuse
    cuda = [_CUDA] if _CUDA[0] in ort.get_available_providers() else []
    try:
        if cuda:
            ort.preload_dlls()  # finds the CUDA libraries that pip installed, as importing torch would
        return _Session(graph, options, providers=[*cuda, "CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise MeritError(
            "model_unreadable",
            f"ONNX Runtime cannot load the model's network ({error}).",
            "Update onnxruntime, or copy the model again.",
        ) from error
