import csv
import io
import os
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from error_codes import raises_code
from helpers import encode, speech
from voxllr.audio import Audio, read_audio
from voxllr.audio.files import AudioFile
from voxllr.errors import InputError, LimitError
from voxllr.excerpt import Excerpt

TONE = (0.5 * np.sin(np.arange(32000) * 2 * np.pi * 440 / 16000)).astype(np.float32)


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [("wav", "pcm_s24le", 44100), ("wav", "pcm_mulaw", 8000), ("flac", "flac", 16000), ("mp3", "libmp3lame", 22050),
     ("webm", "libopus", 48000), ("mp4", "aac", 32000), ("aiff", "pcm_s16be", 11025)],
)  # fmt: skip
def test_containers_decode_by_content_whatever_their_name(container, codec, rate, tmp_path):
    (path := tmp_path / "clip.wav").write_bytes(encode(TONE, container, codec, rate))
    samples = read_audio(path).samples[0]
    assert len(samples) == pytest.approx(32000, rel=0.04)
    assert np.abs(np.fft.rfft(samples[8000:24000])).argmax() == 440


@pytest.mark.parametrize("length", [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\0\0\0\x7f", b"\0\x10\0\0"])
def test_a_wrong_length_in_the_header_loses_nothing(length):
    wav = encode(TONE, codec="pcm_s16le")
    at = wav.index(b"data") + 4
    assert read_audio(wav[:4] + length + wav[8:at] + length + wav[at + 4 :]).seconds == 2


def test_channel_and_excerpt():
    stereo = encode(np.stack([TONE, -TONE]))
    np.testing.assert_array_equal(read_audio(stereo, channel="b", start=0.5, end=1).samples[0], -TONE[8000:16000])
    for options, code in (
        ({"channel": 3}, "channel_not_found"),
        ({"start": 5}, "empty_time_range"),
        ({"start": 1, "end": 1}, "invalid_time_range"),
    ):
        with raises_code(code):
            read_audio(stereo, **options)
    with raises_code("audio_too_long", limit=1):
        read_audio(stereo, max_seconds=1)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "empty_file"),
        (b"just some text\n" * 99, "unknown_container"),
        (encode(TONE * np.nan), "non_finite_samples"),
        (encode(TONE)[:60], "unknown_container"),
    ],
    ids=["empty", "text", "nan", "header"],
)
def test_unusable_files_name_the_cause(content, code):
    with raises_code(code):
        read_audio(content)


def test_a_playlist_cannot_open_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.wav").write_bytes(encode(TONE))
    for playlist in (
        "ffconcat version 1.0\nfile a.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.wav\n#EXT-X-ENDLIST\n",
    ):
        with raises_code("unknown_container"):
            read_audio(playlist.encode())


@given(
    st.integers(0, 9999), st.sampled_from([("wav", "pcm_s16le"), ("flac", "flac"), ("ogg", "libopus"), ("mp4", "aac")])
)
def test_a_damaged_file_decodes_or_is_refused(seed, kind):
    rng, content = np.random.default_rng(seed), np.frombuffer(encode(TONE, *kind), np.uint8).copy()
    content[rng.integers(120, size=2)] = rng.integers(256, size=2)
    with suppress(InputError):
        assert np.isfinite(
            read_audio(content[: rng.integers(20, len(content))].tobytes(), max_seconds=60).samples
        ).all()


def test_every_shared_format_is_read_or_refused_with_a_remedy(formats):
    with (formats / "manifest.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    original = read_audio(formats / "flac_16k.flac", end=10).samples[0]
    for row in rows:
        if "rifx" in row["file"]:
            with raises_code("unsupported_big_endian_wav"):
                read_audio(formats / row["file"])
            continue
        audio = read_audio((formats / row["file"]).read_bytes())
        if stated := [part for part in row["what"].split("; ") if part.endswith(" s") and part[0].isdigit()]:
            assert audio.seconds == pytest.approx(float(stated[0][:-2]), abs=0.1), row["file"]
        if row["file"].startswith("derived"):
            assert np.corrcoef(audio.samples[0, :150_000], original[:150_000])[0, 1] > 0.8, row["file"]


def test_samples_at_any_rate_can_be_wrapped():
    wrapped = Audio.from_samples(TONE[::2], 8000)
    np.testing.assert_allclose(wrapped.samples[0, 500:-500], TONE[500:-500], atol=1e-3)


def test_channels_may_come_first_or_last():
    planes = np.stack([TONE, TONE / 2])
    for samples in (planes, planes.T):
        np.testing.assert_array_equal(Audio.from_samples(samples, 16000).samples, planes)
    with raises_code("unsupported_layout", sample_rate=16):
        Audio.from_samples(TONE, 16)


def test_a_file_is_read_whole_from_any_position_or_from_a_pipe():
    file = io.BytesIO(content := encode(TONE[:1000]))
    file.seek(0, io.SEEK_END)
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        for source in (file, pipe):
            np.testing.assert_array_equal(read_audio(source).samples[0], TONE[:1000])


@pytest.mark.parametrize("source", [TONE, (TONE, 16000), None, io.StringIO("RIFF")])
def test_what_is_not_a_file_is_refused_with_the_remedy(source):
    with raises_code("invalid_audio_source"):
        read_audio(source)


def test_speech_survives_a_round_trip():
    np.testing.assert_array_equal(read_audio(encode(speech())).samples[0], speech())


def tone(seconds, hertz, channels=1):
    return np.tile(0.5 * np.sin(np.arange(16000 * seconds) * 2 * np.pi * hertz / 16000), (channels, 1))


def pitch(audio, second):
    return np.abs(np.fft.rfft(audio.samples[0, round(16000 * second) :][:8000], 16000)).argmax()


def muxed(container, tracks, codec="libopus", default=None, options=None):
    """Each track is a list of (start in seconds, samples)."""
    out = io.BytesIO()
    with av.open(out, "w", format=container, options=options or {}) as file:
        streams = [file.add_stream(codec, 16000, layout="mono") for _ in tracks]
        for number, stream in enumerate(streams, 1):
            stream.disposition = av.stream.Disposition(int(number == default))
        for stream, stretches in zip(streams, tracks, strict=True):
            for start, samples in stretches:
                frame = av.AudioFrame.from_ndarray((32767 * samples).astype(np.int16), "s16", "mono")
                frame.sample_rate, frame.pts, frame.time_base = 16000, 16000 * start, Fraction(1, 16000)
                file.mux(stream.encode(frame))
            file.mux(stream.encode(None))
    return out.getvalue()


@pytest.mark.parametrize(
    ("container", "codec"),
    [("ogg", "libopus"), ("mp4", "aac"), ("wav", "pcm_s16le"), ("webm", "libopus"), ("mp3", "libmp3lame")],
)
def test_joined_files_are_read_to_the_end_though_rate_and_channels_change(container, codec):
    found = read_audio(encode(tone(1, 440), container, codec) + encode(tone(2, 660, 2), container, codec, 48000))
    assert found.seconds == pytest.approx(3, abs=0.25) and (pitch(found, 0.2), pitch(found, 2.4)) == (440, 660)


def test_joined_fragmented_mp4():
    options = {"movflags": "frag_keyframe+empty_moov"}
    found = read_audio(b"".join(muxed("mp4", [[(0, tone(2, hz))]], "aac", options=options) for hz in (440, 660)))
    assert (pitch(found, 1), pitch(found, 3.4)) == (440, 660)


def test_what_cannot_be_decoded_is_named():
    wav = encode(TONE)
    found = read_audio(wav + wav[:12] + bytes(99))
    assert found.seconds == 2
    assert (found.warnings[0].code, found.warnings[0].parameters) == ("damaged_part", {"part": 2})
    assert not read_audio(wav).warnings
    flac = encode(speech(), "flac", "flac")
    found = read_audio(flac[:50_000] + bytes(3000) + flac[53_000:])
    assert found.seconds == pytest.approx(len(speech()) / 16000, abs=0.1)
    assert found.warnings[0].code in ("damaged_packets", "timestamp_gaps")


@pytest.mark.parametrize("share", [0.6, 0.95])
def test_samples_after_the_counted_data_are_read_but_tags_are_not(share):
    wav = encode(TONE, codec="pcm_s16le")
    at, size = wav.index(b"data") + 4, int(32000 * share) * 2
    short = b"RIFF" + (at - 4 + size).to_bytes(4, "little") + wav[8:at] + size.to_bytes(4, "little") + wav[at + 4 :]
    for content in (short, wav + b"LIST\x20\0\0\0" + bytes(32), wav + b"TAG" + bytes(125)):
        assert read_audio(content).seconds == 2


def test_the_default_track_is_read_and_the_others_are_named():
    content = muxed("matroska", [[(0, tone(1, 440))], [(0, tone(1, 660))]], default=2)
    default, first = read_audio(content), read_audio(content, track=1)
    assert (pitch(default, 0.2), pitch(first, 0.2), first.warnings) == (660, 440, ())
    assert [(item.code, item.parameters) for item in default.warnings] == [
        ("tracks_not_read", {"track": 2, "track_count": 2})
    ]
    with raises_code("track_not_found", track=3, track_count=2):
        read_audio(content, track=3)


def test_a_gap_in_the_timestamps_is_kept_within_the_limit():
    content = muxed("matroska", [[(0, tone(1, 440)), (11, tone(1, 660))]], "pcm_s16le")
    assert read_audio(content).seconds == pytest.approx(12, abs=0.01) and pitch(read_audio(content, start=11), 0) == 660
    with pytest.raises(LimitError):
        read_audio(content, max_seconds=5)


@pytest.mark.parametrize(
    ("encoding", "codec", "rate"),
    [
        ("mulaw", "pcm_mulaw", 8000),
        ("alaw", "pcm_alaw", 8000),
        ("pcm_s16le", "pcm_s16le", 22050),
        ("g722", "g722", 16000),
    ],
)
def test_audio_without_a_header(encoding, codec, rate):
    content = encode(TONE, encoding.removeprefix("pcm_"), codec, rate)
    found = read_audio(content, encoding=encoding, sample_rate=rate)
    assert (found.seconds, pitch(found, 1)) == (pytest.approx(2, abs=0.01), 440)
    assert pitch(read_audio(encode(TONE), encoding=encoding), 1) == 440  # a header wins
    with raises_code("unknown_container"):
        read_audio(content)


def test_m2ts_without_a_named_codec_wins_over_encoding():
    content = muxed("mpegts", [[(0, tone(4, 440))]], "mp2", options={"mpegts_m2ts_mode": "1"})
    assert pitch(read_audio(content, encoding="mulaw"), 1) == 440


def test_an_mpeg_program_stream():
    assert pitch(read_audio(encode(TONE, "mpeg", "mp2", 32000)), 1) == 440


@pytest.mark.parametrize(
    ("name", "options", "seconds"),
    [("rates_vorbis.ogg", {}, 11), ("mono_stereo.opus", {}, 11), ("joined.m4a", {}, 11), ("riff_60pct.wav", {}, 8),
     ("dtx.webm", {}, 21), ("raw.gsm", {"encoding": "gsm"}, 8), ("raw.ulaw", {"encoding": "mulaw"}, 8)],
)  # fmt: skip
def test_files_that_once_lost_audio(faults, name, options, seconds):
    assert read_audio(faults / name, **options).seconds == pytest.approx(seconds, abs=0.25)


def test_a_named_file_keeps_the_code_and_parameters_of_its_error():
    file = AudioFile("call.wav", lambda: io.BytesIO(encode(TONE)), Excerpt(channel="2"))
    with raises_code("channel_not_found", channel=2, channel_count=1, file_name="call.wav"):
        file.read()
