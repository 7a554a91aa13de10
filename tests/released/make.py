"""Writes the store, the voiceprints and the scores of this folder. Run it with voxllr 0.1.0 on the path."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from fastapi.testclient import TestClient

import voxllr
from voxllr.audio import SAMPLE_RATE, Audio, read_audio
from voxllr.recognizer import Recognizer
from voxllr_service.app import create_app
from voxllr_service.settings import ServiceSettings

HERE = Path(__file__).parent
SAMPLES = HERE.parents[1] / "samples"
# NAME@START-END is an excerpt, in seconds.
TRIALS = [
    (["john-1"], "john-2"),
    (["john-1"], "ljspeech-2"),
    (["ljspeech-1"], "ljspeech-2"),
    (["cori-1"], "ljspeech-1"),
    (["cori-1"], "john-2"),
    (["ljspeech-1", "ljspeech-2"], "cori-1"),
    (["john-1", "john-2"], "ljspeech-1"),
    (["john-1", "john-2@0-4"], "john-2@4-8"),
]
# A store keeps float samples without loss, at about 50 kB a second, so only these seconds of each file are enrolled.
ENROLMENTS = {
    "embedded": [("john", "john-1", 0, 5), ("zoë", "cori-1", 0, 2.5), ("zoë", "cori-1", 2.5, 5)],
    "small": [("lj", "ljspeech-1", 0, 5)],
}


def path(name: str) -> Path:
    return SAMPLES / f"{name}.ogg"


def recording(name: str) -> Audio:
    file, _, excerpt = name.partition("@")
    first, last = (SAMPLE_RATE * int(second) for second in excerpt.split("-")) if excerpt else (None, None)
    return Audio(read_audio(path(file)).samples[:, first:last])


def llr(recognizer: Recognizer, enroll: list[str], test: str) -> float:
    return recognizer.verify([*map(recording, enroll)], recording(test)).llr


def enrol(recognizer: Recognizer, store: Path, enrolments: list[tuple[str, str, float, float]]) -> list[object]:
    """Returns everyone in the store, as the service lists them."""
    app = create_app(ServiceSettings(database_url=f"sqlite:///{store}"), recognizer)
    with TestClient(app, base_url="http://localhost") as client:
        for speaker, name, start, end in enrolments:
            url = f"/v1/speakers/{speaker}"
            method, url = ("POST", f"{url}/recordings") if client.get(url).is_success else ("PUT", url)
            files, excerpt = {"audio": path(name).read_bytes()}, {"start": start, "end": end}
            client.request(method, url, files=files, data=excerpt).raise_for_status()
        while client.post("/v1/identify", files={"audio": path("john-2").read_bytes()}).json()["pending"]:
            time.sleep(0.2)
        return client.get("/v1/speakers").json()["speakers"]


def scores(recognizer: Recognizer) -> dict[str, object]:
    languages = {name: recognizer.language(path(name), languages="de,en,fr") for name in ("john-1", "cori-1")}
    return {
        "trials": [
            {"enroll": names, "test": test, "llr": round(llr(recognizer, names, test), 4)} for names, test in TRIALS
        ],
        "languages": {
            name: {score.language: round(score.llr, 4) for score in result.scores} for name, result in languages.items()
        },
    }


def main() -> None:
    recorded: dict[str, object] = {}
    (store := HERE / "speakers.db").unlink(missing_ok=True)
    for name, folder in (("embedded", None), ("small", HERE / "bundle")):
        recognizer = voxllr.load(folder, threads=1)
        recorded[name] = {"id": recognizer.bundle.id, "extractor": recognizer.bundle.extractor}
        (HERE / f"john-1.{name}.voiceprint").write_text(recognizer.voiceprint(path("john-1")).to_text())
        recorded["speakers"] = enrol(recognizer, store, ENROLMENTS[name])
    recorded |= scores(voxllr.load(HERE / "bundle", threads=1))
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("VACUUM")
    (HERE / "recorded.json").write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
