"""Write the store, the export, the voiceprints and the scores of this directory. Run it with voxllr 0.2.0."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from fastapi.testclient import TestClient

import voxllr
from voxllr.recognizer import Recognizer
from voxllr_service.app import create_app
from voxllr_service.settings import ServiceSettings
from voxllr_service.store.database import Database
from voxllr_service.store.keys import add_key
from voxllr_service.store.scope import Scope
from voxllr_service.store.tenants import export_tenant

OUTPUT_DIRECTORY = Path(__file__).parent
SAMPLES = OUTPUT_DIRECTORY.parents[2] / "samples"
TEST_SAMPLES = "john-2", "ljspeech-2"
# For each tenant: the speaker id, the sample and the form fields. A repeated id adds a recording.
ENROLLMENTS = {
    "default": [
        ("john", "john-1", {"keep_audio": False}),
        ("lj", "ljspeech-1", {"end": 4}),
        ("Émile", "cori-1", {"end": 2.5, "keep_audio": False}),
        ("Émile", "cori-1", {"start": 2.5, "end": 5}),
    ],
    "acme": [
        ("caller", "john-1", {"keep_audio": False}),
        ("caller ", "ljspeech-1", {"keep_audio": False}),
        ("ann\N{NO-BREAK SPACE}lee", "cori-1", {"keep_audio": False}),
    ],
}
GROUPS = {"default": ("agents", ["john", "lj"]), "acme": ("vip ", ["caller "])}


def read_sample(name: str) -> dict[str, bytes]:
    return {"audio": (SAMPLES / f"{name}.ogg").read_bytes()}


def record_tenant(client: TestClient, tenant: str) -> dict[str, object]:
    for speaker_id, sample, fields in ENROLLMENTS[tenant]:
        url = f"/v1/speakers/{quote(speaker_id)}"
        method, url = ("POST", f"{url}/recordings") if client.get(url).is_success else ("PUT", url)
        client.request(method, url, files=read_sample(sample), data=fields).raise_for_status()
    group, members = GROUPS[tenant]
    for speaker_id in members:
        client.put(f"/v1/groups/{quote(group)}/{quote(speaker_id)}").raise_for_status()
    speakers = client.get("/v1/speakers").json()["speakers"]
    llrs = {
        speaker["id"]: {
            sample: client.post(f"/v1/speakers/{quote(speaker['id'])}/verify", files=read_sample(sample)).json()["llr"]
            for sample in TEST_SAMPLES
        }
        for speaker in speakers
    }
    return {"speakers": speakers, "llrs": llrs}


def record_store(recognizer: Recognizer, store_file: Path) -> dict[str, object]:
    url = f"sqlite:///{store_file}"
    with closing(Database(url)) as database:
        database.migrate()
        keys = {tenant: add_key(Scope(database, tenant), "manage") for tenant in ENROLLMENTS}
        recorded: dict[str, object] = {}
        with TestClient(create_app(ServiceSettings(database_url=url), recognizer), "http://localhost") as client:
            for tenant, key in keys.items():
                client.headers["Authorization"] = f"Bearer {key}"
                recorded[tenant] = {"key": key, **record_tenant(client, tenant)}
        export_tenant(Scope(database, "acme"), OUTPUT_DIRECTORY / "acme.export.db")
    with closing(sqlite3.connect(store_file)) as connection:
        connection.execute("VACUUM")
    shutil.copyfile(store_file, OUTPUT_DIRECTORY / "speakers.db")
    return recorded


def record_voiceprint(recognizer: Recognizer, sample: str) -> dict[str, float]:
    voiceprint = recognizer.voiceprint(SAMPLES / f"{sample}.ogg")
    (OUTPUT_DIRECTORY / f"{sample}.voiceprint").write_text(voiceprint.to_text())
    return {test: recognizer.verify(voiceprint, SAMPLES / f"{test}.ogg").llr for test in TEST_SAMPLES}


def main() -> None:
    recognizer = voxllr.load(threads=1)
    with TemporaryDirectory() as directory:
        tenants = record_store(recognizer, Path(directory, "speakers.db"))
    recorded = {
        "extractor": recognizer.bundle.extractor,
        "voiceprints": {sample: record_voiceprint(recognizer, sample) for sample in ("john-1", "ljspeech-1")},
        "tenants": tenants,
    }
    (OUTPUT_DIRECTORY / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
