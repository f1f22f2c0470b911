"""From a trained network to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from merit_staging.core.errors import MeritError, memory_explained


@memory_explained()
def to_onnx(
    network: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    *,
    half_storage: bool = False,
) -> bytes:
    """Export a network, which is left on the CPU in evaluation mode.

    `half_storage` keeps the weights as fp16, which halves the file; the arithmetic stays fp32.
    """
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # The tracing exporter takes a tenth of the time of the dynamo one, and writes no source paths.
            torch.onnx.export(
                network.cpu().eval(),
                tuple(inputs.values()),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes=dynamic_axes,
                opset_version=17,
                dynamo=False,
            )
    except Exception as error:  # that exporter is deprecated, and a later torch may lack it
        raise MeritError(
            "export_failed",
            f"torch {torch.__version__} cannot export the network to ONNX ({type(error).__name__}).",
            'Install a torch that can, with pip install "torch<2.15" torchvision, and repeat the command.',
        ) from error
    return _halved(file.getvalue()) if half_storage else file.getvalue()


def _halved(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    for weight in model.graph.initializer:
        values = numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.ndim > 1 and np.abs(values).max() < np.finfo(np.float16).max:
            name = weight.name
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT))
    return bytes(model.SerializeToString())
