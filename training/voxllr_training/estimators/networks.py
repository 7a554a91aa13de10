"""Stages on networks that are already trained."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from voxllr.audio import SAMPLE_RATE
from voxllr.errors import InputError
from voxllr.formats.tables import read_bytes
from voxllr.frontends.networks.embedding import PRESETS, Embedding, Network, Pieces, VoiceAndChannel
from voxllr.frontends.networks.weights import Weights, hub_files
from voxllr.frontends.networks.whisper import Whisper
from voxllr.pipeline.flow import PROBE
from voxllr.runtime.sessions import ASSETS
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.estimators.job import Job

Preset = Literal["wespeaker", "3dspeaker"]


def fit_whisper(
    job: Job,
    *,
    model: str,
    revision: str | None = None,
    frames_layer: int | None = None,
    decoder: bool = True,
    quantised: bool = True,
    scale_frames: bool = True,
) -> Whisper:
    """`model` is a hub repository or a folder. Without the `decoder`, only `frames_layer` layers run."""
    return replace(
        Whisper.from_source(model, revision, frames_layer, decoder, job.runtime),
        quantised=quantised,
        scale_frames=scale_frames,
    )


def _hub_weights(name: str) -> Weights:
    """OWNER/REPOSITORY/FILE.onnx, or a repository that holds one ONNX file."""
    parts = name.split("/")
    if len(parts) < 2 or not all(parts) or parts[0] in (".", "..") or (len(parts) == 2 and name.endswith(".onnx")):
        raise InputError(
            f"there is no file {name}, and it is not a hub name such as OWNER/MODEL",
            code="embedding_not_found",
            source=name,
        )
    repository = "/".join(parts[:2])
    files = ["/".join(parts[2:])] if parts[2:] else [file for file in hub_files(repository) if file.endswith(".onnx")]
    if not files:
        raise InputError(f"{name} holds no ONNX file", code="no_onnx_file", source=name)
    if len(files) > 1:
        raise InputError(
            f"name one of {', '.join(files)} as {name}/FILE", code="ambiguous_onnx_file", source=name, files=files
        )
    return Weights.pin(repository, files[0])


def _takes_waveform(network: Network) -> bool:
    """Whether its input is [samples], [batch, samples] or [batch, 1, samples]."""
    shape = network.session.get_inputs()[0].shape
    return 80 not in shape and (len(shape) in (1, 2) or shape[1:2] == [1])


def open_network(source: str | None, preset: Preset | None, runtime: RuntimeSettings) -> Network:
    """voxllr's own network, or an ONNX file, which is copied into the bundle, or a hub model, which is named."""
    if source is None:
        return Network((ASSETS / "speaker.onnx").read_bytes(), PRESETS["voxllr"], runtime=runtime)
    graph = Path(source).read_bytes() if Path(source).is_file() else _hub_weights(source)
    try:
        network = Network(graph, PRESETS[preset or "wespeaker"], runtime=runtime)
        metadata = network.session.get_modelmeta().custom_metadata_map
        network = replace(network, filterbank=None) if _takes_waveform(network) else network
        sizes = {
            len(network.embed(network.features(np.random.default_rng(0).normal(0, 0.1, count).astype(np.float32))))
            for count in (SAMPLE_RATE, 3 * SAMPLE_RATE)
        }
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(
            f"{source} is not an ONNX model from [batch, frames, 80] or [batch, samples], of any length and with no "
            f"other input, to an embedding: {error}",
            code="invalid_embedding_model",
            source=source,
        ) from error
    if len(sizes) > 1:
        raise InputError(
            f"{source} gives a value for each frame, not one embedding", code="frame_level_embedding", source=source
        )
    if network.filterbank is None:
        if preset:
            raise InputError(
                f"{source} takes a waveform, so no preset of features applies; leave it out",
                code="preset_not_applicable",
                source=source,
                preset=preset,
            )
        return network
    hints = (
        f"{metadata.get('framework', '')} {Path(source).name if isinstance(graph, bytes) else source}".lower().replace(
            "-", ""
        )
    )
    families = [
        name
        for name, signs in (("wespeaker", ["wespeaker"]), ("3dspeaker", ["3dspeaker", "_sv_"]))
        if any(sign in hints for sign in signs)
    ]
    if preset is None and len(families) != 1:
        raise InputError(
            f"the family of {source} decides its features; give --preset wespeaker or --preset 3dspeaker",
            code="preset_required",
            source=source,
        )
    return replace(network, filterbank=PRESETS[preset or families[0]])


def fit_embedding(job: Job, *, model: str | None = None, preset: Preset | None = None) -> Embedding:
    return Embedding(open_network(model, preset, job.runtime))


def fit_pieces(job: Job, *, model: str | None = None, preset: Preset | None = None, seconds: float = 2.0) -> Pieces:
    return Pieces(open_network(model, preset, job.runtime), seconds)


def fit_voice_and_channel(job: Job, *, model: Path | None = None) -> VoiceAndChannel:
    """voxllr's own network, or a `model` that `voxllr train-network speaker` wrote."""
    network = Network(read_bytes(model or ASSETS / "speaker.onnx"), PRESETS["voxllr"], runtime=job.runtime)
    try:
        (stage := VoiceAndChannel(network))(PROBE)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(
            f"{model} was not written by `voxllr train-network speaker`: {error}",
            code="invalid_speaker_network",
            path=str(model),
        ) from error
    return stage
