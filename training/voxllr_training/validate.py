"""Measures a bundle on recordings like a case's, and sets the case beside them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import CodedWarning
from voxllr.recognizer import Recognizer
from voxllr.reports.case import Case
from voxllr.reports.validation import CaseCalibration, Coverage, Validation
from voxllr.runtime.parallel import Executor
from voxllr.tasks.speaker.comparison import STATUSES, Comparison
from voxllr.tasks.speaker.results import AudioQuality, Bound
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.shards import make_recordings
from voxllr_training.evaluate import evaluate
from voxllr_training.reports.plots import tippett_plot
from voxllr_training.reports.sources import audio_checksums, data_sources
from voxllr_training.tasks.speaker.case_calibration import cross_validate_llrs, fit_calibrator
from voxllr_training.tasks.speaker.design import Design
from voxllr_training.tasks.speaker.evaluation import SpeakerScores

MIN_CALIBRATION_SPEAKERS = 4  # a pair to leave out, and a pair to fit on
MIN_RELIABLE_SPEAKERS = 10
_OPTIMISTIC_DESIGN_CODES = (
    "case_file_in_validation", "fitted_speakers", "same_session_trials", "recordings_without_session",
    "cross_gender_trials", "unknown_gender_trials",
)  # fmt: skip
_RATIO_MEASURE = "log10 likelihood ratio"
_LEAST_ALIKE = 0.1  # the share of a side's recordings that must be near the case's
_SLACK = 0.25  # how far past their range the case's may lie, as a share of `near`


@dataclass(frozen=True)
class Measure:
    """A property of one side of a trial. Two values are alike if they are `near` each other on the `scale`."""

    name: str
    pattern: str
    read: Callable[[float, AudioQuality], float | None]
    near: float
    scale: Callable[[Floats], Floats] = np.asarray

    def coverage(self, side: str, value: float, validated: Floats) -> Coverage:
        gaps = (self.scale(validated) - self.scale(np.array(value))) / self.near
        alike = float((np.abs(gaps) <= 1).mean())
        covered = gaps.min() <= _SLACK and gaps.max() >= -_SLACK and alike >= _LEAST_ALIKE
        case, least, most = map(self.pattern.format, (value, validated.min(), validated.max()))
        return Coverage(f"{side} {self.name}", case, f"{least} to {most}; {alike:.0%} near the case", bool(covered))


MEASURES = (
    Measure("speech", "{:.1f} s", lambda seconds, _: seconds, math.log(1.5), np.log),
    Measure("bandwidth", "{:,.0f} Hz", lambda _, quality: quality.bandwidth_hz, 1000),
    Measure("signal-to-noise ratio", "{:.0f} dB", lambda _, quality: quality.snr_db, 10),
)


def _coverage(case: Case, found: Comparison) -> Iterator[Coverage]:
    """Against the trials that gave a likelihood ratio."""
    result, scored = case.result, found.statuses == STATUSES.index("ok")
    lowest, highest, own = np.array([found.llrs[scored].min(), found.llrs[scored].max(), result.llr]) / math.log(10)
    yield Coverage(_RATIO_MEASURE, f"{own:+.2f}", f"{lowest:+.2f} to {highest:+.2f}", lowest <= own <= highest)
    known, questioned = (
        [side[place] for place in np.unique(at[scored])]
        for side, at in zip(found.voiceprints, found.pairs, strict=True)
    )
    count, counts = len(case.enrolment.recordings), sorted({len(item.recordings) for item in known})
    yield Coverage("number of known recordings", str(count), ", ".join(map(str, counts)), count in counts)
    for side, exhibits in (("known", case.known), ("questioned", [case.questioned])):
        if any(item.diarized for item in exhibits):
            yield Coverage(f"{side} speech told from other voices", "yes", "no", False)
    if case.weighed:
        yield Coverage("number of questioned parties", str(len(case.weighed)), "1", False)
    for side, voiceprints, seconds, quality in (
        ("known", known, result.enroll_speech_seconds, result.quality.enroll),
        ("questioned", questioned, result.test_speech_seconds, result.quality.test),
    ):
        others = [
            (item.speech_seconds, case.recognizer.speakers.backend.quality(item.recordings)) for item in voiceprints
        ]
        for measure in MEASURES:
            if quality and (value := measure.read(seconds, quality)) is not None:
                yield measure.coverage(side, value, np.array([measure.read(*other) for other in others]))


def calibrate_case(
    system_llr: float, scores: SpeakerScores, limitations: Sequence[str] = ()
) -> tuple[CaseCalibration | None, list[CodedWarning]]:
    """Calibrate `system_llr` on the trials of `scores`. `limitations` are known reasons why that may not hold.

    An LLR of exactly 0 means that the system withheld its evidence, so it is not fitted on and remains 0.
    """
    scored_mask = scores.scores != 0
    trials = scores.scores[scored_mask], scores.targets[scored_mask], scores.speakers[:, scored_mask]
    calibrator = fit_calibrator(*trials)
    speaker_count = calibrator.speaker_count if calibrator else 0
    if calibrator is None or speaker_count < MIN_CALIBRATION_SPEAKERS:
        message = (
            f"the case's ratio was not calibrated: that needs {MIN_CALIBRATION_SPEAKERS} speakers with same-speaker "
            f"trials, and the validation has {speaker_count}"
        )
        counts = {"speaker_count": speaker_count, "minimum": MIN_CALIBRATION_SPEAKERS}
        return None, [CodedWarning(message, code="case_not_calibrated", **counts)]
    warnings = []
    if speaker_count < MIN_RELIABLE_SPEAKERS:
        message = (
            f"{speaker_count} speakers are too few for a reliable calibration, which needs {MIN_RELIABLE_SPEAKERS}"
        )
        counts = {"speaker_count": speaker_count, "minimum": MIN_RELIABLE_SPEAKERS}
        warnings.append(CodedWarning(message, code="few_calibration_speakers", **counts))
    held_out_llrs = np.zeros(len(scored_mask))
    held_out_llrs[scored_mask] = cross_validate_llrs(*trials)
    held_out = replace(scores, scores=held_out_llrs, systems={}, conditions={})
    llr = float(calibrator.compute_llrs(np.array(system_llr))) if system_llr else 0.0
    bound_names: dict[float, Bound] = {calibrator.bounds[0]: "lower", calibrator.bounds[1]: "upper"}
    min_score, max_score = calibrator.score_range
    calibration = CaseCalibration(
        llr=llr,
        system_llr=system_llr,
        slope=calibrator.slope,
        offset=calibrator.offset,
        bounds=calibrator.bounds,
        at_bound=bound_names.get(llr),
        is_extrapolated=bool(system_llr) and not min_score <= system_llr <= max_score,
        speaker_count=speaker_count,
        speaker_pair_count=calibrator.speaker_pair_count,
        figures=held_out.summary(),
        tippett=tippett_plot({"calibrated": held_out}, llr, size=5.5),
        limitations=[*warnings, *limitations],
    )
    return calibration, warnings


def _iter_limitations(case: Case, validation: Validation) -> Iterator[str]:
    """Yield the reasons why a calibration on the trials of `validation` may overstate the evidence of `case`."""
    if names := [item.name for item in validation.outside if item.name != _RATIO_MEASURE]:
        yield f"the case differs from the validation in {', '.join(names)}"
    if case.held_back:
        yield "the questioned recording may hold more than one voice"
    for warning in validation.warnings:
        if isinstance(warning, CodedWarning) and warning.code in _OPTIMISTIC_DESIGN_CODES:
            yield warning


def validate(case: Case, clips: Sequence[Clip], name: str, executor: Executor, calibrate: bool = True) -> Validation:
    """If the clips have roles, each enrolment gets as many known recordings as the case has.

    With `calibrate`, the validation's trials also calibrate the case's ratio.
    """
    design = Design.of(clips, len(case.enrolment.recordings) or None)
    recordings = list(make_recordings(clips, Condition()))
    measured = evaluate(Recognizer(case.recognizer.bundle), recordings, executor, "speaker", design, passages=True)
    assert measured.speaker and measured.comparison
    used = [clips[row] for row in design.used]
    checksums = audio_checksums(used)
    reused = [
        CodedWarning(
            f"the validation data holds the case's own file {exhibit.name}, so it is not independent of the case",
            code="case_file_in_validation",
            file_name=exhibit.name,
        )
        for exhibit in (*case.known, case.questioned)
        if exhibit.sha256 in checksums.values()
    ]
    weighed = case.result.status == "ok"
    validation = Validation(
        data_sources(name, used, checksums),
        measured.speaker.summary(),
        [*reused, *measured.warnings],
        list(_coverage(case, measured.comparison)) if weighed else [],
        tippett_plot({"validation": measured.speaker}, case.result.llr if weighed else None, size=5.5),
    )
    if not (calibrate and weighed):
        return validation
    calibration, warnings = calibrate_case(case.result.llr, measured.speaker, list(_iter_limitations(case, validation)))
    return replace(validation, warnings=[*validation.warnings, *warnings], calibration=calibration)
