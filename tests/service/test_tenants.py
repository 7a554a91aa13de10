"""Keys and roles, the wall between tenants, the audit trail, and moving a tenant to another store."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from datetime import timedelta
from urllib.parse import quote

import pytest
from sqlalchemy import select, update

from helpers import encode, run, speech
from serving import wait_for
from voxllr.errors import InputError
from voxllr.runtime.progress import checkpoint
from voxllr_service.app import routed
from voxllr_service.speakers.bulk import BulkEnrolment
from voxllr_service.speakers.results import BulkResult
from voxllr_service.store import importing, tables
from voxllr_service.store.database import Database
from voxllr_service.store.scope import now

JOHN, JOHN_AGAIN, LJ = ((f"{name}.wav", encode(speech(name)[:48_000])) for name in ("john-1", "john-2", "ljspeech-1"))
RAW = encode(speech("john-2")[:32_000], "s16le", "pcm_s16le")
STREAM = "ws://localhost/v1/stream?encoding=pcm_s16le&sample_rate=16000"


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/speakers.db"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def new_key(url, tenant, role="manage"):
    return run("keys", "add", "--tenant", tenant, "--role", role, "--database-url", url).stdout.strip()


def key_id(key):
    return key.split("_")[1]


def enrol(client, key, speaker, audio=JOHN, group=None, **fields):
    reply = client.put(f"/v1/speakers/{speaker}", files={"audio": audio}, data=fields, headers=bearer(key))
    assert reply.is_success, reply.text
    assert not group or client.put(f"/v1/groups/{group}/{speaker}", headers=bearer(key)).is_success


def last_message(socket):
    while (message := socket.receive_json())["type"] == "update":
        pass
    return message


def streamed(client, key, query):
    with client.websocket_connect(f"{STREAM}&{query}", headers=bearer(key)) as socket:
        socket.send_bytes(RAW)
        socket.send_json({"type": "end"})
        return last_message(socket)


def trail(client, key, query=""):
    return client.get(f"/v1/audit?limit=1000&{query}", headers=bearer(key)).json()["entries"]


def test_a_key_is_shown_once_and_stored_as_a_hash(url, tmp_path):
    printed = run("keys", "add", "--tenant", "acme", "--database-url", url).stdout
    key, other = printed.removesuffix("\n"), new_key(url, "zoe\u0308", "score")
    assert len(printed.split()) == 1 and key.split("_")[2].encode() not in (tmp_path / "speakers.db").read_bytes()
    run("keys", "revoke", key_id(other), "--database-url", url)
    listed = json.loads(run("keys", "list", "--json", "--database-url", url).stdout)
    assert [(item["id"], item["tenant"], item["role"], bool(item["revoked_at"])) for item in listed] == [
        (key_id(key), "acme", "manage", False),
        (key_id(other), "zoë", "score", True),
    ]
    assert "digest" not in listed[0]
    assert run("keys", "list", "--tenant", "acme", "--database-url", url).stdout.split()[:3] == [
        key_id(key),
        "acme",
        "manage",
    ]
    assert run("tenants", "list", "--database-url", url).stdout == "acme  0\ndefault  0\nzoë  0\n"
    for arguments, code in (
        (("keys", "revoke", "nothing"), "unknown_key"),
        (("keys", "add", "--tenant", "a/b"), "invalid_name"),
        (("keys", "list", "--tenant", "acmee"), "unknown_tenant"),
        (("audit", "--tenant", "acmee"), "unknown_tenant"),
    ):
        with pytest.raises(InputError) as raised:
            run(*arguments, "--database-url", url)
        assert raised.value.code == code


def test_keys_reach_running_replicas_and_open_streams(open_client, small, database_url):
    replicas = [open_client(small, database_url=database_url, allow_unauthenticated=True) for _ in range(2)]

    def statuses(headers):
        return {replica.get("/v1/speakers", headers=headers).status_code for replica in replicas}

    assert (statuses({}), statuses(bearer("vx_of_another_store"))) == ({200}, {401})
    with replicas[0].websocket_connect(STREAM) as keyless:
        key = new_key(database_url, "acme")
        assert (statuses(bearer(key)), statuses({})) == ({200}, {401})
        keyless.send_bytes(b"")
        assert last_message(keyless)["code"] == "key_required"
    with replicas[1].websocket_connect(STREAM, headers=bearer(key)) as socket:
        socket.send_bytes(RAW)
        assert socket.receive_json()["type"] == "update"
        run("keys", "revoke", key, "--database-url", database_url)
        wait_for(lambda: statuses(bearer(key)) == {401}, 10)
        socket.send_bytes(bytes(2))
        assert (last_message(socket)["status"], socket.receive()["code"]) == (401, 1008)
    assert statuses({}) == {401}  # the last key is gone, but the server stays shut


def test_configured_keys_and_the_initial_key_are_the_tenant_default(open_client, small, url):
    open_client(small).put("/v1/speakers/john", files={"audio": JOHN})
    keys = "configured", new_key(url, "default"), new_key(url, "acme")
    client = open_client(small, api_keys="configured")
    assert [client.get("/v1/speakers", headers=bearer(key)).json()["total"] for key in keys] == [1, 1, 0]
    assert [client.get("/metrics", headers=bearer(key)).status_code for key in keys] == [200, 200, 403]


def every_request(speaker, group, recording):
    """Each operation's least role, and requests that name the speaker or the group in every way."""
    audio, own = {"audio": JOHN_AGAIN}, {"id": "own"}
    ignoring = [{"ignore": f"speaker:{speaker}"}, {"ignore": f"group:{group}"}]
    mapped = {"enrollments": "fresh john-2"}

    def forms(files, *variants, base=None, **names):
        return [({"id": speaker} | names, {"files": files, "data": (base or {}) | data}) for data in variants]

    def plain(*queries, **names):
        return [({"id": speaker, "group": group} | names, {"params": query}) for query in queries or [{}]]

    return {
        "GET /healthz": (None, plain()),
        "GET /readyz": (None, plain()),
        "GET /metrics": ("manage", plain()),
        "GET /v1/bundle": ("score", plain()),
        "POST /v1/language": ("score", forms(audio, *ignoring)),
        "POST /v1/language/batch": ("score", forms(audio, *ignoring)),
        "POST /v1/diarize": ("score", forms(audio, {})),
        "POST /v1/verify": ("score", forms({"enroll": JOHN, "test": JOHN_AGAIN}, *ignoring)),
        "POST /v1/diarize/rttm": ("score", forms(audio, {})),
        "POST /v1/language/batch/text": ("score", forms(audio, *ignoring)),
        "POST /v1/verify/report": ("score", forms({"enroll": JOHN, "test": JOHN_AGAIN}, *ignoring)),
        "POST /v1/trials/text": ("score", forms(audio, {"trials": f"speaker:{speaker} john-2"})),
        "POST /v1/voiceprints": ("score", forms(audio, *ignoring)),
        "POST /v1/trials": (
            "score",
            forms(audio, {"trials": f"speaker:{speaker} john-2"}, *ignoring, base={"trials": "speaker:own john-2"}),
        ),
        "POST /v1/speakers/{id}/verify": ("score", forms(audio, {}) + forms(audio, *ignoring, **own)),
        "POST /v1/identify": ("score", forms(audio, {}, {"group": group}, {"group": "shared"}, *ignoring)),
        "GET /v1/speakers": ("manage", plain({}, {"group": group}, {"group": "shared"}, {"search": speaker})),
        "GET /v1/speakers/{id}": ("manage", plain()),
        "GET /v1/speakers/{id}/recordings": ("manage", plain()),
        "GET /v1/speakers/{id}/recordings/{recording}/audio": (
            "manage",
            plain(recording=recording) + plain(recording=recording, **own),
        ),
        "GET /v1/groups": ("manage", plain()),
        "GET /v1/audit": ("manage", plain({}, {"speaker": speaker})),
        "POST /v1/speakers/{id}/recordings": ("manage", forms(audio, {}) + forms(audio, *ignoring, **own)),
        "DELETE /v1/speakers/{id}/recordings/{recording}": (
            "manage",
            plain(recording=recording) + plain(recording=recording, **own),
        ),
        "PUT /v1/groups/{group}/{id}": ("manage", plain()),
        "DELETE /v1/groups/{group}/{id}": ("manage", plain() + plain(**own)),
        "DELETE /v1/speakers/{id}": ("manage", plain()),
        "POST /v1/speakers": (
            "manage",
            forms(audio, *ignoring, {"enrollments": f"{speaker} john-2", "group": group}, base=mapped),
        ),
        "PUT /v1/speakers/{id}": ("manage", forms(audio, *ignoring, id="fresh") + forms(audio, {"replace": "true"})),
    }


def send(client, operation, names, options, headers):
    method, path = operation.split()
    return client.request(method, path.format(**names), headers=headers, **options)


def test_every_operation_is_covered_here():
    paths = routed().openapi()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == set(every_request("", "", ""))


def test_every_operation_needs_its_role(open_client, small, url):
    scorer = new_key(url, "default", "score")
    client = open_client(small)
    for operation, (role, [request, *_]) in every_request("john", "staff", "0").items():
        status = send(client, operation, *request, bearer(scorer)).status_code
        assert status == 403 if role == "manage" else status not in (401, 403), operation
        assert send(client, operation, *request, {}).status_code == (401 if role else 200), operation
    assert streamed(client, scorer, "identify=true")["type"] == "final"


def test_only_the_operations_that_need_no_store_are_open_without_a_key(open_client, small):
    client = open_client(small)
    del client.headers["Authorization"]
    for operation, (role, [(names, _), *_]) in every_request("john", "staff", "0").items():
        uses_store = role == "manage" or "/speakers" in operation or "/identify" in operation
        assert (send(client, operation, names, {}, {}).status_code == 401) == uses_store, operation


def timeless(value):
    if isinstance(value, dict):
        varying = {"id", "time", "key", "detail"} if "action" in value else {"created_at", "updated_at"}
        return {name: timeless(item) for name, item in value.items() if name not in varying}
    return list(map(timeless, value)) if isinstance(value, list) else value


def rows_of(url, tenant):
    with closing(Database(url)) as database, database.transaction() as connection:
        mine = select(tables.speakers.c.key).filter_by(tenant=tenant)
        return {
            table.name: connection.execute(
                select(table)
                .where(table.c.tenant == tenant if "tenant" in table.c else table.c.speaker.in_(mine))
                .order_by(*table.primary_key)
            ).all()
            for table in tables.metadata.sorted_tables
            if table not in (tables.clock, tables.removals, tables.tenants, tables.speaker_models)
        }


def test_a_tenant_gets_the_same_answers_as_if_it_were_alone(open_client, small, database_url, tmp_path):
    """And nothing that it does changes a row of its neighbour's."""
    shared, neighbour = open_client(small, database_url=database_url), new_key(database_url, "default")
    enrol(shared, neighbour, "secret", group="hidden")
    enrol(shared, neighbour, "own", group="shared")
    shared.put("/v1/groups/hidden/own", headers=bearer(neighbour))
    added = shared.post("/v1/speakers/secret/recordings?force=true", files={"audio": LJ}, headers=bearer(neighbour))
    assert added.json()["recordings"] == 2
    assert streamed(shared, neighbour, "language=false&group=hidden")["identify"]["enrolled"] == 2
    assert trail(shared, neighbour)[-1]["action"] == "identify"
    recording = shared.get("/v1/speakers/secret/recordings", headers=bearer(neighbour)).json()["recordings"][0]["id"]
    before = rows_of(database_url, "default")

    def answers(client, url):
        enrol(client, key := new_key(url, "acme"), "own", LJ, group="shared")
        for query in "speaker=secret", "group=hidden", "ignore=speaker:secret", "ignore=group:hidden":
            assert streamed(client, key, query)["status"] == 404
        for query in "identify=true", "group=shared", "speaker=own":
            yield query, 200, streamed(client, key, f"language=false&{query}")
        for operation, (_, requests) in every_request("secret", "hidden", recording).items():
            for request in requests:
                reply = send(client, operation, *request, bearer(key))
                is_json = "json" in reply.headers.get("content-type", "")
                yield (
                    operation,
                    reply.status_code,
                    reply.content and (timeless(reply.json()) if is_json else reply.text),
                )

    alone = open_client(small, database_url=(empty := f"sqlite:///{tmp_path}/alone.db"))
    found = list(answers(shared, database_url))
    assert found == list(answers(alone, empty))
    assert {status for _, status, _ in found} == {200, 403, 404, 422}
    assert rows_of(database_url, "default") == before
    metrics = shared.get("/metrics", headers=bearer(neighbour)).text
    assert not any(name in metrics for name in ("acme", "secret", "hidden"))


def test_one_tenants_batch_does_not_starve_anothers_calls(open_client, small, url, monkeypatch):
    client, busy, other = open_client(small, threads=1, max_queue=1), new_key(url, "busy"), new_key(url, "other")
    started, done = threading.Event(), threading.Event()

    def endless(self, speaker_id):
        started.set()
        while not done.wait(0.01):
            checkpoint()
        return BulkResult(id=speaker_id, status="enrolled")

    def batch():
        listing = {"enrollments": "a john-1\nb john-1\nc john-1\n"}
        return client.post("/v1/speakers", files={"audio": JOHN}, data=listing, headers=bearer(busy)).status_code

    monkeypatch.setattr(BulkEnrolment, "enrol", endless)
    with ThreadPoolExecutor(4) as pool:
        try:
            batches = [pool.submit(batch) for _ in range(3)]
            assert started.wait(30) and next(as_completed(batches, 30)).result() == 503  # the queue is full
            pool.submit(enrol, client, other, "john").result(30)
            assert pool.submit(streamed, client, other, "speaker=john").result(30)["type"] == "final"
        finally:
            done.set()


def test_the_audit_trail_says_which_key_did_what_and_forgets_the_erased(open_client, database_url, tmp_path):
    client = open_client(database_url=database_url)
    manager, scorer, name = new_key(database_url, "acme"), new_key(database_url, "acme", "score"), "très-privé"
    enrol(client, manager, name, group="staff")
    client.post(f"/v1/speakers/{name}/recordings?force=true", files={"audio": LJ}, headers=bearer(manager))
    held = client.get(f"/v1/speakers/{name}/recordings", headers=bearer(manager)).json()["recordings"]
    client.delete(f"/v1/speakers/{name}/recordings/{held[1]['id']}", headers=bearer(manager))
    asked = {"files": {"audio": JOHN_AGAIN}, "headers": bearer(scorer)}
    decision = client.post(f"/v1/speakers/{name}/verify", **asked).json()["decision"]
    named = client.post("/v1/identify?group=staff&cost_false_alarm=0.001", **asked).json()["speaker"]
    client.post("/v1/trials", data={"trials": "speaker:tre\u0300s-prive\u0301 john-2"}, **asked)
    client.delete(f"/v1/groups/staff/{name}", headers=bearer(manager))
    enrol(client, manager, name, LJ, replace="true")
    entries, (one, two) = trail(client, manager), map(key_id, (manager, scorer))
    assert [(entry["key"], entry["action"], entry["speaker"], entry["detail"]) for entry in entries] == [
        ("command line", "add_key", None, one),
        ("command line", "add_key", None, two),
        (one, "enrol", name, None),
        (one, "join_group", name, "staff"),
        (one, "add_recordings", name, None),
        (one, "remove_recording", name, None),
        (two, "verify", name, decision),
        (two, "identify", named, "staff"),
        (two, "trials", name, None),
        (one, "leave_group", name, "staff"),
        (one, "replace", name, None),
    ]
    assert named == name and trail(client, manager, f"speaker={quote(name)}") == entries[2:]
    page = client.get("/v1/audit?limit=4", headers=bearer(manager)).json()
    assert page["entries"] + trail(client, manager, f"after={page['next']}") == entries
    printed = run("audit", "--tenant", "acme", "--database-url", database_url).stdout
    assert list(map(json.loads, printed.splitlines())) == entries

    client.delete(f"/v1/speakers/{name}", headers=bearer(manager))
    *erased, deletion = trail(client, manager)
    assert erased == [entry | {"speaker": None} for entry in entries]
    assert (deletion["key"], deletion["action"], deletion["speaker"]) == (one, "delete", None)
    assert not any(name.encode() in path.read_bytes() for path in tmp_path.iterdir())
    enrol(client, manager, name)
    assert [entry["action"] for entry in trail(client, manager, f"speaker={quote(name)}")][-2:] == ["delete", "enrol"]


def test_the_audit_trail_expires(open_client, small, database_url):
    keys = [new_key(database_url, "acme") for _ in range(2)]
    with closing(Database(database_url)) as database, database.transaction() as connection:
        for key, days in zip(keys, (31, 29), strict=True):
            connection.execute(update(tables.audit).filter_by(detail=key_id(key)).values(time=now() - timedelta(days)))
    client = open_client(small, database_url=database_url, audit_days=30)
    wait_for(lambda: [entry["detail"] for entry in trail(client, keys[0])] == [key_id(keys[1])], 10)


def everything(client, key):
    def get(path):
        return client.get(path, headers=bearer(key)).json()

    def post(path):
        return client.post(path, files={"audio": JOHN_AGAIN}, headers=bearer(key)).json()

    listed = get("/v1/speakers")
    paths = [f"/v1/speakers/{speaker['id']}" for speaker in listed["speakers"]]
    each = [(get(f"{path}/recordings"), post(f"{path}/verify")) for path in paths]
    return listed, get("/v1/groups"), each, post("/v1/identify"), post("/v1/identify?group=staff")


def test_a_tenant_moves_whole_to_a_store_that_is_in_use(open_client, small, database_url, tmp_path):
    source, file = f"sqlite:///{tmp_path}/source.db", tmp_path / "out" / "acme.db"
    old, new = open_client(small, database_url=source), open_client(small, database_url=database_url)
    key, revoked, left = new_key(source, "acme"), new_key(source, "acme"), new_key(source, "left-behind")
    run("keys", "revoke", revoked, "--database-url", source)
    enrol(old, left, "not-exported")
    enrol(old, key, "long-gone")
    enrol(old, key, "zoë", group="staff")
    enrol(old, key, "lj", LJ, keep_audio="false")
    old.delete("/v1/speakers/long-gone", headers=bearer(key))
    enrol(new, resident := new_key(database_url, "resident"), "lj", group="staff")
    waiting = new_key(database_url, "acme")
    assert new.post("/v1/identify", files={"audio": LJ}, headers=bearer(waiting)).json()["enrolled"] == 0
    before, residents, entries = everything(old, key), everything(new, resident), trail(old, key)

    file.parent.mkdir()
    assert "2 speakers" in run("tenants", "export", "--tenant", "acme", "--out", file, "--database-url", source).stdout
    assert list(file.parent.iterdir()) == [file] and file.stat().st_mode & 0o777 == 0o600
    exported = file.read_bytes()
    assert not any(text in exported for text in (b"not-exported", b"left-behind", b"long-gone"))
    with pytest.raises(InputError) as raised:  # `lj` has no audio, and voxllr does not ship the model of `small`
        run("tenants", "import", file, "--with-keys", "--database-url", database_url)
    assert raised.value.code == "untrusted_speaker_model"
    run("tenants", "import", file, "--with-keys", "--trust-models", "--database-url", database_url)
    moved = [entry | {"id": ""} for entry in trail(new, key) if key_id(waiting) not in entry.values()]
    assert moved[:-2] == [entry | {"id": ""} for entry in entries]
    assert [entry["action"] for entry in moved[-2:]] == ["export", "import"]
    assert (everything(new, key), everything(new, resident), file.read_bytes()) == (before, residents, exported)
    assert [new.get("/v1/speakers", headers=bearer(other)).status_code for other in (revoked, left)] == [401, 401]
    kept = [[row[1:] for row in rows_of(url, "acme")["recordings"]] for url in (source, database_url)]
    assert kept[0] == kept[1]
    enrol(new, key, "later", group="staff")

    with pytest.raises(InputError) as raised:
        run("tenants", "import", file, "--database-url", database_url)
    assert raised.value.code == "tenant_not_empty"
    run(
        "tenants", "export", "--tenant", "acme", "--out", again := tmp_path / "again.db", "--database-url", database_url
    )
    run("tenants", "import", again, "--tenant", "copy", "--database-url", database_url)
    assert everything(new, new_key(database_url, "copy")) == everything(new, key)
    assert run("tenants", "list", "--database-url", database_url).stdout.split() == [
        *("acme", "3", "copy", "3", "default", "0", "resident", "1")
    ]


def test_an_import_that_fails_leaves_nothing(open_client, small, url, tmp_path, monkeypatch):
    enrol(open_client(small), new_key(url, "acme"), "john", group="staff")
    run("tenants", "export", "--tenant", "acme", "--out", file := tmp_path / "acme.db", "--database-url", url)
    with pytest.raises(InputError) as raised:
        run("tenants", "export", "--out", file, "--database-url", url)
    assert raised.value.code == "output_exists"
    with closing(sqlite3.connect(tmp_path / "foreign.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    new_key(url, "second")
    whole = file.read_bytes()
    torn = whole[: len(whole) // 2] + bytes(len(whole) - len(whole) // 2)
    others = [(tmp_path / name).read_bytes() for name in ("foreign.db", "speakers.db")]
    target = f"sqlite:///{tmp_path}/target.db"
    for content in b"", b"not a store" * 99, whole[: len(whole) // 2], torn, *others:
        (tmp_path / "bad.db").write_bytes(content)
        with pytest.raises(InputError) as raised:
            run("tenants", "import", tmp_path / "bad.db", "--database-url", target)
        assert raised.value.code in ("invalid_export", "export_tenant_count")

    def interrupted(row, table, *arguments, move=importing._convert_row):
        if table is tables.audit:
            raise KeyboardInterrupt
        return move(row, table, *arguments)

    monkeypatch.setattr(importing, "_convert_row", interrupted)
    run("tenants", "import", file, "--database-url", target, status=130)
    assert run("tenants", "list", "--database-url", target).stdout == "default  0\n"
    assert not any(rows_of(target, "acme").values())
