"""`/v1/stream` and `voxllr stream`: the protocol, the guards, and what a stream leaves behind."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from error_codes import raises_code
from helpers import ROOT, SAMPLES, call, encode, speech
from serving import sample, server, wait_for
from voxllr.cli.main import app
from voxllr_service.access import gateway

SMALL = ROOT / "tests/released/bundle"
SECOND = 8000  # bytes
END = {"type": "end"}


def mulaw(samples):
    return encode(samples, "mulaw", "pcm_mulaw", 8000)


JOHN = mulaw(speech("john-2"))


def opened(client, query="", **headers):
    return client.websocket_connect(f"ws://localhost/v1/stream?encoding=mulaw&{query}", headers=headers)


def exchange(socket, *sent):
    """Every message until the close, and its code."""
    for item in sent:
        {bytes: socket.send_bytes, str: socket.send_text, dict: socket.send_json}[type(item)](item)
    messages = []
    while (message := socket.receive())["type"] != "websocket.close":
        messages.append(json.loads(message["text"]))
    return messages, message["code"]


def streamed(client, query, *frames):
    with opened(client, query) as socket:
        messages, code = exchange(socket, *frames, END)
    assert (messages[-1]["type"], code) == ("final", 1000), messages[-1]
    return messages


def assert_stream_error(session, status, close_code, code, *sent, **parameters):
    with session as socket:
        messages, closed = exchange(socket, *sent)
    last = messages[-1]
    assert (last["type"], last.get("status"), last.get("code"), closed) == ("error", status, code, close_code), last
    assert parameters.items() <= last["parameters"].items()


def metric(text, name, **labels):
    found = (item for family in text_string_to_metric_families(text) for item in family.samples)
    return sum(item.value for item in found if item.name == f"voxllr_{name}" and labels.items() <= item.labels.items())


def test_a_stream_answers_as_the_endpoints_do(client):
    client.put("/v1/speakers/john", files=[sample("john-1")])
    client.put("/v1/speakers/lj", files=[sample("ljspeech-1")])
    *updates, final = streamed(client, "speaker=john&identify=true&languages=en,de&prior=0.5&top=1", JOHN)
    assert {update["type"] for update in updates} == {"update"} and len(updates) >= len(JOHN) // SECOND - 2
    assert (seconds := [update["seconds"] for update in updates]) == sorted(set(seconds))
    assert final["seconds"] == round(len(JOHN) / SECOND, 2)
    files = {
        name: client.post(f"/v1/{path}&encoding=mulaw", files={"audio": JOHN}).json()
        for name, path in (
            ("language", "language?languages=en,de"),
            ("verify", "speakers/john/verify?prior=0.5"),
            ("identify", "identify?top=1"),
        )
    }
    assert {name: set(final[name]) for name in files} == {name: set(reply) for name, reply in files.items()}
    assert (final["language"]["language"], final["verify"]["decision"]) == ("en", "same")
    assert final["verify"]["threshold"] == files["verify"]["threshold"]
    assert final["verify"]["llr"] == pytest.approx(files["verify"]["llr"], abs=1)
    assert [match["id"] for match in final["identify"]["speakers"]] == ["john"]
    entries = [(entry["action"], entry["detail"]) for entry in client.get("/v1/audit?speaker=john").json()["entries"]]
    assert entries.count(("verify", "same")) == 2  # the file's, and one for the whole stream


def test_a_two_channel_call_needs_a_channel_or_a_voice_to_ignore(client):
    client.put("/v1/speakers/john", files=[sample("john-1")])
    client.put("/v1/speakers/lj", files=[sample("ljspeech-1")])
    client.put("/v1/groups/agents/john")
    content = mulaw(call("john-2", "ljspeech-2")[:, 32_000:-16_000])

    def verified(query):
        return streamed(client, f"channels=2&language=false&speaker=lj&{query}", content)[-1]["verify"]

    unselected = verified("")
    assert unselected["status"] == "multiple_speakers"
    assert unselected["warning_codes"] == ["channel_required"]
    assert unselected["warning_parameters"] == [{"channels": [1, 2]}]
    assert [verified(query)["llr"] > 0 for query in ("channel=A", "channel=B", "ignore=group:agents")] == [0, 1, 1]


def test_channel_selects_among_the_channels_of_a_wav_header(open_client, small):
    client = open_client(small)
    samples = speech("john-2")[:32_000]
    content = encode(np.stack([0 * samples, samples]))
    assert streamed(client, "channel=1", content)[-1]["language"]["status"] == "insufficient_speech"
    assert streamed(client, "channel=2", content)[-1]["language"]["status"] == "ok"


def test_the_messages_do_not_depend_on_the_framing(open_client, small, rng):
    (client := open_client(small)).put("/v1/speakers/john", files=[sample("john-1")])
    content = JOHN[: 3 * SECOND + 123]
    edges = [0, 0, 1, *np.sort(rng.integers(1, len(content), 150)), len(content)]
    frames = [content[start:end] for start, end in pairwise(edges)]
    assert streamed(client, "speaker=john", *frames) == streamed(client, "speaker=john", content)
    (nothing,) = streamed(client, "speaker=john&language=false")
    assert (set(nothing), nothing["verify"]["status"]) == ({"type", "seconds", "verify"}, "insufficient_speech")


def test_a_mistake_gets_an_error_that_names_it(open_client, small):
    client = open_client(small)
    for query, status, code in (
        ("encoding=opus", 422, "repeated_field"),
        ("sample_rate=1", 415, "unsupported_layout"),
        ("party=any", 422, "unsupported_stream_setting"),
        ("segments=0-4", 422, "unsupported_stream_setting"),
        ("language=false", 422, "no_stream_task"),
        ("languages=zz", 422, "unknown_language"),
        ("prior=2", 422, "invalid_field"),
        ("key=secret", 422, "unknown_field"),
        ("ignore=agent.wav", 422, "invalid_ignore"),
        ("speaker=%E9", 422, "url_not_utf8"),
        ("speaker=nobody", 404, "unknown_speaker"),
        ("group=nobody", 404, "unknown_group"),
    ):
        assert_stream_error(opened(client, query), status, 1008, code)
    for sent in JOHN[:SECOND], END:
        assert_stream_error(opened(client, "channel=2"), 422, 1008, "channel_not_found", sent, channel_count=1)
    for text in "end", "[" * 100_000, '{"type": "start"}':
        assert_stream_error(opened(client), 422, 1008, "invalid_stream_message", text)
    assert_stream_error(client.websocket_connect("ws://localhost/v1/stream"), 422, 1008, "encoding_required")
    for path in "v1/streams", "v1/language", "web/page.js":
        assert_stream_error(client.websocket_connect(f"ws://localhost/{path}"), 404, 1008, "unknown_route")
    assert client.get("/v1/stream").status_code == 426


def test_the_key_comes_in_a_header_or_in_the_first_message(open_client, small, monkeypatch):
    client, key = open_client(small, api_keys="right"), {"type": "key", "key": "right"}
    for headers, first in ({"authorization": "Bearer right"}, []), ({"origin": "https://app.example"}, [key]):
        with opened(client, **headers) as socket:
            messages, code = exchange(socket, *first, JOHN[:SECOND], END)
        assert (messages[-1]["seconds"], code) == (1, 1000)
    assert_stream_error(opened(client, authorization="Bearer wrong"), 401, 1008, "invalid_key")
    assert_stream_error(opened(client), 401, 1008, "invalid_key", key | {"key": "wrong"})
    for first in JOHN[:99], END, key | {"key": 7}, "{":
        assert_stream_error(opened(client), 401, 1008, "key_required", first)
    monkeypatch.setattr(gateway, "_KEY_SECONDS", 0.05)
    assert_stream_error(opened(client, "key=right"), 401, 1008, "key_required")


def test_a_stream_without_a_key_is_local_and_cannot_use_the_store(open_client, small, monkeypatch):
    client = open_client(small)
    del client.headers["Authorization"]
    monkeypatch.setattr(gateway, "_KEY_SECONDS", 0.05)
    for origin in "https://other.example", "http://localhost:3000", "null":
        assert_stream_error(opened(client, origin=origin), 403, 1008, "cross_origin_request")
    assert_stream_error(opened(client, host="other.example"), 401, 1008, "key_required")
    for query in "speaker=john", "group=agents", "identify=true", "ignore=speaker:john":
        assert_stream_error(opened(client, query), 401, 1008, "key_required")
    with opened(client, origin="http://localhost") as socket:
        assert exchange(socket, {"type": "key", "key": "not needed"}, END)[1] == 1000
    assert_stream_error(opened(client), 401, 1008, "invalid_key", {"type": "key", "key": "vx_of_a_tenant"})


def test_the_limits_on_a_frame_and_on_length(open_client, small):
    client = open_client(small, max_frame_mb=0.125, max_stream_seconds=30)
    streamed(client, "", bytes(1 << 17), bytes(30 * SECOND - (1 << 17)))
    assert_stream_error(opened(client), 413, 1009, "frame_too_large", bytes((1 << 17) + 1), limit_mb=0.125)
    assert_stream_error(
        opened(client), 413, 1009, "stream_too_long", bytes(15 * SECOND), bytes(15 * SECOND + 1), limit=30
    )


def test_the_limits_on_time(open_client, small):
    assert_stream_error(
        opened(open_client(small, stream_idle_seconds=0.1)), 408, 1008, "stream_idle_timeout", bytes(9), limit=0.1
    )
    with opened(client := open_client(small, max_stream_seconds=0.1)) as socket:
        wait_for(lambda: metric(client.get("/metrics").text, "open_streams") == 1)
        time.sleep(0.2)
        assert exchange(socket, b"")[1] == 1009  # though it has sent no audio


def test_the_limit_on_open_streams(open_client, small):
    client = open_client(small, max_streams=1)
    with opened(client):
        wait_for(lambda: metric(client.get("/metrics").text, "open_streams") == 1)
        assert_stream_error(opened(client), 503, 1013, "too_many_streams", limit=1)
    wait_for(lambda: metric(client.get("/metrics").text, "open_streams") == 0)
    streamed(client, "")


def test_each_two_channels_count_as_an_open_stream(open_client, small):
    client = open_client(small, max_streams=2)
    assert_stream_error(opened(client, "channels=5"), 503, 1013, "too_many_streams", b"", limit=2)
    wait_for(lambda: metric(client.get("/metrics").text, "open_streams") == 0)
    streamed(client, "channels=4", bytes(4))


def test_a_copy_of_the_enrollment_is_shared_audio_as_over_http(client):
    client.put("/v1/speakers/john", files=[sample("john-2")])
    messages = streamed(client, "language=false&speaker=john&identify=true", JOHN)
    assert {message[task]["decision"] for message in messages for task in ("verify", "identify")} == {"inconclusive"}
    for task, path in ("verify", "speakers/john/verify"), ("identify", "identify"):
        expected = client.post(f"/v1/{path}?encoding=mulaw", files={"audio": JOHN}).json()
        assert messages[-1][task]["status"] == expected["status"] == "shared_audio"


def test_misdeclared_audio_has_a_coded_warning_and_no_verdict(client):
    client.put("/v1/speakers/john", files=[sample("john-1")])
    content = encode(speech("john-2"), "alaw", "pcm_alaw", 8000)
    final = streamed(client, "language=false&speaker=john&identify=true&prior_nobody=0.9", content)[-1]
    reply = client.post("/v1/speakers/john/verify?encoding=mulaw", files={"audio": content}).json()
    for result in (final["verify"], final["identify"], reply):
        assert (result["decision"], result["warning_codes"]) == ("inconclusive", ["encoding_mismatch"])
    assert final["warning_parameters"][0]["detected_encoding"] == "alaw"
    refusal = client.put("/v1/speakers/other?encoding=mulaw", files={"audio": content})
    assert (refusal.status_code, refusal.json()["code"]) == (422, "encoding_mismatch")
    assert client.post("/v1/voiceprints?encoding=mulaw", files={"audio": content}).json()["code"] == "encoding_mismatch"


def test_a_wav_header_is_followed_and_reported(open_client, small):
    final = streamed(open_client(small), "", encode(speech()[:48_000], codec="pcm_s16le", rate=48_000))[-1]
    assert (final["seconds"], final["warning_codes"]) == (3, ["header_overrides_settings"])


@pytest.mark.parametrize("spelling", ["john%20", "%C2%A0john", "John"])
def test_a_speaker_id_is_normalized_as_over_http(open_client, small, spelling):
    client = open_client(small)
    client.put("/v1/speakers/john", files=[sample("john-1")])
    expected_type = "final" if client.get(f"/v1/speakers/{spelling}").is_success else "error"
    with opened(client, f"language=false&speaker={spelling}") as socket:
        assert exchange(socket, END)[0][-1]["type"] == expected_type


def test_a_stream_ends_when_its_speaker_is_erased(open_client, small):
    client = open_client(small)
    for speaker in "john", "other":
        client.put(f"/v1/speakers/{speaker}", files=[sample("john-1")])
    index = client.app.state.service.directory.index("default")
    with opened(client, "language=false&speaker=john") as socket, opened(client, "speaker=other") as unaffected:
        socket.send_bytes(JOHN[: 2 * SECOND])
        assert "verify" in socket.receive_json()
        client.delete("/v1/speakers/john")
        index.refresh()
        messages, code = exchange(socket, JOHN[2 * SECOND :], END)
        assert (messages[-1].get("status"), code) == (404, 1008) and len(messages) <= 2
        assert exchange(unaffected, JOHN[: 2 * SECOND], END)[1] == 1000


@pytest.mark.parametrize("stuck_at", ["websocket.send", "websocket.close"])
def test_a_reader_who_is_stuck_costs_only_their_own_stream(stuck_at, open_client, small):
    """A full socket is a `send` that does not return."""
    client, stuck = open_client(small, stream_idle_seconds=1.5, threads=1), threading.Event()
    unread = [{"type": "websocket.connect"}, *[{"type": "websocket.receive", "bytes": JOHN[:SECOND]}] * 4]
    unread += [{"type": "websocket.receive", "text": json.dumps(END)}]
    scope = {"type": "websocket", "path": "/v1/stream", "query_string": b"encoding=mulaw"}
    late = []

    async def receive():
        return unread.pop(0)

    async def send(message):
        if stuck.is_set():
            late.append(message)
        elif message["type"] == stuck_at:
            stuck.set()
            await asyncio.Future()

    served = client.portal.start_task_soon(client.app, scope | {"headers": [(b"host", b"localhost")]}, receive, send)
    assert stuck.wait(30)
    left = len(unread)
    streamed(client, "", JOHN[:SECOND])
    served.result(30)
    assert len(unread) == left and (left > 2 or stuck_at == "websocket.close")
    assert (json.loads(late[0]["text"])["code"], late[1]["code"]) == ("stream_read_timeout", 1008)
    assert metric(client.get("/metrics").text, "open_streams") == 0


def test_a_real_server_logs_and_counts_streams_and_finishes_them_on_sigterm(tmp_path):
    name, headers = "très-privé", {"Authorization": "Bearer the-key", "X-Request-ID": "call-7"}
    with server(tmp_path, bundle=SMALL, api_keys="the-key", max_frame_mb=0.1, drain_seconds=20) as (process, client):
        client.put(f"/v1/speakers/{name}", files=[sample("john-1")], headers=headers)
        address = f"ws://{client.base_url.netloc.decode()}/v1/stream?encoding=mulaw&speaker={quote(name)}"

        def join():
            return connect(address, additional_headers=headers, proxy=None, max_queue=None)

        def rest(socket):
            messages = []
            with suppress(ConnectionClosed):
                messages.extend(map(json.loads, socket))
            return messages[-1]["type"] if messages else None, socket.close_code

        def flood(socket):
            with suppress(ConnectionClosed):
                while True:
                    socket.send(JOHN[: 2 * SECOND])

        with join() as socket:
            socket.send(JOHN[: 2 * SECOND])
            socket.send(json.dumps(END))
            assert rest(socket) == ("final", 1000) and socket.response.headers["x-request-id"] == "call-7"
        with join() as socket:
            socket.send(bytes(200_000))
            assert rest(socket) == ("error", 1009)
        with join():
            pass
        text = wait_for(lambda: 'status="499"' in (text := client.get("/metrics", headers=headers).text) and text)
        assert [metric(text, "requests_total", method="STREAM", status=n) for n in ("200", "413", "499")] == [1] * 3
        assert [metric(text, "results_total", task=task) for task in ("speaker", "language")] == [1, 1]
        assert metric(text, "audio_seconds_total") == pytest.approx(len(speech("john-1")) / 16_000 + 2, abs=0.01)

        with join() as flooding, join() as talking, join() as silent:
            (sender := threading.Thread(target=flood, args=[flooding])).start()
            flooding.recv(30)
            talking.send(JOHN[: 2 * SECOND])
            assert json.loads(talking.recv(30))["type"] == "update"
            process.terminate()
            assert list(map(rest, (talking, silent, flooding))) == [("final", 1001)] * 3
            sender.join()
        assert process.wait(30) == 0
    log = (tmp_path / "log").read_text()
    lines = [line for line in map(json.loads, log.splitlines()) if line.get("method") == "STREAM"]
    assert sorted(line["status"] for line in lines) == [200, 200, 200, 200, 413, 499]
    assert {(line["route"], line["key"], line["request_id"]) for line in lines} == {
        ("/v1/stream", "environment 1", "call-7")
    }
    assert not any(text in log for text in ("priv", "the-key", '"error"'))


def command(*flags, content=JOHN[: 3 * SECOND]):
    arguments = list(map(str, ("stream", "--encoding", "mulaw", "--bundle", SMALL, *flags)))
    result = CliRunner().invoke(app, arguments, input=content, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return list(map(json.loads, result.stdout.splitlines()))


def test_the_command_prints_what_the_server_sends(open_client, small, tmp_path, monkeypatch):
    monkeypatch.setenv("VOXLLR_DATABASE_URL", f"sqlite:///{tmp_path}/speakers.db")
    from_file = command("--no-language", "--enroll", SAMPLES / "john-1.ogg")
    assert command(content=b"")[-1]["seconds"] == 0 and not list(tmp_path.iterdir())
    client = open_client(small)
    for speaker, name in ("john", "john-1"), ("lj", "ljspeech-1"):
        client.put(f"/v1/speakers/{speaker}", files=[sample(name)])
        client.put(f"/v1/groups/all/{speaker}")
    assert command("--no-language", "--speaker", "john") == from_file
    assert client.get("/v1/audit").json()["entries"][-1]["key"] == "command line"
    settings = {"speaker": "john", "group": "all", "languages": "de,en", "prior": 0.3, "cost_miss": 2, "top": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    query = "&".join(f"{name}={value}" for name, value in settings.items())
    assert command(*flags) == streamed(client, query, JOHN[: 3 * SECOND])
    for flags, code in (
        (["--no-language"], "no_stream_task"),
        (["--speaker", "nobody"], "unknown_speaker"),
        (["--speaker", "john", "--enroll", "john.wav"], "conflicting_flags"),
        (["--identify", "--cost-miss", "0"], "invalid_costs"),
    ):
        with raises_code(code):
            command(*flags)
