"""Packing a corpus, and training the speaker network from it with checkpoints. These need torch."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from helpers import SAMPLES, run
from voxllr.errors import InputError
from voxllr.runtime.parallel import Executor
from voxllr.runtime.sessions import open_session
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.corpora.clips import Clip
from voxllr_training.networks.speaker.corpus import read_packed_sounds, read_utterances
from voxllr_training.networks.speaker.packing import pack_corpus

torch = pytest.importorskip("torch")

from voxllr_training.networks import commands  # noqa: E402
from voxllr_training.networks.fitting import fit  # noqa: E402
from voxllr_training.networks.speaker import recipe, trainer  # noqa: E402
from voxllr_training.networks.speaker.batches import GroupPool, subtract_mean  # noqa: E402
from voxllr_training.networks.speaker.examples import FILTERBANK, SPEEDS, GroupDataset  # noqa: E402
from voxllr_training.networks.speaker.losses import MarginSoftmax  # noqa: E402
from voxllr_training.networks.speaker.model import EMBEDDING_SIZE, Architecture, SpeakerNetwork  # noqa: E402
from voxllr_training.networks.speaker.objective import Objective  # noqa: E402
from voxllr_training.networks.speaker.weights import load_weights  # noqa: E402

PATHS = sorted(SAMPLES.glob("*.ogg"))
CLIPS = [
    *(Clip(path, path.stem[:-2], split="train") for path in PATHS),
    *(Clip(path, session=path.stem, split="train") for path in PATHS[:2]),
    *(Clip(path, path.stem[:-2], path.stem, split="dev") for path in PATHS),
]
IMPULSE_RESPONSE = np.exp(-np.arange(800, dtype=np.float32) / 100)


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    noise = np.random.default_rng(0).normal(size=16_000).astype(np.float32)
    pack_corpus(CLIPS, Sounds({"room": [IMPULSE_RESPONSE], "ambience": [noise]}), directory, Executor())
    return directory


@pytest.fixture(autouse=True)
def small_architectures(monkeypatch):
    torch.set_num_threads(1)
    for role in recipe.ARCHITECTURES:
        monkeypatch.setitem(recipe.ARCHITECTURES, role, Architecture((8, 8, 8), (0, 1, 1), 16))


def compute_onnx_outputs(path, features):
    return open_session(path, RuntimeSettings()).run(None, {"features": features})


def read_features():
    log_mel = FILTERBANK.log_mel(Clip(PATHS[0]).read().samples[0])
    return (log_mel - log_mel.mean(axis=0))[None]


def test_packed_corpus_joins_sessions_and_keeps_labels(corpus_directory):
    labelled, unlabelled, dev = (
        read_utterances(corpus_directory, name, 1) for name in ("labelled", "unlabelled", "dev")
    )
    assert sorted(utterance.speaker for utterance in labelled) == ["cori", "john", "ljspeech"]
    assert sorted(utterance.session for utterance in unlabelled) == ["cori-1", "john-1"]
    assert len(dev) == len(PATHS)


def test_packed_utterance_holds_the_speech_of_its_own_clip(corpus_directory):
    [labelled] = [item for item in read_utterances(corpus_directory, "labelled", 1) if item.speaker == "cori"]
    [unlabelled] = [item for item in read_utterances(corpus_directory, "unlabelled", 1) if item.session == "cori-1"]
    assert labelled.sample_count == unlabelled.sample_count
    assert np.corrcoef(labelled.read(0, 32_000), unlabelled.read(0, 32_000))[0, 1] > 0.7
    np.testing.assert_array_equal(labelled.read(labelled.sample_count - 5, 10)[5:], labelled.read(0, 5))


def test_packed_impulse_response_is_lossless(corpus_directory):
    np.testing.assert_array_equal(read_packed_sounds(corpus_directory).of("room"), [IMPULSE_RESPONSE])


def test_packing_another_corpus_deletes_the_stale_shards(corpus_directory, tmp_path):
    shutil.copytree(corpus_directory, tmp_path / "corpus")
    pack_corpus(CLIPS[:1], Sounds(), tmp_path / "corpus", Executor())
    assert [item.speaker for item in read_utterances(tmp_path / "corpus", "labelled", 1)] == ["cori"]
    assert read_utterances(tmp_path / "corpus", "unlabelled", 1) == []


def test_interrupted_training_resumes_at_its_checkpoint(corpus_directory, tmp_path, monkeypatch):
    monkeypatch.setitem(trainer._CHECKPOINT_SECONDS, "cpu", 0)
    options = trainer.TrainingOptions(worker_count=0, step_count=10, groups_per_batch=2)
    lines = []

    def log_until_interrupt(line):
        lines.append(line)
        if line.startswith("student: step 3,"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trainer.Trainer(corpus_directory, tmp_path, options, log_until_interrupt).run()
    line_count = len(lines)
    trainer.Trainer(corpus_directory, tmp_path, options, lines.append).run()
    assert lines[line_count].startswith("student: step 4,")


def test_every_supervised_term_of_the_objective_falls_with_training(corpus_directory):
    torch.manual_seed(0)
    pool = GroupPool(2, torch.device("cpu"))
    pool.add(GroupDataset(read_utterances(corpus_directory, "labelled", 1), Sounds(), 2)[0])
    network, teacher = (SpeakerNetwork(recipe.ARCHITECTURES[role]) for role in ("student", "teacher"))
    for _ in range(30):  # estimates the teacher's batch statistics
        teacher.speaker(subtract_mean(pool.draw(2, 48).log_mel))
    softmax = MarginSoftmax(3 * len(SPEEDS), 3 * len(SPEEDS), torch.empty(0, EMBEDDING_SIZE))
    objective = Objective(network, softmax, torch.arange(3), torch.ones(3), teacher.speaker, auxiliary_heads=True)
    batch, history = pool.draw(2, 48), []

    def compute_loss(_):
        history.append(objective(batch, margin=0.0))
        return sum(history[-1].values())

    fit(objective, compute_loss, 60, rate=1e-2, decay=0, tables=[softmax.centres])
    for name in "speaker", "distillation", "channel", "steps":
        assert history[-1][name] < 0.9 * history[1][name], name


def test_exported_graph_matches_its_float_weights(corpus_directory, tmp_path):
    options = trainer.TrainingOptions(worker_count=0, step_count=4, groups_per_batch=2)
    commands.train_speaker(corpus_directory, tmp_path / "run", tmp_path / "speaker.onnx", options)
    features = read_features()
    with torch.no_grad():
        expected_outputs = load_weights(tmp_path / "speaker.safetensors")(torch.from_numpy(features))
    for output, expected in zip(
        compute_onnx_outputs(tmp_path / "speaker.onnx", features), expected_outputs, strict=True
    ):
        assert np.corrcoef(output.ravel(), expected.ravel())[0, 1] > 0.95  # the graph is rounded to int8


def test_command_keeps_a_packed_corpus_and_deletes_its_own_cache_when_done(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXLLR_THREADS", "1")
    monkeypatch.setattr(trainer, "TrainingOptions", partial(trainer.TrainingOptions, groups_per_batch=2))
    manifest = tmp_path / "manifest.tsv"
    manifest.write_text("path\tspeaker\n" + "".join(f"{path}\t{path.stem[:-2]}\n" for path in PATHS))
    arguments = "train-network", "speaker", "--data", manifest, "--out", tmp_path / "speaker.onnx", "--steps", 4
    run(*arguments, "--pack-only")
    assert read_utterances(tmp_path / "speaker.onnx.cache/corpus", "labelled", 1)
    run(*arguments)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["manifest.tsv", "speaker.onnx", "speaker.safetensors"]


def test_training_from_initial_weights_has_no_teacher_phases():
    phases = trainer.plan_phases(
        trainer.TrainingOptions(0, step_count=1000, initial_weights=Path("speaker.safetensors"))
    )
    assert {phase.role for phase in phases} == {"student"}
    assert sum(phase.step_count for phase in phases) == 1000


def test_loading_a_file_that_holds_no_weights_names_it():
    with pytest.raises(InputError) as error:
        load_weights(PATHS[0])
    assert error.value.code == "invalid_network_weights"
