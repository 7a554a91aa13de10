"""`segments` and the details of a case on the command line, in lists and in manifests."""

import json

import numpy as np
import pytest

from error_codes import raises_code
from helpers import SAMPLES, page_text, run
from voxllr.audio import read_audio
from voxllr.formats.trials import read_trials
from voxllr_training.corpora.datasets import read_dataset

pytestmark = pytest.mark.usefixtures("loaded")
KNOWN, QUESTIONED = SAMPLES / "john-1.ogg", SAMPLES / "john-2.ogg"


@pytest.fixture
def label_path(tmp_path):
    (path := tmp_path / "labels.txt").write_text("0.5\t2\tsuspect\n2\t3\tofficer\n3\t5\tsuspect\n")
    return path


def test_report_in_a_directory_is_named_after_the_case_and_not_overwritten(label_path, tmp_path):
    arguments = ["verify", KNOWN, QUESTIONED, "--report", tmp_path, "--case-number", "2027/14"]
    arguments += ["--enroll-segments", "0-3", "--test-segments", label_path, "--test-segment-label", "suspect"]
    run(*arguments, "--enroll-exhibit", "K1")
    text = page_text((tmp_path / "case-2027-14.html").read_text())
    assert "Exhibit K1" in text
    assert "Marked segments 0.000 to 3.000 s." in text
    assert "Marked segments 0.500 to 2.000 s, 3.000 to 5.000 s." in text
    with raises_code("report_exists"):
        run(*arguments)


def test_segments_columns_score_as_verify_does(recognizer, tmp_path):
    (tmp_path / "models.csv").write_text("model,file,segments\njohn,john-1.ogg,0-1;2-4\n")
    (tmp_path / "trials.csv").write_text('enroll,test,segments\njohn,john-2.ogg,"3-5,0.5-2"\njohn,john-2.ogg\n')
    flags = "--audio", SAMPLES, "--enrollments", tmp_path / "models.csv", "--out", tmp_path / "scores.json"
    run("score", tmp_path / "trials.csv", *flags, "--format", "json")
    marked, unmarked = json.loads((tmp_path / "scores.json").read_text())["trials"]
    expected = recognizer.verify(read_audio(KNOWN, segments="0-1,2-4"), read_audio(QUESTIONED, segments="0.5-2,3-5"))
    assert marked["segments"] == "0.5-2,3-5"
    assert marked["llr"] == pytest.approx(expected.llr, abs=1e-3)
    assert unmarked["llr"] != marked["llr"]


def test_list_cell_is_never_a_path(label_path):
    with raises_code("invalid_segments", line=2):
        read_trials(f"enroll,test,segments\na,b,{label_path}\n".encode(), "trials")


def test_enroll_segments_column_is_not_ignored():
    with raises_code("unsupported_column", column="enroll_segments"):
        read_trials(b"enroll,test,enroll_segments\na,b,0-4\n", "trials")


def test_manifest_takes_ranges_and_label_files(label_path, tmp_path):
    rows = ["path,speaker,segments,segment_label", f"{QUESTIONED},a,labels.txt,suspect", f"{QUESTIONED},b,2-3"]
    (tmp_path / "data.csv").write_text("\n".join(rows))
    first, second = read_dataset(tmp_path / "data.csv")
    np.testing.assert_array_equal(first.read().samples, read_audio(QUESTIONED, segments="0.5-2,3-5").samples)
    assert second.segments == "2-3"
