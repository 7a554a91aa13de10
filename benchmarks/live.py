"""Live audio: errors over many looks, the time to a decision, and the cost of streams."""

import asyncio
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soxr
from tests.serving import get_authorization, server
from websockets.asyncio.client import connect

from benchmarks import effects
from benchmarks.calls import Session, other_session, sessions, strangers
from benchmarks.common import SPLIT, WORK, clips, cpu_seconds, main, recognizer, row, samples, write_wav
from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE, Audio, read_audio
from voxllr.live import Stream, Update
from voxllr.tasks.speaker.comparison import compare
from voxllr.tasks.speaker.decisions import bayes_threshold
from voxllr.tasks.speaker.takes import Take

_RATE = 8000
_CODING: dict[str, Any] = {"encoding": "pcm_s16le", "sample_rate": _RATE}
_BYTES = 2 * _RATE  # of a second
_FRAME = _BYTES // 50
_SHARED = "none", "Opus, 8 kbit/s", "steep 300 to 3400 Hz, mu-law", "15% of frames lost"


def _coded(signal: Floats, effect: str = "none") -> bytes:
    narrow = soxr.resample(effects.FITTED[effect](signal, np.random.default_rng(len(signal))), SAMPLE_RATE, _RATE)
    return (16_000 * narrow / np.abs(narrow).max()).astype("<i2").tobytes()


def _as_file(content: bytes) -> Audio:
    return read_audio(content, **_CODING)


def _streamed(content: bytes, **options: Any) -> list[Update]:
    stream = Stream(recognizer(), **_CODING, **options)
    return [*stream.feed(content), stream.finish()]


def _known(session: Session, effect: str = "none") -> list[Take]:
    return (
        recognizer().selector().takes(replace(_as_file(_coded(session.samples[: 15 * SAMPLE_RATE], effect)), parties=1))
    )


def _callers() -> list[Session]:
    """Each speaker's longest chapter."""
    return list({session.speaker: session for session in sorted(sessions(), key=lambda s: len(s.samples))}.values())


def speakers() -> None:
    """up to 60 s, with one effect on both sides: strangers and true speakers who ever cross, and the median wait"""
    for effect in _SHARED:
        known = {session: _known(session, effect) for session in sessions()}
        waits: dict[bool, list[float]] = {True: [], False: []}
        for caller in _callers():
            rivals = [session for session in known if session is not caller and session.gender == caller.gender]
            sides, pairs = [known[session] for session in rivals], np.indices((len(rivals), 1)).reshape(2, -1)

            def llrs(voice: Take, sides: Any = sides, pairs: Any = pairs) -> Floats:
                return compare(recognizer().speakers, sides, [[voice]], pairs).llrs

            updates = _streamed(_coded(caller.samples[: 60 * SAMPLE_RATE], effect), language=False, identify=llrs)
            times = [np.where(update.identify >= bayes_threshold(), update.seconds, np.inf) for update in updates]
            for session, wait in zip(rivals, np.min(times, axis=0).tolist(), strict=True):
                waits[session.speaker == caller.speaker].append(wait)
        shares = (f"{np.isfinite(waits[true]).mean():.1%} of {len(waits[true])}" for true in (False, True))
        row(effect, *shares, f"{np.median(waits[True]):.0f} s")
    row("mean length", f"{np.mean([min(60, len(caller.samples) / SAMPLE_RATE) for caller in _callers()]):.0f} s")


def against_files() -> None:
    """the final LLR's distance from the file's, and the CPU time of a stream over the file's"""
    callers = [caller for caller in _callers() if other_session(caller)][:16]
    for language in (False, True):
        gaps, spent = [], np.zeros(2)
        for caller in callers[:: 3 if language else 1]:
            content, known = _coded(caller.samples[: 60 * SAMPLE_RATE]), _known(other_session(caller) or caller)
            updates, streaming = cpu_seconds(_streamed, content, language=language, enroll=known)
            result, seconds = cpu_seconds(recognizer().verify, known, _as_file(content))
            spent += [
                streaming,
                seconds + (cpu_seconds(recognizer().language, _as_file(content))[1] if language else 0),
            ]
            gaps += [abs(final.llr - result.llr)] if (final := updates[-1].verify) else []
        row(
            "with language" if language else "verification",
            f"median {np.median(gaps):.2f}",
            f"{spent[0] / spent[1]:.1f}x",
        )


def change_of_voice() -> None:
    """a stranger takes over after 20 s: seconds until the decision is no longer `same`"""
    rng, waits = np.random.default_rng(0), []
    for caller in [caller for caller in _callers() if other_session(caller)]:
        both = [person.samples[: 20 * SAMPLE_RATE] for person in (caller, *strangers(caller, 1, rng))]
        updates = _streamed(
            _coded(np.concatenate(both)), language=False, enroll=_known(other_session(caller) or caller)
        )
        same = [(update.seconds - 20, update.verify and update.verify.decision == "same") for update in updates]
        if [accepted for seconds, accepted in same if seconds <= 0][-1]:
            waits.append(min((seconds for seconds, accepted in same if seconds > 0 and not accepted), default=np.inf))
    row(f"{len(waits)} calls", f"median {np.median(waits):.0f} s", f"longest {max(waits):.0f} s")


def shared_audio() -> None:
    """up to 30 s of the enrollment itself, streamed at 8 kHz: streams that ever say `same`, and that end as a copy"""
    same_count = shared_count = 0
    for caller in (callers := _callers()[:20]):
        signal = caller.samples[: 30 * SAMPLE_RATE]
        enrollment = recognizer().selector().takes(Audio(signal[None].astype(np.float32), parties=1))
        updates = _streamed(_coded(signal), language=False, enroll=enrollment)
        results = [update.verify for update in updates if update.verify]
        same_count += any(result.decision == "same" for result in results)
        shared_count += results[-1].status == "shared_audio"
    row(f"{len(callers)} streams", same_count, shared_count)


def languages() -> None:
    """FLEURS at 8 kHz, no list: clips that reach a posterior of 0.9, how many of those rightly, and the median wait"""
    chosen = [clip for clip in clips("fleurs", SPLIT) if clip.language in recognizer().language_backend.languages][::4]
    found = []
    for clip in chosen:
        updates = [(update.seconds, update.language) for update in _streamed(_coded(samples(clip)))]
        sure = [
            (at, result.language)
            for at, result in updates
            if result and result.scores and result.scores[0].posterior > 0.9
        ]
        found += [(at, name == clip.language) for at, name in sure[:1]]
    waits = [at for at, right in found if right]
    row(f"{len(found)} of {len(chosen)}", len(waits), f"{np.median(waits):.0f} s")


def memory() -> None:
    """what a verifying stream holds after each 15 minutes"""
    content = b"".join(_coded(session.samples) for session in sessions()[:6])
    stream, held = Stream(recognizer(), language=False, enroll=_known(sessions()[0]), **_CODING), []
    tracemalloc.start()
    for second in range(3600):
        stream.feed(content[second * _BYTES % (len(content) - _BYTES) :][:_BYTES])
        held += [f"{tracemalloc.get_traced_memory()[0] / 2**20:.1f} MB"] * (second % 900 == 899)
    tracemalloc.stop()
    row(*held)


async def _call(url: str, headers: dict[str, str], content: bytes, delay: float) -> list[float]:
    """How long after its audio was due each update came."""
    await asyncio.sleep(delay)
    loop = asyncio.get_running_loop()
    async with connect(url, additional_headers=headers, proxy=None, ping_interval=None) as socket:
        started = loop.time()

        async def speak() -> None:
            for first in range(0, len(content), 5 * _FRAME):
                await asyncio.sleep(started + (first + 5 * _FRAME) / _BYTES - loop.time())
                await socket.send(content[first : first + 5 * _FRAME])
            await socket.send('{"type": "end"}')

        speaking = asyncio.create_task(speak())
        late = [loop.time() - started - json.loads(message)["seconds"] async for message in socket]
        await speaking
        return late


def load() -> None:
    """calls of 40 s at their own pace, which start over 20 s, on one thread: the share of updates under 1 s late"""
    contents = [
        _coded(caller.samples[: 40 * SAMPLE_RATE]) for caller in _callers() if len(caller.samples) > 40 * SAMPLE_RATE
    ]

    async def everyone(url: str, count: int) -> list[list[float]]:
        return await asyncio.gather(
            *(
                _call(url, get_authorization(client), contents[at % len(contents)], 20 * at / count)
                for at in range(count)
            )
        )

    with TemporaryDirectory() as scratch, server(Path(scratch), threads=1) as (_, client):
        known = write_wav(WORK / "wav/known.wav", sessions()[0].samples[: 10 * SAMPLE_RATE])
        client.put("/v1/speakers/a", files={"audio": known.read_bytes()}).raise_for_status()
        for language, count in ((False, 100), (False, 50), (True, 30), (True, 6)):
            url = f"ws://{client.base_url.netloc.decode()}/v1/stream?encoding=pcm_s16le&speaker=a&language={language}"
            late = np.concatenate(asyncio.run(everyone(url, count)))
            row(
                f"{count} calls" + " with language" * language,
                f"{(late < 1).mean():.1%}",
                f"the latest {late.max():.1f} s",
            )


if __name__ == "__main__":
    parts = speakers, against_files, change_of_voice, shared_audio, languages, memory, load
    main({part.__name__: part for part in parts}, __doc__)
