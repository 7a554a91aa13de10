"""Match uploads to the recordings that a speaker already has, so that each is stored once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio import read_audio
from voxllr.tasks.speaker.voiceprint import Voiceprint
from voxllr_service.speakers.recordings import ID_DIGITS, Prepared, compute_frame_sums, linked, values_digest
from voxllr_service.store.speakers import NewRecording, SpeakerStore

_MIN_EQUAL_FRAME_FRACTION = 0.75  # two detectors keep slightly different frames of one recording


@dataclass(frozen=True)
class UploadPlan:
    added: list[Prepared]
    changed: list[NewRecording]  # stored recordings whose audio is to be erased or stored
    labels: dict[str, str | None]  # the new labels of stored recordings, by digest


def _is_same_speech(first: Floats, second: Floats) -> bool:
    """Compare two results of `compute_frame_sums`."""
    length = min(len(first), len(second))
    equal_count = np.count_nonzero((first[:length] == second[:length]) & (first[:length] != 0))
    return bool(equal_count >= _MIN_EQUAL_FRAME_FRACTION * max(np.count_nonzero(first), np.count_nonzero(second)))


def plan_uploads(
    store: SpeakerStore,
    key: int,
    parts: Mapping[str, Voiceprint],
    uploads: Sequence[Prepared],
    keep_audio: bool,
    relabel: bool,
) -> UploadPlan:
    """`parts` are the voiceprints of the recordings of the speaker `key`, by recording id.

    With `relabel`, a stored recording takes the label of the upload that matches it.
    """
    stored = store.list_recordings(key)
    digests_by_values = {
        values_digest(parts[digest[:ID_DIGITS]]): digest for digest in stored if digest[:ID_DIGITS] in parts
    }

    def find_digest(upload: Prepared) -> str | None:
        if upload.recording.digest in stored:
            return upload.recording.digest
        if digest := digests_by_values.get(values_digest(upload.recording.voiceprint)):
            return digest
        if upload.frame_sums is None:
            return None
        # Audio without a date was cut by an earlier release's speech detector, so its digest differs.
        for digest, recording in stored.items():
            audio = store.source(key, digest) if recording.has_audio and not recording.created_at else None
            if isinstance(audio, bytes):
                frame_sums = compute_frame_sums(read_audio(audio).samples[0])
                if _is_same_speech(frame_sums, upload.frame_sums):
                    return digest
        return None

    plan = UploadPlan([], [], {})
    for upload in uploads:
        if (digest := find_digest(upload)) is None:
            plan.added.append(upload)
            continue
        if relabel:
            plan.labels[digest] = upload.recording.label
        if stored[digest].has_audio != keep_audio and (upload.recording.audio or not keep_audio):
            voiceprint = linked(upload.recording.voiceprint, digest, keep_audio)
            plan.changed.append(replace(upload.recording, digest=digest, voiceprint=voiceprint))
    return plan
