"""Training and applying a speaker fusion on score files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from voxllr.arrays import Bools, Floats
from voxllr.errors import InputError
from voxllr.formats.output_ids import validate_output_ids
from voxllr.formats.trials import TrialList
from voxllr.runtime.files import replacing
from voxllr_training.fusion import file_checks
from voxllr_training.fusion.file_checks import OutputFormat
from voxllr_training.fusion.quality_tables import read_quality
from voxllr_training.fusion.speaker import SpeakerFusion
from voxllr_training.fusion.speaker_training import train_speaker_fusion
from voxllr_training.tasks.speaker.keys import infer_speakers, key_targets
from voxllr_training.tasks.speaker.matching import align_scores, validate_unique_labels
from voxllr_training.tasks.speaker.score_files import ScoreFile, read_key

_DECIMALS = 6


def _read_systems(
    paths: Sequence[Path], list_file: Path | None, partial: bool, require_same_trials: bool
) -> tuple[TrialList, Floats]:
    """Return the trials of `list_file`, or else of `paths[0]`, and their (N, S) scores: NaN if `partial` allows it."""
    first = ScoreFile.read(paths[0]).listed
    trials = read_key(list_file, first) if list_file else first
    scores = np.empty((len(paths), len(trials)))
    for index, path in enumerate(paths):
        source = ScoreFile.read(path).listed if index else first
        scores[index] = align_scores(source, trials, partial)
        if require_same_trials and len(source) != len(first):
            align_scores(first, source, partial)
    return trials, scores.T


def _select_trials(trials: TrialList, mask: Bools) -> TrialList:
    return replace(trials, pairs=trials.pairs[:, mask], labels=trials.labels[mask], scores=np.zeros(0))


def train_on_speaker_files(
    paths: Sequence[Path],
    key_file: Path | None,
    quality_file: Path | None,
    prior: float,
    penalty: float | None,
    partial: bool,
) -> tuple[SpeakerFusion, list[str]]:
    """Return a model of the systems in `paths`, and warnings. Without `key_file`, the first file has the labels."""
    file_checks.validate_distinct_files(paths)
    key, scores = _read_systems(paths, key_file, partial, require_same_trials=False)
    targets = key_targets(key, "" if key_file else "; give --key")
    validate_unique_labels(key)
    speakers = infer_speakers(key, targets).T
    complete_mask = ~np.isnan(scores).any(axis=1)
    if warnings := file_checks.check_complete_rows(complete_mask):
        key = _select_trials(key, complete_mask)
        scores, targets, speakers = scores[complete_mask], targets[complete_mask], speakers[complete_mask]
    quality, quality_columns = read_quality(quality_file, key) if quality_file else ({}, {})
    names = list(map(str, paths))
    model = train_speaker_fusion(
        scores, targets, speakers=speakers, quality=quality, prior=prior, penalty=penalty, system_names=names
    )
    return model.model_copy(update={"quality_columns": quality_columns}), warnings + model.warnings


def _write_llrs(trials: TrialList, llrs: Floats, output_format: OutputFormat | None, output_path: Path) -> None:
    """Write the layouts of `voxllr score`. The default is kaldi, or nist if the trials have sides or parties."""
    test_columns = {field: [getattr(mention, field) for mention in trials.tests] for field in ("side", "party")}
    test_columns = {field: cells for field, cells in test_columns.items() if any(cells)}
    output_format = output_format or ("nist" if test_columns else "kaldi")
    if output_format == "kaldi":
        test_columns = {}
    if output_format != "json":
        validate_output_ids((mention.id for mention in (*trials.enrolments, *trials.tests)), output_format)
    enrollments = pl.DataFrame({"enroll": [mention.id for mention in trials.enrolments]})
    tests = pl.DataFrame({"test": [mention.id for mention in trials.tests], **test_columns})
    frame = enrollments[trials.pairs[0]].hstack(tests[trials.pairs[1]]).with_columns(llr=llrs.round(_DECIMALS) + 0.0)
    with replacing(output_path) as temporary_path, temporary_path.open("wb") as stream:
        if output_format == "json":
            stream.write(b'{"trials": ')
            stream.flush()
            frame.write_json(stream)
            stream.write(b"}\n")
        else:
            frame.rename({"enroll": "modelid", "test": "segmentid", "llr": "LLR"}).write_csv(
                stream,
                include_header=output_format == "nist",
                separator="\t" if output_format == "nist" else " ",
                quote_style="never",
                float_precision=_DECIMALS,
            )


def apply_to_speaker_files(
    model: SpeakerFusion,
    paths: Sequence[Path],
    trials_file: Path | None,
    quality_file: Path | None,
    partial: bool,
    output_format: OutputFormat | None,
    output_path: Path,
) -> tuple[int, list[str]]:
    """Write the LLRs of the trials of `trials_file`, or else of `paths[0]`. Return their number, and warnings."""
    file_checks.validate_system_files(paths, [system.name for system in model.systems])
    if model.quality and not quality_file:
        raise InputError("the model uses quality measures; give --quality", code="missing_flag", flag="--quality")
    if quality_file and not model.quality:
        raise InputError("the model was trained without --quality", code="inapplicable_flag", flag="--quality")
    trials, scores = _read_systems(paths, trials_file, partial, require_same_trials=not trials_file)
    complete_mask = ~np.isnan(scores).any(axis=1)
    if warnings := file_checks.check_complete_rows(complete_mask):
        trials, scores = _select_trials(trials, complete_mask), scores[complete_mask]
    quality = read_quality(quality_file, trials, model.quality_columns or None)[0] if quality_file else None
    _write_llrs(trials, model.apply(scores, quality), output_format, output_path)
    return len(trials), warnings + file_checks.build_range_warnings(model.compute_reliability(scores, quality))
