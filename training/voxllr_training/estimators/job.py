"""What an estimator is given, and the statistics that it adds up."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxllr.errors import InputError
from voxllr.model import Model
from voxllr.pipeline.graph import stage_name
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.console import note
from voxllr_training.data.sets import Batch, Data


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    inputs: tuple[str, ...]
    models: Mapping[str, Model]  # every stage and scorer fitted so far
    rng: np.random.Generator
    load_data: Callable[[], Data]
    runtime: RuntimeSettings

    @property
    def input(self) -> str:
        return self.inputs[0]

    @property
    def data(self) -> Data:
        return self.load_data()

    def model[Fitted](self, position: int, kind: type[Fitted]) -> Fitted:
        """The model behind one of the inputs."""
        found = self.models.get(stage_name(self.inputs[position])) if position < len(self.inputs) else None
        if not isinstance(found, kind):
            raise InputError(
                f"input {position + 1} of stage {self.name} must be a {kind.__name__}",
                code="wrong_stage_input",
                stage=self.name,
                position=position + 1,
            )
        return found

    def at_most(self, what: str, wanted: int, supported: int) -> int:
        """A size from the recipe, lowered with a note if the data cannot support it."""
        if wanted > supported > 0:
            note(f"  {self.name}: the data supports {what} = {supported}, not {wanted}")
        return max(1, min(wanted, supported))

    def report(self, what: str, history: list[float]) -> None:
        note(f"  {self.name}: {what} {' '.join(f'{value:.4g}' for value in history)}")


class Sums(tuple[Any, ...]):
    """Sufficient statistics, which add part by part."""

    def __add__(self, other: tuple[Any, ...]) -> Sums:
        return Sums(ours + theirs for ours, theirs in zip(self, other, strict=True))


def regroup(batches: Iterator[Batch], size: int) -> Iterator[Batch]:
    """Batches of about `size` rows, so that matrix products outweigh the adding of their results."""
    held: list[Batch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= size:
            yield Batch.join(held)
            held = []
    if held:
        yield Batch.join(held)
