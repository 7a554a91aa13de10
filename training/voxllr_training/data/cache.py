"""The cache of stage values: one file for each value and shard, named by everything that made it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

import voxllr
from voxllr.arrays import Ints
from voxllr.bundle.packing import content_id
from voxllr.pipeline.graph import WINDOW, Graph, Node, stage_name
from voxllr.runtime.files import digest, replacing
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr.segmentation.segmenter import Segmenter
from voxllr.segmentation.windows import Window
from voxllr_training.data.shards import Shard


@contextmanager
def cache_folder(
    chosen: Path | None, out: Path, subdirectories: Sequence[str] = ("values", "stages")
) -> Iterator[Path]:
    """The cache holds speech, so only its owner may read it, and one that nobody asked for goes on success."""
    folder = chosen or out.resolve().with_name(f"{out.resolve().name}.cache")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield folder
        for part in () if chosen else subdirectories:
            shutil.rmtree(folder / part, ignore_errors=True)
    finally:
        if not chosen and not any(folder.iterdir()):
            folder.rmdir()


class Workshop(NamedTuple):
    """Where training runs."""

    folder: Path  # of the cache
    executor: Executor
    runtime: RuntimeSettings


@dataclass(frozen=True, eq=False)
class ValueCache:
    """Frames and samples are kept as float16. Values are always read back, so a resumed run is identical."""

    folder: Path
    segmenter: Segmenter
    graph: Graph = field(default_factory=lambda: Graph({}))
    keys: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path, segmenter: Segmenter) -> ValueCache:
        return cls(folder.absolute(), segmenter, keys={WINDOW: digest(voxllr.__version__, content_id(segmenter))})

    def key(self, reference: str) -> str:
        name, dot, entry = reference.partition(".")
        return self.keys[name] + dot + entry

    def with_node(self, name: str, node: Node) -> ValueCache:
        key = digest(content_id(node.stage), [self.key(reference) for reference in node.inputs])
        return replace(self, graph=Graph({**self.graph.nodes, name: node}), keys={**self.keys, name: key})

    def upto(self, references: Sequence[str]) -> ValueCache:
        return replace(self, graph=self.graph.upto(references))

    def holds(self, shard: Shard, reference: str) -> bool:
        return self._path(shard, reference).exists()

    def owners(self, shard: Shard) -> Ints:
        """The index of each window's recording."""
        if not self.holds(shard, "window.owners"):
            owned = list(shard.windows(self.segmenter))
            self._save(shard, "window.samples", [window.samples for _, window in owned], half=True)
            self._save(shard, "window.voiced", [window.voiced for _, window in owned])
            self._save(shard, "window.owners", [np.array([index for index, _ in owned], np.int64)])
        return self._load(shard, "window.owners")[0]

    def values(self, shard: Shard, references: Sequence[str], keep: bool = True) -> list[list[Any]]:
        """For each reference, its value at every window. With `keep`, these are cached for next time."""
        if not len(self.owners(shard)):
            return [[] for _ in references]
        known: dict[str, list[Any]] = {}

        def column(reference: str) -> list[Any]:
            if reference == WINDOW and WINDOW not in known:
                known[WINDOW] = list(map(Window, column("window.samples"), column("window.voiced"), strict=True))
            if reference not in known and not self.holds(shard, reference):
                node = self.graph.nodes[name := stage_name(reference)]
                made = node.stage.batch(*map(column, node.inputs))
                entries = (
                    {f"{name}.{key}": [value[key] for value in made] for key in made[0]}
                    if isinstance(made[0], dict)
                    else {name: list(made)}
                )
                if reference not in entries:
                    raise ValueError(f"there is no value {reference}; stage {name} gives {', '.join(entries)}")
                for entry, values in entries.items():
                    if node.stage.costly or (keep and entry in references):
                        frames = node.stage.pooling == "concatenate" or entry.endswith(".frames")
                        self._save(shard, entry, values, half=frames)
                    else:
                        known[entry] = values
            if reference not in known:
                known[reference] = self._load(shard, reference)
            return known[reference]

        try:
            return [column(reference) for reference in references]
        finally:
            known.clear()  # `column` refers to itself, so these would wait for the garbage collector

    def _path(self, shard: Shard, reference: str) -> Path:
        return self.folder / "values" / self.key(reference) / shard.key

    def _save(self, shard: Shard, reference: str, values: Sequence[np.ndarray], half: bool = False) -> None:
        joined = np.concatenate(values, dtype=np.float16 if half else None) if values else np.zeros(0)
        (path := self._path(shard, reference)).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            save_file(
                {"values": np.ascontiguousarray(joined), "ends": np.cumsum([len(value) for value in values])}, scratch
            )

    def _load(self, shard: Shard, reference: str) -> list[np.ndarray]:
        stored = load_file(self._path(shard, reference))
        values = stored["values"]
        return np.split(values.astype(np.float32) if values.dtype == np.float16 else values, stored["ends"][:-1])
