"""Runs a bundle over labelled recordings, exactly as the service would."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from voxllr.bundle.card import speaker_tag
from voxllr.errors import ChannelError, CodedWarning, InputError
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.segmentation.segmenter import Party
from voxllr.tasks.language.codes import relabel
from voxllr.tasks.speaker.comparison import STATUSES, Comparison, compare
from voxllr.tasks.speaker.takes import Take
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_training.console import progress
from voxllr_training.data.shards import Recording
from voxllr_training.reports.evaluation import Evaluation
from voxllr_training.tasks.language.evaluation import Heard, language_scores
from voxllr_training.tasks.speaker.design import Design
from voxllr_training.tasks.speaker.evaluation import FEWEST_TRIALS, reportable
from voxllr_training.tasks.speaker.scoring import labelled, speaker_scores


def _score(recognizer: Recognizer, item: tuple[Recording, bool, bool]) -> tuple[Take | None, Heard | None]:
    recording, as_speaker, as_language = item
    audio = recording.read(recognizer.bundle.segmenter)
    try:
        take = replace(recognizer.selector().takes(audio)[0], read=None) if as_speaker else None
    except ChannelError as error:
        parameters = error.parameters | {"file_name": str(recording.clip.path)}
        message = f"{recording.clip.path}: {error}, a column of the manifest"
        raise ChannelError(message, code=error.code, **parameters) from error
    task = recognizer.language_task(audio) if as_language else None
    return take, Heard(task.log_likelihoods(), task.raw_scores()) if task else None


def _speech(recognizer: Recognizer, recording: Recording) -> Party:
    return recognizer.pipeline.parties(recording.read(recognizer.bundle.segmenter))[0]


def _compare(recognizer: Recognizer, design: Design, takes: Mapping[int, Take], executor: Executor) -> Comparison:
    unused = Take(Voiceprint.speechless(recognizer.bundle.extractor))
    enrolments = [[takes.get(row, unused) for row in rows] for rows in design.enrolments]
    tests = [[takes.get(row, unused)] for row in range(len(design.clips))]
    return compare(recognizer.speakers, enrolments, tests, design.pairs, executor)


def _trial_warnings(design: Design, takes: Mapping[int, Take], found: Comparison) -> Iterator[str]:
    for status in ("insufficient_speech", "multiple_speakers"):
        if count := sum(take.voiceprint.status == status for take in takes.values()):
            yield CodedWarning(
                f"{count} clips have the status {status}; trials that depend on them count with an LLR of 0",
                code="unscored_clips",
                status=status,
                clip_count=count,
            )
    if count := int(found.trimmed.sum()):
        lost = int((found.statuses == STATUSES.index("shared_audio")).sum())
        yield CodedWarning(
            f"{count:,} trials had shared audio set aside; {lost:,} of them had too little else, and an LLR of 0",
            code="trials_with_shared_audio",
            trial_count=count,
            unscored_count=lost,
        )
    yield from design.warnings()
    if small := [name for name, chosen in labelled(design, "condition") if not reportable(design.targets[chosen])]:
        yield CodedWarning(
            f"a row needs {FEWEST_TRIALS} trials of each kind, so there is none for {', '.join(small)}",
            code="too_few_condition_trials",
            conditions=small,
            minimum=FEWEST_TRIALS,
        )


def evaluate(
    recognizer: Recognizer,
    recordings: Sequence[Recording],
    executor: Executor,
    only: str | None = None,
    design: Design | None = None,
    passages: bool = False,
) -> Evaluation:
    """Whichever tasks both the bundle and the labels allow, or `only` one. A clip without speech scores 0.

    The `design` has a clip for each recording. Shared passages are set aside if it is a stated one, or with `passages`.
    """
    bundle = recognizer.bundle
    warnings: list[str] = []
    known = bundle.language.languages if bundle.language and only != "speaker" else ()
    names = {label: relabel(label, known) for label in {recording.clip.language for recording in recordings}}
    clips = [replace(recording.clip, language=names[recording.clip.language]) for recording in recordings]
    with_languages = len(set(names.values()) & set(known)) > 1
    reasons = []
    if bundle.speaker is None or only == "language" or not any(clip.speaker for clip in clips):
        design = None
    elif (design := design or Design.of(clips)).fault:
        reasons, design = [design.fault], None
    if not design and not with_languages:
        reasons += ["the data has fewer than two of the bundle's languages"] if known and any(names) else []
        raise InputError(
            f"nothing can be measured: {'; '.join(reasons) or 'the data has no labels for the tasks of this bundle'}",
            code="nothing_to_measure",
            reasons=reasons,
        )
    in_trials = set(design.used if design else ())
    spoken = {row for row, clip in enumerate(clips) if with_languages and clip.language}
    rows = sorted(in_trials | spoken)
    items = [(recordings[row], row in in_trials, row in spoken) for row in rows]
    made = dict(zip(rows, progress(executor.map(_score, recognizer, items), len(items), "Scoring"), strict=True))

    speakers = {clips[row].speaker for row in rows} - {""}
    if fitted := {speaker for speaker in speakers if speaker_tag(speaker) in bundle.fitted_speakers}:
        warnings.append(
            CodedWarning(
                f"the bundle was fitted on {len(fitted)} of these speakers, such as {min(fitted)}, which flatters it",
                code="fitted_speakers",
                speaker_count=len(fitted),
                speaker=min(fitted),
            )
        )
    warnings += [
        CodedWarning(f"speakers are not measured: {reason}", code="speakers_not_measured", reason=reason)
        for reason in reasons
    ]
    speaker = language = found = None
    if design:
        takes = {
            row: replace(take, read=partial(_speech, recognizer, recordings[row]))
            if passages or design.stated
            else Take(take.voiceprint, suspects=take.suspects)
            for row, (take, _) in made.items()
            if take
        }
        found = _compare(recognizer, design, takes, executor)
        speaker = speaker_scores(recognizer.speakers, design, found)
        warnings += [*_trial_warnings(design, takes, found), *speaker.warnings()]
    if with_languages:
        heard = [item for _, item in made.values() if item]
        language = language_scores(recognizer, [clips[row] for row in sorted(spoken)], heard)
    return Evaluation(speaker, language, warnings, comparison=found)
