"""An int8 copy of a speaker embedding network."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

from voxllr.arrays import Floats
from voxllr.frontends.networks.embedding import Network
from voxllr_training.estimators.rounding import read_graph


def quantise(
    network: Network,
    examples: Sequence[Floats],
    operators: Sequence[str] = ("Conv",),
    within: str = "",
    excluded_nodes: Collection[str] = (),
) -> Network:
    """Convert the `operators` whose names hold `within`. The features in `examples` set the activations' ranges."""
    model = onnx.load_from_string(read_graph(network))
    excluded_nodes = [*excluded_nodes, *(node.name for node in model.graph.node if within not in node.name)]
    feeds = map(network.feed, examples)
    logging.disable(logging.WARNING)  # the quantiser advises the root logger on steps that do not apply here
    try:
        with TemporaryDirectory() as folder:
            quantize_static(
                model,
                out := Path(folder, "quantised.onnx"),
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                QuantFormat.QOperator,
                op_types_to_quantize=list(operators),
                nodes_to_exclude=excluded_nodes,
                per_channel=True,
                reduce_range=True,  # 7-bit weights do not saturate on CPUs without VNNI
                activation_type=QuantType.QUInt8,
            )
            return replace(network, graph=out.read_bytes())
    finally:
        logging.disable(logging.NOTSET)
