"""`format=html` on /v1/verify, and what other replies must not leave unsaid."""

import hashlib
import math

from helpers import SAMPLES, call, encode, page_text, speech
from serving import sample


def test_the_report_has_the_replys_ratio_and_each_uploads_checksum(client, recognizer):
    saved, test = recognizer.voiceprint(SAMPLES / "john-1.ogg").to_text(), sample("john-2", "test")
    fields = {"voiceprint": saved, "test_start": "0.5", "prior": "0.3"}
    llr = client.post("/v1/verify", files=[test], data=fields).json()["llr"]
    reply = client.post("/v1/verify", files=[test], data=fields | {"format": "html", "population": "<i>men"})
    text = page_text(reply.text)
    assert reply.headers["content-type"] == "text/html; charset=utf-8" and f"{llr / math.log(10):+.2f}" in text
    assert all(hashlib.sha256(content).hexdigest() in text for content in (saved.encode(), test[1][1]))
    assert "this is a voiceprint" in text and "<i>men" in text and "test_start=0.5" in text and "prior" not in text


def test_the_report_names_each_ignored_voice(client):
    client.put("/v1/speakers/agent", files=[sample("ljspeech-1")])
    files = [sample("john-1", "enroll"), ("test", ("call.wav", encode(call("john-2", "ljspeech-2"))))]
    files += [other := sample("cori-1", "ignore"), ("ignore", (None, "speaker:agent"))]
    text = page_text(client.post("/v1/verify", files=files, data={"format": "html"}).text)
    assert "speaker:agent" in text and hashlib.sha256(other[1][1]).hexdigest() in text
    assert "party 2 on channel 2" in text and "told the voices apart" not in text


def test_fields_that_would_be_ignored_are_refused(client):
    pair = [sample("john-1", "enroll"), sample("john-2", "test")]
    for path, files, fields, code in (
        ("verify", pair, {"population": "men"}, "population_requires_report"),
        ("verify", pair, {"party": "1", "test_party": "2"}, "conflicting_party"),
        ("verify", pair, {"ignore": "agent"}, "invalid_ignore"),
        ("diarize", [sample("john-1")], {"party": "2"}, "party_not_allowed"),
    ):
        reply = client.post(f"/v1/{path}", files=files, data=fields)
        assert reply.status_code == 422
        assert reply.json()["code"] == code


def test_a_text_reply_has_its_warnings_in_a_header(client):
    raw = "audio", ("é.sln", (speech()[::2] * 32767).astype("<i2").tobytes())
    for path, files, layout in (
        ("diarize", [raw], "rttm"),
        ("language/batch", [raw], "kaldi"),
        ("trials", [raw, sample("john-2"), ("trials", ("trials", "john-2 é".encode()))], "nist"),
    ):
        reply = client.post(f"/v1/{path}", files=files, data={"format": layout, "encoding": "pcm_s16le"})
        assert reply.headers["voxllr-warnings"].startswith("1; %C3%A9.sln: the samples were taken to be at 8000 Hz")
