"""An enrolment holds one person, and says what it left out."""

import shutil

import pytest
from typer.testing import CliRunner

from error_codes import raises_code
from helpers import SAMPLES, audio, encode, silence, speech
from serving import sample
from voxllr.cli.main import app
from voxllr.errors import MixedEnrolmentError
from voxllr.tasks.speaker.results import Speechless

MIXED = "john-1", "ljspeech-1", "john-2"
QUIET = "quiet.wav", encode(silence(2))


def path(name):
    return SAMPLES / f"{name}.ogg"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def assert_stranger_refused(response):
    assert response.status_code == 422
    assert response.json()["code"] == "mixed_enrollment"
    assert response.json()["parameters"]["names"] == ["ljspeech-1.ogg"]


def test_a_stranger_is_not_added_unless_forced(client):
    client.put("/v1/speakers/john", files=[sample("john-1")])
    before, url = client.get("/v1/speakers/john").json(), "/v1/speakers/john/recordings"
    assert_stranger_refused(client.post(url, files=[sample("ljspeech-1")]))
    assert_stranger_refused(client.post(url, files=[sample("john-2"), sample("ljspeech-1")]))
    assert client.post(url, files=[sample("ljspeech-1"), sample("ljspeech-2")]).status_code == 422
    assert client.get("/v1/speakers/john").json() == before
    assert client.post(url, files=[sample("john-2")]).json()["recordings"] == 2
    assert client.post(url, files=[sample("ljspeech-1")], data={"force": "true"}).json()["recordings"] == 3
    assert client.post(url, files=[sample("ljspeech-1")]).json()["recordings"] == 3
    assert client.post("/v1/speakers/john/verify", files=[sample("cori-1")]).json()["status"] == "ok"


@pytest.mark.parametrize(
    ("method", "url", "field"),
    [("PUT", "/v1/speakers/john", "audio"), ("POST", "/v1/voiceprints", "audio"), ("POST", "/v1/verify", "enroll")],
)
def test_several_files_must_be_one_persons(method, url, field, client):
    files = [*(sample(name, field) for name in MIXED), *([sample("cori-1", "test")] if field == "enroll" else [])]
    assert_stranger_refused(client.request(method, url, files=files))
    assert client.get("/v1/speakers").json()["total"] == 0
    assert client.request(method, url, files=files, data={"force": "true"}).is_success


def test_python_and_the_command_line_refuse_and_force(recognizer):
    files = list(map(path, MIXED))
    with raises_code("mixed_enrollment", names=[str(path("ljspeech-1"))]):
        recognizer.enrol(files)
    with raises_code("mixed_enrollment", names=["recording 2"]):
        recognizer.verify(list(map(recognizer.voiceprint, files)), path("cori-1"))
    forced = recognizer.enrol(files, force=True)
    assert len(forced.recordings) == 3 and recognizer.verify(forced, path("cori-1")).status == "ok"
    assert isinstance(command("verify", *files, path("cori-1")).exception, MixedEnrolmentError)
    assert command("verify", *files, path("cori-1"), "--force").exit_code == 0


def test_a_speakers_own_recordings_go_through_even_if_short_or_repeated(recognizer):
    own = [path("john-1"), audio(speech("john-2")[:24_000]), audio(0.5 * speech("john-1")[99:]), path("john-2")]
    assert len(recognizer.enrol(own).recordings) == 4


def test_a_mixed_model_fails_in_its_own_trials_alone(client):
    files = list(map(sample, (*MIXED, "cori-1")))
    data = {"trials": "mixed cori-1\nown cori-1\n", "enrollments": f"mixed {' '.join(MIXED)}\nown john-1 john-2\n"}
    mixed, own = client.post("/v1/trials", files=files, data=data).json()["trials"]
    assert (mixed["status"], mixed["llr"], own["status"]) == ("mixed_enrolment", None, "ok")
    assert mixed["parameters"]["names"] == ["ljspeech-1.ogg"]
    forced = client.post("/v1/trials?force=true", files=files, data=data).json()["trials"]
    assert [trial["status"] for trial in forced] == ["ok", "ok"]


def test_replies_name_the_recording_without_speech(client):
    named, files = [{"recording": 2, "name": "quiet.wav"}], [sample("john-1"), ("audio", QUIET)]
    reply = client.post("/v1/verify", files=[sample("john-1", "enroll"), ("enroll", QUIET), sample("john-2", "test")])
    assert (reply.json()["status"], reply.json()["enroll_without_speech"]) == ("ok", named)
    assert client.post("/v1/voiceprints", files=files).json()["without_speech"] == named
    data = {"trials": "m john-2", "enrollments": "m john-1 quiet"}
    listed = client.post("/v1/trials", files=[*files, sample("john-2")], data=data).json()
    assert listed["enroll_without_speech"] == [{"enroll": "m", **named[0]}]
    assert client.put("/v1/speakers/john", files=files).json()["code"] == "insufficient_speech"


def test_python_and_the_command_line_name_the_recording_without_speech(recognizer, tmp_path):
    assert recognizer.enrol([audio(silence(1)), path("john-1")]).without_speech == (Speechless(1, None),)
    (quiet := tmp_path / QUIET[0]).write_bytes(QUIET[1])
    known, test = (shutil.copy(path(name), tmp_path) for name in ("john-1", "john-2"))
    (tmp_path / "trials").write_text("m john-2\n")
    (tmp_path / "models").write_text("m john-1 quiet\n")
    for result in (
        command("verify", known, quiet, test),
        command("score", tmp_path / "trials", "--audio", tmp_path, "--enrollments", tmp_path / "models"),
    ):
        assert result.exit_code == 0
        assert "quiet.wav" in result.stderr
