"""Checks that a recipe's data sets can support its stages, before any stage is fitted.

Counts come from the labels. They are upper bounds, since a recording may prove to hold too little speech.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from voxllr.errors import InputError
from voxllr.pipeline.graph import WINDOW, stage_name
from voxllr_training.corpora.folds import owner_of
from voxllr_training.data.sets import Data
from voxllr_training.errors import TooLittleDataError
from voxllr_training.recipes.recipe import Recipe, StageSpec
from voxllr_training.recipes.runner import Runner

Unit = Literal["speakers", "languages", "clean recordings", "speakers or sessions"]

_COUNTERS: dict[Unit, Callable[[Data], int]] = {
    "speakers": lambda data: len(data.names("speaker")),
    "languages": lambda data: len(data.names("language")),
    "clean recordings": lambda data: sum(recording.condition.channel == "clean" for recording in data.recordings),
    "speakers or sessions": lambda data: len({owner_of(recording.clip) for recording in data.recordings}),
}


@dataclass(frozen=True)
class Requirement:
    minimum: int
    unit: Unit

    def validate(self, data: Data, stage: str) -> None:
        """Raise if `data`, which `stage` is fitted on, has fewer than `minimum` of `unit`."""
        if (count := _COUNTERS[self.unit](data)) < self.minimum:
            raise TooLittleDataError(
                f"{stage} needs {self.minimum} {self.unit}, but its data set {data.name} has {count}",
                code="too_little_stage_data",
                stage=stage,
                data_set=data.name,
                unit=self.unit,
                minimum=self.minimum,
                value=count,
            )


def collect_stages(recipe: Recipe, references: Iterable[str]) -> dict[str, StageSpec]:
    """Return the stages of `references`, and all those that they read directly or indirectly."""
    stages: dict[str, StageSpec] = {}
    pending = list(references)
    while pending:
        if (name := stage_name(pending.pop())) != WINDOW and name not in stages:
            stages[name] = recipe.all_stages[name]
            pending += stages[name].input
    return stages


def validate_stage_data(
    runner: Runner, recipe: Recipe, stages: Mapping[str, StageSpec], requirements: Mapping[str, Requirement]
) -> None:
    """Raise if the data set of one of `stages` is empty, or fails its entry in `requirements`."""
    for name, spec in stages.items():
        if name in requirements and spec.data is None:
            raise InputError(
                f"stage {name} needs `data`, the name of a data set", code="missing_stage_data", stage=name
            )
    data_names = {name: spec.data for name, spec in stages.items() if spec.data}
    # Selecting by gender may read audio to estimate pitch, so those data sets come last.
    for name in sorted(data_names, key=lambda name: recipe.data[data_names[name]].gender is not None):
        data = runner.data(data_names[name], for_stage=True)
        if name in requirements:
            requirements[name].validate(data, name)
