"""The commands of the pages on calls, live audio and tenants, run by a shell against a real server."""

import base64
import hmac
import json
import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Timer
from xml.etree import ElementTree

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from helpers import ROOT, encode, speech
from serving import free_port, sample, server, wait_for

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("bash", "curl", "ffmpeg", "jq"))), reason="the guides need bash, curl, ffmpeg and jq"
)
STRICT = 'set -euo pipefail; curl() { command curl --fail-with-body "$@" && echo; }\n'


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def objects(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


class Shell:
    """Runs a guide's text in a folder of its own, with the test's server in place of port 8000."""

    def __init__(self, folder, client):
        self.folder, self.client = folder, client
        for name in "samples", "examples":
            (folder / name).symlink_to(ROOT / name)

    @contextmanager
    def started(self, text):
        script = STRICT + text.replace("localhost:8000", self.client.base_url.netloc.decode())
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "VOXLLR_DATABASE_URL": f"sqlite:///{self.folder}/speakers.db",
            "no_proxy": "*",
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            ["bash", "-c", script], cwd=self.folder, env=environment, process_group=0, **pipes
        ) as job:
            deadline = Timer(120, os.killpg, (job.pid, signal.SIGKILL))
            deadline.start()
            try:
                yield job
            finally:
                deadline.cancel()
                with suppress(ProcessLookupError):
                    os.killpg(job.pid, signal.SIGKILL)

    def __call__(self, text, status=0):
        with self.started(text) as job:
            output = job.communicate()[0]
        assert job.returncode == status, output
        return output


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    with server(folder := tmp_path_factory.mktemp("guides")) as (_, client):
        yield Shell(folder, client)


@pytest.fixture
def john(shell):
    shell.client.put("/v1/speakers/john?replace=true", files=[sample("john-1")])


def test_from_a_folder_of_calls_to_a_watchlist(shell):
    _, diarized, agent, enrolled, again, anyone, caller = map(shell, blocks("calls.md"))
    assert [party["party"] for party in json.loads(diarized)["parties"]] == [1, 2]
    assert (json.loads(agent)["status"], enrolled) == ("ok", "case-17  enrolled\n")
    assert json.loads(again)["results"][0]["status"] == "unchanged"
    for found in map(json.loads, (anyone, caller)):
        assert (found["decision"], found["speaker"], found["best"]["party"]) == ("same", "case-17", 2)
    assert json.loads(caller)["best"]["llr"] > json.loads(anyone)["best"]["llr"]


def test_a_file_is_streamed_with_and_without_a_server(shell):
    shell.client.delete("/v1/speakers/john")
    local, served = (message for message in objects(shell(blocks("live.md")[0])) if message.get("type") == "final")
    assert local["language"]["language"] == "en" and local["verify"]["llr"] > 1 and served == local
    (refusal,) = objects(shell("python examples/stream_client.py ws://localhost:8000/v1/stream", status=1))
    assert (refusal["status"], refusal["code"]) == (422, "encoding_required")


def test_the_client_does_not_send_a_loopback_url_through_the_proxy(shell):
    proxy = f"no_proxy= NO_PROXY= https_proxy=http://127.0.0.1:{free_port()}"
    (final,) = objects(shell(f"{proxy} python examples/stream_client.py 'ws://localhost:8000/v1/stream?encoding=alaw'"))
    assert final["type"] == "final"


def test_a_microphone_is_streamed_until_ctrl_c(shell):
    """A file that plays for ever stands in for the microphone."""
    text = blocks("live.md")[1].replace("-f pulse -i default", "-re -stream_loop -1 -i samples/john-1.ogg")
    with shell.started(text) as job:
        assert json.loads(job.stdout.readline())["type"] == "update"
        os.killpg(job.pid, signal.SIGINT)
        assert objects(job.stdout.read())[-1]["type"] == "final"


def free_rtp_port():
    """RTCP takes the next one."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as rtp, socket.socket(type=socket.SOCK_DGRAM) as rtcp:
        rtp.bind(("127.0.0.1", 0))
        rtcp.bind(("127.0.0.1", (port := rtp.getsockname()[1]) + 1))
        return port


def test_rtp_is_streamed(shell, john):
    address = "127.0.0.1", wait_for(free_rtp_port)
    content = encode(speech("john-2"), "mulaw", "pcm_mulaw", 8000)
    with (
        shell.started(blocks("live.md")[2].replace("5004", str(address[1]))) as job,
        socket.socket(type=socket.SOCK_DGRAM) as phone,
    ):
        phone.connect(address)

        def listening():
            with suppress(ConnectionRefusedError):
                phone.send(b"?")
                time.sleep(0.05)
                return phone.send(b"?")  # which fails if the first was refused

        wait_for(listening)
        for number, start in enumerate(range(0, len(content), 160)):
            phone.send(struct.pack("!BBHII", 0x80, 0, number, start, 1) + content[start : start + 160])
            time.sleep(0.002)
        final = objects(job.stdout.read())[-1]
    assert final["type"] == "final" and final["verify"]["llr"] > 1
    assert final["seconds"] == pytest.approx(len(content) / 8000, abs=0.2)


def twilio_events(call, parameters):
    """A call as Twilio's documentation describes it, with the caller inbound and another voice outbound."""
    ids = {"accountSid": "AC" + "0" * 32, "callSid": call}
    media = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
    tracks = {
        track: encode(speech(name), "mulaw", "pcm_mulaw", 8000)[:40_000]
        for track, name in (("inbound", "john-2"), ("outbound", "cori-1"))
    }
    events = [("start", ids | {"tracks": list(tracks), "mediaFormat": media, "customParameters": parameters})]
    for chunk, start in enumerate(range(0, 40_000, 160), 1):
        for track, content in tracks.items():
            payload = base64.b64encode(content[start : start + 160]).decode()
            events += [
                ("media", {"track": track, "chunk": str(chunk), "timestamp": str(start // 8), "payload": payload})
            ]
    events += [("dtmf", {"track": "inbound_track", "digit": "1"}), ("stop", ids)]
    return [{"event": "connected", "protocol": "Call", "version": "1.0.0"}] + [
        {"event": name, "sequenceNumber": str(number), "streamSid": "MZ" + "0" * 32, name: body}
        for number, (name, body) in enumerate(events, 1)
    ]


def test_the_bridge_carries_a_twilio_call(shell, john):
    (twiml,), port = blocks("live.md", "xml"), free_port()
    given = {item.get("name"): item.get("value") for item in ElementTree.fromstring(twiml).iter("Parameter")}

    public_url = ElementTree.fromstring(twiml).find(".//Stream").get("url")
    headers = {"X-Twilio-Signature": base64.b64encode(hmac.digest(b"your-token", public_url.encode(), "sha1")).decode()}

    def play(events, wait=True):
        with (
            suppress(ConnectionRefusedError),
            connect(f"ws://127.0.0.1:{port}", additional_headers=headers, proxy=None) as twilio,
        ):
            with suppress(ConnectionClosed):
                for event in events:
                    twilio.send(json.dumps(event))
                if wait:
                    twilio.recv(60)
            twilio.close()
            return twilio.close_code

    with shell.started(blocks("live.md")[3].replace("8765", str(port))) as job:

        def last():
            return next(message for message in map(json.loads, job.stdout) if message["type"] != "update")

        assert wait_for(lambda: play(twilio_events("CA1", given | {"languages": "de,en"}))) == 1000
        final = last()
        assert (final["call"], final["seconds"], final["verify"]["llr"] > 1) == ("CA1", 5, True)
        play(twilio_events("CA2", given | {"language": "false"})[:102], wait=False)  # the connection drops
        assert {"call": "CA2", "type": "final", "seconds": 1}.items() <= last().items()
        play(twilio_events("CA3", given | {"speaker": "nobody"})[:9])
        assert {"call": "CA3", "type": "error", "status": 404}.items() <= last().items()


def test_the_page_on_tenants(tmp_path):
    """Its server comes to need keys, so it is not the others'. The small bundle makes its commands quick."""
    small = ROOT / "tests/released/bundle"
    with server(tmp_path, bundle=small) as (_, client):
        text = "".join(blocks("tenants.md")).replace(
            "voxllr enrol", f"VOXLLR_BUNDLE={shlex.quote(str(small))} voxllr enrol"
        )
        output = Shell(tmp_path, client)(text)
    assert "john  unchanged\nlj  unchanged\n" in output and output.endswith("acme  2\ndefault  0\n")
    assert {"revoke_key", "enrol", "identify", "remove_recording"} <= {item.get("action") for item in objects(output)}
