"""Precomputed embeddings from .npz, .ark and .scp files, and their lookup by id."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from voxllr.arrays import Floats
from voxllr.errors import InputError
from voxllr.formats.kaldi_archives import iter_ark_entries, iter_scp_entries
from voxllr.formats.names import NameIndex, normalize_id

_AUDIO_EXTENSION = re.compile(r"\.(wav|flac|sph|ogg|opus|mp3|m4a|aac|amr|webm|mp4)$", re.IGNORECASE)


def _strip_extension(name: str) -> str:
    """Only an audio extension is removed, since `call.1` and `call.2` are different ids."""
    return _AUDIO_EXTENSION.sub("", normalize_id(name))


def convert_vectors(vectors: ArrayLike, ids: list[str] | None = None) -> Floats:
    """Return `vectors` as an (N, D) float32 array with finite, non-zero rows. Errors name a row by `ids`."""
    array = np.asarray(vectors)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu":
        raise InputError(
            f"expected a non-empty (recordings, dimension) array of numbers, not {array.shape} of {array.dtype}",
            code="invalid_embedding_shape",
            shape=array.shape,
        )
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
        norms = np.linalg.norm(array, axis=1)
    if (invalid_rows := np.flatnonzero(~np.isfinite(norms) | (norms == 0))).size:
        identifier = ids[invalid_rows[0]] if ids else int(invalid_rows[0])
        message = f"the embedding {identifier!r} is zero, or holds NaN or infinity"
        raise InputError(message, code="invalid_embedding", id=identifier)
    return array


@dataclass(frozen=True, eq=False)
class EmbeddingTable:
    ids: list[str]
    vectors: Floats  # (N, D)

    @classmethod
    def from_entries(cls, entries: Iterable[tuple[str, ArrayLike]]) -> EmbeddingTable:
        """Build a table from (id, vector) pairs. A matrix of one row is a vector, and an exact repeat is dropped."""
        vectors: dict[str, Floats] = {}
        for written_id, value in entries:
            identifier, array = normalize_id(written_id), np.asarray(value)
            if array.ndim == 0 or array.size != array.shape[-1] or array.dtype.kind not in "fiu":
                raise InputError(
                    f"the embedding {identifier!r} is not a vector of numbers, but {array.shape} of {array.dtype}",
                    code="invalid_embedding_shape",
                    id=identifier,
                    shape=array.shape,
                )
            if identifier in vectors and not np.array_equal(vectors[identifier], array.ravel()):
                raise InputError(f"two embeddings have the id {identifier!r}", code="duplicate_id", id=identifier)
            if not vectors:
                dimension = array.size
            elif array.size != dimension:
                raise InputError(
                    f"the embedding {identifier!r} has {array.size} values, but those before it have {dimension}",
                    code="embedding_dimension_mismatch",
                    id=identifier,
                    expected=dimension,
                    value=array.size,
                )
            vectors[identifier] = array.flatten()  # a copy, which frees the archive
        if not vectors:
            raise InputError("the input holds no embeddings", code="no_embeddings")
        return cls(list(vectors), convert_vectors(list(vectors.values()), list(vectors)))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {identifier: row for row, identifier in enumerate(self.ids)}

    @cached_property
    def _index(self) -> NameIndex:
        # `NameIndex` drops whatever follows the last dot, so each name gets an extension to lose.
        return NameIndex([f"{_strip_extension(identifier)}.vector" for identifier in self.ids])

    def match_rows(self, name: str) -> list[int]:
        """Return the rows that `name` may mean. It may add or omit an audio extension, and omit leading directories."""
        if name in self._rows:
            return [self._rows[name]]
        return self._index.matches(f"{_strip_extension(name)}.vector")

    def find_row(self, name: str) -> int | None:
        """Return the only row that `name` matches, or None. Raise if it matches several."""
        if len(rows := self.match_rows(name)) > 1:
            candidates = [self.ids[row] for row in rows]
            message = f"{name!r} is ambiguous: it names both {candidates[0]} and {candidates[1]}"
            raise InputError(message, code="ambiguous_id", id=name, candidates=candidates)
        return rows[0] if rows else None

    def find_row_by_path(self, path: str) -> int | None:
        """Like `find_row`, but also match the longest id that is `path` without some of its leading directories."""
        if (row := self.find_row(path)) is not None:
            return row
        parts = normalize_id(path).replace("\\", "/").split("/")
        suffixes = ("/".join(parts[index:]) for index in range(1, len(parts)))
        names = (name for suffix in suffixes for name in (suffix, _strip_extension(suffix)))
        return next((self._rows[name] for name in names if name in self._rows), None)


def _iter_npz_entries(path: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the rows of the arrays `ids` and `embeddings`, or else each array under its name."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if "ids" not in arrays:
                yield from arrays.items()
                return
            ids, vectors = arrays["ids"], arrays["embeddings"]
        if ids.ndim != 1 or ids.dtype.kind not in "USiu" or vectors.shape[:1] != ids.shape:
            raise ValueError(f"`ids` is {ids.shape} of {ids.dtype}, and `embeddings` is {vectors.shape}")
        names = np.strings.decode(ids, "utf-8") if ids.dtype.kind == "S" else ids.astype(str)
        yield from zip(names.tolist(), vectors, strict=True)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {path}: {error}. Expected the arrays `ids` (strings, not objects) and `embeddings`, "
            "or one array for each id",
            code="invalid_npz",
            file_name=str(path),
            reason=str(error),
        ) from error


_READERS = {".npz": _iter_npz_entries, ".ark": iter_ark_entries, ".scp": iter_scp_entries}


def _iter_entries(path: Path) -> Iterator[tuple[str, Floats]]:
    if (suffix := path.suffix.lower()) not in _READERS:
        raise InputError(
            f"a file of embeddings must end in {' or '.join(_READERS)}, but is {path}",
            code="unsupported_embedding_format",
            file_name=str(path),
            suffixes=list(_READERS),
        )
    return _READERS[suffix](path)


def read_embeddings(*paths: str | PathLike[str]) -> EmbeddingTable:
    """Read the vectors of the .npz, .ark and .scp files at `paths` into one table."""
    return EmbeddingTable.from_entries(entry for path in paths for entry in _iter_entries(Path(path)))
