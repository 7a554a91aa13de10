import json
import re
import subprocess
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from error_codes import raises_code
from helpers import encode, run, speech
from voxllr_training.corpora.rttm import Turn, read_rttm
from voxllr_training.tasks.speaker.der import diarization_errors

MD_EVAL = Path("/usr/lib/sctk/bin/md-eval.pl")  # from Debian's sctk
needs_md_eval = pytest.mark.skipif(not MD_EVAL.exists(), reason="sctk is not installed")
SUBTYPES = {"NON-LEX": "laugh", "LEXEME": "lex", "SEGMENT": "eval"}

# The reference, the hypothesis, the collar, and the seconds of speech, misses, false alarms and confusion.
CASES = {
    "false alarms count only within the reference's extent": (
        [Turn(2, 4, "a"), Turn(6, 8, "a")], [Turn(0, 10, "x")], 0, (4, 0, 2, 0),
    ),
    "SEGMENT widens the extent": (
        [Turn(2, 4, "a"), Turn(1, 9, "", 1, "SEGMENT")], [Turn(0, 10, "x")], 0, (2, 0, 6, 0),
    ),
    "NOSCORE is left out of the mapping and the errors": (
        [Turn(0, 10, "a"), Turn(1, 7, "", 1, "NOSCORE")], [Turn(0, 7, "x"), Turn(7, 10, "y")], 0, (4, 0, 0, 1),
    ),
    "NON-LEX is extended as far as a word": (
        [Turn(0, 10, "a"), Turn(3, 3.75, "a", 1, "LEXEME"), Turn(4, 5, "a", 1, "NON-LEX")],
        [Turn(0, 1, "x")], 0, (8.25, 7.25, 0, 0),
    ),
    "channels are scored separately": (
        [Turn(0, 4, "a", 1), Turn(4, 8, "b", 2)], [Turn(0, 4, "x", 2), Turn(4, 8, "y", 1)], 0, (8, 8, 0, 0),
    ),
    "speakers are mapped before collars are left out": (
        [Turn(0, 1, "a"), Turn(1, 2, "a"), Turn(2, 3, "a"), Turn(3, 5, "b")], [Turn(0, 5, "x")], 0.5, (1, 0, 0, 1),
    ),
    "a turn of no duration has a collar": (
        [Turn(0, 10, "a"), Turn(5, 5, "b")], [Turn(0, 10, "x")], 0.25, (9, 0, 0, 0),
    ),
}  # fmt: skip


def write_rttm(path, rows):
    lines = (
        f"{row.row_type} call {row.channel} {row.start:.4f} {row.end - row.start:.4f} "
        f"{'word' if row.row_type == 'LEXEME' else '<NA>'} {SUBTYPES.get(row.row_type, '<NA>')} "
        f"{row.speaker or '<NA>'} <NA> <NA>\n"
        for row in rows
    )
    path.write_text("".join(lines))
    return path


def compute_errors(reference_path, hypothesis_path, collar):
    return astuple(diarization_errors(read_rttm(reference_path)["call"], read_rttm(hypothesis_path)["call"], collar))


def run_md_eval(reference_path, hypothesis_path, collar):
    command = ["perl", MD_EVAL, "-r", reference_path, "-s", hypothesis_path, "-c", str(collar)]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    labels = "SCORED SPEAKER TIME", "MISSED SPEAKER TIME", "FALARM SPEAKER TIME", "SPEAKER ERROR TIME"
    return [float(re.search(rf"{label} = *([0-9.]+)", report)[1]) for label in labels]


@pytest.mark.parametrize("scorer", [compute_errors, pytest.param(run_md_eval, marks=needs_md_eval)])
@pytest.mark.parametrize("case", CASES)
def test_der_has_the_expected_parts(case, scorer, tmp_path):
    reference, hypothesis, collar, expected = CASES[case]
    paths = write_rttm(tmp_path / "reference", reference), write_rttm(tmp_path / "hypothesis", hypothesis)
    assert scorer(*paths, collar) == pytest.approx(expected)


def generate_rows(rng, speaker, channel, row_type="SPEAKER", max_seconds=60):
    """Return four rows that do not overlap."""
    intervals = np.sort(rng.uniform(0, 60, 8)).reshape(4, 2).tolist()
    return [Turn(start, min(end, start + max_seconds), speaker, channel, row_type) for start, end in intervals]


@needs_md_eval
@pytest.mark.parametrize("seed", range(24))
def test_der_of_random_turns_is_that_of_md_eval(seed, tmp_path):
    rng = np.random.default_rng(seed)
    reference = []
    hypothesis = []
    for channel in range(1, rng.integers(2, 4)):
        for index in range(rng.integers(1, 5)):
            reference += generate_rows(rng, f"speaker{index}", channel)
        for index in range(rng.integers(1, 5)):
            hypothesis += generate_rows(rng, f"party{index}", channel)
        for row_type in rng.choice(["NOSCORE", "NON-LEX", "LEXEME", "SEGMENT"], rng.integers(0, 5), replace=False):
            reference += generate_rows(rng, "speaker0", channel, row_type, max_seconds=3)
        reference.append(Turn(61, 62, "speaker0", channel))  # md-eval ends an excluded interval only before a turn
    paths = write_rttm(tmp_path / "reference", reference), write_rttm(tmp_path / "hypothesis", hypothesis)
    collar = 0.25 * (seed % 2)
    assert compute_errors(*paths, collar) == pytest.approx(run_md_eval(*paths, collar), abs=0.006)  # it prints 0.01 s


def test_a_reference_on_channel_zero_is_compared_with_every_channel():
    reference = [Turn(0, 4, "a", 0), Turn(4, 8, "b", 0)]
    hypothesis = [Turn(0, 4, "x", 1), Turn(4, 7, "y", 2)]
    assert astuple(diarization_errors(reference, hypothesis)) == (8, 1, 0, 0)


def test_an_empty_hypothesis_misses_all_speech():
    assert astuple(diarization_errors([Turn(1, 4, "a")], [])) == (3, 3, 0, 0)


def test_eval_scores_each_channel_of_a_call_and_warns_of_an_unscored_one(loaded, tmp_path):
    silence = np.zeros(80_000, np.float32)
    left = np.concatenate([speech("john-2")[:80_000], silence])
    right = np.concatenate([silence, speech("ljspeech-2")[:80_000]])
    (tmp_path / "call.wav").write_bytes(encode(np.stack([left, right])))

    def evaluate(reference):
        rttm = write_rttm(tmp_path / "call.rttm", reference)
        return json.loads(run("eval", "--data", tmp_path, "--rttm", rttm, "--json").stdout)["diarization"]

    matching = evaluate([Turn(0, 5, "john", 1), Turn(5, 10, "linda", 2)])
    assert matching["der"] < 0.2
    assert matching["warning_codes"] == []
    assert evaluate([Turn(0, 5, "john", 2), Turn(5, 10, "linda", 1)])["missed"] > 0.9
    assert evaluate([Turn(0, 5, "john", 1)])["warning_codes"] == ["rttm_channel_mismatch"]


def test_eval_measures_a_folder_against_its_turns(loaded, tmp_path):
    names = "john-2", "ljspeech-2", "john-1", "ljspeech-1"
    (tmp_path / "a call.wav").write_bytes(encode(np.concatenate([speech(name)[:80_000] for name in names])))
    rows = [f"SPEAKER a_call 1 {5 * at} 5 <NA> <NA> {name[:-2]} <NA> <NA>" for at, name in enumerate(names)]
    (rttm := tmp_path / "reference.rttm").write_text("\r\n".join([";; turns", *rows]), "utf-8-sig")
    found = json.loads(run("eval", "--data", tmp_path, "--rttm", rttm, "--json").stdout)["diarization"]
    assert found["counted_right"] == 1 and found["confusion"] < 0.03 and found["der"] < 0.15
    assert "1 of 1 counted right" in run("eval", "--data", tmp_path, "--rttm", rttm, "--collar", 0.25).stdout


@pytest.mark.parametrize(
    "row",
    [
        "SPEAKER call 1 0.5 2 <NA> <NA> Speaker 1 <NA> <NA>",
        "SPEAKER\tcall\t1\t0,5\t2\t\t\tSpeaker 1\t\t",
        '"SPEAKER"\t"call"\t"1"\t"0.5"\t"2"\t"<NA>"\t"<NA>"\t"Speaker 1"\t"<NA>"\t"<NA>"',
    ],
)
def test_a_speakers_name_is_read_whole(row, tmp_path):
    (tmp_path / "call.rttm").write_text(row)
    assert read_rttm(tmp_path / "call.rttm") == {"call": [Turn(0.5, 2.5, "Speaker 1")]}


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("SPEAKER my call 1 0.5 2 <NA> <NA> john <NA> <NA>", "invalid_rttm_row"),
        ("SPEAKER call 1 0.5 2 <NA> <NA> <NA> <NA> <NA>", "missing_id"),
        ("SPEAKER call 1 0 soon <NA> <NA> john", "invalid_rttm_time"),
        ("NOSCORE call 1 0 <NA> <NA> <NA> <NA> <NA>", "invalid_rttm_time"),
        ("SPEAKER call left 0 1 <NA> <NA> john", "invalid_channel"),
        ("SPEAKER call 0 0 1 <NA> <NA> john", "mixed_rttm_channels"),
    ],
)
def test_a_row_that_would_be_misread_is_refused(row, code, tmp_path):
    (tmp_path / "call.rttm").write_text(f"SPEAKER call 1 5 1 <NA> <NA> john\n{row}")
    with raises_code(code, line=2):
        read_rttm(tmp_path / "call.rttm")


def test_references_may_lie_beside_their_recordings(loaded, tmp_path):
    for name in ("call", "other"):
        (tmp_path / f"{name}.wav").write_bytes(encode(speech()[:48_000]))
    (tmp_path / "call.rttm").write_text("SPEAKER call 1 0 3 <NA> <NA> john <NA> <NA>")
    text = run("eval", "--data", tmp_path, "--rttm", tmp_path).stdout
    assert "1 of 1 counted right" in text and "no turns for 1 of the files, such as other.wav" in text
    with raises_code("inapplicable_flag", flag="--partial"):
        run("eval", "--data", tmp_path, "--rttm", tmp_path, "--partial")
