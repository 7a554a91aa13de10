"""Write a trained speaker network as an ONNX graph with int8 convolutions."""

from pathlib import Path

import numpy as np
import torch

from voxllr.frontends.networks.embedding import Network
from voxllr_training.estimators.int8 import quantise
from voxllr_training.estimators.rounding import compensate_rounding
from voxllr_training.networks.export import export
from voxllr_training.networks.speaker.corpus import read_packed_sounds, read_utterances
from voxllr_training.networks.speaker.examples import FILTERBANK, GroupDataset
from voxllr_training.networks.speaker.model import SpeakerNetwork

_MAX_EXAMPLES = 128  # that set the ranges of the int8 activations and the rounding of the weights
_MAX_SHARDS = 2


def export_speaker_network(network: SpeakerNetwork, corpus_directory: Path, output_path: Path) -> None:
    """Quantise on augmented examples from the packed corpus in `corpus_directory`."""
    utterances = read_utterances(corpus_directory, "labelled", 1, _MAX_SHARDS)
    dataset = GroupDataset(utterances, read_packed_sounds(corpus_directory), min(_MAX_EXAMPLES, len(utterances)))
    examples = list(dataset[0].log_mel[:, 0].astype(np.float32))
    export(network.cpu(), torch.zeros(1, 200, FILTERBANK.bands), 1, output_path, network.OUTPUTS)
    float_network = Network(output_path.read_bytes(), FILTERBANK)
    quantised_network = quantise(float_network, examples, ("Conv", "Add", "Relu"), "trunk")
    graph = compensate_rounding(float_network, quantised_network, examples).graph
    assert isinstance(graph, bytes)
    output_path.write_bytes(graph)
