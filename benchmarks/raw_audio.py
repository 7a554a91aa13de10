"""How often raw audio is called misdeclared or a container: when it is declared correctly, and when it is not.

Each recording is checked after every second, as a stream is. `any` counts a warning at any time, `end` one at the end.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import av
import numpy as np
import soxr

from benchmarks.common import MANIFEST, SPLIT
from voxllr.arrays import Floats
from voxllr.audio import SAMPLE_RATE
from voxllr.audio.headers import HEAD_BYTES, detect_container
from voxllr.excerpt import Excerpt
from voxllr.live.decoding import LiveDecoder
from voxllr_training.corpora.clips import Clip, select
from voxllr_training.corpora.datasets import read_dataset

type Format = tuple[str, int]  # an encoding and a sample rate

_CORRECT_COUNT, _WRONG_COUNT = 300, 10  # recordings of each corpus
_MAX_SECONDS = 30
_CORRECT: list[Format] = [("mulaw", 8000), ("alaw", 8000), ("pcm_s16le", 8000), ("pcm_s16le", 16_000), ("g722", 16_000)]
_WRONG: list[tuple[Format, Format]] = [  # the true format and the declared one
    *((("pcm_s16le", rate), ("pcm_s16le", 16_000)) for rate in (8000, 22_050, 24_000, 48_000)),
    *((("pcm_s16le", rate), ("pcm_s16le", 8000)) for rate in (16_000, 48_000)),
    (("pcm_s16le", 16_000), ("pcm_s16le", 24_000)),
    (("alaw", 8000), ("mulaw", 8000)),
    (("mulaw", 8000), ("alaw", 8000)),
    (("pcm_s16le", 8000), ("mulaw", 8000)),
    (("mulaw", 8000), ("pcm_s16le", 8000)),
    (("mulaw", 8000), ("g722", 16_000)),
    *(
        ((name, 16_000), ("pcm_s16le", 16_000))
        for name in ("pcm_s16be", "pcm_u8", "pcm_s24le", "pcm_s32le", "pcm_f32le")
    ),
]


def encode_raw(samples: Floats, encoding: str, sample_rate: int) -> bytes:
    codec = av.CodecContext.create(f"pcm_{encoding}" if encoding.endswith("law") else encoding, "w")
    assert isinstance(codec, av.AudioCodecContext)
    assert codec.codec.audio_formats
    codec.sample_rate, codec.layout, codec.format = sample_rate, "mono", codec.codec.audio_formats[0]
    frame = av.AudioFrame.from_ndarray(soxr.resample(samples, SAMPLE_RATE, sample_rate)[None], "flt", "mono")
    frame.sample_rate = sample_rate
    return b"".join(map(bytes, [*codec.encode(frame), *codec.encode(None)]))


def check_stream(content: bytes, declared: Format) -> Counter[str]:
    if detect_container(content[:HEAD_BYTES]):
        return Counter(total=1, container=1)
    decoder = LiveDecoder(Excerpt.among({"encoding": declared[0], "sample_rate": declared[1]}))
    decoder.add(content)
    history = [decoder.build_warnings() for _ in decoder.iter_seconds()]
    decoder.decode_rest()
    history.append(decoder.build_warnings())
    return Counter(warning.code for warning in history[-1]) + Counter(total=1, any=any(history), end=bool(history[-1]))


def iter_recordings(clips: list[Clip], count: int) -> Iterator[Floats]:
    """Yield clips at random levels, down to 30 dB below their own."""
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(clips))[:count]:
        yield clips[index].read().samples[0, : _MAX_SECONDS * SAMPLE_RATE] * np.float32(10 ** rng.uniform(-1.5, 0))


def main() -> None:
    by_corpus = defaultdict(list)
    for clip in select(read_dataset(MANIFEST), split=SPLIT):
        by_corpus[clip.corpus].append(clip)
    wrong: defaultdict[tuple[Format, Format], Counter[str]] = defaultdict(Counter)
    for corpus, clips in by_corpus.items():
        correct = Counter[str]()
        for index, samples in enumerate(iter_recordings(clips, _CORRECT_COUNT)):
            declared = _CORRECT[index % len(_CORRECT)]
            correct.update(check_stream(encode_raw(samples, *declared), declared))
            for actual, declared in _WRONG if index < _WRONG_COUNT else ():
                wrong[actual, declared].update(check_stream(encode_raw(samples, *actual), declared))
        print(f"declared correctly, {corpus}: {dict(correct)}", flush=True)
    for (actual, declared), counts in wrong.items():
        print(f"{actual} declared as {declared}: {dict(counts)}")


if __name__ == "__main__":
    main()
