"""The total loss of one batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from voxllr_training.networks.speaker import recipe
from voxllr_training.networks.speaker.batches import Batch, perturb_features, splice_dialogues, subtract_mean
from voxllr_training.networks.speaker.examples import GROUP_SIZE, SPEEDS
from voxllr_training.networks.speaker.losses import (
    MarginSoftmax,
    compute_channel_loss,
    compute_cosine_distance,
    compute_group_similarity,
)
from voxllr_training.networks.speaker.model import FRAMES_PER_STEP, SpeakerBranch, SpeakerNetwork


class Objective(nn.Module):
    """Holds what a phase trains: `network`, and the class centres in `softmax`.

    `speaker_indices` and `loss_weights` have an entry for each utterance. With `auxiliary_heads`, the channel branch
    and the step embeddings are trained too. A `teacher` gives targets for the embeddings and the step embeddings.
    """

    def __init__(
        self,
        network: SpeakerNetwork,
        softmax: MarginSoftmax,
        speaker_indices: Tensor,
        loss_weights: Tensor,
        teacher: SpeakerBranch | None,
        auxiliary_heads: bool,
    ) -> None:
        super().__init__()
        self.network = network
        self.softmax = softmax
        self._speaker_indices = speaker_indices
        self._loss_weights = loss_weights
        self._teachers = [teacher.eval()] if teacher else []  # a list, so that it is no submodule
        self._auxiliary_heads = auxiliary_heads
        for head in network.channel, network.speaker.step_embedding:
            head.requires_grad_(auxiliary_heads)

    def forward(self, batch: Batch, margin: float) -> dict[str, Tensor]:
        """Return the weighted terms of the loss, by name."""
        crop_count = len(batch.log_mel)
        device_type = batch.log_mel.device.type
        features = perturb_features(batch.log_mel)
        dialogues = splice_dialogues(batch.log_mel) if self._auxiliary_heads else None
        with torch.autocast(device_type, torch.bfloat16, enabled=device_type == "cuda"):
            outputs = self.network.speaker(torch.cat([features, dialogues.log_mel]) if dialogues else features)
            embeddings = outputs.embeddings[:crop_count].float()
            normalised = subtract_mean(batch.log_mel)
            channel_embeddings = self.network.channel(normalised).float() if self._auxiliary_heads else None
            with torch.no_grad():
                targets = self._teachers[0](normalised).embeddings.float() if self._teachers else embeddings.detach()

        labels = self._speaker_indices[batch.utterance_indices] * len(SPEEDS) + batch.speed_indices
        self.softmax.initialise_centres(targets, labels)
        weights = self._loss_weights[batch.utterance_indices]
        group_similarity = compute_group_similarity(embeddings.unflatten(0, (-1, GROUP_SIZE)))
        terms = {
            "speaker": (self.softmax(embeddings, labels, margin) * weights).sum() / weights.sum().clamp(min=1),
            "group": recipe.GROUP_SIMILARITY_WEIGHT * group_similarity,
        }
        if self._teachers:
            terms["distillation"] = recipe.DISTILLATION_WEIGHT * compute_cosine_distance(embeddings, targets)
        if dialogues and channel_embeddings is not None:
            terms["channel"] = compute_channel_loss(channel_embeddings, batch.chain_ids)
            directions = functional.normalize(targets)[:, None]
            second_mask = dialogues.second_mask[:, ::FRAMES_PER_STEP, None]
            step_targets = torch.where(
                second_mask, directions[dialogues.second_indices], directions[dialogues.first_indices]
            )
            # By squared error, so that a step's embedding is short where its speaker is uncertain.
            errors = outputs.step_embeddings[crop_count:].float() * recipe.STEP_EMBEDDING_SCALE - step_targets
            terms["steps"] = recipe.STEP_EMBEDDING_WEIGHT * errors.square().sum(2).mean()
        return terms
