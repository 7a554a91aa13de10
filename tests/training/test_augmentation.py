from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

from error_codes import raises_code
from helpers import encode, speech
from voxllr_training.augmentation import codecs, processing
from voxllr_training.augmentation.chains import FAMILIES, SURPRISES, Chain
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.augmentation.signals import change_tempo, from_spectra, level, spectra
from voxllr_training.augmentation.sounds import KINDS, Sounds, read_sounds
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.shards import make_recordings


@pytest.mark.parametrize("length", [1, 255, 256, 4001])
def test_spectra_give_back_the_signal(length, rng):
    signal = rng.normal(size=length).astype(np.float32)
    assert from_spectra(spectra(signal, 512), length) == pytest.approx(signal, abs=1e-5)


def test_a_change_of_tempo_keeps_the_pitch():
    faster = change_tempo(np.sin(2 * np.pi * 440 * np.arange(32000) / 16000), 1.25)
    assert len(faster) == 25600
    assert np.fft.rfftfreq(len(faster), 1 / 16000)[np.abs(np.fft.rfft(faster)).argmax()] == pytest.approx(440, abs=2)


def test_the_vocoder_envelope_solves_the_normal_equations():
    power = np.abs(spectra(speech()[8000:12000], 512)[3:6]) ** 2
    for row, found in zip(power, processing._envelopes(power, 12), strict=True):
        lags = np.fft.irfft(row.astype(float))[:13] * np.append(1.0001, np.ones(12))
        filter_ = np.append(1, -np.linalg.solve(scipy.linalg.toeplitz(lags[:12]), lags[1:]))
        assert found == pytest.approx(np.sqrt(filter_ @ lags) / np.abs(np.fft.rfft(filter_, 512)), rel=0.02)


@pytest.mark.parametrize("family", [*FAMILIES, *SURPRISES], ids=lambda family: family.__name__)
def test_every_family_changes_speech_and_survives_short_or_silent_input(family, rng):
    clean = speech()[:24000]
    for sounds in (Sounds(), Sounds({kind: [rng.normal(size=900).astype(np.float32)] for kind in KINDS})):
        for _ in range(3):
            chain = Chain({"only": family(rng, sounds)})
            heard = chain(clean, rng)
            assert heard.dtype == np.float32 and np.abs(heard).max() == pytest.approx(0.7)
            assert len(heard) != len(clean) or level(heard / level(heard) - clean / level(clean)) > 1e-3
            assert all(np.isfinite(chain(odd, rng)).all() for odd in (clean[8000:9600], 0 * clean))


@pytest.mark.parametrize("name", codecs._CODECS)
def test_every_codec_works_at_each_of_its_rates(name):
    clean, (_, rates, kilobits) = speech()[:16000], codecs._CODECS[name]
    for rate in set(rates):
        for bit_rate in {round(1000 * value) for value in kilobits} or [None]:
            heard = codecs.transcode(clean, name, rate, bit_rate)
            spectrum, original = (np.abs(np.fft.rfft(x))[:3000].reshape(30, -1).mean(axis=1) for x in (heard, clean))
            assert len(heard) == len(clean) and np.corrcoef(spectrum, original)[0, 1] > 0.8


def test_a_line_carries_several_speakers_and_sessions_through_one_chain():
    clips = [
        Clip(Path(f"{speaker}/{session}/{take}"), f"s{speaker}", f"{speaker}-{session}", gender="fm"[speaker % 2])
        for speaker in range(14)
        for session in range(2)
        for take in range(3)
    ]
    lines = defaultdict(list)
    for recording in make_recordings(clips, Condition("chain")):
        lines[recording.line].append(recording.clip)
    assert sorted(clip.path for held in lines.values() for clip in held) == sorted(clip.path for clip in clips)
    assert len(lines) == 6
    for held in lines.values():
        assert [len({getattr(clip, key) for clip in held}) for key in ("speaker", "session", "gender")] == [7, 14, 1]
    assert len(list(make_recordings(clips, Condition("chain", most=1)))) == 28

    first, second = list(lines)[:2]
    heard = [
        Condition("chain").apply(speech()[:8000], np.random.default_rng(0), line=n) for n in (first, first, second)
    ]
    assert np.array_equal(heard[0], heard[1]) and not np.array_equal(heard[0], heard[2])


def test_sounds_are_read_by_kind_and_split(tmp_path):
    (tmp_path / "a.wav").write_bytes(encode(speech()[:4000]))
    rows = "My sounds\nPath;Kind;Split;Credit\na.wav;Music;;Ours\na.wav;room;train\na.wav;event;test;Theirs\n"
    (tmp_path / "manifest.tsv").write_text(rows)
    sounds = read_sounds(tmp_path)
    assert {kind: len(held) for kind, held in sounds.recordings.items()} == {"music": 1, "room": 1}
    assert sounds.credits == ("Ours",) and list(read_sounds(tmp_path, "test").recordings) == ["event"]
    (bad := tmp_path / "bad.csv").write_text("path,kind\na.wav,noise\n")
    with raises_code("unknown_sound_kind", line=2):
        read_sounds(bad)


def test_a_mistyped_split_does_not_drop_a_sound(tmp_path):
    (tmp_path / "manifest.tsv").write_text("path\tkind\tsplit\na.wav\tmusic\ttrian\n")
    with raises_code("unknown_split", line=2, value="trian"):
        read_sounds(tmp_path)
