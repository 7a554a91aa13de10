"""Model-labelled speakers for the sessions that have no speaker label."""

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK_ROWS = 4096  # of the similarity matrix, computed at a time


def _find_nearest(means: Tensor, labelled_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return each cluster's highest similarity to another, and that one's index. Two labelled clusters never pair."""
    similarities, indices = [], []
    for start in range(0, len(means), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = (means[rows] @ means.T).masked_fill_(labelled_mask[rows, None] & labelled_mask, -torch.inf)
        block.diagonal(start).fill_(-torch.inf)
        block_similarities, block_indices = block.max(1)
        similarities.append(block_similarities)
        indices.append(block_indices)
    return torch.cat(similarities), torch.cat(indices)


def cluster_speakers(embeddings: Tensor, speaker_indices: Tensor, threshold: float) -> Tensor:
    """Complete `speaker_indices`, which run from 0 and are -1 where unknown, from (N, D) `embeddings`.

    This is average-linkage clustering by cosine, down to `threshold`. Each round merges all mutual nearest neighbours.
    A cluster that holds a labelled speaker keeps that index, and the other clusters are numbered after those.
    """
    directions = functional.normalize(embeddings)
    labelled_count = int(speaker_indices.max()) + 1
    unknown_mask = speaker_indices < 0
    labels = torch.where(unknown_mask, labelled_count + unknown_mask.cumsum(0) - 1, speaker_indices)
    while True:
        sizes = labels.bincount()
        means = directions.new_zeros(len(sizes), directions.shape[1]).index_add_(0, labels, directions) / sizes[:, None]
        clusters = torch.arange(len(sizes), device=labels.device)
        similarities, nearest = _find_nearest(means, clusters < labelled_count)
        merge_mask = (nearest[nearest] == clusters) & (nearest < clusters) & (similarities > threshold)
        if not merge_mask.any():
            return labels
        labels = torch.where(merge_mask, nearest, clusters)[labels].unique(return_inverse=True)[1]
