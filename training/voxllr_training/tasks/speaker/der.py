"""The diarization error rate, as NIST's md-eval.pl (version 22) computes it without a UEM file.

Each channel of the reference is scored separately, from the start of its first row to the end of its last, without
its NOSCORE rows. Speakers are mapped on all of that time. Collars and NON-LEX rows are then left out, and the errors
are counted in the rest. Overlapping speech is scored, once for each speaker.

Two departures: a reference on channel 0 or <NA> is compared with the turns of every channel, and a speaker's turns
may overlap each other.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from voxllr.arrays import Bools, Floats
from voxllr.audio.files import AudioFile
from voxllr.errors import CodedWarning
from voxllr.formats.names import NameIndex, audio_files
from voxllr.formats.output_ids import replace_spaces
from voxllr.recognizer import Recognizer
from voxllr.runtime.parallel import Executor
from voxllr.segmentation.turns import Diarization
from voxllr.warning_fields import build_warning_fields
from voxllr_training.console import progress
from voxllr_training.corpora.rttm import ALL_CHANNELS, Turn, read_rttm

_MAX_NONLEXICAL_EXTENSION_SECONDS = 0.5
_Interval = tuple[float, float]  # start and end, in seconds


@dataclass(frozen=True)
class Errors:
    """Seconds, which add over recordings."""

    speech: float = 0.0
    missed: float = 0.0
    false_alarm: float = 0.0
    confusion: float = 0.0

    def __add__(self, other: Errors) -> Errors:
        return Errors(*np.add(astuple(self), astuple(other)).tolist())

    def rates(self) -> dict[str, float | None]:
        """Fractions of the reference's speech; None if it has none."""
        parts = {"missed": self.missed, "false_alarm": self.false_alarm, "confusion": self.confusion}
        parts = {"der": sum(parts.values()), **parts}
        return {name: seconds / self.speech if self.speech else None for name, seconds in parts.items()}


def _compute_mask(intervals: Iterable[_Interval], times: Floats) -> Bools:
    """Return which of the (T,) increasing `times` lie in any of `intervals`."""
    mask = np.zeros(len(times), bool)
    for interval in intervals:
        mask[slice(*np.searchsorted(times, interval))] = True
    return mask


def _compute_speaker_masks(turns: Sequence[Turn], times: Floats) -> Bools:
    """Return the (speakers, T) activity of each speaker."""
    speakers = dict.fromkeys(turn.speaker for turn in turns)
    masks = [_compute_mask((turn[:2] for turn in turns if turn.speaker == speaker), times) for speaker in speakers]
    return np.array(masks, bool).reshape(len(masks), len(times))


def _select_rows(rows: Sequence[Turn], row_type: str) -> list[Turn]:
    return [row for row in rows if row.row_type == row_type]


def _iter_nonlexical_intervals(reference: Sequence[Turn]) -> Iterator[_Interval]:
    """Yield each NON-LEX row, extended on each side as far as the nearest word or turn boundary."""
    rows = [row for row in reference if row.end > row.start]
    words = np.reshape([row[:2] for row in _select_rows(rows, "LEXEME")], (-1, 2))
    boundaries = np.append(words, [row[:2] for row in _select_rows(rows, "SPEAKER")])
    for row in _select_rows(rows, "NON-LEX"):
        start, end = row[:2]
        if not ((words[:, 0] < start) & (start < words[:, 1])).any():
            start = boundaries[boundaries <= start].max(initial=start - _MAX_NONLEXICAL_EXTENSION_SECONDS)
        if not ((words[:, 0] < end) & (end < words[:, 1])).any():
            end = boundaries[boundaries >= end].min(initial=end + _MAX_NONLEXICAL_EXTENSION_SECONDS)
        yield start, end


def _compute_channel_errors(reference: Sequence[Turn], hypothesis: Sequence[Turn], collar: float) -> Errors:
    turns = _select_rows(reference, "SPEAKER")
    annotated = [row for row in reference if row.row_type != "NOSCORE"]
    extent = min(row.start for row in annotated), max(row.end for row in annotated)
    unevaluated = [row[:2] for row in _select_rows(reference, "NOSCORE")]
    collars = [(boundary - collar, boundary + collar) for turn in turns for boundary in turn[:2]]
    unscored = [*collars, *_iter_nonlexical_intervals(reference)]

    boundaries = np.unique([*(row[:2] for row in (*reference, *hypothesis)), *unscored])
    times = (boundaries[:-1] + boundaries[1:]) / 2
    evaluated_seconds = np.diff(boundaries) * (_compute_mask([extent], times) & ~_compute_mask(unevaluated, times))
    scored_seconds = evaluated_seconds * ~_compute_mask(unscored, times)

    reference_masks = _compute_speaker_masks(turns, times)
    hypothesis_masks = _compute_speaker_masks(hypothesis, times)
    overlap_seconds = reference_masks * evaluated_seconds @ hypothesis_masks.T
    reference_indices, hypothesis_indices = linear_sum_assignment(overlap_seconds, maximize=True)

    correct_counts = (reference_masks[reference_indices] & hypothesis_masks[hypothesis_indices]).sum(axis=0)
    reference_counts = reference_masks.sum(axis=0)
    hypothesis_counts = hypothesis_masks.sum(axis=0)
    paired_counts = np.minimum(reference_counts, hypothesis_counts)
    return Errors(
        speech=float(scored_seconds @ reference_counts),
        missed=float(scored_seconds @ (reference_counts - paired_counts)),
        false_alarm=float(scored_seconds @ (hypothesis_counts - paired_counts)),
        confusion=float(scored_seconds @ (paired_counts - correct_counts)),
    )


def _get_channels(rows: Sequence[Turn]) -> list[int]:
    return sorted({turn.channel for turn in _select_rows(rows, "SPEAKER")})


def diarization_errors(reference: Sequence[Turn], hypothesis: Sequence[Turn], collar: float = 0.0) -> Errors:
    """Sum the errors of one recording's channels. `collar` seconds on each side of a turn boundary are not scored."""
    total = Errors()
    for channel in _get_channels(reference):
        total += _compute_channel_errors(
            [row for row in reference if row.channel == channel],
            [turn for turn in hypothesis if channel in (turn.channel, ALL_CHANNELS)],
            collar,
        )
    return total


def turns_of(found: Diarization, default_channel: int = 1) -> list[Turn]:
    """Convert the turns of `found`. Parties that have no channel of their own are on `default_channel`."""
    channels = {party.party: party.channel or default_channel for party in found.parties}
    return [Turn(turn.start, turn.end, str(turn.party), channels[turn.party]) for turn in found.turns]


def _iter_channel_warnings(name: str, reference: Sequence[Turn], hypothesis: Sequence[Turn]) -> Iterator[CodedWarning]:
    reference_channels = _get_channels(reference)
    hypothesis_channels = _get_channels(hypothesis)
    if hypothesis_channels and reference_channels not in (hypothesis_channels, [ALL_CHANNELS]):
        yield CodedWarning(
            f"{name}: the reference has turns on channels {reference_channels}, and the audio on "
            f"{hypothesis_channels}. Only the reference's channels are scored, each separately; "
            "give it channel 0 to compare it with all of the audio",
            code="rttm_channel_mismatch",
            id=name,
            reference_channels=reference_channels,
            audio_channels=hypothesis_channels,
        )


def _diarize(recognizer: Recognizer, file: AudioFile) -> Diarization:
    return recognizer.diarize(file)


def evaluate_diarization(
    recognizer: Recognizer, audio_directory: Path, rttm: Path, collar: float, executor: Executor
) -> dict[str, Any]:
    """Diarize and score each recording that `rttm` names. All of them must be in `audio_directory`."""
    references = read_rttm(rttm)
    files = [AudioFile(name, path) for name, path in audio_files(audio_directory)]
    index = NameIndex([replace_spaces(file.name) for file in files])
    file_indices = [index.find(replace_spaces(name)) for name in references]
    warnings: list[str] = []
    if unused_indices := set(range(len(files))) - set(file_indices):
        file_name = files[min(unused_indices)].name
        message = f"the reference has no turns for {len(unused_indices)} of the files, such as {file_name}"
        warnings.append(
            CodedWarning(message, code="files_without_reference", file_count=len(unused_indices), file_name=file_name)
        )
    results = executor.map(_diarize, recognizer, [files[file_index] for file_index in file_indices])
    total = Errors()
    rows: dict[str, dict[str, Any]] = {}
    for (name, reference), found in zip(
        references.items(), progress(results, len(references), "Diarizing"), strict=True
    ):
        hypothesis = turns_of(found, default_channel=_get_channels(reference)[0])
        warnings += [*found.warnings, *_iter_channel_warnings(name, reference, hypothesis)]
        errors = diarization_errors(reference, hypothesis, collar)
        total += errors
        speakers = {(turn.channel, turn.speaker) for turn in _select_rows(reference, "SPEAKER")}
        rows[name] = errors.rates() | {"speakers": len(speakers), "parties": len(found.parties)}
    counted_right = sum(row["speakers"] == row["parties"] for row in rows.values())
    details = {"collar": collar, "counted_right": counted_right, "recordings": rows, "warnings": warnings}
    return total.rates() | details | build_warning_fields(warnings)


def diarization_text(summary: dict[str, Any]) -> str:
    def figures(row: dict[str, Any]) -> str:
        return "  ".join(f"{name} {row[name]:.1%}" for name in Errors().rates() if row[name] is not None)

    rows = summary["recordings"]
    lines = [f"{name}: {figures(row)}  {row['parties']} of {row['speakers']} speakers" for name, row in rows.items()]
    counted = f"{summary['counted_right']} of {len(rows)} counted right"
    lines.append(f"all: {figures(summary)}  {counted}, with a collar of {summary['collar']:g} s")
    return "\n".join([*lines, *(f"warning: {text}" for text in summary["warnings"])])
