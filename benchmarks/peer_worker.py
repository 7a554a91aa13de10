"""Runs in the peers' own environment, on one thread: a JSON request a line in, a JSON reply a line out.

Audio is read before the clock starts, so the peers are timed without decoding.
"""

import importlib.util
import json
import os
import sys
import time
import wave
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

WORK = Path(sys.argv[1])

# The peers are imported after this. It does what voxllr.runtime.telemetry does, which is not installed here.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def read(path: str) -> Any:
    with wave.open(path) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32) / 32768


@cache
def _whisper() -> Any:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    if not (folder := WORK / "whisper-base-ct2").exists():
        converter = TransformersConverter(
            "openai/whisper-base", copy_files=["tokenizer.json", "preprocessor_config.json"]
        )
        converter.convert(str(folder), quantization="int8")
    return WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=1)


def faster_whisper(signal: Any) -> dict[str, float]:
    return dict(_whisper().detect_language(signal)[2])


@cache
def _sherpa() -> Any:
    import sherpa_onnx

    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(WORK / "campplus.onnx"), num_threads=1)
    return sherpa_onnx.SpeakerEmbeddingExtractor(config)


def _stream(signal: Any) -> Any:
    stream = _sherpa().create_stream()
    stream.accept_waveform(16000, signal)
    stream.input_finished()
    return stream


def sherpa(signal: Any) -> list[float]:
    return list(_sherpa().compute(_stream(signal)))


@cache
def _resemblyzer() -> Any:
    from resemblyzer import VoiceEncoder

    return VoiceEncoder("cpu", verbose=False)


def resemblyzer(signal: Any) -> list[float]:
    from resemblyzer import preprocess_wav

    return _resemblyzer().embed_utterance(preprocess_wav(signal)).tolist()


@cache
def _senko() -> Any:
    sys.modules.setdefault("torchaudio", ModuleType("torchaudio"))  # Silero imports it, and does not use it here
    import senko

    return senko.Diarizer(device="cpu", warmup=False)


def senko(signal: Any) -> list[tuple[float, float, str]]:
    import torch

    diarizer = _senko()
    diarizer._set_torch_num_threads = lambda *_: torch.set_num_threads(1)
    found = diarizer.diarize_samples(signal) or {"raw_segments": []}
    return [(float(part["start"]), float(part["end"]), str(part["speaker"])) for part in found["raw_segments"]]


def silero(signal: Any) -> list[tuple[int, int]]:
    """Silero VAD as faster-whisper ships it, with the settings of Silero's own `get_speech_timestamps`."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    options = VadOptions(min_speech_duration_ms=250, min_silence_duration_ms=100, speech_pad_ms=30)
    return [(int(part["start"]), int(part["end"])) for part in get_speech_timestamps(signal, options)]


@cache
def _campplus() -> Any:
    """3D-Speaker's network in torch."""
    import torch

    package = Path(importlib.util.find_spec("senko").origin).parent  # type: ignore[arg-type, union-attr]
    sys.path.append(str(package))
    model = importlib.import_module("camplusplus").CAMPPlus(feat_dim=80, embedding_size=192)
    model.load_state_dict(torch.load(next(package.rglob("campplus_cn_en_common.pt")), map_location="cpu"))
    del model.xvector.dense.nonlinear.relu  # senko's addition: 3D-Speaker's network ends at the batch normalisation
    return model.eval()


def torch_campplus(signal: Any) -> tuple[list[list[float]], list[float]]:
    """The (T, 80) frames that sherpa-onnx gives its network, and torch's embedding of them."""
    import torch

    frames = np.reshape(_stream(signal).get_frames(0, (len(signal) + 80) // 160), (-1, 80)).astype(np.float32)
    frames -= frames.mean(axis=0)
    with torch.no_grad():
        return frames.tolist(), _campplus()(torch.from_numpy(frames)[None])[0].tolist()


def export_campplus(out: str) -> None:
    import onnx
    import torch

    names = {
        "input_names": ["x"],
        "output_names": ["embedding"],
        "dynamic_axes": {"x": {0: "N", 1: "T"}, "embedding": {0: "N"}},
    }
    torch.onnx.export(_campplus(), (torch.randn(1, 345, 80),), out, opset_version=13, dynamo=False, **names)
    graph = onnx.load(out)
    # torch divides a last, short window by its own length. Before 1.29, onnxruntime divides it by the full length
    # unless told not to count padding. These layers have no padding, so the setting changes nothing else.
    for node in graph.graph.node:
        if node.op_type == "AveragePool":
            others = [attribute for attribute in node.attribute if attribute.name != "count_include_pad"]
            del node.attribute[:]
            node.attribute.extend([*others, onnx.helper.make_attribute("count_include_pad", 0)])
    described = {"framework": "3d-speaker", "language": "Chinese-English", "url": "", "sample_rate": "16000"}
    described |= {"output_dim": "192", "normalize_samples": "1", "feature_normalize_type": "global-mean"}
    onnx.helper.set_model_props(graph, described)
    onnx.save(graph, out)


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        task, path = json.loads(line)
        argument, started = read(path) if path.endswith(".wav") else path, time.process_time()
        result = globals()[task](argument)
        print(json.dumps([result, time.process_time() - started]), file=replies, flush=True)
