"""A client that openapi-python-client generates from the OpenAPI document, used against the service."""

import importlib
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from helpers import call, encode
from serving import sample
from voxllr_service.app import routed

# It caps the versions of typer and httpx below ours, so it runs in an environment of its own.
GENERATOR = "openapi-python-client@0.29.1"
PACKAGE = "generated_voxllr_client"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """The generated package, with its `models` and `types` imported."""
    if not (uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv")):
        pytest.skip("uv, which runs the generator, is not installed")
    directory = tmp_path_factory.mktemp("client")
    (directory / "openapi.json").write_text(json.dumps(routed().openapi()))
    (directory / "config.json").write_text(json.dumps({"post_hooks": []}))
    options = "--path=openapi.json", "--config=config.json", "--meta=none", f"--output-path={PACKAGE}"
    subprocess.run([uv, "tool", "run", GENERATOR, "generate", "--fail-on-warning", *options], cwd=directory, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        importlib.import_module(f"{PACKAGE}.models")
        yield importlib.import_module(PACKAGE)


@pytest.fixture
def call_operation(package, client):
    """Call an operation, named as `tag.operation_id`, with form `fields`, and return its parsed reply."""

    def forward_request(request):
        response = client.request(
            request.method, request.url.raw_path.decode(), content=request.read(), headers=request.headers
        )
        return httpx.Response(response.status_code, headers=response.headers.items(), content=response.content)

    generated = package.Client("http://localhost", httpx_args={"transport": httpx.MockTransport(forward_request)})

    def call_operation(name, *path_parameters, **fields):
        operation = importlib.import_module(f"{PACKAGE}.api.{name}").sync_detailed
        body = {"body": operation.__annotations__["body"](**fields)} if fields else {}
        return operation(*path_parameters, client=generated, **body).parsed

    return call_operation


@pytest.fixture
def open_sample(package):
    def open_sample(name):
        file_name, content = sample(name)[1]
        return package.types.File(io.BytesIO(content), file_name)

    return open_sample


def test_enroll_and_ignore_take_text_and_files(package, call_operation, open_sample):
    call_operation("enrolment.enrol", "agent", audio=[open_sample("john-1")])
    voiceprint = call_operation("speaker.voiceprint", audio=[open_sample("ljspeech-1")]).voiceprint
    conversation = package.types.File(io.BytesIO(encode(call("john-2", "ljspeech-2"))), "call.wav")
    ignore = ["speaker:agent", open_sample("cori-1")]
    reply = call_operation("speaker.verify", enroll=[voiceprint], test=conversation, ignore=ignore)
    assert reply.decision == "same"
    assert reply.warning_codes == ["party_ignored"]
    assert reply.warning_parameters[0]["speaker"] == "agent"


def test_text_formats_are_returned_as_strings(call_operation, open_sample):
    report = call_operation("speaker.verify_report", enroll=[open_sample("john-1")], test=open_sample("john-2"))
    assert "</html>" in report
    assert call_operation("speaker.diarize_rttm", audio=open_sample("john-1")).startswith("SPEAKER john-1 ")
    assert call_operation("language.language_batch_text", audio=[open_sample("john-1")]) == "john-1.ogg en\n"
    files = [open_sample("john-1"), open_sample("john-2")]
    assert call_operation("speaker.trials_text", trials="john-1 john-2", audio=files).startswith("john-1 john-2 ")


def test_json_replies_are_parsed(call_operation, open_sample):
    assert call_operation("enrolment.enrol", "john", audio=[open_sample("john-1")]).id == "john"
    assert call_operation("enrolment.identify", audio=open_sample("john-2")).matches[0].id == "john"
    [recording] = call_operation("enrolment.list_recordings", "john").recordings
    assert call_operation("enrolment.get_recording_audio", "john", recording.id).payload.read(4) == b"RIFF"
    assert call_operation("speaker.diarize", audio=open_sample("john-1")).parties[0].party == 1
    assert call_operation("language.language", audio=open_sample("john-1")).language == "en"
    assert call_operation("language.language_batch", audio=[open_sample("john-1")]).results[0].language == "en"
    reply = call_operation("speaker.trials", trials="speaker:john john-2", audio=[open_sample("john-2")])
    assert reply.trials[0].llr > 0


def test_problem_document_is_parsed(call_operation):
    assert call_operation("enrolment.get_speaker", "absent").code == "unknown_speaker"


def test_no_json_response_has_another_media_type():
    operations = [operation for methods in routed().openapi()["paths"].values() for operation in methods.values()]
    responses = [response for operation in operations for response in operation["responses"].values()]
    contents = [response.get("content", {}) for response in responses]
    assert {len(content) for content in contents if "application/json" in content} == {1}
