"""Which rows train each of the shipped networks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from voxllr.arrays import Floats
from voxllr.errors import InputError
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.console import note
from voxllr_training.corpora.clips import Clip
from voxllr_training.networks.phone_labels import label_states
from voxllr_training.networks.phones import train_phone_network
from voxllr_training.networks.speaker.export import export_speaker_network
from voxllr_training.networks.speaker.recipe import PHASES
from voxllr_training.networks.speaker.trainer import Trainer, TrainingOptions
from voxllr_training.networks.speaker.weights import load_weights, save_weights
from voxllr_training.networks.speech import select_speech_clips, train_speech_network

_PHONE_CLIP_COUNT = 600


def _iter_samples(clips: Iterable[Clip]) -> Iterator[Floats]:
    return (clip.read().samples[0] for clip in clips)


def train_speech(
    clips: Sequence[Clip], sounds: Sounds, output_path: Path, step_count: int | None, initial_weights: Path | None
) -> None:
    recordings = _iter_samples(select_speech_clips(clips))
    options = {"steps": step_count} if step_count else {}
    train_speech_network(recordings, sounds, output_path, initial=initial_weights, **options)


def train_phones(clips: Sequence[Clip], output_path: Path, step_count: int | None) -> None:
    english_clips = [clip for clip in clips if clip.language == "en"]
    if not english_clips:
        raise InputError("the phone network needs train rows with the language `en`", code="no_training_rows")
    indices = np.random.default_rng(0).permutation(len(english_clips))[:_PHONE_CLIP_COUNT]
    options = {"steps": step_count} if step_count else {}
    train_phone_network(label_states(_iter_samples(english_clips[index] for index in indices)), output_path, **options)


def train_speaker(corpus_directory: Path, run_directory: Path, output_path: Path, options: TrainingOptions) -> None:
    """Write the int8 graph to `output_path`, and the float weights beside it as a `.safetensors` file."""
    final_path = run_directory / f"{PHASES[-1].name}.safetensors"
    if final_path.exists():
        note(f"{final_path} is the result of a finished run; delete {run_directory} to train again.")
        network = load_weights(final_path)
    else:
        network = Trainer(corpus_directory, run_directory, options, note).run()
    save_weights(network, output_path.with_suffix(".safetensors"))
    export_speaker_network(network, corpus_directory, output_path)
