"""The number that is written for each trial: its LLR, or one system's raw score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxllr.arrays import Bools, Floats
from voxllr.batch.results import TrialResults
from voxllr.batch.trials import ScoredList
from voxllr.maths.metrics import Detection
from voxllr.tasks.speaker.engine import SpeakerEngine
from voxllr.tasks.speaker.systems import system_scores


@dataclass(frozen=True, eq=False)
class Column:
    values: Floats  # (N,)
    present: Bools  # (N,) the trials that have a value
    metrics: Mapping[str, Any] | None
    system: str | None = None
    key: str = "llr"  # in JSON
    title: str = "LLR"  # in a header row
    pattern: str = "%.4f"

    @classmethod
    def of(cls, scored: TrialResults[Any]) -> Column:
        return cls(scored.llrs, scored.usable, scored.metrics)

    @classmethod
    def of_system(cls, scored: ScoredList, engine: SpeakerEngine, system: str) -> Column:
        [values] = system_scores(engine, scored.comparison, [system])
        return cls.from_raw_scores(scored, values, system)

    @classmethod
    def from_raw_scores(cls, scored: TrialResults[Any], values: Floats, system: str) -> Column:
        """No raw score stands for a lack of evidence, so `values` is NaN for a trial whose status is not `ok`."""
        present = ~np.isnan(values)
        counted = present & (scored.trials.labels >= 0)
        targets = scored.trials.labels[counted] == 1
        metrics = Detection(values[counted], targets).discrimination() if 0 < targets.sum() < len(targets) else None
        return cls(values, present, metrics, system, "raw_score", "score", "%.6f")
