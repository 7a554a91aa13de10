"""Training's cache and the serving pipeline must give the same values."""

import numpy as np

from helpers import encode, speech
from voxllr.runtime.parallel import Executor
from voxllr.runtime.settings import RuntimeSettings
from voxllr_training.augmentation.conditions import Condition
from voxllr_training.corpora.clips import Clip
from voxllr_training.data.cache import Workshop
from voxllr_training.data.sets import data_for


def test_training_sees_what_a_voiceprint_holds(recognizer, tmp_path):
    long = np.concatenate([speech("ljspeech-1"), speech("ljspeech-2"), speech("ljspeech-1")[::-1]])
    for name, samples in (("short.wav", speech()), ("long.wav", long)):
        (tmp_path / name).write_bytes(encode(samples))
    bundle, clips = recognizer.bundle, [Clip(path) for path in sorted(tmp_path.glob("*.wav"))]
    data = data_for(
        bundle.segmenter, bundle.graph, clips, [Condition()], Workshop(tmp_path, Executor(), RuntimeSettings())
    )
    cached, recordings = data.pooled(bundle.speaker.inputs)
    assert len(cached) == 2
    for values, recording in zip(cached, recordings, strict=True):
        [served] = recognizer.voiceprint(recording.clip.path).recordings
        for name, value in served.items():
            # The cache holds samples as float16, and the network runs in int8.
            assert np.linalg.norm(values[name] - value) < 0.05 * np.linalg.norm(value), name
