"""Speech detection and windows for audio that is still arriving."""

from typing import NamedTuple

import numpy as np

from voxllr.arrays import Bools, Floats, Ints
from voxllr.maths.spectral import FRAME_RATE, HOP, hop_power, hops
from voxllr.segmentation.detector import FILTERBANK, Detector, audible, nearby_peaks
from voxllr.segmentation.repeats import drop_repeats
from voxllr.segmentation.segmenter import Party
from voxllr.segmentation.windows import find_spans, with_margins

_BEFORE, _AHEAD = 100, 50  # frames that the detector sees on each side of those that it decides
_REMEMBERED = 60 * FRAME_RATE  # frames of speech, beside whose level an echo is faint


class DetectedFrames(NamedTuple):
    """Frames that are speech or its margins."""

    samples: Floats  # (T, HOP)
    voiced: Bools  # (T,) which are speech
    indices: Ints  # (T,) in the stream


class LiveDetector:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._samples: Floats = np.zeros(0, np.float32)
        self._decided = 0  # frames of those samples
        self._first_index = 0  # in the stream, of their first frame
        self._peaks: Floats = np.zeros(0, np.float32)

    def add(self, samples: Floats, last: bool) -> DetectedFrames:
        """Return the frames that `samples` make certain."""
        self._samples = np.append(self._samples, samples)
        power = hop_power(self._samples)
        end = len(power) if last else max(self._decided, (len(power) - _AHEAD) // FILTERBANK.stride * FILTERBANK.stride)
        voiced, new = np.zeros(len(power), bool), slice(self._decided, end)
        if power.any():
            flags = self._detector.detect(self._samples).repeat(FILTERBANK.stride)[: len(power)]
            voiced[: len(flags)] = flags
        if voiced[new].any():
            peaks = nearby_peaks(power)
            self._peaks = np.append(self._peaks, peaks[new][voiced[new]])[-_REMEMBERED:]
            voiced &= audible(peaks, self._peaks)
        kept = with_margins(voiced)[new]
        indices = self._first_index + self._decided + np.flatnonzero(kept)
        found = DetectedFrames(hops(self._samples)[new][kept], voiced[new][kept], indices)
        self._decided = min(end, _BEFORE)
        self._first_index += end - self._decided
        self._samples = self._samples[(end - self._decided) * HOP :]
        return found


class OpenWindow:
    """The speech that no closed window holds yet.

    The first window is as long as a file's, so a short stream gets a file's result. It is worth a look while it fills,
    each time that it has grown by half. Later windows close after `later` seconds.
    """

    def __init__(self, longest: float, later: float) -> None:
        self._longest, self._later = longest, min(later, longest)
        self._seen = 0
        self.first = True
        self._clear()

    def _clear(self) -> None:
        self._frames: Floats = np.zeros((0, HOP), np.float32)
        self._voiced: Bools = np.zeros(0, bool)
        self.stream_frames: Ints = np.zeros(0, int)  # the index in the stream of each frame

    def add(self, detected: DetectedFrames) -> None:
        self._frames = np.vstack([self._frames, detected.samples])
        self._voiced = np.append(self._voiced, detected.voiced)
        self.stream_frames = np.append(self.stream_frames, detected.indices)

    @property
    def full(self) -> bool:
        return len(self._voiced) > FRAME_RATE * (self._longest if self.first else self._later)

    @property
    def worth_a_look(self) -> bool:
        return self.first and int(self._voiced.sum()) >= max(1.5 * self._seen, self._seen + FRAME_RATE // 2)

    def look(self) -> Party:
        self._seen, samples = int(self._voiced.sum()), self._frames.ravel()
        return Party(samples, find_spans(samples, drop_repeats(samples, self._voiced), self._longest))

    def close(self) -> Party:
        speech = self.look()
        self._clear()
        self.first = False
        return speech
