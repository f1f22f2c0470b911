"""From a trained network to an ONNX graph."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper


def to_onnx(
    network: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    *,
    half_storage: bool = False,
) -> bytes:
    """`half_storage` keeps the weights as fp16, which halves the file; the arithmetic stays fp32."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The tracing exporter takes a tenth of the time of the dynamo one, and writes no source paths into the graph.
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
