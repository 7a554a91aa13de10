import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import erf, softmax

from error_codes import raises_code
from helpers import SAMPLES, speech
from voxllr.errors import WeightsError
from voxllr.frontends.networks.whisper import whisper_log_mel
from voxllr.frontends.networks.whisper_graph import quantise


@pytest.fixture(scope="module")
def whisper(recognizer):
    return recognizer.bundle.graph.nodes["whisper"].stage


@pytest.fixture(scope="module")
def reference(whisper):
    """The model as its paper describes it, without any of our short cuts."""
    w = {name.removeprefix("model."): value for name, value in load_file(whisper.weights.path()).items()}

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def norm(x, name):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * w[f"{name}.weight"] + w[
            f"{name}.bias"
        ]

    def gelu(x):
        return x * (1 + erf(x / 2**0.5)) / 2

    def convolve(x, name, stride):
        padded = np.pad(x, ((1, 1), (0, 0)))
        return gelu(
            sum(padded[tap : tap + len(x) : stride] @ w[f"{name}.weight"][:, :, tap].T for tap in range(3))
            + w[f"{name}.bias"]
        )

    def attend(x, name, memory=None):
        normed = norm(x, f"{name}_layer_norm")
        sources = normed, *[normed if memory is None else memory] * 2
        q, k, v = (
            dense(s, f"{name}.{part}_proj").reshape(len(s), -1, 64).swapaxes(0, 1)
            for part, s in zip("qkv", sources, strict=True)
        )
        return x + dense(
            (softmax(q @ k.swapaxes(1, 2) / 8, axis=-1) @ v).swapaxes(0, 1).reshape(x.shape), f"{name}.out_proj"
        )

    def feed(x, layer):
        return x + dense(gelu(dense(norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1")), f"{layer}.fc2")

    def logits(mel):
        x = convolve(convolve(mel.T, "encoder.conv1", 1), "encoder.conv2", 2)
        x = x + w["encoder.embed_positions.weight"][: len(x)]
        for layer in (f"encoder.layers.{index}" for index in range(whisper.layers[0])):
            x = feed(attend(x, f"{layer}.self_attn"), layer)
        y = w["decoder.embed_tokens.weight"][[whisper.start_token]] + w["decoder.embed_positions.weight"][:1]
        for layer in (f"decoder.layers.{index}" for index in range(whisper.layers[1])):
            y = feed(
                attend(attend(y, f"{layer}.self_attn"), f"{layer}.encoder_attn", norm(x, "encoder.layer_norm")), layer
            )
        return w["decoder.embed_tokens.weight"][list(whisper.tokens.values())] @ norm(y, "decoder.layer_norm")[0]

    return logits


@pytest.fixture(scope="module")
def exact(whisper):
    return replace(whisper, quantised=False)


def clip(seconds):
    return np.pad(np.resize(speech(), round(16000 * (seconds - 1))), (0, 16000))


@pytest.mark.parametrize("seconds", [1.51, 4, 11.37])
def test_the_graph_matches_the_whole_model_at_any_length(seconds, whisper, exact, reference):
    mel = whisper_log_mel(clip(seconds), 80)
    expected = reference(mel)
    np.testing.assert_allclose(exact.infer(mel)["logits"], expected, atol=5e-3)
    # Logits spread over about 20; rounding to 7 bits moves them by up to about half a unit.
    assert np.corrcoef(whisper.infer(mel)["logits"], expected)[0, 1] > 0.985


@pytest.mark.parametrize("seconds", [2.5, 9, 30])
def test_parity_with_transformers(seconds, whisper, exact):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        whisper.weights.source, revision=whisper.weights.revision
    )
    samples = clip(seconds)
    theirs = transformers.WhisperFeatureExtractor()(
        samples, sampling_rate=16000, max_length=len(samples)
    ).input_features[0]
    np.testing.assert_allclose(mel := whisper_log_mel(samples, 80), theirs, atol=1e-3)
    model.config.max_source_positions = length = mel.shape[1] // 2
    model.model.encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        model.model.encoder.embed_positions.weight[:length]
    )
    with torch.no_grad():
        logits = model(torch.tensor(theirs[None]), decoder_input_ids=torch.tensor([[whisper.start_token]])).logits[0, 0]
    np.testing.assert_allclose(exact.infer(mel)["logits"], logits[list(whisper.tokens.values())], atol=1e-2)


def test_quantised_products_cannot_saturate_sixteen_bits(rng):
    weights = rng.normal(size=(50, 20))
    levels, scales = quantise(weights)
    assert 2 * 255 * np.abs(levels.astype(int)).max() < 2**15
    assert (np.abs(levels * scales - weights) <= 0.51 * scales).all()


def test_other_weights_are_refused(whisper, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"another model")
    with raises_code("weights_checksum_mismatch", WeightsError, expected_sha256=whisper.weights.sha256):
        whisper.weights.path(tmp_path)


def run(cache, monkeypatch, **variables):
    for name, value in {"VOXLLR_CACHE": cache, "HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": cache / "hub", **variables}.items():
        monkeypatch.setenv(name, str(value))
    command = [sys.executable, "-m", "voxllr", "language", SAMPLES / "john-1.ogg"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_without_network_or_cache_the_error_says_what_to_do(tmp_path, monkeypatch):
    error = run(tmp_path, monkeypatch).communicate()[1]
    assert "voxllr pull" in error and "Traceback" not in error


def test_processes_that_start_together_convert_a_local_folder_once(whisper, tmp_path, monkeypatch):
    shutil.copy(whisper.weights.path(), tmp_path / "model.safetensors")
    replies = [
        process.communicate()
        for process in [run(tmp_path, monkeypatch, VOXLLR_WHISPER_FOLDER=tmp_path) for _ in range(3)]
    ]
    assert len({out for out, _ in replies}) == 1 and ": en " in replies[0][0]
    assert sum("Converting" in error for _, error in replies) == 1
