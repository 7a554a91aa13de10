"""Which rows of a corpus may be fitted on, and which belong to a recipe's data set."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from voxllr.bundle.card import DataUse, speaker_tag
from voxllr.errors import InputError
from voxllr.runtime.files import digest
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip, teaches
from voxllr_training.corpora.folds import owner_of
from voxllr_training.corpora.language_codes import synonyms

_DEV_NAMES = "dev", "development", "valid", "validation", "val"
_TEST_NAMES = "test", "testing", "eval", "evaluation"
_DEV_EVERY = 4


def without_test_rows(clips: Sequence[Clip]) -> list[Clip]:
    kept = [clip for clip in clips if clip.split not in _TEST_NAMES]
    if names := ",".join(sorted({clip.split for clip in clips}.intersection(_TEST_NAMES))):
        if not kept:
            raise InputError(
                f"every row is for testing; give --split {names} to fit on them all the same",
                code="only_test_rows",
                splits=names.split(","),
            )
        note(f"Left out {len(clips) - len(kept):,} `{names}` rows. To fit on them, name them in --split.")
    return kept


def _check_apart(clips: Sequence[Clip]) -> None:
    train, dev = ({clip.speaker for clip in clips if clip.split == split} for split in ("train", "dev"))
    if shared := sorted(train & dev - {""}):
        others = f" and {len(shared) - 1} more" * (len(shared) > 1)
        raise InputError(
            f"both train and dev hold the speaker {shared[0]!r}{others}, which would make calibration overconfident; "
            "keep each speaker in one split",
            code="speaker_in_two_splits",
            speaker=shared[0],
            speaker_count=len(shared),
        )


def assign_splits(clips: Sequence[Clip]) -> list[Clip]:
    """Keep the rows for fitting. Without `dev` rows, every fourth speaker of each language becomes `dev`."""
    clips = [replace(clip, split="dev" if clip.split in _DEV_NAMES else clip.split or "train") for clip in clips]
    clips = [clip for clip in clips if clip.split in ("train", "dev")]
    if any(clip.split == "dev" for clip in clips):
        _check_apart(clips)
        return clips
    owners = [owner_of(clip) for clip in clips]
    languages = {owner: clip.language for owner, clip in zip(owners, clips, strict=True)}
    held = set(sorted(languages, key=lambda owner: (languages[owner], digest(owner)))[_DEV_EVERY // 2 :: _DEV_EVERY])
    return [replace(clip, split="dev") if owner in held else clip for owner, clip in zip(owners, clips, strict=True)]


def training_rows(clips: Sequence[Clip]) -> list[Clip]:
    """Of clips whose splits are assigned, those that a network or a speech detector may learn from."""
    return [clip for clip in clips if clip.split == "train" and teaches(clip)]


def sample_evenly[Item](items: Sequence[Item], max_count: int | None) -> list[Item]:
    count = len(items) if max_count is None else min(len(items), max_count)
    return [items[index * len(items) // count] for index in range(count)]


def limit_clips(clips: Sequence[Clip], max_session_clips: int | None, max_corpus_speakers: int | None) -> list[Clip]:
    """Keep, in order, the clips within both limits. Clips without a speaker are all kept."""
    corpora: dict[str, dict[str, dict[str, list[Clip]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for clip in clips:
        if clip.speaker:
            corpora[clip.corpus][clip.speaker][clip.session].append(clip)
    selected_clips = set()
    for speakers in corpora.values():
        ranked_speakers = sorted(speakers.items(), key=lambda item: (-len(item[1]), digest(item[0])))
        for _, sessions in ranked_speakers[:max_corpus_speakers]:
            for session_clips in sessions.values():
                selected_clips.update(sample_evenly(session_clips, max_session_clips))
    return [clip for clip in clips if not clip.speaker or clip in selected_clips]


def multilingual(clips: Sequence[Clip]) -> list[Clip]:
    """The clips with a language, from the corpora that hold several if there are any."""
    languages = defaultdict(set)
    for clip in (labelled := [clip for clip in clips if clip.language]):
        languages[clip.corpus].add(clip.language)
    return [clip for clip in labelled if len(languages[clip.corpus]) > 1] or labelled


def describe_data(clips: Collection[Clip]) -> list[DataUse]:
    groups = defaultdict(list)
    for clip in clips:
        groups[clip.corpus, clip.split].append(clip)
    return [
        DataUse(
            corpus=corpus,
            split=split,
            recordings=len(members),
            speakers=len({clip.speaker for clip in members} - {""}),
            languages=len({clip.language for clip in members} - {""}),
        )
        for (corpus, split), members in sorted(groups.items())
    ]


def speaker_tags(clips: Collection[Clip]) -> frozenset[str]:
    return frozenset(speaker_tag(clip.speaker) for clip in clips if clip.speaker)


def check_language_labels(clips: Collection[Clip]) -> None:
    if groups := synonyms(clip.language for clip in clips if clip.language):
        raise InputError(
            f"the labels {' and '.join(groups[0])} name one language; use one of them throughout",
            code="synonymous_language_labels",
            labels=groups[0],
        )
