"""Searches among many enrolled speakers, and bulk enrolment."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import batched, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sqlalchemy import insert
from tests.serving import server

from benchmarks.common import clips, excerpts, main, median_seconds, recognizer, row, timed
from voxllr.tasks.speaker.decisions import NAMING_COST, compute_match_threshold
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.speakers.recordings import ID_DIGITS, linked
from voxllr_service.store import tables
from voxllr_service.store.database import Database
from voxllr_service.store.scope import Scope, now
from voxllr_training.corpora.clips import Clip

_BATCH = 5000


@cache
def _voices() -> list[Voiceprint]:
    """One clip each of a thousand training speakers."""
    chosen = {clip.speaker: clip for clip in clips("voices,commonvoice", "train")}.values()
    made = (recognizer().voiceprint(clip.read()) for clip in chosen)
    return list(islice((voiceprint for voiceprint in made if voiceprint.status == "ok"), 1000))


def _crowd(count: int) -> Iterator[Voiceprint]:
    """Those voices, and then means of two of them."""
    yield from (voices := _voices())[:count]
    for pair in np.random.default_rng(0).integers(len(voices), size=(max(0, count - len(voices)), 2)).tolist():
        one, other = (voices[index].recordings[0] for index in pair)
        yield Voiceprint.of(voices[0].extractor, [{name: (one[name] + other[name]) / 2 for name in one}])


def named() -> None:
    """ten test speakers enrolled among a crowd: strangers named, and the ten named rightly, at each cost"""
    sessions: dict[str, dict[str, list[Clip]]] = defaultdict(lambda: defaultdict(list))
    for clip in clips("librispeech", "test"):
        sessions[clip.speaker][clip.session].append(clip)
    chosen = [speaker for speaker, own in sessions.items() if len(own) > 1][::2][:10]
    known = [next(iter(sessions[speaker].values())) for speaker in chosen]
    enrolled = [recognizer().enrol([clip.read() for clip in own[:3]], force=True) for own in known]
    tests = [clip for clip in clips("librispeech", "test") if not any(clip in own for own in known)]
    heard = [(clip, made) for clip in tests if (made := recognizer().voiceprint(clip.read())).speech_seconds > 5]
    truth = np.array([chosen.index(clip.speaker) if clip.speaker in chosen else -1 for clip, _ in heard])
    everyone = [*enrolled, *_crowd(100_000 - len(enrolled))]
    blocks = [everyone[first : first + _BATCH] for first in range(0, len(everyone), _BATCH)]
    prints = [made for _, made in heard]
    llrs = np.vstack(
        [
            recognizer()
            .speakers.score_pairs(block, prints, np.indices((len(block), len(prints))).reshape(2, -1))
            .reshape(len(block), -1)
            for block in blocks
        ]
    )
    for size in (10, 1000, 100_000):
        cells, best = [], llrs[:size].argmax(axis=0)
        for cost in (NAMING_COST, 1):
            thresholds = [compute_match_threshold(column, size, 0.5, 1, cost) for column in llrs[:size].T]
            said = llrs[:size].max(axis=0) >= thresholds
            cells += [f"{said[truth < 0].mean():.1%}", f"{(said & (best == truth))[truth >= 0].mean():.0%}"]
        row(size, *cells, f"ranked first {(best == truth)[truth >= 0].mean():.0%}")
    row("clips of strangers", (truth < 0).sum(), "of the ten", (truth >= 0).sum())


def _fill(folder: Path, count: int, whole: int) -> None:
    """The first thousand speakers are the group `watched`. Past the first `whole`, only search vectors are stored."""
    (database := Database(f"sqlite:///{folder}/speakers.db")).migrate()
    backend, crowd, vectors = recognizer().speakers.backend, _crowd(whole), list[bytes]()
    fields = {
        "tenant": "default",
        "revision": 1,
        "recordings": 1,
        "speech_seconds": 5,
        "created_at": now(),
        "updated_at": now(),
    }
    for keys in batched(range(1, count + 1), _BATCH, strict=False):
        made = [linked(item, "0" * ID_DIGITS, audio_kept=False) for item in islice(crowd, len(keys))]
        vectors += [backend.search_vector(item.recordings).tobytes() for item in made]
        rows = [
            {
                "speaker": key,
                "written": key,
                "vector": vectors[(key - 1) % whole],
                "content": item.to_bytes() if item else b"",
            }
            for key, item in zip_longest(keys, made)
        ]
        with database.transaction() as connection:
            Scope(database).tick(connection, len(keys), steps=len(keys))
            connection.execute(insert(tables.speakers), [{"key": key, "id": str(key), **fields} for key in keys])
            connection.execute(insert(tables.voiceprints).values(extractor=recognizer().bundle.extractor), rows)
    with database.transaction() as connection:
        connection.execute(
            insert(tables.members).values(tenant="default", name="watched"),
            [{"speaker": key} for key in range(1, 1001)],
        )


def search() -> None:
    """one thread and SQLite, clips of 3 and 10 s: a voiceprint alone, and a search"""
    for count, whole, fields in ((100_000, 100_000, {}), (1_000_000, 1000, {"group": "watched"})):
        with TemporaryDirectory() as scratch:
            _fill(Path(scratch), count, whole)
            with server(Path(scratch), threads=1) as (_, client):
                for url, data in (("/v1/voiceprints", {}), ("/v1/identify", fields)):

                    def send(path: Path, url: str = url, data: Any = data) -> None:
                        client.post(url, files={"audio": path.read_bytes()}, data=data).raise_for_status()

                    row(
                        f"{count:,}",
                        url,
                        data,
                        *(f"{1000 * median_seconds(send, excerpts(length, 12)):.0f} ms" for length in (3, 10)),
                    )


def bulk() -> None:
    """recordings a second on all cores: as voiceprints under four clients, and enrolled in one request"""
    contents = [clip.path.read_bytes() for clip in clips("librispeech", "test")[:300]]
    with TemporaryDirectory() as scratch, server(Path(scratch)) as (_, client), ThreadPoolExecutor(4) as pool:
        plain = timed(
            lambda: list(pool.map(lambda content: client.post("/v1/voiceprints", files={"audio": content}), contents))
        )
        files = [("audio", (f"{index}.opus", content)) for index, content in enumerate(contents)]
        listing = "".join(f"s{index} {index}.opus\n" for index in range(len(contents)))
        many = timed(lambda: client.post("/v1/speakers", files=files, data={"enrollments": listing}).raise_for_status())
        row(
            len(contents) / plain,
            len(contents) / many,
            f"{plain / many:.0%}",
            client.get("/v1/speakers").json()["total"],
        )


if __name__ == "__main__":
    main({part.__name__: part for part in (named, search, bulk)}, __doc__)
