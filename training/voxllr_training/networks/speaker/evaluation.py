"""Embeddings of clean utterances, and the EER on `dev` that is tracked during training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader

from voxllr.maths.metrics import Detection
from voxllr_training.networks.speaker.batches import subtract_mean
from voxllr_training.networks.speaker.corpus import Utterance
from voxllr_training.networks.speaker.examples import CleanDataset, limit_worker_threads
from voxllr_training.networks.speaker.model import SpeakerBranch

_FRAME_COUNT = 480
_BATCH_SIZE = 64


def build_clean_loader(utterances: Sequence[Utterance], worker_count: int) -> DataLoader:
    dataset = CleanDataset(utterances, _FRAME_COUNT)
    return DataLoader(dataset, _BATCH_SIZE, num_workers=worker_count, worker_init_fn=limit_worker_threads)


@torch.no_grad()
def compute_embeddings(branch: SpeakerBranch, batches: DataLoader | Sequence[Tensor]) -> Tensor:
    """Return (N, D) embeddings less their mean, on the device of `branch`."""
    device = next(branch.parameters()).device
    was_training = branch.training
    branch.eval()
    with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
        embeddings = torch.cat([branch(subtract_mean(log_mel.to(device))).embeddings.float() for log_mel in batches])
    branch.train(was_training)
    directions = functional.normalize(embeddings)
    return directions - directions.mean(0)


class DevSet:
    """Trials within each corpus. Targets cross sessions, and non-targets share a gender."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self._batches = list(build_clean_loader(utterances, 0))
        self._corpora = np.array([utterance.corpus for utterance in utterances])
        speaker_match, session_match, gender_match = (
            np.equal.outer(*[np.array([getattr(utterance, name) for utterance in utterances])] * 2)
            for name in ("speaker", "session", "gender")
        )
        self._target_mask = speaker_match
        self._trial_mask = np.triu(np.where(speaker_match, ~session_match, gender_match), 1)

    def compute_eers(self, branch: SpeakerBranch) -> dict[str, float]:
        """Return the EER by cosine of each corpus that has both kinds of trial."""
        if not self._batches:
            return {}
        directions = functional.normalize(compute_embeddings(branch, self._batches))
        scores = (directions @ directions.T).cpu().numpy()
        eers = {}
        for corpus in np.unique(self._corpora).tolist():
            mask = self._trial_mask & np.outer(self._corpora == corpus, self._corpora == corpus)
            if len(np.unique(self._target_mask[mask])) == 2:
                eers[corpus] = Detection(scores[mask], self._target_mask[mask]).eer
        return eers
