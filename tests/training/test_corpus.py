"""The embedded bundle on real speech. It takes a sample of the clips, so its limits lie above docs/results.md."""

from dataclasses import replace

import numpy as np

from voxllr.maths.metrics import cavg
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.adapt import adapt
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import select
from voxllr_training.corpora.datasets import read_dataset
from voxllr_training.data.cache import Workshop
from voxllr_training.data.shards import make_recordings
from voxllr_training.evaluate import evaluate


def measure(recognizer, corpus, name, condition, every):
    clips = select(read_dataset(corpus), corpus=name, split="test")[::every]
    return evaluate(recognizer, list(make_recordings(clips, condition)), Executor())


def test_speakers_are_told_apart_and_calibrated_in_wideband_and_at_8_khz(recognizer, corpus):
    for condition, worst_eer in ((Condition(), 0.15), (Condition("mulaw"), 0.18)):
        found = measure(recognizer, corpus, "librispeech", condition, 3).summary()["speaker"]["fusion"]
        assert found["eer"] < worst_eer and found["cllr"] - found["min_cllr"] < 0.12


def test_languages_are_told_apart_and_unknown_ones_noticed(recognizer, corpus):
    scores = measure(recognizer, corpus, "fleurs", Condition(seconds=5), 5).language
    known, other = scores.labels >= 0, scores.classes[:, -1] - scores.classes[:, :-1].max(axis=1)
    assert cavg(scores.classes[known], scores.labels[known]) < 0.1 and other[~known].mean() > other[known].mean() + 0.5


def test_real_calls_are_english_and_one_voice_a_side(recognizer, corpus):
    for clip in select(read_dataset(corpus), corpus="harper-valley")[::3]:
        assert (recognizer.language(clip.path).language, recognizer.voiceprint(clip.path).status) == ("en", "ok")


def test_adapt_adds_a_language_and_a_dialect_and_forgets_none(recognizer, corpus, tmp_path):
    # Swedish stands in for a dialect: the bundle takes it for one of its own languages.
    names = {"rw": "rw", "sv": "sv-fi", "de": "german"}
    everything = select(read_dataset(corpus), corpus="commonvoice")
    own = [
        replace(clip, language=names[clip.language])
        for clip in everything
        if clip.language in names and clip.split == "dev"
    ]
    bundle, figures = adapt(recognizer.bundle, own, None, None, Workshop(tmp_path, Executor(), RuntimeSettings()))
    adapted, tests = Recognizer(bundle, 1), select(everything, split="test")
    assert set(bundle.language.languages) - set(recognizer.language_backend.languages) == {"rw", "sv-fi"}
    assert figures["language"]["after"]["cllr"] < figures["language"]["before"]["cllr"]

    def right(scorer, language, answer):
        return np.mean([scorer.language(clip.path).language == answer for clip in tests if clip.language == language])

    assert right(adapted, "rw", "rw") > 0.5 and right(adapted, "sv", "sv-fi") > 0.3
    assert right(adapted, "es", "es") > right(recognizer, "es", "es") - 0.1
