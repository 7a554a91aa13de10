"""Run the phases of `recipe.py` on a packed corpus, on a GPU if there is one, with checkpoints."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from voxllr.audio import SAMPLE_RATE
from voxllr.errors import InputError
from voxllr.runtime.files import replacing
from voxllr_training.networks.fitting import Optimizer, compute_rate_factor, validate_loss
from voxllr_training.networks.speaker import recipe
from voxllr_training.networks.speaker.batches import GroupPool
from voxllr_training.networks.speaker.clustering import cluster_speakers
from voxllr_training.networks.speaker.corpus import Utterance, read_packed_sounds, read_utterances
from voxllr_training.networks.speaker.evaluation import DevSet, build_clean_loader, compute_embeddings
from voxllr_training.networks.speaker.examples import SPEEDS, GroupDataset, limit_worker_threads
from voxllr_training.networks.speaker.losses import MarginSoftmax
from voxllr_training.networks.speaker.model import EMBEDDING_SIZE, SpeakerNetwork
from voxllr_training.networks.speaker.objective import Objective
from voxllr_training.networks.speaker.recipe import Phase
from voxllr_training.networks.speaker.weights import load_weights, save_weights

_GROUPS_PER_ITEM = 16  # that a worker augments at a time
_MAX_REUSE = 40  # training waits for the workers once it has drawn each group this often on average
_POOL_CAPACITY = {"cuda": 60_000, "cpu": 3000}  # groups of 0.5 MB
_CHECKPOINT_SECONDS = {"cuda": 45, "cpu": 600}


@dataclass(frozen=True)
class TrainingOptions:
    """`step_count` and `minutes` each cover all phases. The learning rate follows whichever runs out first.

    With `initial_weights` or `teacher_weights`, no teacher is trained.
    """

    worker_count: int
    step_count: int | None = None
    minutes: float | None = None
    initial_weights: Path | None = None
    teacher_weights: Path | None = None
    groups_per_batch: int = recipe.GROUPS_PER_BATCH
    seed: int = 0


def plan_phases(options: TrainingOptions) -> list[Phase]:
    """Return the phases to run, with their steps and time fractions scaled to `options`."""
    trains_teacher = not (options.initial_weights or options.teacher_weights)
    phases = [phase for phase in recipe.PHASES if trains_teacher or phase.role == "student"]
    step_scale = options.step_count / sum(phase.step_count for phase in phases) if options.step_count else 1
    time_total = sum(phase.time_fraction for phase in phases)
    return [
        replace(
            phase,
            step_count=max(1, round(phase.step_count * step_scale)),
            time_fraction=phase.time_fraction / time_total,
        )
        for phase in phases
    ]


class Trainer:
    """Writes each phase's weights to `output_directory`, and resumes from the checkpoint there."""

    def __init__(
        self, corpus_directory: Path, output_directory: Path, options: TrainingOptions, log: Callable[[str], None]
    ) -> None:
        self._corpus_directory = corpus_directory
        self._output_directory = output_directory
        self._checkpoint_path = output_directory / "checkpoint.pt"
        self._options = options
        self._log = log
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._labelled = read_utterances(corpus_directory, "labelled", options.worker_count)
        if not self._labelled:
            raise InputError("the speaker network needs train rows with a speaker", code="no_training_rows")
        self._sounds = read_packed_sounds(corpus_directory)
        self._dev_set = DevSet(read_utterances(corpus_directory, "dev", options.worker_count))
        self._pool = GroupPool(_POOL_CAPACITY[self._device.type], self._device)
        self._drawn_count = 0
        speakers, speaker_indices = np.unique([item.speaker for item in self._labelled], return_inverse=True)
        self._labelled_speaker_count = len(speakers)
        self._labelled_indices = torch.from_numpy(speaker_indices).to(self._device)

    def run(self) -> SpeakerNetwork:
        """Run the remaining phases, and return the student."""
        torch.manual_seed(self._options.seed)
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
        self._output_directory.mkdir(parents=True, exist_ok=True)
        checkpoint = torch.load(self._checkpoint_path, self._device) if self._checkpoint_path.exists() else None
        weights_paths = {"teacher": self._options.teacher_weights, "student": self._options.initial_weights}
        for phase_index, phase in enumerate(plan_phases(self._options)):
            output_path = self._output_directory / f"{phase.name}.safetensors"
            if not output_path.exists():
                networks = {role: self._load_network(role, path) for role, path in weights_paths.items() if path}
                checkpoint = self._run_phase(phase, phase_index, networks, checkpoint, output_path)
            weights_paths[phase.role] = output_path
        return load_weights(output_path)

    def _load_network(self, role: str, path: Path | None) -> SpeakerNetwork:
        network = load_weights(path) if path else SpeakerNetwork(recipe.ARCHITECTURES[role])
        return network.to(self._device, memory_format=torch.channels_last)

    def _read_training_utterances(self, with_unlabelled: bool) -> list[Utterance]:
        if not with_unlabelled:
            return self._labelled
        return self._labelled + read_utterances(self._corpus_directory, "unlabelled", self._options.worker_count)

    def _cluster_utterances(self, utterances: Sequence[Utterance], network: SpeakerNetwork) -> Tensor:
        unknown_indices = self._labelled_indices.new_full([len(utterances) - len(self._labelled)], -1)
        embeddings = compute_embeddings(network.speaker, build_clean_loader(utterances, self._options.worker_count))
        known_indices = torch.cat([self._labelled_indices, unknown_indices])
        speaker_indices = cluster_speakers(embeddings, known_indices, recipe.CLUSTER_THRESHOLD)
        joined_count = (speaker_indices[len(self._labelled) :] < self._labelled_speaker_count).sum()
        sizes = speaker_indices.bincount()[self._labelled_speaker_count :]
        self._log(
            f"of {len(unknown_indices)} unlabelled sessions, {joined_count} joined a labelled speaker and "
            f"the rest form {len(sizes)} clusters, of which {(sizes == 1).sum()} have one session"
        )
        return speaker_indices

    def _compute_loss_weights(self, utterances: Sequence[Utterance], speaker_indices: Tensor) -> Tensor:
        """Weigh unlabelled sessions down where one speaker has many, and leave out small clusters."""
        seconds = torch.tensor([item.sample_count / SAMPLE_RATE for item in utterances], device=self._device)
        cluster_seconds = speaker_indices.bincount(seconds)[speaker_indices]
        weights = (8 * seconds / cluster_seconds).sqrt().clamp(max=1) * (cluster_seconds >= recipe.MIN_CLUSTER_SECONDS)
        weights[: len(self._labelled)] = 1
        return weights.float()

    def _build_objective(
        self, phase: Phase, networks: dict[str, SpeakerNetwork], checkpoint: dict[str, Any] | None, resuming: bool
    ) -> tuple[Objective, list[Utterance], Tensor]:
        """Take the labels and the class centres from `checkpoint`, unless the phase clusters anew."""
        reclusters = phase.recluster and not resuming
        speaker_indices = checkpoint["speaker_indices"] if checkpoint else self._labelled_indices
        utterances = self._read_training_utterances(reclusters or len(speaker_indices) > len(self._labelled))
        labelled_class_count = self._labelled_speaker_count * len(SPEEDS)
        centres = checkpoint["objective"]["softmax.centres"] if checkpoint else torch.empty(0, EMBEDDING_SIZE)
        if reclusters and len(utterances) > len(self._labelled):
            speaker_indices = self._cluster_utterances(utterances, networks.get("teacher") or networks["student"])
            centres = centres[:labelled_class_count]
        softmax = MarginSoftmax((int(speaker_indices.max()) + 1) * len(SPEEDS), labelled_class_count, centres)
        is_student = phase.role == "student"
        objective = Objective(
            networks.get(phase.role) or self._load_network(phase.role, None),
            softmax.to(self._device),
            speaker_indices,
            self._compute_loss_weights(utterances, speaker_indices),
            teacher=networks["teacher"].speaker if is_student and "teacher" in networks else None,
            auxiliary_heads=is_student,
        )
        return objective.train(), utterances, speaker_indices

    def _open_loader(self, utterances: Sequence[Utterance], first_seed: int) -> Any:
        group_count = min(_GROUPS_PER_ITEM, self._options.groups_per_batch)
        loader = DataLoader(
            GroupDataset(utterances, self._sounds, group_count),
            batch_size=None,
            sampler=range(first_seed, first_seed + (1 << 24)),
            num_workers=self._options.worker_count,
            worker_init_fn=limit_worker_threads,
            pin_memory=self._device.type == "cuda",
        )
        return iter(loader)

    def _run_phase(
        self,
        phase: Phase,
        phase_index: int,
        networks: dict[str, SpeakerNetwork],
        checkpoint: dict[str, Any] | None,
        output_path: Path,
    ) -> dict[str, Any]:
        """Train one phase, write its weights to `output_path`, and return its last checkpoint."""
        resumed = checkpoint if checkpoint and checkpoint["phase"] == phase.name else None
        objective, utterances, speaker_indices = self._build_objective(phase, networks, checkpoint, bool(resumed))
        optimizer = Optimizer(objective, recipe.WEIGHT_DECAY, tables=[objective.softmax.centres])
        step, elapsed_seconds = 0, 0.0
        if resumed:
            objective.load_state_dict(resumed["objective"])
            optimizer.load_state_dict(resumed["optimizer"])
            step, elapsed_seconds = resumed["step"], resumed["elapsed_seconds"]
        max_seconds = 60 * self._options.minutes * phase.time_fraction if self._options.minutes else np.inf
        groups = self._open_loader(
            utterances, first_seed=(self._options.seed << 56) + (phase_index << 48) + (step << 24)
        )
        group_count = self._options.groups_per_batch
        start_time, checkpoint_seconds = time.monotonic() - elapsed_seconds, elapsed_seconds
        with ThreadPoolExecutor(1) as prefetcher:
            pending = prefetcher.submit(next, groups)
            while True:
                self._drawn_count += group_count
                min_added_count = max(group_count, self._drawn_count / _MAX_REUSE)
                if pending.done():  # take one item that is ready, even if the pool has enough
                    min_added_count = max(min_added_count, self._pool.added_count + 1)
                while self._pool.added_count < min_added_count:
                    self._pool.add(pending.result())
                    pending = prefetcher.submit(next, groups)
                progress = min(max((step + 0.5) / phase.step_count, elapsed_seconds / max_seconds), 1)
                batch = self._pool.draw(group_count, phase.frame_counts[step % len(phase.frame_counts)])
                terms = objective(batch, float(np.interp(progress, (0.05, 0.4), phase.margins)))
                objective.zero_grad()
                loss = torch.stack(list(terms.values())).sum()
                loss.backward()
                optimizer.step(phase.learning_rate * compute_rate_factor(progress))
                step, elapsed_seconds = step + 1, time.monotonic() - start_time
                finished = step >= phase.step_count or elapsed_seconds >= max_seconds
                if finished or elapsed_seconds - checkpoint_seconds >= _CHECKPOINT_SECONDS[self._device.type]:
                    validate_loss(loss, step)
                    checkpoint_seconds = elapsed_seconds
                    checkpoint = {
                        "phase": phase.name,
                        "step": step,
                        "elapsed_seconds": elapsed_seconds,
                        "speaker_indices": speaker_indices,
                        "objective": objective.state_dict(),
                        "optimizer": optimizer.state_dict(),
                    }
                    self._save_checkpoint(checkpoint)
                    self._log_progress(phase, step, elapsed_seconds, terms, objective.network)
                    if finished:
                        save_weights(objective.network, output_path)
                        return checkpoint

    def _save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        with replacing(self._checkpoint_path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(checkpoint, file)

    def _log_progress(
        self, phase: Phase, step: int, elapsed_seconds: float, terms: dict[str, Tensor], network: SpeakerNetwork
    ) -> None:
        losses = ", ".join(f"{name} {value.item():.2f}" for name, value in terms.items())
        eers = ", ".join(f"{corpus} {eer:.2%}" for corpus, eer in self._dev_set.compute_eers(network.speaker).items())
        self._log(
            f"{phase.name}: step {step}, {elapsed_seconds:.0f} s, {self._pool.added_count} groups augmented; "
            f"loss: {losses}; dev EER: {eers or 'no trials'}"
        )
