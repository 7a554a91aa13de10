"""Embeddings and one system's scores, from the command line and from Python."""

import json
import shutil
import struct

import numpy as np
import pytest

from error_codes import raises_code
from helpers import SAMPLES, call, encode, run, silence, speech
from voxllr.audio import read_audio
from voxllr.batch.sources import collect_audio_by_id

pytestmark = pytest.mark.usefixtures("loaded")


@pytest.fixture(scope="module")
def voiceprints(recognizer):
    return {name: recognizer.voiceprint(SAMPLES / f"{name}.ogg") for name in ("john-1", "john-2")}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "audio").mkdir()
    for name in ("john-1", "john-2"):
        shutil.copy(SAMPLES / f"{name}.ogg", folder)
    (folder / "quiet.wav").write_bytes(encode(silence(2)))
    return folder


@pytest.mark.parametrize("system", ["network", "ivector", "jfa"])
def test_an_embedding_is_what_its_system_scores(system, recognizer, voiceprints):
    [stage] = recognizer.speakers.backend.systems[system].inputs
    expected = voiceprints["john-1"].recordings[0][stage].ravel()
    assert np.array_equal(recognizer.embed(SAMPLES / "john-1.ogg", system=system), expected)
    assert np.array_equal(recognizer.embed(voiceprints["john-1"], system=system), expected)


def test_embed_writes_all_or_nothing_unless_partial(folder, tmp_path, recognizer, voiceprints):
    failed = run("embed", folder, "--out", out := tmp_path / "x.ark", status=1)
    assert "quiet.wav" in failed.stderr
    assert not out.exists()
    run("embed", folder, "--out", out, "--partial")
    assert out.read_bytes() == b"".join(
        name.encode() + b" \x00BFV " + struct.pack("<bi160f", 4, 160, *recognizer.embed(made))
        for name, made in voiceprints.items()
    )


def test_embed_refuses_what_it_cannot_write(folder, tmp_path):
    (folder / "quiet.wav").rename(folder / "a b.wav")
    for flags, code in (
        (["x.ark"], "unsafe_output_id"),
        (["x.npy"], "invalid_output_suffix"),
    ):
        with raises_code(code):
            run("embed", folder, "--out", tmp_path / flags[0], *flags[1:])
    with raises_code("unknown_system"):
        run("embed", folder, "--out", tmp_path / "x.npz", "--system", "ecapa")


def test_ids_are_paths_below_the_shared_folder(tmp_path):
    assert list(collect_audio_by_id([tmp_path / "b/1.wav", tmp_path / "a/1.wav"])) == ["a/1", "b/1"]
    with raises_code("duplicate_id", id="1"):
        collect_audio_by_id([tmp_path / "1.wav", tmp_path / "1.flac"])


def test_a_systems_scores_are_raw_and_missing_without_speech(folder, tmp_path, recognizer, voiceprints):
    (trials := tmp_path / "trials").write_text("john-1 john-2\njohn-1 quiet\n")
    arguments = "score", trials, "--audio", folder, "--system", "ivector"
    scorer, (first, second) = recognizer.speakers.backend.systems["ivector"], voiceprints.values()
    expected = pytest.approx(scorer.score(scorer.enrol([first.recordings]), scorer.prepare(second.recordings)).item())
    reply = json.loads(run(*arguments, "--format", "json").stdout)
    assert reply["system"] == "ivector" and [trial["raw_score"] for trial in reply["trials"]] == [expected, None]
    with raises_code("no_raw_score", enroll="john-1", test="quiet", status="insufficient_speech"):
        run(*arguments)
    header, row = run(*arguments, "--format", "nist", "--partial").stdout.splitlines()
    assert header.endswith("\tscore") and float(row.split()[2]) == expected
    [[score, itself]] = recognizer.score_matrix([first], [second, first], system="ivector")
    assert score == expected and np.isnan(itself)


def test_embed_takes_the_party_that_is_scored(tmp_path, recognizer):
    (talk := tmp_path / "talk.wav").write_bytes(encode(np.r_[speech("john-2"), speech("ljspeech-2")]))
    expected, out = recognizer.voiceprint(read_audio(talk, party=2)), tmp_path / "x.npz"
    for flags in (["--party", 2], ["--party", 2, "--force"], ["--ignore", SAMPLES / "john-1.ogg"]):
        run("embed", talk, "--out", out, *flags)
        assert np.array_equal(np.load(out)["embeddings"][0], recognizer.embed(expected))
    assert "`party`" in run("embed", talk, "--out", out, status=1).stderr
    run("embed", talk, "--out", out, "--force")
    assert np.load(out)["speech_seconds"][0] > 1.5 * expected.speech_seconds


def test_embed_passes_on_a_files_warnings(tmp_path):
    (raw := tmp_path / "john.sln").write_bytes((speech()[::2] * 32767).astype("<i2").tobytes())
    assert "at 8000 Hz" in run("embed", raw, "--encoding", "pcm_s16le", "--out", tmp_path / "x.npz").stderr


def test_rttm_names_one_recording_and_its_channel(tmp_path):
    (stereo := tmp_path / "john-1.wav").write_bytes(encode(call()))
    assert run("diarize", stereo, "--channel", "B", "--format", "rttm").stdout.startswith("SPEAKER john-1 2 ")
    with raises_code("duplicate_id", id="john-1"):
        run("diarize", stereo, SAMPLES / "john-1.ogg", "--format", "rttm")
    with raises_code("party_not_allowed"):
        run("diarize", stereo, "--party", 2)
    [failure] = json.loads(run("language", stereo, "--party", 3, "--json", status=1).stdout)["results"]
    assert failure["code"] == "party_not_found"
    assert failure["parameters"]["file_name"] == str(stereo)
