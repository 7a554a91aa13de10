"""Calibration and fusion of any systems' scores, on arrays. `voxllr fuse` does the same on files."""

from voxllr_training.fusion.language import LanguageFusion
from voxllr_training.fusion.language_training import train_language_fusion
from voxllr_training.fusion.model_files import load_fusion, save_fusion
from voxllr_training.fusion.speaker import SpeakerFusion
from voxllr_training.fusion.speaker_training import train_speaker_fusion

__all__ = [
    "LanguageFusion",
    "SpeakerFusion",
    "load_fusion",
    "save_fusion",
    "train_language_fusion",
    "train_speaker_fusion",
]
