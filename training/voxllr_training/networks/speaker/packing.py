"""Pack the speech of a corpus into Opus shards, which are all that the speaker network's trainer reads.

An hour of speech takes 7 MB, so a packed corpus is easy to copy to a GPU machine. `corpus.py` describes a shard.
"""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path

import av
import numpy as np

from voxllr.arrays import Floats, Ints
from voxllr.audio import SAMPLE_RATE
from voxllr.runtime.files import digest, replacing
from voxllr.runtime.parallel import Executor
from voxllr.runtime.sessions import ASSETS
from voxllr.segmentation.detector import Detector, NetworkDetector
from voxllr.segmentation.windows import find_spans
from voxllr_training.augmentation.sounds import Sounds
from voxllr_training.corpora.clips import Clip
from voxllr_training.networks.speaker.corpus import IMPULSE_RESPONSE_KINDS, SOUNDS_FILE

_SPEECH_BIT_RATE = 16_000
_SOUND_BIT_RATE = 32_000
_OPUS_OPTIONS = {"application": "audio", "compression_level": "0", "frame_duration": "60"}
_SESSIONS_PER_SHARD = 100
_MAX_LABELLED_CLIPS = 60  # of one session of one speaker
_MAX_UNLABELLED_CLIPS = 3  # of one session without a speaker label
_MAX_DEV_CLIPS = 2  # of one session
_MAX_DEV_SECONDS = 5
_MIN_SPEECH_SECONDS = 0.25  # single words count, because the clips of a session are joined
_MAX_AMPLITUDE = 0.98

Session = Sequence[Clip]


def select_sessions(clips: Sequence[Clip]) -> dict[str, list[Session]]:
    """Group `clips` by session, under the subsets `labelled`, `unlabelled` and `dev`, and limit each session's size.

    A `train` clip needs a speaker or a session label. A `dev` clip needs both, since target trials cross sessions.
    """
    sessions: dict[tuple[str, str, str, str], list[Clip]] = defaultdict(list)
    for clip in clips:
        if clip.split == "dev":
            subset = "dev" if clip.speaker and clip.session else None
        else:
            subset = "labelled" if clip.speaker else "unlabelled" if clip.session else None
        if subset:
            sessions[subset, clip.corpus, clip.speaker, clip.session].append(clip)
    max_clips = {"labelled": _MAX_LABELLED_CLIPS, "unlabelled": _MAX_UNLABELLED_CLIPS, "dev": _MAX_DEV_CLIPS}
    subsets: dict[str, list[Session]] = {subset: [] for subset in max_clips}
    for key in sorted(sessions, key=lambda key: digest(*key)):
        subset, session_clips = key[0], sessions[key]
        indices = np.unique(np.linspace(0, len(session_clips) - 1, max_clips[subset]).round().astype(int))
        subsets[subset].append([session_clips[index] for index in indices])
    return subsets


def _extract_speech(clip: Clip, detector: Detector) -> Floats | None:
    """Return the speech of `clip`, cut and levelled as for scoring, or None if it has too little."""
    samples = clip.read().samples[0]
    spans = find_spans(samples, detector(samples), window_seconds=len(samples))
    if not spans or spans[0].seconds < _MIN_SPEECH_SECONDS:
        return None
    speech = spans[0].cut().samples
    if clip.split == "dev":
        speech = speech[: _MAX_DEV_SECONDS * SAMPLE_RATE]
    return speech * np.float32(min(1, _MAX_AMPLITUDE / float(np.abs(speech).max())))


def _encode_opus(samples: Floats, bit_rate: int) -> Ints:
    buffer = io.BytesIO()
    frame = av.AudioFrame.from_ndarray(np.asarray(samples[None], np.float32), "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(buffer, "w", format="ogg") as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, _OPUS_OPTIONS, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.bit_rate = bit_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _write_shard(detector: Detector, shard: tuple[Path, Sequence[Clip]]) -> None:
    path, clips = shard
    extracted = [(clip, speech) for clip in clips if (speech := _extract_speech(clip, detector)) is not None]
    if not extracted:
        return
    with replacing(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(
            file,
            opus=_encode_opus(np.concatenate([speech for _, speech in extracted]), _SPEECH_BIT_RATE),
            sample_counts=[len(speech) for _, speech in extracted],
            speakers=[clip.speaker for clip, _ in extracted],
            sessions=[clip.session for clip, _ in extracted],
            corpora=[clip.corpus for clip, _ in extracted],
            genders=[clip.gender for clip, _ in extracted],
        )


def _plan_shards(clips: Sequence[Clip], output_directory: Path) -> Iterator[tuple[Path, Sequence[Clip]]]:
    for subset, sessions in select_sessions(clips).items():
        for shard_index, shard_sessions in enumerate(batched(sessions, _SESSIONS_PER_SHARD, strict=False)):
            shard_clips = [clip for session in shard_sessions for clip in session]
            content_id = digest(*((clip.path.name, clip.speaker, clip.session, clip.start) for clip in shard_clips))
            yield output_directory / f"{subset}-{shard_index:04}-{content_id[:8]}.npz", shard_clips


def _pack_sounds(sounds: Sounds, output_directory: Path) -> None:
    arrays = {
        f"{kind}-{index}": (
            samples
            if kind in IMPULSE_RESPONSE_KINDS
            else _encode_opus(samples / np.abs(samples).max(), _SOUND_BIT_RATE)
        )
        for kind, recordings in sounds.recordings.items()
        for index, samples in enumerate(recordings)
    }
    np.savez_compressed(output_directory / SOUNDS_FILE, allow_pickle=False, **arrays)


def pack_corpus(clips: Sequence[Clip], sounds: Sounds, output_directory: Path, executor: Executor) -> None:
    """Write the shards of `clips` that `output_directory` lacks, and delete the shards of any other corpus."""
    output_directory.mkdir(parents=True, exist_ok=True)
    _pack_sounds(sounds, output_directory)
    shards = dict(_plan_shards(clips, output_directory))
    for subset in ("labelled", "unlabelled", "dev"):
        for stale_path in set(output_directory.glob(f"{subset}-????-????????.npz")) - shards.keys():
            stale_path.unlink()
    detector = NetworkDetector(graph=(ASSETS / "speech.onnx").read_bytes())
    missing_shards = [(path, shard_clips) for path, shard_clips in shards.items() if not path.exists()]
    for _ in executor.map(_write_shard, detector, missing_shards):
        pass
