"""`segments` and the details of a case over HTTP."""

import hashlib

import pytest

from helpers import page_text
from serving import sample

LABELS = b"0.5\t3\tsuspect\n3\t4\tofficer\n4\t6\tsuspect\n"


def post_verify(client, *files, **fields):
    return client.post("/v1/verify", files=[sample("john-1", "enroll"), sample("john-2", "test"), *files], data=fields)


def test_ranges_and_label_file_give_one_result(client):
    expected = post_verify(client, test_segments="0.5-3,4-6").json()
    assert expected["test_speech_seconds"] <= 4.5
    assert post_verify(client, ("test_segments", ("a.txt", LABELS)), test_segment_label="suspect").json() == expected
    assert post_verify(client, test_segments=LABELS.decode(), test_segment_label="suspect").json() == expected


def test_path_on_the_server_is_not_opened(client, tmp_path):
    (path := tmp_path / "labels.txt").write_text("0\t3\n")
    assert post_verify(client, test_segments=str(path)).json()["code"] == "invalid_label_file"
    reply = client.post("/v1/diarize", files=[sample("john-1")], params={"segments": str(path)})
    assert reply.json()["code"] == "invalid_segments"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"test_segments": LABELS.decode()}, "ambiguous_segments"),
        ({"examiner": "A"}, "field_requires_report"),
        ({"format": "html", "enroll_exhibit": ["K1", "K2"]}, "exhibit_count_mismatch"),
    ],
)
def test_unusable_fields_are_rejected(client, fields, code):
    reply = post_verify(client, **fields)
    assert reply.status_code == 422
    assert reply.json()["code"] == code


def test_oversized_label_file_is_rejected(client):
    assert post_verify(client, ("test_segments", ("a.txt", LABELS * 30_000))).json()["code"] == "label_file_too_large"


def test_report_lists_segments_and_details_and_is_named_after_the_case(client):
    details = {"case_number": '../27/é"1', "examiner": "<b>Ann", "enroll_exhibit": "K-1", "test_exhibit": "Q-1"}
    details |= {"notes": "first\nsecond", "test_segment_label": "suspect"}
    reply = post_verify(client, ("test_segments", ("a.txt", LABELS)), format="html", **details)
    assert reply.headers["content-disposition"] == "inline; filename*=UTF-8''case-27-%C3%A9-1.html"
    text = page_text(reply.text)
    for expected in 'case ../27/é"1', "Examiner <b>Ann", "Exhibit K-1", "Exhibit Q-1", "first second":
        assert expected in text
    assert "0.500 to 3.000 s, 4.000 to 6.000 s" in text
    assert hashlib.sha256(LABELS).hexdigest() in text
