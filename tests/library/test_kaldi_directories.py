"""`score`, `embed` and `eval` name the same audio by a Kaldi data directory's utterance ids."""

import numpy as np
import pytest

from embedding_data import write_text
from error_codes import raises_code
from helpers import SAMPLES, call, encode, run
from voxllr.audio import read_audio
from voxllr.formats.embeddings import read_embeddings
from voxllr_training.corpora.datasets import read_dataset
from voxllr_training.tasks.speaker.keys import read_design

pytestmark = pytest.mark.usefixtures("loaded")


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "call.wav").write_bytes(encode(call("ljspeech-1", "john-2")))
    (directory := tmp_path / "data").mkdir()
    write_text(directory / "wav.scp", f"one {SAMPLES / 'john-1.ogg'}\ntwo sph2pipe -f wav -p -c 2 call.wav |\n")
    write_text(directory / "segments", "known one 0.5 4\nquestioned two 0 -1\n")
    return directory


def test_score_and_embed_read_segment_and_channel(directory, tmp_path, recognizer):
    known = recognizer.voiceprint(read_audio(SAMPLES / "john-1.ogg", start=0.5, end=4))
    questioned = recognizer.voiceprint(read_audio(tmp_path / "call.wav", channel=2))
    row = run("score", write_text(tmp_path / "trials", "known questioned\n"), "--audio", directory).stdout.split()
    assert float(row[2]) == pytest.approx(recognizer.score_matrix([known], [questioned]).item(), abs=1e-3)
    run("embed", directory, "--out", tmp_path / "x.scp")
    table = read_embeddings(tmp_path / "x.scp")
    assert table.ids == ["known", "questioned"]
    assert np.array_equal(table.vectors, [recognizer.embed(known), recognizer.embed(questioned)])


def test_key_of_eval_names_utterances(directory, tmp_path):
    write_text(directory / "segments", "a one 0 2\nb two 0 -1\nc one 2 4\n")
    write_text(directory / "utt2spk", "a john\nb john\nc other\n")
    design = read_design(read_dataset(directory), write_text(tmp_path / "key", "a b target\nc b nontarget\n"))
    assert {clip.id: clip.end for clip in design.clips} == {"a": 2, "b": None, "c": 4}


def test_flag_or_side_that_contradicts_directory_is_rejected(directory, tmp_path):
    trials = write_text(tmp_path / "trials", "known questioned:A\n")
    with raises_code("conflicting_channel", id="questioned"):
        run("score", trials, "--audio", directory)
    with raises_code("inapplicable_flag", flag="--start"):
        run("score", trials, "--audio", directory, "--start", 1)


def test_wav_scp_command_is_rejected_and_not_run(tmp_path):
    write_text(tmp_path / "wav.scp", f"a touch {tmp_path / 'marker'} |\n")
    with raises_code("unsupported_kaldi_command", line=1):
        run("embed", tmp_path, "--out", tmp_path / "x.npz")
    with raises_code("unsupported_kaldi_command", line=1):
        run("score", write_text(tmp_path / "trials", "a a\n"), "--audio", tmp_path)
    assert not (tmp_path / "marker").exists()
