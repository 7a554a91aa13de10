"""Write the speech detector's table of sounds: those of a base table, and sound effects from Debian 12 packages.

`python -m benchmarks.collect_sounds BASE_TABLE OUTPUT_DIRECTORY` needs apt-get and dpkg-deb, and downloads 1 GB.
Each package belongs to one split. Only packages under Creative Commons licences are in `train`.
"""

import argparse
import csv
import gzip
import re
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from voxllr.audio import read_audio

_COLUMNS = "path", "kind", "label", "split", "credit"
_GROUP_HEADER_SIZE, _GROUP_ENTRY_SIZE = 204, 316


@dataclass(frozen=True)
class Source:
    package: str
    split: str
    credit: str
    patterns: dict[str, str]  # for each kind, a regular expression on paths; the first match counts


_SOURCES = (
    Source(
        "scratch",
        "train",
        "Scratch 1.4 sounds, Massachusetts Institute of Technology, CC BY-SA 3.0",
        {
            "laughter": "Human/Laugh",
            "cough": "Human/(Cough|Sneeze)",
            "vocal": "Human/(Scream|BabyCry|Slurp)",
            "event": "Sounds/(Animal|Effects|Electronic|Instruments)/",
        },
    ),
    Source(
        "openclonk-data",
        "train",
        "OpenClonk sounds, the OpenClonk Team and contributors, CC BY 3.0",
        {"laughter": "Skin.*Laughter", "vocal": "Skin.*/(Die|Hurt|Scream)|Breathing", "event": "/Animals"},
    ),
    Source(
        "megaglest-data",
        "train",
        "MegaGlest sounds, the Glest and MegaGlest teams, CC BY-SA 3.0",
        {
            "event": "/(bull|chicken|cow|eagle|pig|sheep|behemoth|daemon)[^/]*$",
            "vocal": "/(archer|archmage|axe_thrower|battlemage|guard|horseman|initiate|princess|shaman|spearman"
            "|stickfighter|summoner|swordman|technician|valkyrie|warrior|worker)_die",
        },
    ),
    Source(
        "wesnoth-1.16-data",
        "dev",
        "The Battle for Wesnoth, GPL 2",
        {"laughter": "laugh", "vocal": "/(human|dwarf|elf|orc)[^/]*-(hit|die)", "event": "/(wolf|horse|gryphon|bat)-"},
    ),
    Source(
        "hedgewars-data",
        "test",
        "Hedgewars, GFDL 1.3",
        {"laughter": "voices/.*/Laugh", "cough": "voices/.*/PoisonCough"},
    ),
    Source("tuxpaint-stamps-default", "test", "Tux Paint stamps, GPL 2", {"event": r"stamps/(animals|household)/"}),
)
_SPOKEN_DESCRIPTION = re.compile(r"_desc|_[a-z]{2}(_[A-Z]{2})?\.ogg$")


def read_group(data: bytes, prefix: Path) -> Iterator[tuple[Path, bytes]]:
    """The files in a decompressed C4Group, OpenClonk's archive format."""
    header = bytearray(byte ^ 237 for byte in data[:_GROUP_HEADER_SIZE])
    header[0::3], header[2::3] = header[2::3], header[0::3]
    (entry_count,) = struct.unpack_from("<i", header, 36)
    contents_offset = _GROUP_HEADER_SIZE + entry_count * _GROUP_ENTRY_SIZE
    for entry_offset in range(_GROUP_HEADER_SIZE, contents_offset, _GROUP_ENTRY_SIZE):
        name, is_group, size, offset = struct.unpack_from("<260s4xii4xi", data, entry_offset)
        path = prefix / Path(name.split(b"\0")[0].decode("latin-1")).name
        contents = data[contents_offset + offset : contents_offset + offset + size]
        yield from read_group(contents, path) if is_group else [(path, contents)]


def extract_package(package: str, directory: Path) -> Path:
    """Download and unpack `package` under `directory`, unless it is there already."""
    root = directory / package
    if not root.is_dir():
        subprocess.run(["apt-get", "download", package], cwd=directory, check=True)
        subprocess.run(["dpkg-deb", "--extract", next(directory.glob(f"{package}_*.deb")), root], check=True)
    for group in root.glob("usr/share/games/openclonk/Sound.ocg"):
        data = gzip.decompress(b"\x1f\x8b" + group.read_bytes()[2:])  # a gzip stream with another magic number
        for path, contents in read_group(data, root / "sounds"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
    return root


def list_sounds(source: Source, root: Path) -> Iterator[dict[str, str]]:
    """A row for each distinct, non-silent audio file under `root` that matches one of the source's patterns."""
    seen_contents = set()
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root).as_posix()
        kind = next((kind for kind, pattern in source.patterns.items() if re.search(pattern, name)), None)
        if not kind or path.suffix not in (".wav", ".ogg", ".mp3") or _SPOKEN_DESCRIPTION.search(name):
            continue
        if (contents := path.read_bytes()) not in seen_contents and read_audio(path).samples.any():
            seen_contents.add(contents)
            yield dict(zip(_COLUMNS, (str(path), kind, source.package, source.split, source.credit), strict=True))


def write_table(base_table: Path, output_directory: Path) -> None:
    with base_table.open(newline="") as file:
        rows = [{**row, "path": str(base_table.parent / row["path"])} for row in csv.DictReader(file, delimiter="\t")]
    package_directory = output_directory / "debs"
    package_directory.mkdir(parents=True, exist_ok=True)
    for source in _SOURCES:
        rows += list_sounds(source, extract_package(source.package, package_directory))
    with (output_directory / "manifest.tsv").open("w", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, extrasaction="ignore", delimiter="\t", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_table", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    write_table(arguments.base_table.resolve(), arguments.output_directory.resolve())
