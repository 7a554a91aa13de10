"""The float weights of a speaker network, from which training can go on."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from voxllr.errors import InputError
from voxllr_training.networks.speaker.model import Architecture, SpeakerNetwork


def save_weights(network: SpeakerNetwork, path: Path) -> None:
    """Matrices are stored in half precision."""
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous().cpu()
        for name, tensor in network.state_dict().items()
    }
    save_file(tensors, path, {"architecture": json.dumps(asdict(network.speaker.architecture))})


def load_weights(path: Path) -> SpeakerNetwork:
    try:
        with safe_open(path, "pt") as file:
            network = SpeakerNetwork(Architecture(**json.loads(file.metadata()["architecture"])))
            network.load_state_dict({name: file.get_tensor(name) for name in network.state_dict()})
    except (OSError, SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a weights file that `voxllr train-network speaker` wrote: {error}",
            code="invalid_network_weights",
            path=str(path),
        ) from error
    return network.eval()
