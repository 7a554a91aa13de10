"""A bundle's scores for the trials of a design, and the conditions that they fall under."""

from collections.abc import Iterator

import numpy as np

from voxllr.arrays import Bools
from voxllr.errors import InputError
from voxllr.tasks.speaker.calibration import SideInformation
from voxllr.tasks.speaker.comparison import Comparison
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.systems import system_scores
from voxllr.tasks.speaker.voiceprint import trials_with_speech
from voxllr_training.tasks.speaker.design import Design
from voxllr_training.tasks.speaker.evaluation import SpeakerScores


def _measured(engine: SpeakerEngine, found: Comparison) -> dict[str, Bools]:
    scored, enrolments, tests, pairs = trials_with_speech(*found.voiceprints, found.pairs)
    narrow = np.where(scored, 0, -1)
    for side, at in ((enrolments, pairs[0]), ([(values,) for values in tests], pairs[1])):
        narrow[scored] += (SideInformation.of(engine.backend.sides(side).T).narrow > 0.5)[at]
    shorter = np.minimum(
        *(
            np.array([item.speech_seconds for item in side])[at]
            for side, at in zip(found.voiceprints, found.pairs, strict=True)
        )
    )
    return {
        "wideband": narrow == 0,
        "one side narrowband": narrow == 1,
        "narrowband": narrow == 2,
        "under 3 s": shorter < 3,
        "3 to 10 s": (shorter >= 3) & (shorter < 10),
        "10 s or more": shorter >= 10,
    }


def labelled(design: Design, column: str) -> Iterator[tuple[str, Bools]]:
    """The trials of each value of a manifest's column, and of each pair of conditions, with the known side first."""
    names, sides = design.labels(column)
    first, second = sides if design.stated else np.sort(sides, axis=0)
    cells = first * len(names) + second
    for cell in np.unique(cells[(first > 0) & (second > 0)]):
        known, questioned = (names[place] for place in divmod(cell, len(names)))
        if known == questioned:
            yield f"{column} {known}", cells == cell
        elif column == "condition":
            yield f"{column} {known} against {questioned}", cells == cell


def speaker_scores(engine: SpeakerEngine, design: Design, found: Comparison) -> SpeakerScores:
    raw = system_scores(engine, found, names := list(engine.backend.systems))
    if np.isnan(raw).all():
        raise InputError("no speaker trial has enough speech on both sides", code="no_scored_trials")
    raw = np.where(np.isnan(raw), np.nanmean(raw, axis=1, keepdims=True), raw)
    conditions = _measured(engine, found)
    for column in ("corpus", "condition", "gender"):
        conditions.update(labelled(design, column))
    return SpeakerScores(
        found.llrs,
        design.targets,
        design.labels("speaker")[1],
        {**design.counts(), "pairing": design.rule},
        dict(zip(names, raw, strict=True)),
        conditions,
    )
