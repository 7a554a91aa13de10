"""Signals, files and models that several test modules use."""

import io
from pathlib import Path

import av
import numpy as np
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from voxllr.audio import SAMPLE_RATE, Audio, read_audio
from voxllr.cli.main import app
from voxllr.maths.gmm import Gmm
from voxllr.tasks.speaker.calibration import SideInformation

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "samples"


def run(*arguments, status=0):
    """The `voxllr` command, in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def speech(name="john-1"):
    return read_audio(SAMPLES / f"{name}.ogg").samples[0]


def audio(*channels):
    return Audio(np.stack(channels).astype(np.float32))


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def encode(samples, container="wav", codec="pcm_f32le", rate=SAMPLE_RATE):
    planes = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo"}[len(planes)]
    out = io.BytesIO()
    with av.open(out, "w", format=container) as file:
        stream = file.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(planes), "fltp", layout)
        frame.sample_rate = SAMPLE_RATE
        file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return out.getvalue()


def call(first="john-1", second="ljspeech-1"):
    """Two parties who speak in turn, one on each channel."""
    one, other = speech(first), speech(second)
    return np.stack([np.concatenate([one, 0 * other]), np.concatenate([0 * one, other])])


def side_rows(count, channel=None, **fields):
    """Side information for `count` recordings: zero, but for these fields."""
    scalars = [np.broadcast_to(fields.pop(name, 0.0), count) for name in SideInformation._fields[:-1]]
    assert not fields
    return np.column_stack([*scalars, np.zeros((count, 0)) if channel is None else channel])


def random_gmm(rng, components=4, size=3, spread=2.0):
    shape = components, size
    return Gmm(rng.dirichlet(np.full(components, 10.0)), spread * rng.normal(size=shape), rng.uniform(0.5, 1.5, shape))


def draw(gmm, count, rng, offsets=0.0):
    chosen = rng.choice(len(gmm.weights), count, p=gmm.weights / gmm.weights.sum())
    means = gmm.means + offsets * gmm.deviations
    return (means[chosen] + gmm.deviations[chosen] * rng.normal(size=means[chosen].shape)).astype(np.float32)


def planted_statistics(offsets, rng, frames=20.0):
    """(N, C, 1 + F) statistics of recordings whose means have these (N, C, F) offsets."""
    counts = rng.uniform(0.5, 1.5, (*offsets.shape[:2], 1)) * frames
    sums = counts * offsets + np.sqrt(counts) * rng.normal(size=offsets.shape)
    return np.concatenate([counts, sums], axis=2).astype(np.float32)


def overlap(first, second):
    """The smallest cosine of the principal angles between two column spaces."""
    bases = [np.linalg.qr(np.reshape(matrix, (-1, matrix.shape[-1])).astype(float))[0] for matrix in (first, second)]
    return np.linalg.svd(bases[0].T @ bases[1], compute_uv=False).min()


def rises(history, slack=1e-5):
    return len(history) > 1 and (np.diff(history) > -slack).all() and history[-1] > history[0]


def page_text(html):
    """What a reader sees of a report, which must neither load nor run anything."""
    page = BeautifulSoup(html, "html.parser")
    assert not page.select("script, link, [src]")
    return " ".join(page.body.get_text(" ").split())
