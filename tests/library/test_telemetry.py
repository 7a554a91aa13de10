"""No process may load onnxruntime with its telemetry on.

Each test starts Python with an empty home folder, without the variables, and with a guard that ends the process just
before such an import. So even a failing test reports nothing.
"""

import os
import subprocess
import sys

import pytest

from helpers import ROOT, SAMPLES
from serving import free_port, sample, server, wait_for

BUNDLE = ROOT / "tests/released/bundle"  # it runs a network, and needs no download
STOPPED = 87
GUARD = f"""
import os, sys

class Guard:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            if os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
                os._exit({STOPPED})
            open(os.path.join(os.path.dirname(__file__), f"{{os.getpid()}}.loaded"), "w").close()

sys.meta_path.insert(0, Guard())
"""
# Stands for an onnxruntime that the host program has loaded.
HOST = """
import sys, types
sys.modules["onnxruntime"] = types.SimpleNamespace(disable_telemetry_events=lambda: print("events off"))
import voxllr
"""


@pytest.fixture(autouse=True)
def loads(tmp_path, monkeypatch):
    """Guards the processes that a test starts. Yields a count of those that loaded onnxruntime."""
    (home := tmp_path / "home").mkdir()
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(GUARD)
    for name in list(os.environ):
        if name.endswith(("DISABLE_TELEMETRY", "DO_NOT_TRACK")) or name.startswith("XDG_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield lambda: len(list(site.glob("*.loaded")))
    assert list(home.iterdir()) == []


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_the_guard_stops_an_import_with_telemetry_on(loads):
    assert (python("-c", "import onnxruntime").returncode, loads()) == (STOPPED, 0)


@pytest.mark.parametrize(
    "arguments",
    [
        ("-c", f"import voxllr; voxllr.load({str(BUNDLE)!r}).warm()"),
        ("-c", "import voxllr_service, onnxruntime"),
        ("-c", "import voxllr_training.tasks.speaker.adaptation.quantise"),
        ("-m", "voxllr", "verify", SAMPLES / "john-1.ogg", SAMPLES / "john-2.ogg", "--bundle", BUNDLE),
        (
            "-c",
            "import runpy, sys; runpy.run_path(sys.argv[1]); import onnxruntime",
            ROOT / "benchmarks/peer_worker.py",
        ),
    ],
    ids=["library", "service", "training", "command", "peers"],
)
def test_each_entry_point_switches_telemetry_off_first(arguments, loads):
    finished = python(*arguments)
    assert (finished.returncode, finished.stderr, loads()) == (0, "", 1)


def test_a_variable_that_allows_telemetry_is_overruled(monkeypatch, loads):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    assert (python("-c", "import voxllr, onnxruntime").returncode, loads()) == (0, 1)


def test_server_workers_load_with_telemetry_off(tmp_path, loads):
    with server(tmp_path, "--workers", "2", bundle=BUNDLE) as (_, client):
        assert client.post("/v1/language", files=[sample("john-1")]).json()["status"] == "ok"
        wait_for(lambda: loads() == 3)  # the supervisor tries the bundle too


def test_a_dask_worker_loads_with_telemetry_off(tmp_path, loads):
    from distributed import Client

    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    commands = (
        ("distributed.cli.dask_scheduler", "--host", address, *quiet),
        ("distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *quiet),
    )
    processes = [subprocess.Popen([sys.executable, "-m", *command], cwd=tmp_path) for command in commands]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(1, 120)
        scoring = "score", SAMPLES / "trials.txt", "--audio", SAMPLES, "--bundle", BUNDLE, "--scheduler", address
        assert python("-m", "voxllr", *scoring, timeout=120).returncode == 0
        assert (tmp_path / f"site/{processes[1].pid}.loaded").exists()
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_host_that_loaded_onnxruntime_first_is_warned_unless_it_set_the_variable(monkeypatch):
    late = python("-c", HOST)
    assert late.stdout == "events off\n" and "RuntimeWarning: onnxruntime was imported before voxllr" in late.stderr
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    careful = python("-c", "import onnxruntime, voxllr; assert onnxruntime.disable_telemetry_events")
    assert (careful.returncode, careful.stderr) == (0, "")


@pytest.mark.parametrize("modules", ["voxllr, huggingface_hub.constants", "huggingface_hub.constants, voxllr"])
def test_the_hubs_client_sends_no_telemetry(modules):
    assert (
        python("-c", f"import {modules}; print(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)").stdout == "True\n"
    )
