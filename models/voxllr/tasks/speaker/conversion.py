"""Scoring of voiceprints that another extractor made, with the speaker model that made them.

A voiceprint cannot be converted, but a take that has its audio can be extracted again. The current model always
chooses whose speech is scored. The other model then detects the speech with its own detector, and scores it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import Audio
from voxllr.errors import CodedWarning
from voxllr.runtime.parallel import Executor
from voxllr.segmentation.segmenter import Party
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.takes import Extraction, Side, Take, take_of
from voxllr.tasks.speaker.voiceprint import Voiceprint, build_mismatch_error, validate_one_extractor


def check_extractor(engine: SpeakerEngine, extractor: str) -> tuple[CodedWarning, ...]:
    """Warn if a result rests on the speaker model of another `extractor` than that of `engine`."""
    if extractor == engine.extractor:
        return ()
    message = (
        f"a voiceprint without audio is scored with the speaker model that made it (extractor {extractor}), not "
        "with this bundle's; make it again from audio to use this bundle's"
    )
    return (CodedWarning(message, code="earlier_speaker_model", extractor=extractor),)


def find_required_extractor(takes: Iterable[Take]) -> str | None:
    """Return the extractor of those `takes` that have speech but no audio, or None if there are none."""
    return validate_one_extractor(take.voiceprint for take in takes if take.voiceprint.recordings and not take.read)


def _redetect_speech(source: SpeakerEngine, target: SpeakerEngine, read: Callable[[], Party]) -> Party:
    """Return what the detector of `target` finds in the channel, limited to the party if it has other speech too."""
    party = read()
    audio = Audio(party.samples[None])
    detected = target.pipeline.parties(audio)[0]
    if np.isin(source.pipeline.parties(audio)[0].frames, party.frames).all():
        return detected
    return target.only(detected, np.isin(detected.frames, party.frames))


def _extract(engine: SpeakerEngine, item: tuple[Take, str]) -> Extraction:
    take, extractor = item
    assert take.read
    target = engine.get_engine(extractor)
    speech = _redetect_speech(engine.get_engine(take.voiceprint.extractor), target, take.read)
    if take.voiceprint.status == "ok":
        voiceprint = target.voiceprint_of(speech, check_voices=False)
    else:
        voiceprint = replace(take.voiceprint, extractor=extractor)
    masks = target.people(speech, len(take.suspects)) if take.suspects and voiceprint.recordings else []
    suspects = [target.voiceprint_of(target.only(speech, mask), check_voices=False) for mask in masks]
    extracted = take_of(speech, voiceprint)
    return Extraction(extracted.voiceprint, extracted.fingerprint, suspects if len(suspects) > 1 else (), {})


def convert_take(engine: SpeakerEngine, take: Take, extractor: str) -> Take:
    """Return `take` as `extractor` makes it. The extraction is cached in `take`."""
    if take.voiceprint.extractor == extractor:
        return take
    if not take.read:
        if take.voiceprint.recordings:
            raise build_mismatch_error([take.voiceprint.extractor, extractor])
        return replace(take, voiceprint=replace(take.voiceprint, extractor=extractor), remainders={})
    if extractor not in take.extractions:
        take.extractions[extractor] = _extract(engine, (take, extractor))
    source = engine.get_engine(take.voiceprint.extractor)
    read = partial(_redetect_speech, source, engine.get_engine(extractor), take.read)
    return replace(take, read=read, extractions={}, **take.extractions[extractor]._asdict())


def convert_sides(
    engine: SpeakerEngine, sides: Sequence[Side], extractor: str, executor: Executor | None = None
) -> list[Side]:
    """Convert every take of `sides`, extracting them in parallel on `executor`."""
    takes = dict.fromkeys(take for side in sides for take in side if take.read)
    missing = [take for take in takes if extractor not in (take.voiceprint.extractor, *take.extractions)]
    extractions = (executor or Executor()).map(_extract, engine, [(take, extractor) for take in missing])
    for take, extraction in zip(missing, extractions, strict=True):
        take.extractions[extractor] = extraction
    return [[convert_take(engine, take, extractor) for take in side] for side in sides]


def unify_extractors(engine: SpeakerEngine, sides: Sequence[Side]) -> list[Side]:
    """Convert `sides` to the extractor that their voiceprints without audio require, or else to that of `engine`."""
    extractor = find_required_extractor(take for side in sides for take in side)
    return convert_sides(engine, sides, extractor or engine.extractor)


def score_takes(engine: SpeakerEngine, voices: Sequence[Voiceprint], takes: Sequence[Take]) -> Floats:
    """Return the (V, P) LLRs of `voices`, which may be of several extractors, with shared passages left in."""
    llrs = np.zeros((len(voices), len(takes)))
    for extractor in {voice.extractor for voice in voices}:
        rows = [row for row, voice in enumerate(voices) if voice.extractor == extractor]
        tests = [convert_take(engine, take, extractor).voiceprint for take in takes]
        shape = len(rows), len(tests)
        pairs = np.indices(shape).reshape(2, -1)
        llrs[rows] = engine.score_pairs([voices[row] for row in rows], tests, pairs).reshape(shape)
    return llrs
