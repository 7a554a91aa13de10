"""Fits the stages of a recipe on demand, and keeps each one so that a killed run resumes."""

import functools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

import voxllr
from voxllr.bundle.packing import Packer, content_id, unpack
from voxllr.errors import InputError
from voxllr.model import Model, Stage
from voxllr.pipeline.graph import WINDOW, Node, stage_name
from voxllr.runtime.files import digest
from voxllr.tasks.speaker.scorers.gender import PitchVotes
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip, select, teaches
from voxllr_training.corpora.splits import limit_clips, multilingual
from voxllr_training.data.cache import ValueCache, Workshop
from voxllr_training.data.sets import Data, Part
from voxllr_training.data.shards import make_shards
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.job import Job
from voxllr_training.recipes.recipe import DataSpec, Recipe, StageSpec
from voxllr_training.recipes.segmenter import make_segmenter


class Runner:
    def __init__(
        self,
        recipe: Recipe,
        estimators: Mapping[str, Callable[[Job], Model]],
        clips: Sequence[Clip],
        workshop: Workshop,
    ) -> None:
        self.cache = ValueCache.open(
            workshop.folder, make_segmenter(recipe.speech, clips, recipe.seed, workshop.runtime)
        )
        self.models: dict[str, Model] = {}
        self.used: set[Clip] = set()
        self._recipe, self._estimators, self._clips = recipe, estimators, clips
        self._executor, self._runtime = workshop.executor, workshop.runtime
        self._keys: dict[str, str] = {}
        self._parts = functools.cache(self._choose)

    def data(self, name: str, for_stage: bool = False) -> Data:
        """Only a back-end sees the rows that are kept for calibration."""
        data = Data(name, self._parts(name), self.cache, self._executor)
        if for_stage and not (data := data.where(lambda recording: teaches(*recording.clips))).parts:
            raise TooLittleDataError(
                f"no stage can be fitted on the data set {name}: its rows have use=calibration",
                code="calibration_only_data_set",
                data_set=name,
            )
        self.used.update(clip for recording in data.recordings for clip in recording.clips)
        return data

    def _choose(self, name: str) -> list[Part]:
        spec = self._recipe.data[name]
        data = Data(
            name, choose_parts(self._clips, spec), self.cache.with_node("pitch", Node(PitchVotes())), self._executor
        )
        if spec.gender and data.parts:
            votes: dict[str, float] = {}
            unknown = data.where(
                lambda recording: not recording.clip.gender and recording.condition == spec.conditions[0]
            )
            for batch in unknown.batches("pitch"):
                for recording, vote in zip(batch.recordings, batch.values, strict=True):
                    votes[recording.clip.speaker] = votes.get(recording.clip.speaker, 0) + vote[0]
            data = data.where(lambda r: (r.clip.gender or "mf"[bool(votes.get(r.clip.speaker, 0) > 0)]) == spec.gender)
        if not data.parts:
            raise TooLittleDataError(
                f"the data set {name} is empty: it needs `{spec.split}` rows with a {spec.label or 'path'}",
                code="empty_data_set",
                data_set=name,
            )
        return data.parts

    def require(self, *references: str, via: tuple[str, ...] = ()) -> None:
        """Fit these stages, after those that they read."""
        for name in map(stage_name, references):
            if name in via:
                raise InputError(
                    f"the stages {', '.join(via[via.index(name) :])} read each other in a circle",
                    code="stage_cycle",
                    stage=name,
                )
            if name != WINDOW and name not in self.models:
                spec = self._recipe.all_stages[name]
                self.require(*spec.input, via=(*via, name))
                self._add(name, spec, self._fit(name, spec))

    def _add(self, name: str, spec: StageSpec, fitted: Model) -> None:
        node = Node(fitted, spec.input) if isinstance(fitted, Stage) else fitted
        if isinstance(node, Node):
            self.cache = self.cache.with_node(name, node)
            self.models[name], self._keys[name] = node.stage, self.cache.key(name)
        else:
            self.models[name], self._keys[name] = fitted, digest(content_id(fitted), self._input_keys(spec))

    def _input_keys(self, spec: StageSpec) -> list[str]:
        return [self._keys.get(stage_name(reference), self.cache.keys[WINDOW]) for reference in spec.input]

    def _fit(self, name: str, spec: StageSpec) -> Model:
        def load_data() -> Data:
            if spec.data is None:
                raise InputError(
                    f"stage {name} needs `data`, the name of a data set", code="missing_stage_data", stage=name
                )
            return self.data(spec.data, for_stage=True)

        rng = np.random.default_rng([self._recipe.seed, *spec.kind.encode()])
        job = Job(name, spec.input, self.models, rng, load_data, self._runtime)
        if spec.data is None:
            return self._estimators[name](job)
        key = digest(
            voxllr.__version__,
            self._recipe.seed,
            spec.model_dump(exclude={"data"}),
            self._input_keys(spec),
            load_data().key,
        )
        file = self.cache.folder / "stages" / key / "stage.json"
        if not file.exists():
            started = time.monotonic()
            try:
                fitted = self._estimators[name](replace(job, load_data=functools.cache(load_data)))
            except InputError as error:
                parameters = error.parameters | {"stage": name}
                raise type(error)(f"stage {name}: {error}", code=error.code, **parameters) from error
            except ValueError as error:
                raise InputError(f"stage {name}: {error}", code="stage_fit_failed", stage=name) from error
            packer = Packer()
            packer.write(file, {"model": packer.pack(fitted)})
            note(f"fitted {name} in {time.monotonic() - started:.0f} s")
        document = json.loads(file.read_bytes())
        return unpack(document["model"], file.with_name(document["arrays"]), self._runtime)


def choose_parts(clips: Sequence[Clip], spec: DataSpec) -> list[Part]:
    split = [clip for clip in clips if clip.split == spec.split]
    chosen = select(split, corpus=spec.corpus)
    if spec.label:
        chosen = multilingual(chosen) if spec.label == "language" else [clip for clip in chosen if clip.speaker]
    chosen = limit_clips(chosen, spec.max_session_clips, spec.max_corpus_speakers)
    shards = [shard for condition in spec.conditions for shard in make_shards(chosen, condition)]
    return [(shard, np.ones(len(shard.recordings), bool)) for shard in shards]
