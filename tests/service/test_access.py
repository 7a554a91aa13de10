"""The initial key, requests without a key, revocation during a request, and what each role can learn."""

import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from helpers import ROOT, encode, run, speech
from serving import get_key, sample, server
from voxllr.errors import InputError, SettingsError
from voxllr_service.access.initial_key import create_initial_key
from voxllr_service.settings import ServiceSettings
from voxllr_service.speakers.enrolments import Enrolments
from voxllr_service.store.database import Database
from voxllr_service.store.keys import list_keys, revoke_key

JOHN, JOHN_AGAIN, LJ = ((f"{name}.wav", encode(speech(name)[:48_000])) for name in ("john-1", "john-2", "ljspeech-1"))
STREAM_URL = "ws://localhost/v1/stream?encoding=pcm_s16le&sample_rate=16000"


@pytest.fixture(scope="module")
def recognizer(small):
    return small


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/speakers.db"


def add_key(url, role="manage", tenant="default"):
    key = run("keys", "add", "--tenant", tenant, "--role", role, "--database-url", url).stdout.strip()
    return {"Authorization": f"Bearer {key}"}


def remove_key(client):
    key = get_key(client)
    del client.headers["Authorization"]
    return key


def get_error(reply):
    return reply.status_code, reply.json()["code"]


def get_audit_entries(client, **query):
    return client.get("/v1/audit", params=query).raise_for_status().json()["entries"]


def get_last_message(client, query, *first_messages):
    with client.websocket_connect(f"{STREAM_URL}&{query}") as socket:
        for message in first_messages:
            socket.send_json(message)
        socket.send_json({"type": "end"})
        return socket.receive_json()


def test_serve_prints_the_key_once_and_saves_it_for_its_owner(tmp_path, url):
    for worker_count in (2, 1):
        with server(tmp_path, workers=worker_count, bundle=ROOT / "tests/released/bundle") as (_, client):
            assert client.get("/v1/speakers").status_code == 200
        if worker_count == 2:
            first_output = (tmp_path / "stdout").read_text()
            assert f"{client.base_url}/#key={get_key(client)}" in first_output
    key = get_key(client)
    assert key in first_output
    assert key not in (tmp_path / "stdout").read_text().removeprefix(first_output)
    assert key not in (tmp_path / "log").read_text()
    assert stat.S_IMODE((tmp_path / "speakers.db.key").stat().st_mode) == 0o600
    assert run("keys", "show", "--database-url", url).stdout == f"{key}\n"


def test_replicas_that_start_together_create_one_key(database_url, tmp_path):
    def start_replica(index):
        settings = ServiceSettings(database_url=database_url, key_file=tmp_path / f"{index}.key")
        with closing(Database(database_url)) as database:
            return create_initial_key(settings, database)

    run("migrate", "--database-url", database_url)
    with ThreadPoolExecutor(6) as pool:
        [key] = filter(None, pool.map(start_replica, range(6)))
    assert [file.read_text() for file in tmp_path.glob("*.key")] == [f"{key}\n"]


def test_a_key_that_cannot_be_saved_is_not_stored(open_client, url, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError) as raised:
        open_client(key_file=tmp_path / "file" / "key")
    assert raised.value.code == "key_file_unwritable"
    with closing(Database(url)) as database:
        assert list_keys(database) == []


def test_no_key_is_created_if_one_is_configured(open_client, url):
    open_client(api_keys="configured")
    add_key(url, tenant="acme")
    assert get_error(open_client().get("/v1/bundle")) == (401, "key_required")
    with pytest.raises(InputError) as raised:
        run("keys", "show", "--database-url", url)
    assert raised.value.code == "initial_key_missing"


def test_a_revoked_initial_key_is_replaced_at_the_next_start(open_client, url):
    old_key = get_key(open_client())
    run("keys", "revoke", old_key, "--database-url", url)
    client = open_client()
    assert client.get("/v1/speakers").status_code == 200
    assert get_error(client.get("/v1/speakers", headers={"Authorization": f"Bearer {old_key}"})) == (401, "invalid_key")


def test_keyless_requests_can_score_but_never_reach_the_store(client):
    client.put("/v1/speakers/john", files={"audio": JOHN}).raise_for_status()
    client.put("/v1/groups/staff/john").raise_for_status()
    remove_key(client)
    pair = {"enroll": JOHN, "test": JOHN_AGAIN}
    audio = {"audio": JOHN_AGAIN}
    assert client.post("/v1/verify", files=pair).status_code == 200
    assert client.post("/v1/language", files=audio).status_code == 200
    assert client.post("/v1/trials", files=audio, data={"trials": "john-2 john-2"}).status_code == 200
    for reply in (
        client.get("/v1/speakers"),
        client.get("/metrics"),
        client.delete("/v1/speakers/john"),
        client.post("/v1/identify", files=audio),
        client.post("/v1/speakers/john/verify", files=audio),
        client.post("/v1/trials", files=audio, data={"trials": "speaker:john john-2"}),
        client.post("/v1/verify", files=pair, data={"ignore": "speaker:john"}),
        client.post("/v1/verify", files=pair, data={"ignore": "speaker:absent"}),
        client.post("/v1/language/batch?ignore=group:staff", files=audio),
    ):
        assert get_error(reply) == (401, "key_required"), reply.url
        assert reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("query", ["speaker=john", "identify=true", "group=staff", "ignore=speaker:john"])
def test_a_stream_needs_the_key_only_if_it_uses_the_store(client, query):
    client.put("/v1/speakers/john", files={"audio": JOHN}).raise_for_status()
    client.put("/v1/groups/staff/john").raise_for_status()
    key_message = {"type": "key", "key": remove_key(client)}
    assert get_last_message(client, query)["code"] == "key_required"
    assert get_last_message(client, query, key_message)["type"] == "final"
    assert get_last_message(client, "identify=false")["type"] == "final"
    assert get_last_message(client, "identify=false", key_message)["type"] == "final"


def test_beyond_loopback_scoring_needs_the_initial_key_too(open_client):
    client = open_client(host="0.0.0.0", api_keys=" , ")
    assert client.get("/v1/speakers", headers={"host": "voice.example"}).status_code == 200
    remove_key(client)
    assert get_error(client.get("/v1/bundle")) == (401, "key_required")


def test_allow_unauthenticated_opens_a_store_that_has_an_initial_key(open_client):
    open_client().put("/v1/speakers/john", files={"audio": JOHN}).raise_for_status()
    client = open_client(host="0.0.0.0", allow_unauthenticated=True)
    remove_key(client)
    assert client.get("/v1/speakers", headers={"host": "voice.example"}).json()["total"] == 1
    reply = client.get("/v1/speakers", headers={"origin": "https://site.example"})
    assert get_error(reply) == (403, "cross_origin_request")


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"origin": "http://localhost", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"x-forwarded-for": "192.0.2.1"}, 200),
        ({"origin": "https://site.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "site.example:8000", "origin": "http://site.example:8000"}, 401),
    ],
)
def test_another_sites_page_cannot_score_without_a_key(client, headers, expected_status):
    remove_key(client)
    assert client.get("/v1/bundle", headers=headers).status_code == expected_status


def test_a_key_that_is_revoked_during_a_request_writes_nothing(open_client, database_url, monkeypatch):
    client = open_client(database_url=database_url)
    client.put("/v1/speakers/john", files={"audio": JOHN}).raise_for_status()
    expected = client.get("/v1/speakers/john/recordings").json()
    prepare = Enrolments.prepare

    def revoke_and_prepare(self, *arguments, **options):
        revoke_key(self.scope.database, self.scope.key)
        return prepare(self, *arguments, **options)

    monkeypatch.setattr(Enrolments, "prepare", revoke_and_prepare)
    for method, path in (
        ("PUT", "/v1/speakers/john?replace=true"),
        ("POST", "/v1/speakers/john/recordings?force=true"),
        ("POST", "/v1/speakers?replace=true"),
    ):
        data = {"enrollments": "john ljspeech-1"} if path.startswith("/v1/speakers?") else {}
        reply = client.request(method, path, files={"audio": LJ}, data=data, headers=add_key(database_url))
        assert get_error(reply) == (401, "invalid_key"), path
    assert client.get("/v1/speakers/john/recordings").json() == expected


def test_a_metrics_key_reads_metrics_and_nothing_else(client, url):
    client.headers.update(add_key(url, "metrics"))
    assert "voxllr_queue_depth" in client.get("/metrics").text
    for reply in (client.get("/v1/bundle"), client.get("/v1/speakers"), client.post("/v1/language")):
        assert get_error(reply) == (403, "role_forbidden")
    assert get_last_message(client, "")["code"] == "role_forbidden"
    with pytest.raises(InputError) as raised:
        add_key(url, "metrics", tenant="acme")
    assert raised.value.code == "metrics_tenant_required"


def test_a_score_key_sees_only_the_ids_of_matching_speakers(client, url):
    for index in range(12):
        client.put(f"/v1/speakers/john-{index}", files=[sample("john-1")]).raise_for_status()
    client.put("/v1/speakers/lj", files={"audio": LJ}).raise_for_status()

    def list_ids(headers):
        reply = client.post("/v1/identify?top=1000", files=[sample("john-2")], headers=headers)
        return [speaker["id"] for speaker in reply.json()["speakers"]]

    assert len(list_ids({})) == 13
    visible_ids = list_ids(add_key(url, "score"))
    assert len(visible_ids) == 10
    assert "lj" not in visible_ids


def test_ignoring_stored_speakers_is_audited(client):
    client.put("/v1/speakers/john", files={"audio": JOHN}).raise_for_status()
    client.put("/v1/groups/staff/john").raise_for_status()
    client.post("/v1/language?ignore=speaker:john", files={"audio": LJ}).raise_for_status()
    get_last_message(client, "ignore=group:staff")
    entries = [(entry["action"], entry["speaker"], entry["detail"]) for entry in get_audit_entries(client)]
    assert entries[-2:] == [("ignore", "john", None), ("ignore", None, "staff")]


def test_spellings_of_a_tenant_name_are_one_tenant(url):
    for name in "acme\xa0ltd ", "acme ltd":
        add_key(url, tenant=name)
    assert run("tenants", "list", "--database-url", url).stdout.splitlines() == ["acme ltd  0", "default  0"]
    assert len(run("keys", "list", "--tenant", " acme ltd", "--database-url", url).stdout.splitlines()) == 2


def test_import_reports_that_exported_keys_stay_with_their_tenant(url, tmp_path):
    add_key(url, tenant="acme")
    run("tenants", "export", "--tenant", "acme", "--out", tmp_path / "acme.db", "--database-url", url)
    command = "tenants", "import", tmp_path / "acme.db", "--with-keys", "--tenant", "copy", "--database-url"
    assert "voxllr keys add" in run(*command, url).stdout
    assert "voxllr keys add" not in run(*command, f"sqlite:///{tmp_path}/other.db").stdout


def test_an_erasure_is_found_by_the_id_but_does_not_reveal_it(open_client, database_url, tmp_path):
    client = open_client(database_url=database_url)
    other_tenant = add_key(database_url, tenant="acme")
    for speaker_id, headers in (("zoë", {}), ("another", {}), ("zoë", other_tenant)):
        client.put(f"/v1/speakers/{speaker_id}", files={"audio": JOHN}, headers=headers).raise_for_status()
        client.delete(f"/v1/speakers/{speaker_id}", headers=headers).raise_for_status()
    entries = get_audit_entries(client, speaker="zoe\u0308")
    assert [(entry["action"], entry["speaker"]) for entry in entries] == [("enrol", None), ("delete", None)]
    other_entries = client.get("/v1/audit", headers=other_tenant).json()["entries"]
    assert entries[-1]["detail"] != other_entries[-1]["detail"]
    assert get_error(client.get("/v1/audit?speaker=never")) == (404, "unknown_speaker")

    export_file = tmp_path / "export.db"
    run("tenants", "export", "--out", export_file, "--database-url", database_url)
    assert "zoë".encode() not in export_file.read_bytes()
    run("tenants", "import", export_file, "--tenant", "acme", "--database-url", database_url)
    printed = run("audit", "--tenant", "acme", "--speaker", "zoë", "--database-url", database_url).stdout
    assert len(printed.splitlines()) == 4  # each of the two erasures has its own secret
