"""Error-compensated rounding of convolution weights (GPTQ: Frantar et al., 2023).

For a layer with weights W and input patches x, choose integers Q at the given scales s to minimise
E|(W - sQ) x|^2 = tr((W - sQ) H (W - sQ)'), where H = E[x x']. Columns are rounded in order, and the error of each is
subtracted from the remaining columns through the Cholesky factor of the inverse of H. Inputs after a ReLU have a large
mean and are strongly correlated, so this removes most of the error of rounding each weight to its nearest integer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import onnx
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view
from onnx import numpy_helper

from voxllr.arrays import Floats
from voxllr.frontends.networks.embedding import Network

MAX_WEIGHT = 64  # the quantiser's reduced range
_DAMPING = 0.1  # added to the diagonal of H, relative to its mean, since other audio has other statistics
_BLOCK_COLUMNS = 64
_MAX_PATCHES = 1024  # per example and layer
_QUANTISED_SUFFIX = "_quantized"  # that onnxruntime appends to the name of a weight tensor


def round_weights(weights: Floats, moments: Floats) -> Floats:
    """Return (O, I) integers for the (O, I) `weights`, given in units of their scales, and the (I, I) `moments` H."""
    column_count = len(moments)
    damped = moments + (_DAMPING * moments.diagonal().mean() + 1e-12) * np.eye(column_count, dtype=moments.dtype)
    # With H = R R' and R upper triangular, the inverse of R is the upper Cholesky factor of the inverse of H.
    upper = scipy.linalg.cholesky(damped[::-1, ::-1], lower=True)[::-1, ::-1]
    factor = scipy.linalg.lapack.get_lapack_funcs("trtri", [upper])(upper)[0]
    columns = np.array(weights.T, moments.dtype, order="C")
    errors = np.zeros_like(columns)
    for start in range(0, column_count, _BLOCK_COLUMNS):
        end = min(start + _BLOCK_COLUMNS, column_count)
        columns[start:end] -= factor[:start, start:end].T @ errors[:start]
        for index in range(start, end):
            column = columns[index] - factor[start:index, index] @ errors[start:index]
            columns[index] = column.round().clip(-MAX_WEIGHT, MAX_WEIGHT)
            errors[index] = (column - columns[index]) / factor[index, index]
    return columns.T


def _sample_patches(node: onnx.NodeProto, kernel: Sequence[int], inputs: Floats, rng: np.random.Generator) -> Floats:
    """Return up to `_MAX_PATCHES` rows of (channels * kernel size) values from the (channels, ...) `inputs`."""
    attributes = {attribute.name: attribute.ints for attribute in node.attribute}
    dilations = attributes.get("dilations", [1] * len(kernel))
    extents = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    padded = np.pad(inputs, [(0, 0), *((extent // 2, extent // 2) for extent in extents)])
    windows = sliding_window_view(padded, extents, axis=tuple(range(1, inputs.ndim)))
    taps = [slice(None, None, dilation) for dilation in dilations]
    windows = windows[*[slice(None)] * inputs.ndim, *taps]
    positions = np.unravel_index(rng.permutation(inputs[0].size)[:_MAX_PATCHES], inputs.shape[1:])
    return np.moveaxis(windows, 0, len(kernel))[positions].reshape(len(positions[0]), -1)


def _accumulate_moments(
    network: Network, nodes: Sequence[onnx.NodeProto], weights: dict[str, Floats], examples: Iterable[Floats]
) -> dict[str, Floats]:
    """Return the unnormalised H of the convolutions in `nodes`, by the name of their weights."""
    model = onnx.load_from_string(read_graph(network))
    input_names = sorted({node.input[0] for node in nodes})
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in input_names)
    instrumented = replace(network, graph=model.SerializeToString())
    moments = {name: np.zeros((tensor[0].size, tensor[0].size), np.float32) for name, tensor in weights.items()}
    rng = np.random.default_rng(0)
    for features in examples:
        activations = dict(zip(input_names, instrumented.outputs(features), strict=True))
        for node in nodes:
            patches = _sample_patches(node, weights[node.input[1]].shape[2:], activations[node.input[0]][0], rng)
            moments[node.input[1]] += patches.T @ patches
    return moments


def read_graph(network: Network) -> bytes:
    graph = network.onnx()
    return graph if isinstance(graph, bytes) else graph.read_bytes()


def compensate_rounding(original: Network, quantised: Network, examples: Iterable[Floats]) -> Network:
    """Round the int8 convolutions of `quantised` again, to match `original` on the features in `examples`.

    Grouped convolutions keep their nearest integers.
    """
    source = onnx.load_from_string(read_graph(original)).graph
    model = onnx.load_from_string(read_graph(quantised))
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    scale_names = {node.input[3]: node.input[4] for node in model.graph.node if node.op_type == "QLinearConv"}
    nodes = [
        node
        for node in source.node
        if node.op_type == "Conv"
        and node.input[1] + _QUANTISED_SUFFIX in tensors
        and all(attribute.i == 1 for attribute in node.attribute if attribute.name == "group")
    ]
    if not nodes:
        return quantised
    weight_names = {node.input[1] for node in nodes}
    weights = {item.name: numpy_helper.to_array(item) for item in source.initializer if item.name in weight_names}
    for name, moments in _accumulate_moments(original, nodes, weights, examples).items():
        tensor = tensors[name + _QUANTISED_SUFFIX]
        scales = numpy_helper.to_array(tensors[scale_names[tensor.name]]).reshape(-1, 1)
        integers = round_weights(weights[name].reshape(len(weights[name]), -1) / scales, moments)
        tensor.CopyFrom(numpy_helper.from_array(integers.astype(np.int8).reshape(weights[name].shape), tensor.name))
    return replace(quantised, graph=model.SerializeToString())
