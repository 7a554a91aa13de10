"""The example bridge, against a mock of /v1/stream."""

import asyncio
import base64
import json
import runpy
from functools import partial

import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import InvalidStatus

from helpers import ROOT

BRIDGE = runpy.run_path(str(ROOT / "examples/twilio_bridge.py"))
PUBLIC_URL, AUTH_TOKEN = "wss://bridge.example.com/", "token"
# From `printf %s URL | openssl dgst -sha1 -hmac token -binary | base64`, with and without the slash.
SIGNATURES = "uKCJinP1mVL6Pgh1Y2ygPRaNSp0=", "UdNyaebtFnoRp0z4eDB3OLzw9VM="


def get_url(server):
    return f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def serve_bridge(stream_url):
    validator = partial(BRIDGE["validate_signature"], public_url=PUBLIC_URL, auth_token=AUTH_TOKEN)
    return serve(partial(BRIDGE["bridge_call"], url=stream_url, key=None), "127.0.0.1", 0, process_request=validator)


@pytest.mark.parametrize("signature", [None, "", "wrong", SIGNATURES[0].lower()])
def test_handshake_without_valid_signature_is_refused(signature):
    async def open_connection():
        headers = {} if signature is None else {"X-Twilio-Signature": signature}
        async with serve_bridge("unused") as bridge:
            await connect(get_url(bridge), additional_headers=headers, proxy=None)

    with pytest.raises(InvalidStatus) as raised:
        asyncio.run(open_connection())
    assert raised.value.response.status_code == 403


@pytest.mark.parametrize("signature", SIGNATURES)
def test_close_code_1001_reconnects_and_resends_unscored_audio_without_the_proxy(signature, rng, capsys, monkeypatch):
    audio = rng.bytes(24_000)
    received = []

    async def mock_stream(stream):
        """The first stream reads 2 s, and stops after it has scored 1 s."""
        received.append(content := bytearray())
        while isinstance(frame := await stream.recv(), bytes):
            content += frame
            if len(received) == 1 and len(content) >= 16_000:
                await stream.send(json.dumps({"type": "final", "seconds": 1}))
                return await stream.close(1001)
        await stream.send(json.dumps({"type": "final", "seconds": len(content) / 8000}))

    async def mock_proxy(_, writer):
        received.append("through the proxy")
        writer.close()

    async def play_call():
        async with (
            asyncio.timeout(60),
            await asyncio.start_server(mock_proxy, "127.0.0.1", 0) as proxy,
            serve(mock_stream, "127.0.0.1", 0) as server,
            serve_bridge(get_url(server)) as bridge,
            connect(get_url(bridge), additional_headers={"X-Twilio-Signature": signature}, proxy=None) as twilio,
        ):
            monkeypatch.setenv("https_proxy", get_url(proxy).replace("ws", "http"))
            monkeypatch.setenv("no_proxy", "")
            await twilio.send(json.dumps({"event": "start", "start": {"callSid": "CA1"}}))
            media = {"track": "inbound", "payload": base64.b64encode(audio).decode()}
            await twilio.send(json.dumps({"event": "media", "media": media}))
            await twilio.send(json.dumps({"event": "stop"}))
            await twilio.wait_closed()

    asyncio.run(play_call())
    assert received[1:] == [audio[8000:]]
    messages = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(message["offset_seconds"], message["seconds"]) for message in messages] == [(0, 1), (1, 2)]
