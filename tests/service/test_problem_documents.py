"""Every problem document has a `code` and `parameters`, and every warning has them in its reply."""

import json
import math

import numpy as np
import pytest

from helpers import encode, speech
from serving import sample
from voxllr.errors import InputError
from voxllr.recognizer import Recognizer
from voxllr_service.api.problems import MEDIA_TYPE, build_problem_response


@pytest.mark.parametrize(
    ("method", "url", "status", "code", "parameters"),
    [
        ("GET", "/v1/absent", 404, "unknown_route", {}),
        ("GET", "/web/absent.js", 404, "unknown_route", {}),
        ("PATCH", "/v1/verify", 405, "method_not_allowed", {}),
        ("GET", "/v1/speakers?limit=0", 422, "invalid_field", {"field": "limit", "ge": 1}),
        ("GET", "/v1/speakers?limt=1", 422, "unknown_field", {"field": "limt"}),
        ("GET", "/v1/speakers?group=a&group=b", 422, "repeated_field", {"field": "group", "count": 2}),
        ("GET", "/v1/audit?speaker=a&speaker=b", 422, "repeated_field", {"field": "speaker", "count": 2}),
        pytest.param("GET", f"/v1/speakers/{'a' * 201}", 422, "invalid_name", {"limit": 200}, id="long-id"),
        ("GET", "/v1/speakers/a%07b", 422, "invalid_name", {"field": "id"}),
        ("PUT", "/v1/groups/a%07b/john", 422, "invalid_name", {"field": "group"}),
    ],
)
def test_routing_and_query_errors_have_codes(client, method, url, status, code, parameters):
    response = client.request(method, url)
    assert response.status_code == status
    assert response.headers["content-type"] == MEDIA_TYPE
    assert response.json()["code"] == code
    assert response.json()["parameters"].items() >= parameters.items()


def test_missing_field_is_named_in_parameters(client):
    document = client.post("/v1/verify", files=[sample("john-1", "enroll")]).json()
    assert document["code"] == "missing_field"
    assert document["parameters"] == {"field": "test"}


def test_unexpected_exception_has_code_and_hides_message(client, monkeypatch):
    def raise_error(*_, **__):
        raise RuntimeError("secret")

    monkeypatch.setattr(Recognizer, "diarize", raise_error)
    response = client.post("/v1/diarize", files=[sample("john-1")])
    assert response.status_code == 500
    assert response.json()["code"] == "internal_error"
    assert "secret" not in response.text


def test_parameters_that_json_cannot_encode_are_replaced():
    error = InputError("bad \udce9", code="example", name="caf\udce9", values=[math.nan, 1.5], text="x" * 9999)
    document = json.loads(build_problem_response(error).body)
    assert document["parameters"] == {"name": "caf?", "values": [None, 1.5], "text": "x" * 2000}


def test_replies_have_code_and_parameters_of_each_warning(client):
    conversation = "call.wav", encode(np.concatenate([speech("john-2"), speech("ljspeech-2")]))
    verification = client.post("/v1/verify", files=[sample("john-1", "enroll"), ("test", conversation)]).json()
    identification = client.post("/v1/identify", files=[("audio", conversation)]).json()
    for reply in (verification, identification):
        assert reply["warning_codes"] == ["multiple_parties"]
        assert reply["warning_parameters"][0]["parties"] == [1, 2]
        assert reply["warning_parameters"][0]["file_name"] == "call.wav"
        assert reply["warnings"][0].startswith("call.wav: ")
