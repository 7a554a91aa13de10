"""`segments`: marked time ranges, as text or from a label file."""

import pickle

import numpy as np
import pytest
from scipy.signal import lfilter, resample_poly

from error_codes import raises_code
from helpers import SAMPLES, encode, silence, speech
from voxllr.audio import SAMPLE_RATE, read_audio
from voxllr.excerpt import Excerpt
from voxllr.formats.label_files import parse_label_file

RANGES = [(0.5, 1.0), (2.0, 3.5)]
INTERVALS = [(0, 0.5, ""), (0.5, 1, "José"), (1, 2, "Bob"), (2, 3.5, "José")]
AUDACITY = "0.500000\t1.000000\tJosé\n\\\t100\t3000\n1\t2\tBob\n1.5\t1.5\tclick\n2,0\t3,5\tJosé\n"


def build_rttm(intervals=INTERVALS, file_id="call", channel=1):
    return "".join(
        f"SPEAKER {file_id} {channel} {start} {end - start} <NA> <NA> {label} <NA> <NA>\n"
        for start, end, label in intervals
        if label
    )


def build_textgrid(*tiers, is_short=False):
    lines = ["xmin = 0", "xmax = 3.5", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, (name, intervals) in enumerate(tiers, 1):
        lines += [f"item [{tier_number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0", "xmax = 3.5"]
        lines.append(f"intervals: size = {len(intervals)}")
        for number, (start, end, label) in enumerate(intervals, 1):
            lines += [f"intervals [{number}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{label}"']
    if is_short:
        lines = [line.rpartition(" ")[2] for line in lines if not line.endswith(":")]
    return "\n".join(['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *lines])


def resolve_ranges(text, label=None, audio_name="call.wav", encoding="utf-8", **options):
    label_file = parse_label_file(text.encode(encoding), "labels")
    return Excerpt(segments=label_file, segment_label=label, **options).resolve_segments(audio_name)[1]


LABEL_FILES = {
    "audacity": AUDACITY,
    "rttm": build_rttm(),
    "textgrid": build_textgrid(("turns", INTERVALS)),
    "short-textgrid": build_textgrid(("turns", INTERVALS), is_short=True),
}


@pytest.mark.parametrize("text", ["0-4,8-14", " 8 \u2013 14; 0.0-4", "0-3 2-4, 8-14,9-10"])
def test_ranges_are_sorted_and_merged(text):
    assert Excerpt(segments=text).segments == "0-4,8-14"


@pytest.mark.parametrize("text", ["", "4", "0,5-4,5", "1:00-1:30", "-1-4", "0-inf", "labels.txt"])
def test_malformed_ranges_are_rejected(text):
    with raises_code("invalid_segments"):
        Excerpt(segments=text)


def test_reversed_range_is_rejected():
    with raises_code("invalid_time_range", start="4", end="2"):
        Excerpt(segments="4-2")


@pytest.mark.parametrize("layout", LABEL_FILES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_label_selects_its_ranges_in_each_format(layout, encoding):
    assert resolve_ranges(LABEL_FILES[layout].replace("\n", "\r\n"), "José", encoding=encoding) == RANGES


@pytest.mark.parametrize("layout", LABEL_FILES)
def test_several_speakers_require_a_choice(layout):
    with raises_code("ambiguous_segments"):
        resolve_ranges(LABEL_FILES[layout])
    with raises_code("segment_label_not_found"):
        resolve_ranges(LABEL_FILES[layout], "Eve")
    assert resolve_ranges(LABEL_FILES[layout], "*") == [(0.5, 3.5)]


def test_text_in_several_tiers_requires_the_tier():
    text = build_textgrid(("first", INTERVALS), ("second", [(0, 3, ""), (3, 3.5, "José")]))
    with raises_code("ambiguous_segments"):
        resolve_ranges(text, "José")
    assert resolve_ranges(text, "first/José") == RANGES
    assert resolve_ranges(text, "second") == [(3, 3.5)]


def test_tiers_with_one_name_stay_distinct():
    text = build_textgrid(("A", [(0, 1, "x"), (1, 3.5, "")]), ("A", [(0, 3, ""), (3, 3.5, "x")]))
    assert resolve_ranges(text, "A#2") == [(3, 3.5)]


@pytest.mark.parametrize("layout", ["textgrid", "short-textgrid"])
def test_truncated_textgrid_is_rejected(layout):
    with raises_code("invalid_textgrid"):
        resolve_ranges(LABEL_FILES[layout].rpartition("\n")[0], "José")


def test_audacity_row_without_a_time_is_rejected():
    with raises_code("invalid_label_file", line=2):
        resolve_ranges("0\t1\tA\n#REF!\t3\tA\n")


def test_rttm_turns_are_matched_to_the_audio_name():
    text = build_rttm([(0, 1, "A")], "my_call") + build_rttm([(2, 3, "A")], "other")
    assert resolve_ranges(text, audio_name="cases/my call.wav") == [(0, 1)]
    with raises_code("segment_recording_not_found", ids=["my_call", "other"]):
        resolve_ranges(text, audio_name="third.wav")


def test_rttm_channel_is_the_one_read(tmp_path):
    (tmp_path / "call.rttm").write_text(build_rttm([(0, 1, "A")]) + build_rttm([(0, 1, "B")], channel=2))
    (tmp_path / "call.wav").write_bytes(encode(np.stack([silence(1) + 0.25, silence(1) + 0.5])))
    audio = read_audio(tmp_path / "call.wav", segments=tmp_path / "call.rttm", segment_label="B")
    np.testing.assert_array_equal(audio.samples, np.full((1, SAMPLE_RATE), 0.5))
    with raises_code("ambiguous_segment_channel", channels=[1, 2]):
        read_audio(tmp_path / "call.wav", segments=tmp_path / "call.rttm", segment_label="*")


def test_label_file_survives_pickling():
    excerpt = Excerpt(segments=parse_label_file(AUDACITY.encode(), "labels"), segment_label="José")
    assert pickle.loads(pickle.dumps(excerpt)).resolve_segments(None)[1] == RANGES


def test_start_and_end_clip_the_segments():
    assert resolve_ranges(AUDACITY, "José", start=0.75, end=3) == [(0.75, 1), (2, 3)]
    with raises_code("segments_outside_time_range"):
        resolve_ranges(AUDACITY, "José", start=1, end=2)


def test_segment_past_the_audio_is_rejected():
    with raises_code("segment_outside_audio", start=5, seconds=2):
        read_audio(encode(silence(2)), segments="0-1,5-6")


def test_label_without_label_file_is_rejected():
    with raises_code("label_file_required"):
        Excerpt(segments="0-1", segment_label="A")


def test_one_segment_scores_as_start_and_end(recognizer):
    known, path = recognizer.voiceprint(SAMPLES / "john-1.ogg"), SAMPLES / "john-2.ogg"
    expected = recognizer.verify(known, read_audio(path, start=1, end=4))
    assert recognizer.verify(known, read_audio(path, segments=[(1, 4)])) == expected


def test_unmarked_audio_has_no_effect_and_times_are_those_of_the_file(recognizer):
    first, second = np.split(speech("john-2")[: 6 * SAMPLE_RATE], 2)
    quiet, interrupted = (
        read_audio(encode(np.concatenate([filler, first, filler, second])), segments="2-5,7-10")
        for filler in (silence(2), speech("cori-1")[: 2 * SAMPLE_RATE])
    )
    np.testing.assert_array_equal(interrupted.samples, quiet.samples)
    turns = recognizer.diarize(interrupted, parties=1).turns
    assert {turn.start < 6 for turn in turns} == {True, False}
    for turn in turns:
        assert 2 <= turn.start < turn.end <= 5 or 7 <= turn.start < turn.end <= 10


@pytest.mark.parametrize("duration", [0.3, 0.333])
def test_joined_segments_keep_telephone_bandwidth(duration, recognizer):
    muffled = lfilter([0.1], [1, -0.9], speech("john-2"))  # weak high frequencies lower the floor of `bandwidth`
    telephone = encode(resample_poly(resample_poly(muffled, 1, 2), 2, 1))
    ranges = [(start, start + duration) for start in np.arange(0.5, 6, duration + 0.1).tolist()]
    result = recognizer.verify(SAMPLES / "john-1.ogg", read_audio(telephone, segments=ranges))
    assert result.quality.test.bandwidth_hz < 4800


def test_segments_shorter_than_the_fade_are_read():
    audio = read_audio(encode(silence(1) + 0.5), segments="0-0.001,0.2-0.5,0.999-1")
    assert audio.samples[0, round(0.3 * SAMPLE_RATE)] == 0.5
