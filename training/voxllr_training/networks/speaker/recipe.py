"""The phases that train the speaker network.

A large teacher learns from the labelled speakers, labels the other sessions by clustering, and learns from those too.
The network that ships is a small student of it, whose last phase has long crops and a large margin.
"""

from dataclasses import dataclass
from typing import Literal

from voxllr_training.networks.speaker.model import Architecture

ARCHITECTURES = {
    "teacher": Architecture((64, 128, 192), (1, 3, 3), 512),
    "student": Architecture((32, 48, 96), (0, 2, 2), 256),
}
GROUPS_PER_BATCH = 64
WEIGHT_DECAY = 0.1
CLUSTER_THRESHOLD = 0.5  # of the mean cosine between the sessions of two clusters
MIN_CLUSTER_SECONDS = 8.0  # a smaller cluster would be recognised by its words, and gets no class
GROUP_SIMILARITY_WEIGHT = 5.0
DISTILLATION_WEIGHT = 12.0
STEP_EMBEDDING_WEIGHT = 4.0
STEP_EMBEDDING_SCALE = 0.05  # brings the initial step embeddings to less than unit length


@dataclass(frozen=True)
class Phase:
    name: str
    role: Literal["teacher", "student"]
    step_count: int
    time_fraction: float  # of a time limit
    frame_counts: tuple[int, ...]  # of a crop, step by step
    margins: tuple[float, float]  # the margin rises from the first to the second
    learning_rate: float
    recluster: bool = False  # whether the phase begins by labelling the unlabelled sessions


PHASES = (
    Phase("teacher-labelled", "teacher", 3000, 0.16, (200,), (0.0, 0.2), 4e-3),
    Phase("teacher-all", "teacher", 6000, 0.30, (200,), (0.2, 0.25), 3e-3, recluster=True),
    Phase("student", "student", 12000, 0.45, (200, 200, 96), (0.0, 0.2), 4e-3, recluster=True),
    Phase("student-long", "student", 1500, 0.09, (360, 360, 200), (0.25, 0.35), 5e-4),
)
