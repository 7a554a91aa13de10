"""Who spoke when, and verdicts about people, on simulated 8 kHz calls and on real conversations."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.calls import calls, converse, on_a_line, other_session, said_by, sessions, strangers, turns
from benchmarks.common import MANIFEST, SPLIT, WORK, clips, cpu_seconds, main, recognizer, row, write_wav
from benchmarks.peers import ask
from voxllr.audio import SAMPLE_RATE, Audio, read_audio
from voxllr.maths.metrics import Detection
from voxllr.tasks.speaker.comparison import compare
from voxllr_training.corpora.rttm import Turn, read_rttm
from voxllr_training.tasks.speaker.der import Errors, diarization_errors, turns_of

_Labelled = Sequence[tuple[Audio, Sequence[Turn]]]


def _ours(audio: Audio) -> tuple[list[Turn], float]:
    found, seconds = cpu_seconds(recognizer().diarize, audio)
    return turns_of(found), seconds


def _senko(audio: Audio) -> tuple[list[Turn], float]:
    found, seconds = ask("senko", write_wav(WORK / "wav/call.wav", audio.samples[0]))
    return [Turn(*turn) for turn in found], seconds


def _measure(name: str, diarize: Callable[[Audio], tuple[list[Turn], float]], labelled: _Labelled) -> None:
    total, counted, spent = Errors(), 0, 0.0
    diarize(labelled[0][0])
    for audio, reference in labelled:
        found, seconds = diarize(audio)
        total, spent = total + diarization_errors(reference, found), spent + seconds
        counted += len({turn.speaker for turn in found}) == len({turn.speaker for turn in reference})
    wrong, length = total.confusion / (total.speech - total.missed), sum(audio.seconds for audio, _ in labelled)
    row(
        name,
        f"{wrong:.1%}",
        f"{total.rates()['der']:.1%}",
        f"{counted} of {len(labelled)}",
        f"{1000 * spent / length:.1f} ms",
    )


def _simulated(count: int, parties: int = 2, seconds: float = 60) -> _Labelled:
    return [(call.audio, turns(call)) for call in calls(count, parties, seconds)]


def _real() -> _Labelled:
    folder = MANIFEST.parents[1] / "conversations"
    return [
        (read_audio(folder / f"{name}.opus"), found) for name, found in read_rttm(folder / "reference.rttm").items()
    ]


def parties() -> None:
    """labelled speech given to the wrong party, DER, parties counted right, CPU time for a second of audio"""
    _measure("two parties", _ours, _simulated(40))
    _measure("two parties, 15 s", _ours, _simulated(40, seconds=15))
    _measure("four parties", _ours, _simulated(8, 4, 120))
    _measure("eight parties", _ours, _simulated(4, 8, 240))
    _measure("real conversations", _ours, _real())


def peer() -> None:
    """the same for Senko"""
    _measure("two parties", _senko, _simulated(40))
    _measure("real conversations", _senko, _real())


def one_person() -> None:
    """recordings of one person that are split"""
    chapters = defaultdict(list)
    for session in sessions():
        chapters[session.speaker].append(session.samples)
    kinds = {
        "a chapter": [Audio(session.samples[None].astype(np.float32)) for session in sessions()],
        "a chapter at 8 kHz": [on_a_line(session.samples) for session in sessions()],
        "several chapters at 8 kHz": [on_a_line(np.concatenate(parts)) for parts in chapters.values() if parts[1:]],
        "FLEURS, Common Voice and real calls": [
            clip.read() for clip in [*clips("fleurs,commonvoice", SPLIT)[::4], *clips("harper-valley", "test")]
        ],
    }
    for name, recordings in kinds.items():
        row(name, f"{sum(len(recognizer().diarize(audio).parties) > 1 for audio in recordings)} of {len(recordings)}")


def callers() -> None:
    """pairs of calls by two callers to one agent that are called `same`: by default, and with `ignore`"""
    for seconds in (15, 40):
        rng, found = np.random.default_rng(seconds), []
        for agent in [session for session in sessions() if other_session(session)][:30]:
            again, (first, second) = other_session(agent), strangers(agent, 2, rng)
            assert again
            one, other = converse([agent, first], rng, seconds).audio, converse([again, second], rng, seconds).audio
            known = recognizer().voiceprint(on_a_line(agent.samples[-10 * SAMPLE_RATE :]))
            results = [recognizer().verify(one, other, ignore=ignore) for ignore in ((), known)]
            found.append([*(result.decision == "same" for result in results), results[1].status == "ok"])
        plain, ignoring, scored = np.sum(found, axis=0).tolist()
        row(f"{len(found)} pairs of {seconds} s", plain, ignoring, f"{scored} scored with `ignore`")


def any_party() -> None:
    """Cllr of party=any, and of the mean likelihood ratio of the same calls cut by their true turns"""
    engine, known = recognizer().speakers, {}
    for session in sessions():
        known[session] = (
            recognizer().selector().takes(replace(on_a_line(session.samples[: 15 * SAMPLE_RATE]), parties=1))
        )
    found, ideal, targets = [], [], []
    for call in calls(40):
        people = [
            session for session in known if session not in call.sessions and session.gender == call.sessions[0].gender
        ]
        pairs, enrolled = np.indices((len(people), 1)).reshape(2, -1), [known[session] for session in people]
        heard = recognizer().selector().takes(replace(call.audio, party="any"), test=True)
        true = [
            replace(recognizer().selector().takes(replace(said_by(call, at), parties=1))[0], party=at + 1)
            for at in (0, 1)
        ]
        found += compare(engine, enrolled, [heard], pairs).llrs.tolist()
        ideal += compare(engine, enrolled, [true], pairs).llrs.tolist()
        targets += [session.speaker in [party.speaker for party in call.sessions] for session in people]
    row(
        f"{sum(targets)} targets of {len(targets)}",
        *(Detection(np.array(llrs), np.array(targets)).cllr for llrs in (found, ideal)),
    )


def hour() -> None:
    """CPU time and peak memory of `voxllr diarize` for 6 and 60 minutes of calls, end to end"""
    speech = np.concatenate([call.audio.samples[0] for call in calls(75)])
    for minutes in (6, 60):
        path = write_wav(WORK / "wav/long.wav", speech[: minutes * 60 * SAMPLE_RATE])
        command = [
            "/usr/bin/time",
            "-f",
            "%U %S %M",
            sys.executable,
            "-m",
            "voxllr",
            "diarize",
            "--threads",
            "1",
            str(path),
        ]
        user, system, kilobytes = subprocess.run(command, capture_output=True, check=True).stderr.split()[-3:]
        row(
            f"{min(minutes, len(speech) / SAMPLE_RATE / 60):.0f} min",
            f"{float(user) + float(system):.1f} s",
            f"{int(kilobytes) // 1024} MB",
        )


if __name__ == "__main__":
    main({part.__name__: part for part in (parties, peer, one_person, callers, any_party, hour)}, __doc__)
