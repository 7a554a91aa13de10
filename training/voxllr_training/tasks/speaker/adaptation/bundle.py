"""A bundle with its speaker task adapted, and perhaps a new embedding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from voxllr.bundle.contents import Bundle
from voxllr.frontends.networks.embedding import Embedding, Network
from voxllr.frontends.vectors import Join
from voxllr.maths.metrics import DetectionFigures
from voxllr.pipeline.graph import WINDOW, Graph, Node
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import speaker_tags
from voxllr_training.data.cache import Workshop
from voxllr_training.data.sets import data_for
from voxllr_training.tasks.speaker.adaptation.choice import NewEmbedding, adapt_speaker
from voxllr_training.tasks.speaker.adaptation.copies import (
    CONDITIONS,
    JOINED,
    NARROWBAND,
    ORIGINAL,
    sample_clips,
)
from voxllr_training.tasks.speaker.adaptation.quantise import quantise_within_tolerance
from voxllr_training.tasks.speaker.calibration import check_trials
from voxllr_training.tasks.speaker.estimators.diarizer import fit_diarizer
from voxllr_training.tasks.speaker.trials import Trials

_QUANTISING_CLIP_COUNT = 32


@dataclass(frozen=True)
class EmbeddingOptions:
    network: Network
    quantise: bool = True  # if the error of int8 is within tolerance
    required: bool = False  # keep it regardless of the cross-validation


def _prepare_network(bundle: Bundle, clips: Sequence[Clip], options: EmbeddingOptions, workshop: Workshop) -> Network:
    if not options.quantise:
        return options.network
    examples = clips[:: math.ceil(len(clips) / _QUANTISING_CLIP_COUNT)]
    data = data_for(bundle.segmenter, bundle.graph, examples, (ORIGINAL, NARROWBAND), workshop)
    windows = data.windows(WINDOW).values
    order = np.random.default_rng(0).permutation(len(windows))
    return quantise_within_tolerance(options.network, [windows[index] for index in order])


def _add_embedding(graph: Graph, network: Network, required: bool) -> tuple[Graph, NewEmbedding]:
    names = chain(["embedding"], (f"embedding{number}" for number in count(2)))
    name = next(name for name in names if name not in graph.nodes)
    embedding = NewEmbedding(name, f"{name}-unit", required)
    nodes = {name: Node(Embedding(network)), embedding.stage: Node(Join(unit=True), (name,))}
    return Graph({**graph.nodes, **nodes}), embedding


def adapt_speaker_task(
    bundle: Bundle, clips: Sequence[Clip], options: EmbeddingOptions | None, workshop: Workshop
) -> tuple[Bundle, dict[str, DetectionFigures], Sequence[Clip]]:
    assert bundle.speaker
    check_trials(possible := Trials.among(clips, 10_000))
    clips = [clip for clip in clips if clip.speaker and clip.corpus in possible.corpora]
    if shared := speaker_tags(clips) & bundle.fitted_speakers:
        note(f"The bundle was fitted on {len(shared)} of these speakers, so the figures before adapting flatter it.")
    graph = bundle.graph
    inputs = list(bundle.speaker.inputs)
    embedding = None
    if options:
        graph, embedding = _add_embedding(graph, _prepare_network(bundle, clips, options, workshop), options.required)
        inputs.append(embedding.stage)
    chained = [condition for condition in CONDITIONS if condition.chained]
    unchained = [condition for condition in CONDITIONS if not condition.chained]
    data = data_for(bundle.segmenter, graph, clips, (ORIGINAL, JOINED, *chained), workshop)
    copies = data_for(bundle.segmenter, graph, sample_clips(clips), unchained, workshop)
    data = replace(data, parts=[*data.parts, *copies.parts])
    backend, figures = adapt_speaker(bundle.speaker, *data.pooled(inputs), embedding)
    if (known := backend.diarizer) and (fitted := fit_diarizer(known.input, data)):
        # The mean stays, since the rule that tells two people from one was fitted around it.
        backend = replace(backend, diarizer=replace(fitted, mean=known.mean))
    return replace(bundle, graph=graph, speaker=backend), figures, clips
