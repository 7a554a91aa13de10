"""Speaker embeddings whose ONNX graph takes samples."""

import numpy as np
import onnx
import pytest

from voxllr.bundle.packing import Packer, unpack
from voxllr.errors import InputError
from voxllr.frontends.networks.embedding import Embedding
from voxllr.pipeline.flow import PROBE
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.estimators.networks import open_network

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
extremes (float[SHAPE] samples) => (float[1, 2] embedding) <int64[2] row = {1, -1}> {
    flat = Reshape(samples, row)
    highest = ReduceMax<axes = [1]>(flat)
    lowest = ReduceMin<axes = [1]>(flat)
    embedding = Concat<axis = 1>(highest, lowest)
}
"""


def model(folder, shape):
    onnx.save(onnx.parser.parse_model(GRAPH.replace("SHAPE", shape)), folder / "model.onnx")
    return str(folder / "model.onnx")


@pytest.mark.parametrize("shape", ["T", "B, T", "B, 1, T"])
def test_it_gets_the_samples_as_they_are_and_survives_saving(shape, tmp_path):
    stage = Embedding(open_network(model(tmp_path, shape), None, RuntimeSettings()))
    packed = (packer := Packer()).pack(stage)
    packer.write(tmp_path / "saved/stage.json", {})
    loaded = unpack(packed, next(tmp_path.glob("saved/*.safetensors")), RuntimeSettings())
    extremes = np.array([PROBE.samples.max(), PROBE.samples.min()])
    assert loaded(PROBE) == pytest.approx(extremes / np.linalg.norm(extremes) * PROBE.seconds)


def test_a_preset_or_a_fixed_length_is_refused(tmp_path):
    cases = ("B, T", "wespeaker", "preset_not_applicable"), ("B, 16000", None, "invalid_embedding_model")
    for shape, preset, code in cases:
        with pytest.raises(InputError) as raised:
            open_network(source := model(tmp_path, shape), preset, RuntimeSettings())
        assert raised.value.code == code
        assert raised.value.parameters["source"] == source
