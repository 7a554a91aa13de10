"""The speaker network's losses, clustering, batches and outputs against plain references. These need torch."""

from itertools import permutations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

torch = pytest.importorskip("torch")

from voxllr_training.networks.fitting import orthogonalise  # noqa: E402
from voxllr_training.networks.speaker.batches import splice_dialogues  # noqa: E402
from voxllr_training.networks.speaker.clustering import cluster_speakers  # noqa: E402
from voxllr_training.networks.speaker.losses import (  # noqa: E402
    MarginSoftmax,
    compute_channel_loss,
    compute_group_similarity,
)
from voxllr_training.networks.speaker.model import Architecture, SpeakerNetwork  # noqa: E402


def test_group_similarity_is_the_mean_cosine_within_groups(rng):
    groups = torch.tensor(rng.normal(size=(3, 4, 6)) + rng.normal(size=(3, 1, 6)))
    cosines = [torch.cosine_similarity(a, b, 0).item() for group in groups for a, b in permutations(group, 2)]
    assert compute_group_similarity(groups).item() == pytest.approx(np.mean(cosines))


def test_channel_loss_is_least_when_each_channel_has_a_direction_of_its_own():
    chain_ids = torch.arange(3).repeat_interleave(4)
    assert compute_channel_loss(torch.eye(3)[chain_ids], chain_ids).item() == pytest.approx(np.log(3), abs=1e-3)
    assert compute_channel_loss(torch.ones(12, 3), chain_ids).item() == pytest.approx(np.log(11), abs=1e-3)


@pytest.mark.parametrize(("labelled_class_count", "expected_loss"), [(3, np.log(2)), (1, 0.0)])
def test_margin_softmax_ignores_a_duplicate_class_only_if_it_is_model_labelled(labelled_class_count, expected_loss):
    centres = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    softmax = MarginSoftmax(3, labelled_class_count, centres)
    assert softmax(centres[:1], torch.tensor([0]), margin=0.0).item() == pytest.approx(expected_loss, abs=0.02)


def test_margin_softmax_initialises_only_unseen_centres():
    softmax = MarginSoftmax(2, 2, torch.tensor([[1.0, 0.0]]))
    softmax.initialise_centres(torch.tensor([[0.0, 3.0], [0.0, -3.0]]), torch.tensor([0, 1]))
    softmax.initialise_centres(torch.tensor([[5.0, 0.0]]), torch.tensor([1]))
    assert softmax.centres.tolist() == [[1, 0], [0, -1]]


@pytest.mark.parametrize("seed", range(5))
def test_clustering_without_labels_equals_average_linkage(seed):
    rng = np.random.default_rng(seed)
    embeddings = rng.normal(size=(12, 8))[rng.integers(12, size=80)] + 0.7 * rng.normal(size=(80, 8))
    expected = fcluster(linkage(embeddings, "average", "cosine"), 0.5, "distance")
    labels = cluster_speakers(torch.tensor(embeddings), torch.full([80], -1), threshold=0.5).numpy()
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


def test_clustering_keeps_labelled_speakers_apart_and_joins_sessions_to_them():
    embeddings = torch.tensor([[1, 0, 0], [1, 0.2, 0], [1, 0.25, 0], [0, 0, 1], [0, 0.1, 1]])
    assert cluster_speakers(embeddings, torch.tensor([0, 1, -1, -1, -1]), threshold=0.5).tolist() == [0, 1, 1, 2, 2]


def test_dialogue_mask_marks_the_frames_of_the_second_speaker():
    torch.manual_seed(0)
    log_mel = torch.zeros(64, 200, 80)
    log_mel[1::4, :, 40:] = 20
    dialogues = splice_dialogues(log_mel)
    tilts = dialogues.log_mel[..., 79] - dialogues.log_mel[..., 0]
    second_speaker_mask = tilts > tilts.amin(1, keepdim=True) + 10
    assert (second_speaker_mask == dialogues.second_mask).float().mean() > 0.93  # the rest is overlap


def test_orthogonalise_moves_each_matrix_of_a_batch_near_its_polar_factor(rng):
    matrices = torch.tensor(rng.normal(size=(3, 40, 12)) * [[[1]], [[100]], [[0.01]]])
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalise(matrices) - left @ right, 2).max() < 0.35


@pytest.mark.parametrize(("frame_count", "subsegment_count"), [(10, 1), (50, 2), (240, 10), (1000, 42)])
def test_network_gives_a_subsegment_embedding_for_each_quarter_second(frame_count, subsegment_count, rng):
    network = SpeakerNetwork(Architecture((8, 8, 8), (0, 1, 1), 16)).eval()
    log_mel = torch.tensor(rng.normal(size=(1, frame_count, 80)), dtype=torch.float32)
    with torch.no_grad():
        subsegment_embeddings = network(log_mel)[0]
        step_embeddings = network.speaker(log_mel).step_embeddings[0]
    assert len(subsegment_embeddings) == subsegment_count
    np.testing.assert_allclose(subsegment_embeddings.sum(0), step_embeddings.sum(0), rtol=1e-3, atol=1e-3)
