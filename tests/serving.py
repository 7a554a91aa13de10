"""A real server process, and requests with sample files."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

SAMPLES = Path(__file__).parents[1] / "samples"


def sample(name, field="audio"):
    return field, (f"{name}.ogg", (SAMPLES / f"{name}.ogg").read_bytes())


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


def get_authorization(client):
    """The headers that give another connection, such as a stream, the key of `client`."""
    return {"Authorization": client.headers["Authorization"]}


def get_key(client):
    return client.headers["Authorization"].removeprefix("Bearer ")


def use_initial_key(client, key_file):
    """Make `client` send the key that the server created, if it created one."""
    if key_file.exists():
        client.headers["Authorization"] = f"Bearer {key_file.read_text().strip()}"


@contextmanager
def server(folder, *flags, **variables):
    """Yields the process and a client with the initial key, if any. `folder` gets the files `log` and `stdout`."""
    port = free_port()
    key_file = folder / "speakers.db.key"
    settings = {"database_url": f"sqlite:///{folder}/speakers.db", "key_file": key_file, "port": port, **variables}
    environment = os.environ | {f"VOXLLR_{name.upper()}": str(value) for name, value in settings.items()}
    with (
        (folder / "log").open("ab") as log,
        (folder / "stdout").open("ab") as stdout,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        command = [sys.executable, "-m", "voxllr", "serve", *flags]
        process = subprocess.Popen(command, env=environment, stdout=stdout, stderr=log)

        def ready():
            assert process.poll() is None, (folder / "log").read_text()
            try:
                return client.get("/readyz").is_success
            except httpx.TransportError:
                return False

        try:
            wait_for(ready, 180)
            if "api_keys" not in variables:
                use_initial_key(client, key_file)
            yield process, client
        finally:
            process.terminate()
            process.wait(60)
