import bz2
import gzip
import io
import lzma
import random
import stat
import struct
import tarfile
import tracemalloc
import zipfile
import zlib
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from error_codes import raises_code
from voxllr.errors import AudioError, InputError
from voxllr_service.api.archives import expand
from voxllr_service.api.uploads import Spool, Upload
from voxllr_service.settings import MEGABYTE, ServiceSettings

FILES = {name: random.Random(name).randbytes(600) for name in ("a.wav", "set/b.wav", "set/zoë.wav")}
METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
COMPRESSORS = gzip.compress, bz2.compress, lambda content: lzma.compress(content, preset=0)
ENTRY = 3 * 512  # a header and the content of one of FILES
SETTINGS = ServiceSettings()


def tarred(files, link=tarfile.SYMTYPE, **options):
    """A value that is text is a link's target."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", **{"format": tarfile.GNU_FORMAT, **options}) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = link, content, b""
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = method
            entry.external_attr = (stat.S_IFLNK if isinstance(content, str) else stat.S_IFREG) << 16
            with archive.open(entry, "w") as file:
                file.write(content.encode() if isinstance(content, str) else content)
    return out.getvalue()


def content_of(upload):
    try:
        with upload.open() as file:
            return file.read()
    except AudioError as error:
        return error.code, error.parameters


def unpacked(content, **limits):
    """Each file's content, or the code and the parameters of its error."""
    with closing(Spool()) as spool:
        spool.append(content)
        found = expand(Upload("archive", spool, 0, len(content)), SETTINGS.model_copy(update=limits))
        return {upload.name: content_of(upload) for upload in found}


def patched(content, at, new):
    return content[:at] + new + content[at + len(new) :]


CHECKSUMMED = [*(zipped(FILES, method) for method in METHODS), *(pack(tarred(FILES)) for pack in COMPRESSORS)]


def test_every_format_gives_the_same_files():
    tar = tarred({"notes.txt": b"x" * 700, **FILES, "._a.wav": b"x"}, format=tarfile.PAX_FORMAT)
    streams = COMPRESSORS[2](tar[:999]) + bytes(4) + COMPRESSORS[2](tar[999:])
    for content in (tar, streams, *CHECKSUMMED):
        assert unpacked(content) == FILES


@pytest.mark.parametrize("name", ["PK.wav", "PK\3\4", "BZh91AY.wav", "\x1f\udc8b"])
def test_a_first_name_that_looks_like_a_signature(name):
    assert list(unpacked(tarred({name: b"x"})).values()) == [b"x"]


@pytest.mark.parametrize("length", [ENTRY - 1, ENTRY, ENTRY + 100, ENTRY + 512, ENTRY + 600, 3 * ENTRY])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_tar(length, pack):
    with raises_code("archive_truncated", "unreadable_archive"):
        unpacked(pack(tarred(FILES)[:length]))


@pytest.mark.parametrize(("damage", "code"), [(b"x", "archive_header_damaged"), (bytes(512), "archives_concatenated")])
def test_a_damaged_later_header(damage, code):
    with raises_code(code):
        unpacked(patched(tarred(FILES), ENTRY, damage))


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_joined_archives(pack):
    with raises_code("archives_concatenated"):
        unpacked(pack(FILES) + pack({"c.wav": b"x"}))


def test_the_checksum_of_a_compressed_tar_is_reached():
    content = gzip.compress(tarred(FILES), compresslevel=0)
    with raises_code("unreadable_archive"):
        unpacked(patched(content, content.index(FILES["a.wav"]), b"damage"))


def test_a_zip_directory_that_has_lost_entries():
    content = zipped(FILES)
    with raises_code("archive_directory_incomplete", entry_count=1, expected_count=3):
        unpacked(patched(content, content.index(b"PK\1\2") + 32, b"\xff"))  # the length of the first comment


def test_an_encrypted_file_is_refused_unless_it_is_a_note():
    def encrypted(first):
        content = zipped({first: b"x", **FILES})
        return patched(content, content.index(b"PK\1\2") + 8, b"\1")

    assert unpacked(encrypted("notes.txt")) == FILES
    with raises_code("archive_encrypted", entry="c.wav"):
        unpacked(encrypted("c.wav"))


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize("name", ["", ".", "set/.."])
def test_content_without_a_name(pack, name):
    with raises_code("archive_entry_unnamed", entry_number=4):
        unpacked(pack({**FILES, name: b"x"}))


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_links_are_followed_among_the_entries(pack):
    links = {"early.wav": "set/b.wav", "x/up.wav": "../a.wav", "twice.wav": "./x/up.wav", "annexed.wav": ".store/1"}
    found = unpacked(pack({**links, **FILES, ".store/1": b"hidden", ".alias": "set", "through.wav": ".alias/b.wav"}))
    a, b = FILES["a.wav"], FILES["set/b.wav"]
    assert found == FILES | {"early.wav": b, "x/up.wav": a, "twice.wav": a, "annexed.wav": b"hidden", "through.wav": b}


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize("target", ["lost.wav", "../a.wav", "/a.wav", "link.wav", "set", __file__])
def test_a_link_to_no_file_fails_alone(pack, target):
    found = unpacked(pack({**FILES, "link.wav": target}))
    assert found.pop("link.wav") == ("archive_link_broken", {"target": target})
    assert found == FILES


def test_hard_links_and_pipes():
    found = unpacked(gzip.compress(tarred({**FILES, "x/same.wav": "a.wav", "lost.wav": "z"}, tarfile.LNKTYPE)))
    assert found["x/same.wav"] == FILES["a.wav"]
    assert found["lost.wav"] == ("archive_link_broken", {"target": "z"})
    assert unpacked(tarred({"pipe.wav": ""}, tarfile.FIFOTYPE))["pipe.wav"] == ("archive_entry_not_file", {})


def test_a_broken_link_is_that_files_status(client):
    (result,) = client.post("/v1/language/batch", files={"archive": tarred({"a.wav": "lost"})}).json()["results"]
    assert (result["status"], result["code"]) == ("unreadable", "archive_link_broken")
    assert result["parameters"] == {"target": "lost", "file_name": "a.wav"}


def test_names_that_are_not_utf8_stay_apart():
    files = {"José.wav": b"1", "Josè.wav": b"2"}
    assert unpacked(tarred(files, encoding="latin-1")) == files
    with raises_code("archive_name_ambiguous"):
        unpacked(tarred({"José.wav": b"1", "Jos\udce9.wav": b"2"}))


@pytest.mark.parametrize("method", METHODS)
def test_an_understated_size_costs_little_memory(method):
    content = zipped({"a.wav": bytes(100 if method == zipfile.ZIP_STORED else 12 * MEGABYTE)}, method)
    entry = content.rindex(b"PK\1\2")
    content = patched(content, entry + 16, struct.pack("<I", zlib.crc32(bytes(10))))
    content = patched(content, entry + 24, struct.pack("<I", 10))
    tracemalloc.start()
    try:
        with raises_code("archive_size_mismatch"):
            unpacked(content)
        assert tracemalloc.get_traced_memory()[1] < 6 * MEGABYTE  # bzip2's own tables take 4
    finally:
        tracemalloc.stop()


def test_the_limit_on_an_xz_dictionary():
    content = COMPRESSORS[2](tarred(FILES))
    block = patched(content[12:20], 4, bytes([38]))  # 2 GB
    with raises_code("archive_dictionary_too_large", limit_mb=256):
        unpacked(patched(content, 12, block + struct.pack("<I", zlib.crc32(block))))


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_limits_on_paths(pack):
    assert unpacked(pack({"d/" * 100 + "a" * 3896: b"x"}))
    for name, code in (("d/" * 101 + "a", "archive_path_too_deep"), ("d/" * 30_000 + "a", "archive_path_too_long")):
        with raises_code(code):
            unpacked(pack({name: b"x"}))


def test_limits_count_links_metadata_and_padding():
    with raises_code("archive_too_large", limit_mb=1):
        unpacked(tarred({"a": bytes(600_000), "b": "a"}), max_expanded_mb=1)
    with raises_code("archive_too_large", limit_mb=1):
        unpacked(gzip.compress(tarred(FILES) + bytes(4 * MEGABYTE), 1), max_expanded_mb=1)
    with raises_code("archive_metadata_too_long", limit_mb=2):
        unpacked(tarred({"a" * 3 * MEGABYTE: b"x"}))
    with raises_code("archive_listing_too_long"):
        unpacked(tarred({f"{number:4000}": b"" for number in range(700)}), max_archive_entries=700)


@settings(max_examples=500)
@given(st.sampled_from([tarred(FILES), *CHECKSUMMED]), st.randoms(use_true_random=True))
def test_damage_gives_every_file_or_an_input_error(content, rng):
    plain, at = content not in CHECKSUMMED, rng.randrange(min(len(content), 4 * ENTRY))
    if rng.random() < 0.5 and not plain:
        at = len(content) - 1 - at % 200  # a zip file's directory, or a stream's checksum
    damaged = rng.choice(
        [
            content[:at],
            content[:at] + content[at + 1 :],
            patched(content, at, bytes([content[at] ^ 1 << rng.randrange(8)])),
            patched(content, at, rng.randbytes(4)),
            patched(content, at, bytes(512)),
        ]
    )
    with suppress(InputError):
        found = unpacked(damaged)
        assert found.keys() == FILES.keys() if plain else found == FILES  # plain tar has no checksum of content
