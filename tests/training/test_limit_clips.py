from pathlib import Path

from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import limit_clips


def build_clips(speaker, session, count, corpus="a"):
    return [Clip(Path(f"{speaker}-{session}-{index}"), speaker, session, corpus=corpus) for index in range(count)]


def test_session_limit_keeps_evenly_spaced_clips_and_every_unlabelled_clip():
    labelled, unlabelled = build_clips("x", "1", 6), build_clips("", "1", 4)
    assert limit_clips(labelled + unlabelled, 2, None) == [labelled[0], labelled[3], *unlabelled]


def test_speaker_limit_prefers_speakers_with_more_sessions_in_each_corpus():
    one_session, other_corpus = build_clips("x", "1", 5), build_clips("z", "1", 1, corpus="b")
    two_sessions = build_clips("y", "1", 1) + build_clips("y", "2", 1)
    assert limit_clips(one_session + two_sessions + other_corpus, None, 1) == two_sessions + other_corpus
