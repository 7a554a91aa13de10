"""Error-compensated rounding, and the tolerance for an int8 embedding."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from voxllr.frontends.networks.embedding import PRESETS, Network
from voxllr.segmentation.windows import Window
from voxllr_training.estimators import rounding
from voxllr_training.estimators.int8 import quantise
from voxllr_training.tasks.speaker.adaptation import quantise as adaptation

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
embed (float[1, T, 80] features) => (float[1, 16] embedding)
<int64[4] image = {1, 1, -1, 80}, int64[3] rows = {1, 32, -1}> {
    input = Reshape(features, image)
    [first] a = Conv<pads = [1, 1, 1, 1]>(input, w0)
    b = Relu(a)
    [planar] c = Conv<pads = [1, 0, 1, 0], strides = [1, 20]>(b, w1)
    d = Relu(c)
    e = Transpose<perm = [0, 1, 3, 2]>(d)
    f = Reshape(e, rows)
    [dilated] g = Conv<pads = [2, 2], dilations = [2]>(f, w2)
    h = Relu(g)
    [grouped] i = Conv<group = 4>(h, w3)
    [last] j = Conv(i, w4)
    embedding = ReduceMean<axes = [2], keepdims = 0>(j)
}
"""
WEIGHT_SHAPES = (8, 1, 3, 3), (8, 8, 3, 5), (48, 32, 3), (48, 12, 1), (16, 48, 1)


@pytest.fixture
def network(rng):
    model = onnx.parser.parse_model(GRAPH)
    for index, shape in enumerate(WEIGHT_SHAPES):
        weights = rng.laplace(size=shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), f"w{index}"))
    return Network(model.SerializeToString(), PRESETS["wespeaker"])


@pytest.fixture
def windows(rng):
    """Noise whose level varies by a different amount in each window."""
    envelopes = [np.repeat(np.exp(rng.uniform(0.2, 1) * rng.normal(size=10)), 800) for _ in range(48)]
    return [Window((0.01 * gain * rng.normal(size=8000)).astype(np.float32), np.ones(50, bool)) for gain in envelopes]


def get_weights(network):
    tensors = onnx.load_from_string(network.graph).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def test_round_weights_matches_sequential_least_squares(rng):
    inputs = np.maximum(rng.normal(size=(400, 20)) @ rng.normal(size=(20, 70)), 0)
    moments = inputs.T @ inputs
    weights = rng.uniform(-64, 64, (5, 70))
    damped = moments + rounding._DAMPING * moments.diagonal().mean() * np.eye(70)
    expected = weights.copy()
    for index in range(70):
        integers = expected[:, index].round().clip(-64, 64)
        response = np.linalg.solve(damped[index + 1 :, index + 1 :], damped[index + 1 :, index])
        expected[:, index + 1 :] += np.outer(expected[:, index] - integers, response)
        expected[:, index] = integers
    assert np.array_equal(rounding.round_weights(weights, moments), expected)


def test_round_weights_rounds_to_nearest_if_inputs_are_all_zero(rng):
    weights = rng.uniform(-64, 64, (5, 9))
    assert np.array_equal(rounding.round_weights(weights, np.zeros((9, 9))), weights.round())


def test_compensation_reduces_the_error_on_other_inputs(network, windows):
    examples = [network.features(window.samples) for window in windows]
    nearest = quantise(network, examples[:16], excluded_nodes=["first", "grouped", "last"])
    compensated = rounding.compensate_rounding(network, nearest, examples[:16])

    def compute_error(model):
        return np.mean([(model.embed(features) - network.embed(features)) ** 2 for features in examples[16:]])

    assert compute_error(compensated) < 0.4 * compute_error(nearest)


def test_first_and_last_convolutions_stay_in_float32(network, windows, monkeypatch):
    monkeypatch.setattr(adaptation, "_TOLERANCE", 0.3)  # the scores of a random network have little variance
    weights = get_weights(adaptation.quantise_within_tolerance(network, windows))
    assert {"w0", "w1_quantized", "w2_quantized", "w3_quantized", "w4"} <= set(weights)


def test_error_above_tolerance_keeps_float32(network, windows, monkeypatch, capsys):
    monkeypatch.setattr(rounding, "MAX_WEIGHT", 4)
    assert adaptation.quantise_within_tolerance(network, windows) is network
    assert "using float32" in capsys.readouterr().err
