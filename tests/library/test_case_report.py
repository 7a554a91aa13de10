"""The report of `voxllr verify --report`."""

import hashlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

from error_codes import raises_code
from helpers import SAMPLES, encode, page_text, run, silence, speech
from voxllr.audio.files import AudioFile
from voxllr.reports.case import Case

pytestmark = pytest.mark.usefixtures("loaded")
JOHN, AGAIN, CORI = (SAMPLES / f"{name}.ogg" for name in ("john-1", "john-2", "cori-1"))
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "sklearn", "langcodes", "pooch", "distributed", "torch"]))
from voxllr.cli.main import main
main()
"""


@pytest.fixture
def report(tmp_path):
    def write(*arguments):
        run("verify", *arguments, "--report", tmp_path / "case.html")
        return page_text((tmp_path / "case.html").read_text())

    return write


def test_the_base_install_writes_the_evidence_and_no_verdict(tmp_path):
    shutil.copy(JOHN, known := tmp_path / "<img src=x>\u202e.ogg")
    flags = "--test-end", "6", "--population", "<b>men</b>", "--report", tmp_path / "case.html"
    command = [sys.executable, "-c", WITHOUT_EXTRAS, "verify", known, AGAIN, *flags]
    llr = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[2])
    text = page_text((tmp_path / "case.html").read_text())
    assert f"likelihood ratio: {llr / np.log(10):+.2f}" in text and "Nothing was validated" in text
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() in text for path in (JOHN, AGAIN))
    assert "<img src=x>\\u202e.ogg" in text and "population <b>men</b>" in text and "Excerpt end 6.0 s" in text
    assert "--test-end 6" in text and not any(
        word in text for word in ("prior", "threshold", "decision", "passed the system's")
    )


def test_a_ratio_at_a_bound_is_flagged(report):
    text = report(JOHN, CORI)
    assert "passed the system's lower bound" in text and "as probable under the different-speakers hypothesis" in text


def test_a_bound_is_reached_when_the_score_before_trust_passes_it(recognizer):
    backend, recordings = recognizer.speakers.backend, recognizer.voiceprint(JOHN).recordings
    calibration, (lowest, highest) = backend.calibration, backend.calibration.bounds
    [trust] = calibration.trusted(*[calibration.clip(backend.sides([recordings]))] * 2)
    llrs = trust * calibration.bound(np.array([lowest - 0.1, lowest + 0.1, highest - 0.1, highest + 0.1]))
    assert [backend.bound_reached(llr, recordings, recordings) for llr in llrs] == ["lower", None, None, "upper"]


def test_what_gave_no_evidence_is_named(report, tmp_path):
    (tmp_path / "quiet.wav").write_bytes(encode(silence(2)))
    text = report(tmp_path / "quiet.wav", JOHN, JOHN)
    assert "No likelihood ratio can be given" in text and "same passage" in text and "adds no evidence" in text


def test_a_passage_that_was_set_aside_is_reported(report, tmp_path):
    for name in ("john-1", "john-2"):
        (tmp_path / f"{name}.wav").write_bytes(encode(np.r_[speech("cori-1")[:48000], silence(1), speech(name)]))
    text = report(tmp_path / "john-1.wav", tmp_path / "john-2.wav")
    assert "which was set aside" in text and "likelihood ratio: +" in text


def test_flags_that_cannot_be_met_are_refused(tmp_path):
    for arguments, code in (
        ((AGAIN, "--validation", "data"), "missing_flag"),
        ((AGAIN, "--party", 1, "--test-party", 2), "conflicting_party"),
        ((AGAIN, "--ignore", "group:agents"), "store_required"),
        ((AGAIN, "--report", tmp_path / "case.pdf"), "invalid_output_suffix"),
        ((tmp_path / "gone.wav", "--report", tmp_path / "case.html"), "file_not_rereadable"),
    ):
        with raises_code(code):
            run("verify", JOHN, *arguments)


@pytest.fixture
def talk(tmp_path):
    """John and LJ in turn, on one channel."""
    john, lj = (np.array_split(speech(name), 2) for name in ("john-2", "ljspeech-2"))
    (path := tmp_path / "talk.wav").write_bytes(encode(np.concatenate([john[0], lj[0], john[1], lj[1]])))
    return path


def test_ignored_voices_are_named_and_left_out_of_the_known_side(report, talk, tmp_path, recognizer):
    (saved := tmp_path / "lj.txt").write_text(recognizer.voiceprint(SAMPLES / "ljspeech-1.ogg").to_text())
    text = report(talk, JOHN, "--ignore", saved, "--ignore", CORI)
    assert all(hashlib.sha256(path.read_bytes()).hexdigest() in text for path in (saved, CORI))
    assert "Only the speech of party 1 was used" in text and "likelihood ratio: +" in text
    assert "set aside" not in text and "adds no evidence" not in text


def test_the_hypotheses_are_about_the_parties_that_were_scored(report, talk):
    text = report(JOHN, talk, "--party", "any")
    assert "One of the speakers in the questioned recording (parties 1, 2)" in text and "mean of the" in text
    assert "Party 2 in the questioned recording is the known speaker" in report(JOHN, talk, "--party", 2)
    assert f"Warning: {talk}: several people speak" in report(JOHN, talk)


def test_a_validation_of_single_voices_does_not_cover_a_conversation(report, talk, tmp_path):
    rows = "john-1.ogg,john,known", "john-2.ogg,john,questioned", "cori-1.ogg,cori,questioned"
    (data := tmp_path / "m.csv").write_text("\n".join(["path,speaker,role", *(f"{SAMPLES}/{row}" for row in rows)]))
    text = report(JOHN, talk, "--party", "any", "--validation", data)
    assert "questioned speech told from other voices; number of questioned parties" in text


def test_a_forced_enrolment_and_lost_audio_are_stated(report, tmp_path):
    (raw := tmp_path / "john.sln").write_bytes((speech("john-2")[::2] * 32767).astype("<i2").tobytes())
    text = report(JOHN, CORI, raw, "--force", "--test-encoding", "pcm_s16le")
    assert "recording 2 sounds like another's" in text and "taken to be at 8000 Hz" in text


def test_a_result_of_other_settings_is_refused(recognizer, talk):
    known, questioned = AudioFile("known", JOHN), AudioFile("talk", talk)
    result = recognizer.verify(known, questioned, ignore=SAMPLES / "ljspeech-1.ogg")
    with raises_code("report_result_mismatch"):
        Case.of(recognizer, [known], questioned, result)
