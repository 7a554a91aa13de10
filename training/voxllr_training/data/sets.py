"""A data set as estimators see it: labelled stage values, mapped over shards by an executor."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.pipeline.graph import Graph, Pool, Values
from voxllr.runtime.files import digest
from voxllr.runtime.parallel import Executor
from voxllr.segmentation.segmenter import Segmenter
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.console import progress
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.cache import ValueCache, Workshop
from voxllr_training.data.shards import Recording, Shard, make_shards
from voxllr_training.errors import TooLittleDataError

Part = tuple[Shard, Bools]  # and which of its recordings belong to the set


@dataclass(frozen=True, eq=False)
class Batch:
    """A column of values for each stage that was asked for, and the recording behind each row."""

    columns: list[list[Any]]
    recordings: list[Recording]

    def __len__(self) -> int:
        return len(self.recordings)

    @classmethod
    def join(cls, batches: Iterable[Batch]) -> Batch:
        held = list(batches)
        columns = [
            [value for part in parts for value in part] for parts in zip(*(b.columns for b in held), strict=True)
        ]
        return cls(columns, [recording for batch in held for recording in batch.recordings])

    @property
    def values(self) -> list[Any]:
        return self.columns[0]

    def stack(self, column: int = 0) -> Floats:
        return np.stack(self.columns[column])

    def labels(self, kind: str) -> tuple[tuple[str, ...], Ints]:
        """The sorted `speaker`s or `language`s, and each row's index among them."""
        names, index = np.unique([label_of(recording, kind) for recording in self.recordings], return_inverse=True)
        return tuple(names.tolist()), index


def label_of(recording: Recording, kind: str) -> str:
    return recording.speaker if kind == "speaker" else recording.clip.language


def _windows(shared: tuple[ValueCache, Sequence[str], bool], part: Part) -> Batch:
    (cache, references, keep), (shard, chosen) = shared, part
    owners = cache.owners(shard)
    rows = np.flatnonzero(chosen[owners])
    columns = [[column[row] for row in rows] for column in cache.values(shard, references, keep)]
    return Batch(columns, [shard.recordings[owner] for owner in owners[rows]])


def _pooled(shared: tuple[ValueCache, Sequence[str], bool], part: Part) -> Batch:
    """Values of whole recordings. One that is a single window has them already."""
    (cache, references, keep), (shard, chosen) = shared, part
    owners, points = cache.owners(shard), cache.graph.pooling_points(references)
    members = [np.flatnonzero(owners == index) for index in np.unique(owners[chosen[owners]])]
    several = any(len(rows) > 1 for rows in members)
    names = [*references, *(points if several else ())]
    windows = dict(zip(names, cache.values(shard, names, keep), strict=True))
    recordings = []
    for rows in members:
        if len(rows) == 1:
            recordings.append({name: windows[name][rows[0]] for name in references})
        else:
            pool = Pool(cache.graph, references)
            for row in rows:
                pool.add({point: windows[point][row] for point in points})
            recordings.append(pool.values())
    columns = [[values[name] for values in recordings] for name in references]
    return Batch(columns, [shard.recordings[owners[rows[0]]] for rows in members])


def _fill(shared: tuple[ValueCache, Sequence[str]], shard: Shard) -> None:
    shared[0].values(shard, shared[1])


def _accumulate[Total](
    shared: tuple[Callable[..., Total], Any, ValueCache, Sequence[str]], parts: Sequence[Part]
) -> Total:
    function, model, cache, references = shared
    return function(model, filter(len, (_windows((cache, references, True), part) for part in parts)))


@dataclass(frozen=True, eq=False)
class Data:
    name: str
    parts: list[Part]
    cache: ValueCache
    executor: Executor

    @property
    def recordings(self) -> list[Recording]:
        return [shard.recordings[index] for shard, chosen in self.parts for index in np.flatnonzero(chosen)]

    @property
    def key(self) -> str:
        return digest([(shard.key, chosen.tolist()) for shard, chosen in self.parts], self.recordings)

    def names(self, kind: str) -> tuple[str, ...]:
        return tuple(sorted({label_of(recording, kind) for recording in self.recordings}))

    def where(self, wanted: Callable[[Recording], bool]) -> Data:
        parts = (
            (shard, np.array([held and wanted(r) for held, r in zip(chosen, shard.recordings, strict=True)]))
            for shard, chosen in self.parts
        )
        return replace(self, parts=[part for part in parts if part[1].any()])

    def by_channel_type(self) -> dict[str, Data]:
        def of(kind: str) -> Data:
            return self.where(lambda recording: recording.channel_type == kind)

        return {kind: of(kind) for kind in sorted({recording.channel_type for recording in self.recordings})}

    def thinned(self, most: int) -> Data:
        """About `most` recordings, as whole shards spread over the set."""
        count = int(np.ceil(len(self.parts) * min(1, most / max(1, len(self.recordings)))))
        return replace(
            self, parts=[self.parts[index] for index in np.linspace(0, len(self.parts) - 1, count).astype(int)]
        )

    def sample(self, most: int, kind: str, each: int, rng: np.random.Generator) -> Data:
        """At most `most` recordings at random, and at most `each` of one speaker or language."""
        recordings, counts, kept = self.recordings, dict.fromkeys(self.names(kind), 0), set[Recording]()
        for index in rng.permutation(len(recordings)):
            if len(kept) < most and counts[label := label_of(recordings[index], kind)] < each:
                counts[label] += 1
                kept.add(recordings[index])
        return self.where(kept.__contains__)

    def fill(self, *references: str) -> None:
        """Compute and cache whatever is missing."""
        cache = self.cache.upto(references)
        missing = [shard for shard, _ in self.parts if not all(cache.holds(shard, name) for name in references)]
        for _ in progress(
            self.executor.map(_fill, (cache, references), missing), len(missing), self._doing(references)
        ):
            pass

    def accumulate[Total](
        self, function: Callable[[Any, Iterator[Batch]], Total], model: Any, *references: str
    ) -> Total:
        """The sum of `function(model, batches)` over groups of shards: the E-step of every estimator."""
        self.fill(*references)
        groups = min(len(self.parts), self.executor.workers)
        shared = function, model, self.cache.upto(references), references
        return reduce(
            operator.add, self.executor.map(_accumulate, shared, [self.parts[at::groups] for at in range(groups)])
        )

    def batches(self, *references: str, keep: bool = True) -> Iterator[Batch]:
        """Each shard's windows."""
        made = self.executor.map(_windows, (self.cache.upto(references), references, keep), self.parts)
        return filter(len, progress(made, len(self.parts), self._doing(references)))

    def windows(self, *references: str) -> Batch:
        return self._enough(Batch.join(self.batches(*references)))

    def pooled(self, references: Sequence[str]) -> tuple[list[Values], list[Recording]]:
        """What a voiceprint would hold, for each recording with enough speech."""
        made = self.executor.map(_pooled, (self.cache.upto(references), references, True), self.parts)
        batch = self._enough(Batch.join(progress(made, len(self.parts), self._doing(references))))
        return [dict(zip(references, row, strict=True)) for row in zip(*batch.columns, strict=True)], batch.recordings

    def _enough(self, batch: Batch) -> Batch:
        if not len(batch):
            raise TooLittleDataError(
                f"no recording of the data set {self.name} holds enough speech",
                code="no_speech_in_data_set",
                data_set=self.name,
            )
        return batch

    def _doing(self, references: Sequence[str]) -> str:
        return f"{', '.join(references)[:40]} of {self.name}"


def data_for(
    segmenter: Segmenter, graph: Graph, clips: Sequence[Clip], conditions: Sequence[Condition], workshop: Workshop
) -> Data:
    """Copies of some clips, as a finished graph hears them."""
    cache = ValueCache.open(workshop.folder, segmenter)
    for name, node in graph.nodes.items():
        cache = cache.with_node(name, node)
    shards = [shard for condition in conditions for shard in make_shards(clips, condition)]
    return Data("your data", [(s, np.ones(len(s.recordings), bool)) for s in shards], cache, workshop.executor)
