import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from error_codes import raises_code
from serving import get_key, sample, server, wait_for


def test_keys_guard_everything_but_the_probes_and_the_page(open_client):
    client = open_client(api_keys="first, sécond")
    for path in ("/v1/bundle", "/v1/speakers", "/metrics"):
        offers = b"", b"Bearer ", b"Bearer firs", b"Basic first", b"Bearer first", "bearer sécond".encode()
        assert [client.get(path, headers={"authorization": offer}).status_code for offer in offers] == [401] * 4 + [
            200
        ] * 2
    assert {client.get(path).status_code for path in ("/healthz", "/readyz", "/", "/docs")} == {200}


def logged(folder):
    return [json.loads(line) for line in (folder / "log").read_text().splitlines() if line.startswith("{")]


def test_workers_share_writes_and_metrics_and_log_nothing_private(tmp_path):
    with server(tmp_path, "--workers", "2", api_keys="secret-key") as (_, client):
        client.headers.update({"authorization": "Bearer secret-key", "connection": "close", "x-request-id": "trace-1"})
        assert client.put("/v1/speakers/private-name", files=[sample("john-1")]).headers["x-request-id"] == "trace-1"
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(
                lambda _: client.post("/v1/speakers/private-name/verify", files=[sample("john-2")]).json(), range(12)
            )
            assert {reply["decision"] for reply in found} == {"same"}
        wait_for(lambda: 'route="/v1/speakers/{id}/verify",status="200"} 12.0' in client.get("/metrics").text)
        metrics = client.get("/metrics").text
    assert (
        'voxllr_llr_count{task="speaker"} 12.0' in metrics
        and 'stage="decode"' in metrics
        and "voxllr_queue_depth" in metrics
    )
    assert any(entry.get("request_id") == "trace-1" and entry["status"] == 201 for entry in logged(tmp_path))
    assert not any(word in metrics + (tmp_path / "log").read_text() for word in ("secret-key", "private-name", "john"))


def test_a_server_sheds_load_drops_abandoned_work_survives_a_kill_and_drains(tmp_path):
    def post(count, **options):
        return client.post("/v1/language/batch", files=[sample("john-1")] * count, **options)

    def audio_seconds():
        return float(client.get("/metrics").text.partition("\nvoxllr_audio_seconds_total ")[2].split()[0])

    with server(tmp_path, threads=1, max_queue=1) as (process, client), ThreadPoolExecutor(6) as pool:
        with pytest.raises(httpx.ReadTimeout):
            post(1000, timeout=httpx.Timeout(60, read=1))
        wait_for(lambda: any(entry.get("status") == 499 for entry in logged(tmp_path)))
        assert audio_seconds() < 4000
        responses = list(pool.map(post, [10] * 6))
        assert {response.status_code for response in responses} == {200, 503}
        assert all("retry-after" in response.headers for response in responses if response.status_code == 503)
        assert client.put("/v1/speakers/a", files=[sample("john-1")]).status_code == 201
        process.kill()
    with server(tmp_path) as (process, client), ThreadPoolExecutor(1) as pool:
        assert client.post("/v1/speakers/a/verify", files=[sample("john-2")]).json()["decision"] == "same"
        before, running = audio_seconds(), pool.submit(post, 20)
        wait_for(lambda: audio_seconds() > before)
        process.terminate()
        assert len(running.result().json()["results"]) == 20 and process.wait(60) == 0


def test_schemathesis_finds_no_fault(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with server(tmp_path) as (_, client):
        # Schemathesis cannot fuzz invalid lists of files, so invalid requests come from its coverage phase.
        for choice in ("--phases examples,coverage", "--phases fuzzing --mode positive"):
            command = f"run {client.base_url}/openapi.json --checks {checks} --seed 1 --max-examples 20 {choice}"
            header = f"Authorization: Bearer {get_key(client)}"
            result = subprocess.run(
                [sys.executable, "-m", "schemathesis.cli", *command.split(), "--header", header],
                cwd=tmp_path,
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0 and " passed" in result.stdout, result.stdout[-4000:]


def test_the_provider_and_the_cache_of_the_settings_are_used(open_client, tmp_path):
    with raises_code("provider_unavailable", value="Abacus"):
        open_client(None, provider="Abacus")
    (blocked := tmp_path / "file").touch()
    with raises_code("cache_not_writable"):
        open_client(None, cache=blocked / "cache")
