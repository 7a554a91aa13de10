"""An int8 copy of a speaker embedding, if it scores the user's audio as the original does."""

from collections.abc import Sequence

import numpy as np
import onnx

from voxllr.arrays import Floats
from voxllr.frontends.networks.embedding import Network
from voxllr.segmentation.windows import Window
from voxllr_training.console import note
from voxllr_training.estimators.int8 import quantise
from voxllr_training.estimators.rounding import compensate_rounding, read_graph

_FITTING_WINDOW_COUNT = 16  # set the activation ranges and the rounding; the other windows test the result
_MAX_SECONDS = 4
_TOLERANCE = 0.1  # noise of this fraction of the standard deviation of scores increases it by 0.5%


def _quantise_inner_convolutions(network: Network, examples: Sequence[Floats]) -> Network:
    """Quantise all convolutions but the first and the last, which are cheap and sensitive to rounding."""
    nodes = onnx.load_from_string(read_graph(network)).graph.node
    names = [node.name for node in nodes if node.op_type == "Conv"]
    quantised = quantise(network, examples, excluded_nodes=[*names[:1], *names[-1:]])
    return compensate_rounding(network, quantised, examples)


def _score_all_pairs(network: Network, examples: Sequence[Floats]) -> Floats:
    vectors = np.stack([network.embed(features) for features in examples])
    return (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]


def quantise_within_tolerance(network: Network, windows: Sequence[Window]) -> Network:
    """Return an int8 copy of `network`, or `network` if the relative score error reaches `_TOLERANCE`."""
    examples = [network.features(window.samples)[: round(_MAX_SECONDS * network.rate)] for window in windows]
    if len(examples) < 3 * _FITTING_WINDOW_COUNT:
        return network
    try:
        quantised = _quantise_inner_convolutions(network, examples[:_FITTING_WINDOW_COUNT])
        int8_scores = _score_all_pairs(quantised, examples[_FITTING_WINDOW_COUNT:])
    except Exception as error:  # the quantiser's errors share no base class, and the float32 graph remains valid
        note(f"The embedding cannot be quantised ({type(error).__name__}), and stays in float32.")
        return network
    float_scores = _score_all_pairs(network, examples[_FITTING_WINDOW_COUNT:])
    relative_error = float(np.std(int8_scores - float_scores) / np.std(float_scores))
    accepted = relative_error < _TOLERANCE
    note(
        f"int8 changes the embedding's scores by {relative_error:.0%} of their standard deviation "
        f"(limit {_TOLERANCE:.0%}); using {'int8' if accepted else 'float32'}."
    )
    return quantised if accepted else network
