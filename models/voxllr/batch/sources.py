"""The recordings that the paths on a command line stand for: files, directories, and Kaldi data directories."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxllr.audio.files import AudioFile
from voxllr.errors import InputError
from voxllr.excerpt import WHOLE, Excerpt
from voxllr.formats.kaldi import Utterance, is_kaldi_directory, iter_utterances
from voxllr.formats.names import audio_files


def _build_utterance_file(utterance: Utterance, excerpt: Excerpt) -> AudioFile:
    """Combine the channel and times of `utterance` with the other fields of `excerpt`."""
    fields: dict[str, Any] = {"channel": utterance.channel} if utterance.channel else {}
    if utterance.recording_id:
        fields |= {"start": utterance.start, "end": utterance.end}
    file = AudioFile(utterance.id, utterance.path)
    with file.naming_errors():
        if conflicts := [name for name in fields if getattr(excerpt, name) is not None]:
            raise InputError(
                f"the data directory sets the {conflicts[0]}, so --{conflicts[0]} does not apply",
                code="inapplicable_flag",
                flag=f"--{conflicts[0]}",
            )
        return replace(file, excerpt=replace(excerpt, **fields))


def list_audio(directory: Path, excerpt: Excerpt = WHOLE) -> list[AudioFile]:
    """Return the recordings of `directory`, named by their Kaldi utterance ids or else by their relative paths."""
    if is_kaldi_directory(directory):
        return [_build_utterance_file(utterance, excerpt) for utterance in iter_utterances(directory)]
    return [AudioFile(name, path.absolute(), excerpt) for name, path in audio_files(directory)]


def _iter_identified_audio(sources: Sequence[Path], excerpt: Excerpt) -> Iterator[tuple[str, AudioFile]]:
    plain_paths = []
    for source in sources:
        if is_kaldi_directory(source):
            yield from ((file.name, file) for file in list_audio(source, excerpt))
        else:
            plain_paths.append(Path(os.path.normpath(source.absolute())))
    if not plain_paths:
        return
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in plain_paths])
    for source in plain_paths:
        for path in [path for _, path in audio_files(source)] if source.is_dir() else [source]:
            yield path.relative_to(root).with_suffix("").as_posix(), AudioFile(str(path), path, excerpt)


def collect_audio_by_id(sources: Sequence[Path], excerpt: Excerpt = WHOLE) -> dict[str, AudioFile]:
    """Return the recordings of `sources`, sorted by id.

    An id is that of a Kaldi utterance, or a file's path below the directory that the files share, less its extension.
    """
    files: dict[str, AudioFile] = {}
    for identifier, file in _iter_identified_audio(sources, excerpt):
        if (first := files.setdefault(identifier, file)) != file:
            raise InputError(
                f"{first.source} and {file.source} would both have the id {identifier!r}; rename one",
                code="duplicate_id",
                id=identifier,
                file_names=[str(first.source), str(file.source)],
            )
    if not files:
        raise InputError(f"there is no audio in {sources[0]}", code="no_audio_files", path=str(sources[0]))
    return dict(sorted(files.items()))
