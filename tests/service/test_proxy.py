"""The service behind a real nginx."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from websockets.sync.client import connect

from helpers import ROOT, encode, speech
from serving import free_port, sample, server, wait_for
from voxllr_service.api.problems import MEDIA_TYPE, Problem

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
SITE = (ROOT / "deploy/nginx.conf").read_text()
DEFAULT = "server { listen 127.0.0.1:8080; location / { proxy_pass http://127.0.0.1:8000; } }"
UNMARKED = DEFAULT.replace("proxy_pass", "proxy_http_version 1.1; proxy_pass")  # the default from nginx 1.29.7
KEY = {"authorization": "Bearer secret"}

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


@contextmanager
def proxy(folder, site, upstream):
    port = free_port()
    site = site.replace(":8000;", f":{upstream};").replace(":8080;", f":{port};").replace("/var/log/nginx", str(folder))
    scratch = "".join(
        f"{use}_temp_path {folder}/{use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    own = f"{'user root;' * (os.geteuid() == 0)} daemon off; master_process off; pid {folder}/pid; events {{}}"
    (settings := folder / "nginx.conf").write_text(f"{own} http {{ access_log off; {scratch}\n{site}\n}}")

    def listening():
        assert process.poll() is None, (folder / "errors").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        subprocess.Popen([NGINX, "-e", folder / "errors", "-c", settings]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=KEY, timeout=60, trust_env=False) as client,
    ):
        try:
            wait_for(listening)
            yield client
        finally:
            process.kill()


def serving(tmp_path_factory, **settings):
    with server(tmp_path_factory.mktemp("voxllr"), bundle=ROOT / "tests/released/bundle", **settings) as (_, client):
        yield client.base_url.port


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    yield from serving(tmp_path_factory, api_keys="secret", max_upload_mb=30)


@pytest.fixture(scope="module")
def keyless(tmp_path_factory):
    yield from serving(tmp_path_factory)


@pytest.fixture
def client(tmp_path, keyed):
    with proxy(tmp_path, SITE, keyed) as client:
        yield client


def problem(reply):
    assert reply.headers["content-type"] == MEDIA_TYPE and Problem(**reply.json()).status == reply.status_code
    return reply.status_code, reply.json()["code"]


def test_a_large_upload_passes(client):
    content = encode(np.resize(speech(), 5_000_000))
    assert client.post("/v1/language", files={"audio": content}, data={"end": "5"}).json()["language"] == "en"


def test_ids_pass_as_they_were_sent_and_are_not_logged(client, tmp_path):
    made = client.put("/v1/speakers/Jos%C3%A9%20%3F", files=[sample("john-1")])
    assert (made.status_code, made.json()["id"]) == (201, "José ?")
    assert {problem(client.get(f"/v1/speakers/{bad}"))[0] for bad in ("Jos%E9", "a%2Fb")} == {422}
    log = (tmp_path / "voxllr.log").read_text()
    assert made.headers["x-request-id"] in log and "Jos" not in log


def test_a_stream_passes(client):
    address = str(client.base_url.copy_with(scheme="ws").join("/v1/stream?encoding=pcm_s16le&sample_rate=16000"))
    with connect(address, additional_headers=KEY, proxy=None) as stream:
        stream.send((speech() * 32767).astype("<i2").tobytes())
        assert json.loads(stream.recv(60))["type"] == "update"
        stream.send('{"type": "end"}')
        last = json.loads(list(stream)[-1])
    assert (last["type"], last["language"]["language"]) == ("final", "en")


def test_a_refusal_in_the_middle_of_an_upload_arrives(client):
    files = {"audio": bytes(40 << 20)}
    assert problem(client.post("/v1/language", files=files, headers={"authorization": "Bearer wrong"}))[0] == 401
    assert problem(client.post("/v1/language", files=files)) == (413, "upload_too_large")


def test_the_proxys_own_errors_are_problem_documents(tmp_path):
    with proxy(tmp_path, SITE.replace("2048m", "1m"), free_port()) as client:
        assert problem(client.post("/v1/language", files={"audio": bytes(2 << 20)}))[0] == 413
        assert problem(client.get("/v1/speakers/a%00"))[0] == problem(client.get("/" + "a" * 10_000))[0] == 400
        assert problem(client.get("/v1/bundle", headers={"cookie": "a" * 10_000}))[0] == 400
        reply = client.put("/v1/speakers/a", files=[sample("john-1")])
        assert problem(reply)[0] == 503 and "retry-after" in reply.headers


@pytest.mark.parametrize("site", [SITE, DEFAULT, UNMARKED], ids=["ours", "default", "unmarked"])
def test_a_default_server_behind_a_proxy_keeps_its_store_closed(tmp_path, keyless, site):
    with proxy(tmp_path, site, keyless) as client:
        del client.headers["authorization"]
        for host in ("voice.example", "localhost"):
            assert problem(client.get("/v1/speakers", headers={"host": host})) == (401, "key_required")
            assert problem(client.delete("/v1/speakers/john", headers={"host": host})) == (401, "key_required")
        assert client.get("/readyz").is_success
