"""Write a trained network as one ONNX file."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn


def export(
    network: nn.Module, example: Tensor, time_axis: int, out: Path, outputs: Sequence[str] = ("output",)
) -> None:
    """The graph maps `features`, shaped like `example` but of any length, to the `outputs`."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter warns of much, but records no source paths in the file.
        torch.onnx.export(
            network.eval(),
            (example,),
            buffer,
            input_names=["features"],
            output_names=list(outputs),
            dynamic_axes={"features": {time_axis: "frames"}},
            opset_version=17,
            dynamo=False,
        )
    out.write_bytes(buffer.getvalue())
