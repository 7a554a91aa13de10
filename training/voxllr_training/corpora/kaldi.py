"""The labels of Kaldi's data directories."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from voxllr.errors import InputError
from voxllr.formats.kaldi import KaldiTable, iter_utterances, read_kaldi_table
from voxllr.formats.names import normalize_id
from voxllr.formats.tables import locate_error
from voxllr_training.corpora.clips import Clip, make_clip


def _get_value(table: KaldiTable, key: str) -> str:
    return table[key][1] if key in table else ""


def _get_speaker_cells(speakers: KaldiTable, genders: KaldiTable, utterance_id: str) -> dict[str, str]:
    speaker = _get_value(speakers, utterance_id)
    return {"speaker": speaker, "gender": _get_value(genders, normalize_id(speaker))}


def read_kaldi(directory: Path) -> Iterator[Clip]:
    """Yield a clip for each utterance of `directory`. A recording that has `segments` is a session."""
    speakers, languages, genders = (
        read_kaldi_table(directory / name) for name in ("utt2spk", "utt2lang", "spk2gender")
    )
    utterances = {utterance.id: utterance for utterance in iter_utterances(directory)}
    for name, labels in (("utt2spk", speakers), ("utt2lang", languages)):
        for utterance_id, (line, _) in labels.items():
            if utterance_id not in utterances:
                error = InputError(f"there is no utterance {utterance_id}", code="utterance_not_found", id=utterance_id)
                raise locate_error(error, str(directory / name), line)
    for utterance in utterances.values():
        cells = _get_speaker_cells(speakers, genders, utterance.id)
        cells["language"] = _get_value(languages, utterance.id)
        cells |= {"id": utterance.id, "session": utterance.recording_id, "channel": utterance.channel}
        yield replace(make_clip(utterance.path, cells), start=utterance.start, end=utterance.end)


def read_kaldi_labels(utt2spk: Path) -> Iterator[Clip]:
    """Yield a clip whose `path` is the utterance's id, for each row of `utt2spk`. `wav.scp` is not read."""
    speakers = read_kaldi_table(utt2spk)
    genders = read_kaldi_table(utt2spk.with_name("spk2gender"))
    segments = read_kaldi_table(utt2spk.with_name("segments"))
    for utterance_id in speakers:
        session = "".join(_get_value(segments, utterance_id).split()[:1])
        cells = _get_speaker_cells(speakers, genders, utterance_id)
        yield make_clip(Path(utterance_id), cells | {"id": utterance_id, "session": session})
