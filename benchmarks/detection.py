"""What the speech detector misses and what it lets through.

VOXLLR_BUNDLE chooses the bundle, or VOXLLR_BENCH_DETECTOR an ONNX file of the speech network. VOXLLR_BENCH_SOUNDS
chooses the table of sounds; the one from `benchmarks.collect_sounds` has laughter and coughs.
"""

import csv
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

import voxllr
from benchmarks.common import MANIFEST, WORK, clips, main, row, samples, write_wav
from benchmarks.peers import ask
from voxllr.arrays import Bools, Floats
from voxllr.audio import SAMPLE_RATE, read_audio
from voxllr.maths.spectral import HOP
from voxllr.segmentation.detector import FILTERBANK, NetworkDetector
from voxllr.segmentation.segmenter import Segmenter
from voxllr.segmentation.windows import MIN_SPEECH_SECONDS, speech_seconds
from voxllr_training.augmentation import acoustics, codecs, nonspeech, processing
from voxllr_training.augmentation.chains import Chain
from voxllr_training.augmentation.signals import add_noise, change_tempo
from voxllr_training.augmentation.sounds import Sounds, read_sounds
from voxllr_training.augmentation.speech_examples import align_labels, energy_labels

_ASTERISK = Path("/usr/share/asterisk")
_SOUNDS = Path(os.environ.get("VOXLLR_BENCH_SOUNDS", MANIFEST.parents[1] / "sounds"))
_FAMILIES = (
    codecs.codec,
    acoustics.band,
    acoustics.room,
    acoustics.noise,
    acoustics.music,
    processing.suppression,
    processing.distortion,
    processing.frame_loss,
    processing.vocoder,
)


@cache
def _segmenter() -> Segmenter:
    if network_path := os.environ.get("VOXLLR_BENCH_DETECTOR"):
        return Segmenter(NetworkDetector(graph=Path(network_path).read_bytes()))
    return voxllr.load(os.environ.get("VOXLLR_BUNDLE"), threads=1).bundle.segmenter


def _cases() -> dict[str, list[tuple[Floats, Bools, Bools]]]:
    """Signals by condition, each with its frames of speech and its frames that are surely not."""
    rng = np.random.default_rng(987)
    cases: dict[str, list[tuple[Floats, Bools, Bools]]] = defaultdict(list)
    for clip in clips("commonvoice,librispeech", "test")[::5]:
        signal = np.pad(samples(clip), SAMPLE_RATE)
        if (labels := energy_labels(FILTERBANK.energies(signal[SAMPLE_RATE:-SAMPLE_RATE]), 30)) is not None:
            spoken = np.pad(labels.repeat(2), (100, len(signal) // HOP - 100 - 2 * len(labels)))
            quiet = np.convolve(spoken, np.ones(41), "same") == 0  # a collar of 0.2 s is not scored
            for name, copy in (
                ("clean", signal),
                ("noise at 5 dB", add_noise(signal, rng, 5)),
                ("telephone, 10 dB", codecs.telephone(add_noise(signal, rng, 10))),
            ):
                cases[name].append((np.resize(copy, len(signal)), spoken, quiet))
    sounds = {"hold music": [read_audio(path).samples[0] for path in sorted((_ASTERISK / "moh").glob("*.wav"))]}
    sounds["tones, hum and knocks"] = [
        make(80_000, rng) for make in (nonspeech.tones, nonspeech.hum, nonspeech.knocks) * 20
    ]
    for name, signals in sounds.items():
        cases[name] = [
            (0.5 * x / np.abs(x).max(), np.zeros(len(x) // HOP, bool), np.ones(len(x) // HOP, bool)) for x in signals
        ]
    return cases


def _frame_errors(detect: Callable[[Path, Floats], tuple[Bools, float]]) -> None:
    spent = heard = 0.0
    for name, items in _cases().items():
        counts = np.zeros((2, 2))
        for signal, spoken, quiet in items:
            signal = read_audio(path := write_wav(WORK / "wav/vad.wav", signal)).samples[0]
            found, seconds = detect(path, signal)
            counts += [[(spoken & ~found).sum(), (quiet & found).sum()], [spoken.sum(), quiet.sum()]]
            spent, heard = spent + seconds, heard + len(signal) / SAMPLE_RATE
        row(name, *(f"{share:.1%}" for share in counts[0] / counts[1].clip(1)))
    row("cost", 1000 * spent / heard)


def speech() -> None:
    """the share of speech frames missed and of other frames accepted; ms of processor time a second"""

    def detect(_: Path, signal: Floats) -> tuple[Bools, float]:
        started = time.process_time()
        return _segmenter().detector(signal), time.process_time() - started

    _frame_errors(detect)


def peer() -> None:
    """the same for Silero VAD; ms a second"""

    def detect(path: Path, signal: Floats) -> tuple[Bools, float]:
        (parts, seconds), flags = ask("silero", path), np.zeros(len(signal) // HOP, bool)
        for start, end in parts:
            flags[start // HOP : end // HOP] = True
        return flags, seconds

    _frame_errors(detect)


def _kept(name: str, pairs: Iterable[tuple[Floats, Floats]]) -> None:
    """Label each clean signal by its energy, and look for that speech in its copy."""
    missed = spoken = lost = count = 0
    for clean, heard in pairs:
        energies = FILTERBANK.energies(clean)
        if (labels := energy_labels(energies, 26)) is not None and labels.any():
            labels = align_labels(labels, energies, FILTERBANK.energies(heard))
            found = _segmenter().detector(heard)[:: FILTERBANK.stride][: len(labels)]
            missed, spoken = missed + int((labels & ~found).sum()), spoken + int(labels.sum())
            lost, count = lost + (not found.any()), count + 1
    row(name, f"{missed / max(spoken, 1):.1%}", f"{lost} of {count}")


def _words(signals: Iterable[Floats]) -> Iterator[Floats]:
    """Stretches of 0.3 to 0.7 s between two pauses."""
    step = FILTERBANK.stride * HOP
    for signal in signals:
        if (labels := energy_labels(FILTERBANK.energies(signal), 30)) is not None:
            for start, end in np.flatnonzero(np.diff(labels, prepend=False, append=False)).reshape(-1, 2):
                if 15 <= end - start <= 35:
                    yield np.pad(signal[start * step : end * step], SAMPLE_RATE // 4)


def conditions() -> None:
    """hard speech: the share of its frames missed, and the clips in which none was found"""
    rng, heard = np.random.default_rng(987), read_sounds(_SOUNDS, "test")
    hold = [read_audio(path).samples[0] for path in sorted((_ASTERISK / "moh").glob("*.wav"))]
    heard = Sounds({**heard.recordings, "music": hold}) if hold else heard
    signals = [samples(clip) for clip in clips("commonvoice,librispeech", "test")[::12]]
    for family in _FAMILIES:
        _kept(family.__name__, ((x, Chain({"": family(rng, heard)})(x, rng)) for x in signals))
    _kept("slowed to 55%", ((x, x) for x in (change_tempo(signal, 0.55) for signal in signals)))
    _kept("single words", ((x, x) for x in _words(signals)))
    for corpus, split, step in (("harper-valley", "test", 1), ("speechocean762", "train", 9), ("crema-d", "train", 5)):
        _kept(f"{corpus} {split}", ((x, x) for x in map(samples, clips(corpus, split)[step // 2 :: step])))


def sounds() -> None:
    """the real test sounds taken for speech, by kind and by label; babble may hold voices and is left out"""
    table = _SOUNDS / "manifest.tsv" if _SOUNDS.is_dir() else _SOUNDS
    taken: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for sound in csv.DictReader(table.read_text().splitlines(), delimiter="\t"):
        if sound["split"] == "test" and sound["kind"] in ("event", "ambience", "laughter", "cough", "vocal"):
            parties = _segmenter()(read_audio(table.parent / sound["path"]))
            passed = any(speech_seconds(party.spans) >= MIN_SPEECH_SECONDS for party in parties)
            for key in (("all", ""), (sound["kind"], ""), (sound["kind"], sound["label"])):
                taken[key].append(passed)
    for key, found in sorted(taken.items()):
        row(*key, f"{sum(found)} of {len(found)}", f"{np.mean(found):.1%}")


if __name__ == "__main__":
    main({part.__name__: part for part in (speech, peer, conditions, sounds)}, __doc__)
