"""Speaker accuracy on the extended corpus: new readers, real calls on different days, children and a long watchlist.

VOXLLR_BENCH_CORPUS must name the manifest that `benchmarks.corpus_manifest` writes. VOXLLR_BUNDLE chooses the bundle.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from benchmarks.common import ALL_CORES, SPLIT, clips, main, recognizer, row, samples
from voxllr.arrays import Bools, Floats
from voxllr.audio import SAMPLE_RATE, Audio
from voxllr.maths.metrics import Detection
from voxllr.tasks.speaker.decisions import NAMING_COST, bayes_threshold, compute_match_threshold
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import limit_clips
from voxllr_training.tasks.speaker.trials import Trials

_WATCHLIST_SIZE = 1000
_MAX_FALSE_ALARM_RATE = 0.01
_COLUMNS = "EER", "Cllr", "minCllr", "non-targets accepted", "targets accepted", "targets at 1%", "target trials"


def compute_voiceprints(selected_clips: Sequence[Clip], max_seconds: int | None = None) -> list[Voiceprint]:
    """Take each clip to hold one speaker, as its label says."""

    def compute_voiceprint(_: None, clip: Clip) -> Voiceprint:
        signal = samples(clip)[: max_seconds and max_seconds * SAMPLE_RATE]
        return recognizer().voiceprint(Audio(signal[None], parties=1))

    return list(ALL_CORES.map(compute_voiceprint, None, selected_clips))


def print_detection_row(llrs: Floats, target_mask: Bools) -> None:
    metrics = Detection(llrs, target_mask).summary()
    accepted_mask = llrs >= bayes_threshold()
    one_percent_threshold = np.quantile(llrs[~target_mask], 1 - _MAX_FALSE_ALARM_RATE)
    rates = accepted_mask[~target_mask], accepted_mask[target_mask], llrs[target_mask] > one_percent_threshold
    row(*_COLUMNS)
    row(
        f"{metrics['eer']:.2%}",
        metrics["cllr"],
        metrics["min_cllr"],
        *(f"{mask.mean():.1%}" for mask in rates),
        target_mask.sum(),
    )


def print_trials_row(selected_clips: Sequence[Clip], max_seconds: int | None = None) -> None:
    voiceprints = compute_voiceprints(selected_clips, max_seconds)
    trials = Trials.among(selected_clips)
    print_detection_row(recognizer().speakers.score_pairs(voiceprints, voiceprints, trials.pairs), trials.targets)


@cache
def get_reader_clips() -> list[Clip]:
    """Return the extended corpus's LibriSpeech clips, which are its only WAV files."""
    return [clip for clip in clips("librispeech", SPLIT) if clip.path.suffix == ".wav"]


def measure_readers() -> None:
    """LibriSpeech readers of the extended corpus: the first 7 s of each clip, across chapters"""
    print_trials_row([clip for clip in get_reader_clips() if len(samples(clip)) >= 7 * SAMPLE_RATE], 7)


def measure_calls() -> None:
    """Harper Valley: whole sides of calls, six of each speaker and day; targets are from different days"""
    print_trials_row(limit_clips(clips("harper-valley", SPLIT), 6, None))


def measure_children() -> None:
    """different children of one gender, eight clips each: pairs, the share accepted, and the highest LLR"""
    child_clips = limit_clips(clips("speechocean762", SPLIT), 8, None)
    voiceprints = compute_voiceprints(child_clips)
    speakers = np.array([clip.speaker for clip in child_clips])
    genders = np.array([clip.gender for clip in child_clips])
    nontarget_mask = np.triu((speakers[:, None] != speakers) & (genders[:, None] == genders))
    llrs = recognizer().score_matrix(voiceprints, voiceprints)[nontarget_mask]
    row(len(llrs), f"{(llrs >= bayes_threshold()).mean():.1%}", llrs.max())


def measure_watchlist() -> None:
    """half the readers, by one chapter, among 1,000 readers: named rightly from another chapter, and others named"""
    reader_clips = get_reader_clips()
    voiceprints = dict(zip(reader_clips, compute_voiceprints(reader_clips), strict=True))
    listed_speakers = sorted({clip.speaker for clip in reader_clips})[::2]
    sessions = {clip.speaker: clip.session for clip in reader_clips if clip.speaker in listed_speakers}
    enrollment_clips = [clip for clip in reader_clips if sessions.get(clip.speaker) == clip.session]
    enrollments = [
        Voiceprint.merge(voiceprints[clip] for clip in enrollment_clips if clip.speaker == speaker)
        for speaker in listed_speakers
    ]
    # The rest of the list are the readers of the other held-out split, and then training readers.
    other_split = "dev" if SPLIT == "test" else "test"
    other_readers = {clip.speaker: clip for clip in clips("librispeech", other_split) + clips("librispeech", "train")}
    enrollments += compute_voiceprints(list(other_readers.values())[: _WATCHLIST_SIZE - len(enrollments)])
    test_clips = [clip for clip in reader_clips if clip not in enrollment_clips]
    llrs = recognizer().score_matrix(enrollments, [voiceprints[clip] for clip in test_clips])
    listed_mask = np.array([clip.speaker in sessions for clip in test_clips])
    correct_mask = llrs.argmax(axis=0)[listed_mask] == [
        listed_speakers.index(clip.speaker) for clip in test_clips if clip.speaker in sessions
    ]
    best_llrs = llrs.max(axis=0)
    thresholds = {
        f"cost_false_alarm={cost}": [compute_match_threshold(column, len(llrs), 0.5, 1, cost) for column in llrs.T]
        for cost in (NAMING_COST, 1)
    }
    thresholds["at 1% of others"] = [
        float(np.quantile(best_llrs[~listed_mask], 1 - _MAX_FALSE_ALARM_RATE, method="higher")) + 1e-9
    ]
    row(
        "clips of listed and of other readers; ranked first",
        listed_mask.sum(),
        (~listed_mask).sum(),
        f"{correct_mask.mean():.1%}",
    )
    for name, threshold in thresholds.items():
        named_mask = best_llrs >= threshold
        row(name, f"{(named_mask[listed_mask] & correct_mask).mean():.1%}", f"{named_mask[~listed_mask].mean():.1%}")


if __name__ == "__main__":
    parts = measure_readers, measure_calls, measure_children, measure_watchlist
    main({part.__name__.removeprefix("measure_"): part for part in parts}, __doc__)
