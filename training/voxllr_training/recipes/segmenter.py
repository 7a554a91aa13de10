"""The speech detector that a recipe asks for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxllr.runtime.sessions import ASSETS
from voxllr.runtime.settings import RuntimeSettings
from voxllr.segmentation.detector import GmmDetector, NetworkDetector, gmm_detector_features
from voxllr.segmentation.segmenter import Segmenter
from voxllr_training.augmentation.speech_examples import SpeechMixer
from voxllr_training.corpora.clips import Clip
from voxllr_training.corpora.splits import training_rows
from voxllr_training.errors import TooLittleDataError
from voxllr_training.estimators.ubm import fit_gmm
from voxllr_training.recipes.recipe import SpeechSpec

_CLIPS, _SOUNDS, _DRAWS, _COMPONENTS = 500, 150, 1500, 64


def make_segmenter(spec: SpeechSpec, clips: Sequence[Clip], seed: int, runtime: RuntimeSettings) -> Segmenter:
    options: dict[str, Any] = {"wiener": spec.wiener, "crosstalk_db": spec.crosstalk_db}
    if spec.detector == "network":
        graph = (ASSETS / "speech.onnx").read_bytes()
        return Segmenter(NetworkDetector(graph=graph, runtime=runtime, **options), spec.window_seconds)
    rng = np.random.default_rng(seed)
    training = training_rows(clips)
    chosen = (training[index] for index in rng.permutation(len(training))[:_CLIPS])
    mixer = SpeechMixer((clip.read().samples[0, : 1 << 19] for clip in chosen), _SOUNDS, rng, min_range=20)
    if not mixer.speech:
        raise TooLittleDataError(
            "the GMM speech detector needs some training clips with quiet pauses", code="no_clips_with_pauses"
        )
    features, labels = zip(*(mixer.draw(200) for _ in range(_DRAWS)), strict=True)
    frames, voiced = np.vstack([gmm_detector_features(part) for part in features]), np.concatenate(labels)
    speech, other = (fit_gmm(frames[chosen], _COMPONENTS, 5, rng)[0] for chosen in (voiced, ~voiced))
    return Segmenter(GmmDetector(speech=speech, other=other, threshold=-0.5, sure=1.0, **options), spec.window_seconds)
