"""Downloads from a mock hub on the loopback interface."""

import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import huggingface_hub
import pytest
from huggingface_hub import constants

from voxllr.errors import WeightsError
from voxllr.frontends.networks.weights import fetch

CONTENT = b"weights"
COMMIT = "0" * 40


class MockHubHandler(BaseHTTPRequestHandler):
    """Responds with the HTTP status that is the name of the requested file."""

    def do_HEAD(self):
        self.send_response(int(self.path.rpartition("/")[2]))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


@pytest.fixture
def set_hub_port(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)  # the backoff of retries
    huggingface_hub.close_session()

    def set_port(port):
        template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    yield set_port
    huggingface_hub.close_session()


@pytest.fixture
def hub(set_hub_port):
    with HTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        set_hub_port(server.server_port)
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield
        server.shutdown()


def get_fetch_error(file="200"):
    with pytest.raises(WeightsError) as caught:
        fetch("owner/model", file, COMMIT)
    return caught.value


@pytest.mark.parametrize("variable", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_fetch_with_a_timeout_beyond_the_range_of_epoll_succeeds(variable, hub, monkeypatch):
    monkeypatch.setattr(constants, variable, 1_500_000_000)
    assert fetch("owner/model", "200", COMMIT).read_bytes() == CONTENT
    assert getattr(constants, variable) * 1000 < 2**31


@pytest.mark.parametrize(
    ("status", "code"), [(403, "weights_not_found"), (404, "weights_not_found"), (503, "hub_error")]
)
def test_fetch_reports_the_http_status(status, code, hub):
    error = get_fetch_error(str(status))
    assert error.code == code
    assert error.parameters == {"source": "owner/model", "http_status": status}


def test_fetch_reports_a_refused_connection_as_unreachable(set_hub_port):
    with socket.socket() as unconnected:
        unconnected.bind(("127.0.0.1", 0))
        set_hub_port(unconnected.getsockname()[1])
        assert get_fetch_error().code == "hub_unreachable"


def test_fetch_reports_offline_mode(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert get_fetch_error().code == "hub_offline"


def test_fetch_reports_a_cache_path_that_is_a_file(hub, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "file"))
    assert get_fetch_error().code == "cache_not_writable"


def test_fetch_does_not_attribute_an_unknown_error_to_the_network(monkeypatch):
    def raise_overflow(*arguments, **options):
        raise OverflowError("timeout is too large")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_overflow)
    error = get_fetch_error()
    assert error.code == "download_failed"
    assert error.parameters["reason"] == "OverflowError: timeout is too large"
