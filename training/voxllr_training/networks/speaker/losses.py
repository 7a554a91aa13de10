"""The speaker network's training losses. A batch is G groups of M crops, and each group shares one channel."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SPEAKER_SCALE = 30.0  # of cosines between an embedding and a class centre
_CHANNEL_SCALE = 10.0  # of cosines between channel embeddings
_DUPLICATE_COSINE = 0.5  # above which a model-labelled class may be the same person as another class


class MarginSoftmax(nn.Module):
    """Cross-entropy over cosines, with the true class's angle widened by a margin (Deng et al., 2019).

    The classes from `labelled_class_count` on are model-labelled. One person may have several of those, so such a
    class is no negative for a class whose centre is near its own.
    """

    def __init__(self, class_count: int, labelled_class_count: int, known_centres: Tensor) -> None:
        """`known_centres` are those of the first classes, from an earlier phase."""
        super().__init__()
        centres = functional.normalize(torch.randn(class_count, known_centres.shape[1]))
        centres[: len(known_centres)] = functional.normalize(known_centres.cpu())
        self.centres = nn.Parameter(centres)
        self.initialised_mask = nn.Buffer(torch.arange(class_count) < len(known_centres))
        self._labelled_class_count = labelled_class_count

    @torch.no_grad()
    def initialise_centres(self, embeddings: Tensor, labels: Tensor) -> None:
        """Move the centre of each class that is seen for the first time to one of its `embeddings`."""
        keep_mask = self.initialised_mask[labels, None]
        self.centres[labels] = torch.where(keep_mask, self.centres[labels], functional.normalize(embeddings))
        self.initialised_mask.index_fill_(0, labels, True)

    def forward(self, embeddings: Tensor, labels: Tensor, margin: float) -> Tensor:
        """Return the (N,) losses of (N, D) embeddings."""
        centres = functional.normalize(self.centres)
        cosines = functional.normalize(embeddings) @ centres.T
        angles = cosines.gather(1, labels[:, None]).clamp(-0.999, 0.999).acos()
        if len(centres) > self._labelled_class_count:
            with torch.no_grad():
                duplicate_mask = centres[labels] @ centres.T > _DUPLICATE_COSINE
                duplicate_mask[:, : self._labelled_class_count] &= (labels >= self._labelled_class_count)[:, None]
            cosines = cosines.masked_fill(duplicate_mask, -1)
        logits = _SPEAKER_SCALE * cosines.scatter(1, labels[:, None], (angles + margin).cos())
        return functional.cross_entropy(logits, labels, reduction="none")


def compute_group_similarity(embeddings: Tensor) -> Tensor:
    """Return the mean cosine between the different speakers of a group, from (G, M, D) embeddings.

    It estimates the squared length of the shift that a channel gives to every speaker, and so should be zero.
    """
    group_size = embeddings.shape[1]
    squared_sums = functional.normalize(embeddings, dim=2).sum(1).square().sum(1)
    return ((squared_sums - group_size) / (group_size * (group_size - 1))).mean()


def compute_channel_loss(embeddings: Tensor, chain_ids: Tensor) -> Tensor:
    """Return the supervised contrastive loss (Khosla et al., 2020) of (N, K) embeddings, labelled by `chain_ids`."""
    directions = functional.normalize(embeddings)
    diagonal_mask = torch.eye(len(embeddings), dtype=torch.bool, device=embeddings.device)
    log_probabilities = (_CHANNEL_SCALE * directions @ directions.T).masked_fill(diagonal_mask, -1e4).log_softmax(1)
    positive_mask = (chain_ids[:, None] == chain_ids) & ~diagonal_mask
    return -((log_probabilities * positive_mask).sum(1) / positive_mask.sum(1)).mean()


def compute_cosine_distance(embeddings: Tensor, targets: Tensor) -> Tensor:
    return 1 - functional.cosine_similarity(embeddings, targets, dim=-1).mean()
