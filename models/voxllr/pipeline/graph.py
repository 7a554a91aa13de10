"""Named stages wired together. A stage that several systems share runs once.

The source of every graph is `window`. Where a stage returns a dict, `stage.key` names one entry.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxllr.arrays import Floats
from voxllr.model import Model, Stage
from voxllr.runtime.progress import checkpoint

WINDOW = "window"

Values = Mapping[str, Floats]  # of one window or one recording, by stage


def stage_name(reference: str) -> str:
    return reference.partition(".")[0]


@dataclass(frozen=True, eq=False)
class Node(Model):
    stage: Stage
    inputs: tuple[str, ...] = (WINDOW,)


@dataclass(frozen=True, eq=False)
class Graph(Model):
    """Nodes in an order in which each follows its inputs."""

    nodes: dict[str, Node]

    def validate(self) -> None:
        known = {WINDOW}
        for name, node in self.nodes.items():
            if missing := {stage_name(reference) for reference in node.inputs} - known:
                raise ValueError(f"stage {name} reads {min(missing)}, which does not come before it")
            known.add(name)

    def upto(self, references: Iterable[str]) -> Graph:
        """Only the stages that these values need."""
        needed = {stage_name(reference) for reference in references}
        if missing := needed - {WINDOW, *self.nodes}:
            raise ValueError(f"there is no stage named {min(missing)}")
        for name, node in reversed(self.nodes.items()):
            if name in needed:
                needed.update(map(stage_name, node.inputs))
        return Graph({name: node for name, node in self.nodes.items() if name in needed})

    def run(self, references: Iterable[str], given: Mapping[str, Any]) -> dict[str, Any]:
        """Compute values from those `given`: a window, or a recording's pooled values."""
        known = dict(given)
        return {reference: self._value(reference, known) for reference in references}

    def _value(self, reference: str, known: dict[str, Any]) -> Any:
        if reference not in known:
            name, _, key = reference.partition(".")
            if key:
                return self._value(name, known)[key]
            inputs = [self._value(source, known) for source in self.nodes[name].inputs]
            checkpoint()
            known[name] = self.nodes[name].stage(*inputs)
        return known[reference]

    def pooling_points(self, references: Iterable[str]) -> list[str]:
        """The last stages on the way to these values that can be merged over a recording's windows."""
        points: list[str] = []
        for reference in references:
            if reference == WINDOW:
                raise ValueError("a speaker system must read a stage whose values can be pooled over windows")
            node = self.nodes[stage_name(reference)]
            points += [reference] if node.stage.pooling else self.pooling_points(node.inputs)
        return list(dict.fromkeys(points))

    def languages(self, reference: str) -> tuple[str, ...]:
        """Those that a stage scores; none if it is not a language front-end."""
        node = self.nodes.get(stage_name(reference))
        return getattr(node.stage, "languages", ()) if node else ()

    def pooling(self, reference: str) -> str | None:
        return self.nodes[stage_name(reference)].stage.pooling


class Pool:
    """The values of a recording, merged from those of its windows as they come."""

    def __init__(self, graph: Graph, references: Sequence[str]) -> None:
        self.points = graph.pooling_points(references)
        self._graph, self._references = graph, references
        self._parts: dict[str, list[Floats]] = {point: [] for point in self.points}

    def add(self, values: Values) -> None:
        """One window's values at the `points`."""
        for point, held in self._parts.items():
            held.append(held.pop() + values[point] if held and self._graph.pooling(point) == "sum" else values[point])

    def merged(self) -> Values:
        return {point: np.concatenate(held) for point, held in self._parts.items()}

    def values(self) -> dict[str, Floats]:
        return self._graph.run(self._references, self.merged())
