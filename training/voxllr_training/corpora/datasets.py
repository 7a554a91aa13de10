"""Labelled audio: a manifest, a Kaldi data directory, or one folder a label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from voxllr.errors import InputError
from voxllr.formats.kaldi import is_kaldi_directory
from voxllr.formats.label_files import read_segments
from voxllr.formats.names import audio_files, audio_path, find_file
from voxllr.formats.tables import column_key, locate_errors, open_headed
from voxllr_training.corpora.clips import BY_PARTY, COLUMNS, UNKNOWN, Clip, make_clip, with_segments
from voxllr_training.corpora.kaldi import read_kaldi, read_kaldi_labels
from voxllr_training.corpora.language_codes import speakers_of

Label = Literal["speaker", "language"]

_COLUMN_OF = {alias: name for name, aliases in COLUMNS.items() for alias in aliases}


def read_dataset(source: Path, label: Label | None = None) -> list[Clip]:
    """`label` says what folder names mean. By default they are languages if most are languages' names."""
    if not source.is_dir():
        clips = list(_manifest(source))
    elif is_kaldi_directory(source):
        clips = list(read_kaldi(source))
    elif (source / "manifest.tsv").is_file():
        clips = list(_manifest(source / "manifest.tsv"))
    else:
        clips = _folders(source, label)
    if not any(clip.speaker or clip.language for clip in clips):
        raise InputError(
            f"{source} holds no audio with a speaker or language label", code="no_labelled_audio", path=str(source)
        )
    _validate_speaker_case(clips, source)
    return list(dict.fromkeys(clips))


def read_speaker_labels(source: Path) -> list[Clip]:
    """Read the rows of `source` that have a speaker. The files that a manifest or `utt2spk` names need not exist."""
    if (source / "utt2spk").is_file():
        clips = list(read_kaldi_labels(source / "utt2spk"))
    elif source.name == "utt2spk":
        clips = list(read_kaldi_labels(source))
    elif source.is_dir() and not (source / "manifest.tsv").is_file():
        clips = _folders(source, "speaker")
    else:
        clips = list(_manifest(source / "manifest.tsv" if source.is_dir() else source, requires_audio=False))
    clips = [clip for clip in clips if clip.speaker]
    if not clips:
        raise InputError(f"{source} has no row with a speaker label", code="no_speaker_labels", path=str(source))
    _validate_speaker_case(clips, source)
    return clips


def _validate_speaker_case(clips: Sequence[Clip], source: Path) -> None:
    spellings: dict[str, str] = {}
    for clip in clips:
        if (first := spellings.setdefault(clip.speaker.lower(), clip.speaker)) != clip.speaker:
            raise InputError(
                f"{source}: the speakers {first!r} and {clip.speaker!r} differ only in case; rename one",
                code="speakers_differ_in_case",
                path=str(source),
                speakers=[first, clip.speaker],
            )


def is_plain_folder(source: Path) -> bool:
    return source.is_dir() and not any((source / name).is_file() for name in ("wav.scp", "manifest.tsv"))


def _header(cells: list[str]) -> list[str | None]:
    return [_COLUMN_OF.get(column_key(cell)) for cell in cells]


def _get_known_cell(cells: dict[str, str], name: str) -> str | None:
    cell = cells.get(name, "")
    return cell if cell and cell.lower() not in UNKNOWN else None


def _manifest(file: Path, requires_audio: bool = True) -> Iterator[Clip]:
    """Without `requires_audio`, a row needs an `id` or a `path`, and the path of its clip is not resolved."""
    key_columns = ("path",) if requires_audio else ("path", "id")

    def is_header(cells: list[str]) -> bool:
        names = set(_header(cells))
        return not names.isdisjoint(key_columns) and not names.isdisjoint(("speaker", "language"))

    expected = f"a `{'` or `'.join(key_columns)}` column and a `speaker` or `language` column"
    table, (header_line, cells), _ = open_headed(file, is_header, expected)
    columns = _header(cells)
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise table.error(header_line, f"two columns hold the {twice[0]}", code="duplicate_column", column=twice[0])
    if "party" in map(column_key, cells):
        raise table.error(header_line, BY_PARTY, code="party_not_allowed")
    key_column = next(name for name in key_columns if name in columns)
    key_index, folders = columns.index(key_column), (file.parent, Path.cwd())
    label_index = columns.index("speaker" if "speaker" in columns else "language")

    read_cached_segments = cache(partial(read_segments, directory=file.parent))

    def is_row(cells: list[str]) -> bool:
        if not requires_audio:
            return len(cells) > max(key_index, label_index)
        return key_index < len(cells) and find_file(cells[key_index], *folders) is not None

    def is_comment(first: str) -> bool:
        return first.startswith("#") and first.lower() not in UNKNOWN and not find_file(first, *folders)

    for line, cells in replace(table, is_row=is_row):
        if is_comment(cells[0]) or (not is_row(cells) if line < header_line else _header(cells) == columns):
            continue
        if line < header_line:
            raise table.error(line, "a row lies above the header; move it", code="row_above_header")
        if len(cells) > len(columns):
            raise table.error(
                line,
                f"{len(cells)} cells under {len(columns)} columns; quote cells that hold the separator",
                code="wrong_cell_count",
                columns=columns,
                cell_count=len(cells),
            )
        named = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
        if broken := [name for name, cell in named.items() if "\n" in cell]:
            raise table.error(
                line,
                f'a quote (") is not closed on its line, so the {broken[0]} runs over several',
                code="unclosed_quote",
            )
        with locate_errors(file, line):
            if requires_audio:
                path = audio_path(named.get("path", ""), *folders)
            elif name := named.get("path") or named.get("id"):
                path = Path(name)
            else:
                raise InputError("an id is missing", code="missing_id")
            clip = make_clip(path, named)
            if requires_audio:
                segments, label = (_get_known_cell(named, name) for name in ("segments", "segment_label"))
                clip = with_segments(clip, segments and read_cached_segments(segments), label)
        yield clip


def _folders(root: Path, label: Label | None) -> list[Clip]:
    """LABEL/FILE, or LABEL/GROUP/FILE where the group is a speaker's session or a language's speaker."""
    found = [(path.absolute(), tuple(name.split("/"))) for name, path in audio_files(root) if "/" in name]
    names = {parts[0] for _, parts in found}
    label = label or ("language" if sum(speakers_of(name) > 0 for name in names) > len(names) / 2 else "speaker")
    group = "speaker" if label == "language" else "session"
    return [
        make_clip(path, {label: parts[0], group: "/".join(parts[:2]) if parts[2:] else ""}) for path, parts in found
    ]
