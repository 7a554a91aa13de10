"""Diarization, and verdicts about one person among several."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

import voxllr
from error_codes import raises_code
from helpers import ROOT, SAMPLES, audio, call, encode, run, silence, speech
from voxllr.audio import read_audio
from voxllr.maths.hmm import forward_backward, viterbi
from voxllr.tasks.speaker.comparison import compare
from voxllr_training.augmentation.nonspeech import music

TURNS = "john-2", "ljspeech-2", "john-1", "ljspeech-1"


def conversation(names=TURNS):
    """The samples, and the time at which each turn ends."""
    parts = [speech(name)[: 5 * 16000] for name in names]
    return np.concatenate(parts), np.cumsum(list(map(len, parts))) / 16000


@pytest.fixture(scope="module")
def talk():
    """Two people in turn. Their other clips share no audio with it."""
    john, lj = (np.array_split(speech(name), 2) for name in ("john-2", "ljspeech-2"))
    return encode(np.concatenate([john[0], lj[0], john[1], lj[1]]))


def path_scores(emissions, prior, stay):
    for path in itertools.product(range(len(prior)), repeat=len(emissions)):
        moves = [stay[t] * (path[t - 1] == state) + (1 - stay[t]) * prior[state] for t, state in enumerate(path)][1:]
        yield path, np.log([prior[path[0]], *moves]).sum() + emissions[np.arange(len(path)), path].sum()


@pytest.mark.parametrize("seed", range(4))
def test_forward_backward_sums_over_every_path(seed):
    rng = np.random.default_rng(seed)
    emissions, prior, stay = rng.normal(0, 2, (6, 3)), rng.dirichlet(np.ones(3)), rng.uniform(0.2, 0.95, 6)
    paths, scores = map(np.array, zip(*path_scores(emissions, prior, stay), strict=True))
    expected = np.einsum("p,pts->ts", np.exp(scores - logsumexp(scores)), np.eye(3)[paths])
    np.testing.assert_allclose(forward_backward(emissions, prior, stay)[0], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_viterbi_finds_the_best_of_every_path(seed):
    rng = np.random.default_rng(seed)
    emissions, penalties = rng.normal(0, 2, (6, 3)), rng.uniform(0, 3, 6)

    def score(path):
        return emissions[np.arange(6), path].sum() - penalties[1:] @ (np.diff(path) != 0)

    assert tuple(viterbi(emissions, penalties)) == max(itertools.product(range(3), repeat=6), key=score)


def test_turns_are_found_and_numbered_in_order_of_first_speech(recognizer):
    samples, ends = conversation()
    found = recognizer.diarize(audio(samples))
    changes = [turn for before, turn in itertools.pairwise(found.turns) if turn.party != before.party]
    assert [turn.party for turn in (found.turns[0], *changes)] == [1, 2, 1, 2]
    np.testing.assert_allclose([turn.start for turn in changes], ends[:-1], atol=0.6)
    assert [len(recognizer.diarize(audio(samples), parties=count).parties) for count in (1, 3)] == [1, 3]


def test_times_are_those_of_the_file_and_a_stereo_call_has_a_party_a_channel(recognizer):
    found = recognizer.diarize(read_audio(encode(call()), start=2))
    assert [party.channel for party in found.parties] == [1, 2] and 2 <= found.turns[0].start < 2.5


def test_what_is_not_a_conversation_gets_a_sensible_answer(recognizer, rng):
    overlapping = speech("john-1")[:80_000] + speech("ljspeech-1")[:80_000]
    signals = silence(3), 0.05 * music(5 * 16000, rng), speech()[24_000:40_000], speech("cori-1"), overlapping
    counts = [len(recognizer.diarize(audio(signal)).parties) for signal in signals]
    assert counts[:4] == [0, 0, 1, 1] and counts[4] in (1, 2)


def test_a_conversation_is_scored_only_once_a_person_is_chosen(recognizer, talk):
    def verify(known, **options):
        return recognizer.verify(SAMPLES / f"{known}.ogg", read_audio(talk, **options))

    plain = verify("john-1")
    assert (plain.status, plain.llr, len(plain.parties)) == ("multiple_speakers", 0, 2)
    assert plain.warning_codes == ("multiple_parties",)
    each = [verify("ljspeech-1", party=party).llr for party in (1, 2)]
    either = verify("ljspeech-1", party="any")
    assert each[0] < 0 < 3 < each[1] and either.party == 2
    assert either.llr == pytest.approx(logsumexp(each) - np.log(2), abs=1e-3)
    assert verify("cori-1", party="any").decision != "same"
    with raises_code("party_not_found", party=3, party_count=2):
        verify("john-1", party=3)
    with raises_code("party_any_unsupported"):
        recognizer.verify(read_audio(talk, party="any"), SAMPLES / "john-1.ogg")


def test_an_ignored_voice_is_left_out(recognizer, talk):
    agent, caller = SAMPLES / "john-1.ogg", SAMPLES / "ljspeech-1.ogg"
    result = recognizer.verify(caller, talk, ignore=agent)
    assert (result.decision, result.party) == ("same", 2)
    assert recognizer.verify(caller, encode(call("john-2", "ljspeech-2")), ignore=agent).decision == "same"
    assert recognizer.voiceprint(talk, ignore=[agent, caller]).status == "insufficient_speech"


def test_the_commands_take_parties(loaded, talk, tmp_path):
    (path := tmp_path / "a call.wav").write_bytes(talk)
    turns = json.loads(run("diarize", path).stdout)["turns"]
    rows = [line.split() for line in run("diarize", path, "--format", "rttm").stdout.splitlines()]
    assert [(row[1], float(row[3]), int(row[7])) for row in rows] == [("a_call", t["start"], t["party"]) for t in turns]
    (tmp_path / "known.ogg").write_bytes((SAMPLES / "ljspeech-1.ogg").read_bytes())
    (tmp_path / "list.txt").write_text("enroll,test,party\nknown,a call,1\nknown,a call,any\nknown,a call,\n")
    scored = json.loads(run("score", tmp_path / "list.txt", "--audio", tmp_path, "--format", "json").stdout)["trials"]
    assert [(trial.get("party"), np.sign(trial["llr"])) for trial in scored] == [(1, -1), (2, 1), (None, 0)]


def test_a_recording_that_may_hold_two_people_matches_only_as_far_as_both_parts_do(recognizer):
    known, [whole] = recognizer.enrolled(SAMPLES / "john-1.ogg"), recognizer.selector().takes(SAMPLES / "john-2.ogg")
    stranger = recognizer.voiceprint(SAMPLES / "ljspeech-1.ogg")
    tests = [[replace(whole, suspects=parts)] for parts in ((), [whole.voiceprint] * 2, [whole.voiceprint, stranger])]
    plain, one, two = compare(recognizer.speakers, [known], tests, np.array([[0, 0, 0], [0, 1, 2]])).llrs
    assert plain == one > 3 and two == 0


def test_a_setting_that_cannot_be_followed_is_refused_or_explained(recognizer, talk):
    with raises_code("ambiguous_party_count", channel_count=2):
        recognizer.diarize(encode(call()), parties=3)
    with raises_code("party_not_allowed"):
        recognizer.diarize(read_audio(talk, party=1))
    assert (
        "all_speech_ignored" in recognizer.language(SAMPLES / "john-1.ogg", ignore=SAMPLES / "john-2.ogg").warning_codes
    )
    released = voxllr.load(ROOT / "tests/released/bundle", threads=1)
    with raises_code("diarization_unsupported"):
        released.voiceprint(read_audio(talk, parties=2))
    assert released.voiceprint(read_audio(talk, party=1)).warnings[0].code == "channels_as_parties"
