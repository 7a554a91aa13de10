import io
import json
import tarfile
import zipfile

import pytest
from typer.testing import CliRunner

from helpers import ROOT, SAMPLES, call, encode, silence
from serving import sample
from voxllr.audio import files as audio_files
from voxllr.cli.main import app
from voxllr_service.api import replies

NAMES = "john-1", "john-2", "ljspeech-1", "ljspeech-2", "cori-1"


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_problem(response, status, code, **parameters):
    assert response.status_code == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["code"] == code
    assert response.json()["parameters"].items() >= parameters.items()


def archive(kind, files):
    out = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, content in files.items():
                zipped.writestr(name, content)
    else:
        with tarfile.open(fileobj=out, mode=f"w:{kind}") as tar:
            for name, content in files.items():
                (entry := tarfile.TarInfo(name)).size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return "archive", ("upload", out.getvalue())


def trials(client, text, *files, **fields):
    return client.post("/v1/trials", files=[("trials", ("list", text)), *files], data=fields)


def test_language_is_the_same_over_http_the_command_line_and_python(client, recognizer):
    reply = client.post(
        "/v1/language", files=[sample("john-1")], data={"languages": "en,de", "timeline": "true", "end": ""}
    ).json()
    expected = recognizer.language(SAMPLES / "john-1.ogg", languages=["en", "de"])
    assert replies.LanguageReply(**reply).bundle == recognizer.bundle.id and len(reply["timeline"]) == 1
    assert reply["scores"] == [vars(score) for score in expected.scores]
    assert (
        json.loads(command("language", SAMPLES / "john-1.ogg", "--languages", "en,de", "--json"))["results"][0][
            "scores"
        ]
        == reply["scores"]
    )


def test_llrs_are_the_same_through_every_interface(client, recognizer):
    first, second = SAMPLES / "ljspeech-1.ogg", SAMPLES / "ljspeech-2.ogg"
    reply = client.post("/v1/verify", files=[sample("ljspeech-1", "enroll"), sample("ljspeech-2", "test")]).json()
    assert reply["decision"] == "same" and reply["threshold"] == pytest.approx(2.9444, abs=1e-4)
    listed = trials(client, (SAMPLES / "trials.txt").read_bytes(), *map(sample, NAMES)).json()
    assert replies.TrialsReply(**listed).metrics["eer"] == 0
    held = client.post("/v1/voiceprints", files=[sample("ljspeech-1")]).json()["voiceprint"]
    others = [
        recognizer.verify(first, second).llr,
        json.loads(command("verify", first, second, "--json"))["llr"],
        float(command("score", SAMPLES / "trials.txt", "--audio", SAMPLES).split()[2]),
        listed["trials"][0]["llr"],
        *(
            client.post("/v1/verify", files=[sample("ljspeech-2", "test")], data={name: held}).json()["llr"]
            for name in ("enroll", "voiceprint")
        ),
    ]
    assert others == pytest.approx([reply["llr"]] * 6, abs=1e-3)


def test_silence_is_a_result_not_an_error(client):
    quiet = "a.wav", encode(silence(2))
    reply = client.post("/v1/language", files={"audio": quiet}).json()
    assert (reply["status"], reply["language"], reply["speech_seconds"]) == (
        "insufficient_speech",
        None,
        0,
    ) and "scores" not in reply
    reply = client.post("/v1/verify", files=[sample("john-1", "enroll"), ("test", quiet)], data={"prior": 0.99}).json()
    assert (reply["status"], reply["llr"], reply["decision"]) == ("insufficient_speech", 0, "inconclusive")
    assert_problem(client.post("/v1/voiceprints", files={"audio": quiet}), 422, "insufficient_speech")


@pytest.mark.parametrize(
    ("files", "fields", "status", "code"),
    [
        ({"audio": ("a.wav", b"")}, {}, 422, "empty_file"),
        ({"audio": ("a.wav", b"<html>" * 99)}, {}, 422, "unknown_container"),
        ({"audio": ("a.wav", b"RIFX" + bytes(99))}, {}, 415, "unsupported_big_endian_wav"),
        ({"file": ("a.wav", b"x")}, {}, 422, "unknown_field"),
        ({"audio": (None, b"call.wav")}, {}, 422, "unknown_container"),
        ([sample("john-1")] * 2, {}, 422, "repeated_field"),
        ([sample("john-1")], {"languages": "klingon"}, 422, "unknown_language"),
        ([sample("john-1")], {"start": "nan"}, 422, "invalid_field"),
        ([sample("john-1")], {"channel": "2"}, 422, "channel_not_found"),
        (None, {"audio": "x"}, 415, "multipart_required"),
    ],
)
def test_bad_requests_name_the_cause(files, fields, status, code, client):
    assert_problem(client.post("/v1/language", files=files, data=fields), status, code)


def test_a_form_that_is_cut_short_is_not_scored(client):
    request = client.build_request("POST", "/v1/language", files=[sample("john-1")])
    assert_problem(
        client.post(
            "/v1/language", content=request.read()[:9000], headers={"content-type": request.headers["content-type"]}
        ),
        400,
        "form_truncated",
    )


def test_a_call_needs_a_channel(client):
    files = [sample("john-2", "enroll"), ("test", ("call.wav", encode(call())))]
    assert_problem(client.post("/v1/verify", files=files), 422, "channel_required", channels=[1, 2])
    assert [
        client.post("/v1/verify", files=files, data={"test_channel": side}).json()["decision"] for side in "AB"
    ] == ["same", "different"]
    reply = trials(
        client, "john-2 m call.wav:A\njohn-2 m call:B\njohn-2 m call", sample("john-2"), ("audio", files[1][1])
    ).json()["trials"]
    assert reply[0]["llr"] > 0 > reply[1]["llr"] and (reply[2]["llr"], reply[2]["status"]) == (None, "two_parties")


def test_every_shared_format_gets_an_answer(client, formats):
    for path in sorted(set(formats.glob("*_*")) | {formats / "ogg_opus.opus"}):
        response = client.post("/v1/language", files={"audio": ("clip.wav", path.read_bytes(), "text/plain")})
        assert response.status_code == (415 if "rifx" in path.name else 200), path.name
        assert not path.name.startswith(("derived", "flac")) or response.json()["language"] == "en", path.name
    for name in ("wav_pcm16_16k_stereo.wav", "derived_sph_ulaw_8k_2ch.sph"):
        assert_problem(
            client.post("/v1/voiceprints", files={"audio": (formats / name).read_bytes()}), 422, "channel_required"
        )


@pytest.mark.parametrize("kind", ["zip", "gz", "xz", ""])
def test_archives_enrolment_maps_and_the_nist_layout(kind, client, recognizer, monkeypatch):
    files = {f"set/{name}": content for _, (name, content) in map(sample, NAMES)} | {
        "__MACOSX/set/._john-1.ogg": b"x",
        "set/john-1.txt": b"x",
    }
    decoded, read = [], audio_files.decode_audio
    monkeypatch.setattr(
        audio_files, "decode_audio", lambda *args, **options: decoded.append(1) or read(*args, **options)
    )
    text = "modelid\tsegmentid\n" + "m\tcori-1\nm\tset/john-1.ogg\n" * 20
    lines = trials(client, text, archive(kind, files), format="nist", enrollments="m john-1 john-2").text.splitlines()
    expected = recognizer.verify([SAMPLES / "john-1.ogg", SAMPLES / "john-2.ogg"], SAMPLES / "cori-1.ogg").llr
    assert lines[0] == "modelid\tsegmentid\tLLR" and len(lines) == 41 and lines[2].startswith("m\tset/john-1.ogg\t")
    assert float(lines[1].split()[2]) == pytest.approx(expected, abs=1e-3) and len(decoded) == 3


def test_one_unreadable_file_marks_only_its_own_trials(client):
    files = sample("john-1"), sample("john-2"), ("audio", ("bad.wav", b"junk" * 99))
    text = "john-1 bad\njohn-1 john-2\n"
    bad, good = trials(client, text, *files).json()["trials"]
    assert (bad["llr"], bad["status"], good["status"]) == (None, "unreadable", "ok")
    assert bad["parameters"]["file_name"] == "bad.wav"
    assert_problem(trials(client, text, *files, format="kaldi"), 422, "unknown_container", file_name="bad.wav")
    assert trials(client, text, *files, format="kaldi", partial="true").text == f"john-1 john-2 {good['llr']:.4f}\n"
    assert_problem(trials(client, text + "john-1 lost", *files), 422, "audio_not_found", id="lost", line=3)
    assert_problem(trials(client, text, *files, sample("john-1")), 422, "ambiguous_id")


@pytest.mark.parametrize("name", ["=SUM(A1)", '100%s "zoë"'])
def test_ids_stay_text(name, client):
    file = archive("zip", {f"{name}.ogg": sample("john-1")[1][1]})
    assert client.post("/v1/language/batch", files=[file]).json()["results"][0]["name"] == f"{name}.ogg"
    assert trials(client, f"{name}\t{name}", file).json()["trials"][0]["test"] == name
    assert_problem(trials(client, f"{name}\t{name}", file, format="kaldi"), 422, "unsafe_output_id", id=name)


def test_a_language_batch_in_each_format(client):
    files = [sample("john-1"), ("audio", ("bad", b"junk" * 99)), ("audio", ("quiet", encode(silence(1))))]

    def post(**fields):
        return client.post("/v1/language/batch", files=files, data={"languages": "en,de", **fields})

    assert [result.status for result in replies.LanguageBatchReply(**post().json()).results] == [
        "ok",
        "unreadable",
        "insufficient_speech",
    ]
    assert post(format="kaldi", partial="1").text == "john-1.ogg en\n"
    head, _, quiet = post(format="nist", partial="1").text.splitlines()
    assert (head, quiet) == ("segmentid\ten\tde\tother", "quiet\t0.0000\t0.0000\t0.0000")
    assert_problem(post(format="nist"), 422, "unknown_container", file_name="bad")


def test_uploaded_names_may_be_any_text(client):
    files = [("audio", (name, sample("john-1")[1][1])) for name in ("zoë; 李.ogg", "set/b.ogg")]
    assert trials(client, "zoë; 李\tset/b", *files).json()["trials"][0]["enroll"] == "zoë; 李"


def test_a_form_may_hold_thousands_of_files(client):
    assert (
        trials(
            client, "john-1 john-1", sample("john-1"), *(("audio", (f"{n}.wav", b"x")) for n in range(3000))
        ).status_code
        == 200
    )


@pytest.mark.parametrize(
    ("limit", "files", "code"),
    [
        ({"max_upload_mb": 0.01}, [sample("john-1")], "upload_too_large"),
        ({"max_files": 2}, [sample("john-1")] * 2, "too_many_files"),
        ({"max_trials": 1}, [sample("john-1")], "too_many_trials"),
        ({"max_archive_entries": 2}, [archive("gz", dict.fromkeys("abc", b"x"))], "too_many_archive_entries"),
        ({"max_expanded_mb": 1}, [archive("zip", {"a": bytes(2 << 20)})], "archive_too_large"),
    ],
)
def test_limits(limit, files, code, open_client):
    assert_problem(trials(open_client(**limit), "john-1 john-1\n" * 2, *files), 413, code)


def test_limits_on_duration_and_on_uploads_of_unstated_size(open_client):
    client = open_client(max_seconds=3, max_upload_mb=0.1)
    assert_problem(client.post("/v1/language", files=[sample("john-1")]), 413, "audio_too_long", limit=3)
    request = client.build_request("POST", "/v1/language", files={"audio": bytes(200_000)})
    assert_problem(
        client.post(
            "/v1/language", content=iter([request.read()]), headers={"content-type": request.headers["content-type"]}
        ),
        413,
        "upload_too_large",
    )


@pytest.mark.parametrize("kind", ["zip", "gz"])
def test_a_damaged_archive(kind, client):
    content = archive(kind, dict([sample("john-1")[1]]))[1][1]
    assert_problem(client.post("/v1/language/batch", files={"archive": content[:5000]}), 422, "unreadable_archive")


def test_the_openapi_file_is_current():
    assert json.loads(command("openapi")) == json.loads((ROOT / "openapi/openapi.json").read_text()), (
        "run `make openapi`"
    )


def test_the_model_card(client):
    card = client.get("/v1/bundle").json()
    assert card == json.loads(command("inspect", "--json")) and len(card["languages"]) == 100
    assert "la" in card["uncalibrated_languages"] and card["credits"] and card["id"] in command("inspect")
