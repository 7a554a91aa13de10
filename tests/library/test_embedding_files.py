"""Reading and writing .npz, .ark and .scp files of embeddings."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from embedding_data import write_text
from error_codes import raises_code
from voxllr.formats.embeddings import EmbeddingTable, read_embeddings
from voxllr.formats.kaldi_archives import write_kaldi_vectors

VECTORS = {"a": np.array([1, -2.5], np.float32), "é": np.array([0.25, 4], np.float32)}
FLOAT_VECTOR = b"\0BFV " + struct.pack("<bi2f", 4, 2, 1, -2.5)


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def assert_has_vectors(table, expected):
    assert dict(zip(table.ids, table.vectors.tolist(), strict=True)) == {k: list(v) for k, v in expected.items()}


@pytest.mark.parametrize(
    "value",
    [
        FLOAT_VECTOR,
        b"\0BDV " + struct.pack("<bi2d", 4, 2, 1, -2.5),
        b"\0BFM " + struct.pack("<bibi2f", 4, 1, 4, 2, 1, -2.5),
        b" [ 1 -2.5 ]\n",
        b" [\r\n  1 -25e-1 ]\r\n",
    ],
)
def test_ark_and_scp_read_each_kaldi_encoding(value, tmp_path):
    (archive := tmp_path / "x.ark").write_bytes(b"a " + value + b"b " + value)
    index = write_text(tmp_path / "x.scp", f"b x.ark:{4 + len(value)}\na {archive}:2\n")
    for path in (archive, index):
        assert_has_vectors(read_embeddings(path), {"a": [1, -2.5], "b": [1, -2.5]})


def test_written_scp_indexes_written_ark(tmp_path):
    write_kaldi_vectors(tmp_path / "my vectors.scp", VECTORS)
    assert (tmp_path / "my vectors.ark").read_bytes().startswith(b"a " + FLOAT_VECTOR)
    assert_has_vectors(read_embeddings(tmp_path / "my vectors.scp"), VECTORS)
    assert_has_vectors(read_embeddings(tmp_path / "my vectors.ark"), VECTORS)


def test_npz_reads_table_and_array_per_id(tmp_path):
    np.savez(tmp_path / "table.npz", ids=list(VECTORS), embeddings=list(VECTORS.values()))
    np.savez(tmp_path / "bytes.npz", ids=[name.encode() for name in VECTORS], embeddings=list(VECTORS.values()))
    np.savez(tmp_path / "named.npz", **VECTORS)
    for path in tmp_path.iterdir():
        assert_has_vectors(read_embeddings(path), VECTORS)


@pytest.mark.parametrize("entry", ["touch {} |", "| touch {}", "touch {} |:0"])
def test_scp_command_is_rejected_and_not_run(entry, tmp_path):
    index = write_text(tmp_path / "x.scp", f"a {entry.format(tmp_path / 'marker')}\n")
    with raises_code("unsupported_kaldi_command", line=1):
        read_embeddings(index)
    assert not (tmp_path / "marker").exists()


def test_pickled_entries_are_rejected_and_not_loaded(tmp_path):
    payload = TouchOnUnpickle(tmp_path / "marker")
    (tmp_path / "x.ark").write_bytes(b"a PKL" + pickle.dumps(payload))
    write_text(tmp_path / "x.scp", "a x.ark:2\n")
    np.savez(tmp_path / "x.npz", ids=np.array([payload]), embeddings=np.ones((1, 2)))
    for name in ("x.ark", "x.scp", "x.npz"):
        with raises_code("invalid_ark_entry", "invalid_npz"):
            read_embeddings(tmp_path / name)
    assert not (tmp_path / "marker").exists()


def test_ark_truncated_within_entry_is_rejected(tmp_path):
    entry = b"a " + FLOAT_VECTOR
    for size in range(1, len(entry)):
        (tmp_path / "x.ark").write_bytes(b"first " + FLOAT_VECTOR + entry[:size])
        with raises_code("invalid_ark_entry", id="a"):
            read_embeddings(tmp_path / "x.ark")


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("x.ark", "", "no_embeddings"),
        ("x.ark", "a [ 1 nan ]", "invalid_embedding"),
        ("x.ark", "a [ 0 0 ]", "invalid_embedding"),
        ("x.ark", "a [ ]", "invalid_embedding_shape"),
        ("x.ark", "a [ 1 2\n 3 4 ]", "invalid_embedding_shape"),
        ("x.ark", "a [ 1 two ]", "invalid_ark_entry"),
        ("x.ark", "a [ 1 2 ]\nb [ 1 2 3 ]", "embedding_dimension_mismatch"),
        ("x.ark", "a [ 1 2 ]\na [ 1 3 ]", "duplicate_id"),
        ("x.scp", "a missing.ark:2", "ark_not_found"),
        ("x.scp", "a x.scp:999", "invalid_ark_entry"),
        ("x.npz", "text", "invalid_npz"),
        ("x.npy", "", "unsupported_embedding_format"),
    ],
)
def test_invalid_file_raises_its_code(name, content, code, tmp_path):
    with raises_code(code):
        read_embeddings(write_text(tmp_path / name, content))


def test_lookup_ignores_only_audio_extensions_and_leading_directories():
    ids = ["ann/one/1", "bob/one/1", "bob/two/2.wav", "call.1"]
    table = EmbeddingTable(ids, np.ones((4, 2)))
    assert table.find_row("ann/one/1.flac") == 0
    assert table.find_row("two/2") == 2
    assert table.find_row("call") is None
    assert table.find_row("call.2") is None
    assert table.find_row_by_path("/corpus/bob/one/1.wav") == 1
    with raises_code("ambiguous_id", id="one/1"):
        table.find_row("one/1")
