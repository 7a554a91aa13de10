"""The Whisper stage: its log-mel input, and the cache of converted graphs."""

import json
import os
import threading
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
from filelock import FileLock
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import safe_open

from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.errors import InputError, SettingsError, WeightsError
from voxllr.frontends.networks.weights import Weights, fetch
from voxllr.maths.spectral import HOP
from voxllr.model import OnnxModel, Stage
from voxllr.runtime.files import digest, replacing
from voxllr.runtime.sessions import open_session
from voxllr.runtime.settings import RuntimeSettings
from voxllr.segmentation.windows import Window

GRAPH_VERSION = 1  # raise it when whisper_graph.py would build a graph that gives other values
_FFT = 400
_TAPER = np.hanning(_FFT + 1)[:-1].astype(np.float32)
_CODES = {"jw": "jv"}
_CONVERTING = threading.Lock()


@cache
def slaney_triangles(bands: int) -> Floats:
    """(201, bands) unit-area filters on a scale that is linear below 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)[:, None]
    slopes = (hertz - edges[:-2]) / np.diff(edges)[:-1], (edges[2:] - hertz) / np.diff(edges)[1:]
    return (np.minimum(*slopes).clip(0) * 2 / (edges[2:] - edges[:-2])).astype(np.float32)


def whisper_log_mel(samples: Floats, bands: int) -> Floats:
    """(bands, len(samples) // HOP) input features."""
    frames = sliding_window_view(np.pad(samples, _FFT // 2, "reflect"), _FFT)[::HOP][: len(samples) // HOP]
    energies = np.abs(scipy.fft.rfft(frames * _TAPER)) ** 2 @ slaney_triangles(bands)
    levels = np.log10(np.maximum(energies, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4).T


@dataclass(frozen=True, eq=False)
class Whisper(Stage, OnnxModel):
    """From a window to a dict.

    `frames` (T/2, D) is the output of encoder layer `frames_layer`, if that is set. With `tokens`, the whole
    model runs and adds `logits` (L,), the last decoder `state` (D,), each encoder layer's `means`
    (layers, D), and what each decoder layer `heard` by cross-attention (layers, D).
    """

    weights: Weights
    bands: int
    layers: tuple[int, int]  # to run, of the encoder and of the decoder
    frames_layer: int | None  # from 1; 0 is the first convolution
    start_token: int
    tokens: dict[str, int]  # by language
    quantised: bool = True
    scale_frames: bool = True  # halves the error of quantisation, for about 7% more time

    @classmethod
    def from_source(
        cls, source: str, revision: str | None, frames_layer: int | None, decoder: bool, runtime: RuntimeSettings
    ) -> Whisper:
        """Pin a hub repository or a folder in the Hugging Face layout."""
        folder = runtime.whisper_folder
        weights = Weights.pin(str(folder or source), "model.safetensors", revision)
        config, generation = (
            json.loads(fetch(weights.source, name, weights.revision).read_bytes())
            for name in ("config.json", "generation_config.json")
        )
        if folder and revision:
            weights = Weights(source, weights.file, revision, weights.sha256)
        depth = config["encoder_layers"]
        if not (decoder and frames_layer is None) and frames_layer not in range(depth + 1):
            raise InputError(
                f"frames_layer must be 0 to {depth} for {source}",
                code="invalid_frames_layer",
                source=source,
                value=frames_layer,
                limit=depth,
            )
        if decoder and "lang_to_id" not in generation:
            raise InputError(
                f"{source} is not a multilingual Whisper model", code="whisper_not_multilingual", source=source
            )
        codes = {token.strip("<|>"): index for token, index in generation["lang_to_id"].items()} if decoder else {}
        return cls(
            weights,
            config["num_mel_bins"],
            (depth, config["decoder_layers"]) if decoder else (frames_layer or 0, 0),
            frames_layer,
            config["decoder_start_token_id"],
            dict(sorted((_CODES.get(code, code), index) for code, index in codes.items())),
            runtime=runtime,
        )

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.tokens)

    @property
    def costly(self) -> bool:
        return bool(self.tokens)

    def __call__(self, window: Window) -> dict[str, Floats]:
        # The decoder expects a clip to end in silence.
        silence = SAMPLE_RATE if self.tokens else 0
        values = self.infer(whisper_log_mel(np.pad(window.samples, (0, silence)), self.bands))
        if self.frames_layer is not None:
            values["frames"] = values["frames"][: (len(window.voiced) + 1) // 2]
        return values

    def infer(self, mel: Floats) -> dict[str, Floats]:
        names = [output.name for output in self.session.get_outputs()]
        return {name: value[0] for name, value in zip(names, self.session.run(None, {"mel": mel[None]}), strict=True)}

    def onnx(self) -> Path:
        """The converted graph in the cache, which is made if it is not there."""
        shape = self.layers, self.frames_layer, self.tokens, self.quantised, self.scale_frames
        path = self.runtime.cache / "whisper" / f"{digest(GRAPH_VERSION, self.weights.sha256, *shape)}.onnx"
        with _CONVERTING:
            if not path.exists():
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with FileLock(path.with_suffix(".lock")):
                        if not path.exists():
                            with replacing(path) as scratch:
                                scratch.write_bytes(self._convert(self.weights.path(self.runtime.whisper_folder)))
                except OSError as error:
                    raise WeightsError(
                        f"cannot write to the model cache: {error}; set VOXLLR_CACHE",
                        code="cache_not_writable",
                        reason=str(error),
                    ) from error
        return path

    @cached_property
    def session(self) -> Any:
        path = self.onnx()
        try:
            return open_session(path, self.runtime)
        except SettingsError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            cause = (
                "is damaged; delete it and try again" if os.access(path, os.R_OK) else "is not readable by this user"
            )
            raise WeightsError(
                f"the cached model {path} {cause}", code="cached_model_unreadable", path=str(path)
            ) from error

    def _convert(self, file: Path) -> bytes:
        from rich.console import Console
        from rich.progress import track

        from voxllr.frontends.networks.whisper_graph import WhisperBuilder

        with safe_open(file, "numpy") as checkpoint:
            builder = WhisperBuilder(
                lambda name: checkpoint.get_tensor(f"model.{name}").astype(np.float32),
                self.quantised,
                self.scale_frames,
            )
            convolved, (encoder, decoder) = builder.first_convolution("mel"), self.layers
            outputs = {"frames": builder.every_other(convolved)} if self.frames_layer == 0 else {}
            frames, state = (
                builder.stem(convolved) if encoder else "",
                builder.start(self.start_token) if decoder else "",
            )
            means, heard, memory = [], [], ""
            for step in track(range(encoder + decoder), "Converting Whisper", console=Console(stderr=True)):
                if step < encoder:
                    frames = builder.encoder_layer(frames, step)
                    means += [builder.mean_frame(frames)] if decoder else []
                    if step + 1 == self.frames_layer:
                        outputs["frames"] = frames
                else:
                    memory = memory or builder.memory(frames)
                    state, values = builder.decoder_layer(state, memory, step - encoder)
                    heard.append(values)
            if decoder:
                outputs["state"], outputs["logits"] = builder.logits(state, list(self.tokens.values()))
                outputs |= {"means": builder.stack(means), "heard": builder.stack(heard)}
            return builder.serialise(outputs)
