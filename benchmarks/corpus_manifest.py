"""Merge the base corpus and the extended corpus into the one manifest that trains and measures the embedded bundle.

    python -m benchmarks.corpus_manifest BASE/manifest.tsv EXTENDED/manifest.tsv SPK2AGE... > manifest.tsv

The `spk2age` files are those of speechocean762. A quarter of its children go to `dev` and a quarter to `test`.
Harper Valley has no gender labels, so its speakers get model-labelled ones, from their pitch.
"""

import argparse
import csv
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from voxllr.audio import read_audio
from voxllr.runtime.sessions import ASSETS
from voxllr.segmentation.detector import NetworkDetector
from voxllr.segmentation.segmenter import Segmenter
from voxllr.tasks.speaker.scorers.gender import PitchVotes
from voxllr_training.corpora.splits import sample_evenly

COLUMNS = "path", "speaker", "session", "language", "gender", "corpus", "split", "use"
_PITCH_RECORDINGS = 4
_MAX_CHILD_AGE = 12
_CHILD_SPLITS = "test", "test", "train", "train", "dev", "dev", "train", "train"  # in the order of the speaker ids
_RESYNTHESISED_DIRECTORY = "voice_samples"  # of the LibriTTS-R clips, which may train but not calibrate or measure


def read_rows(manifest: Path) -> Iterator[dict[str, str]]:
    with manifest.open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            yield row | {"path": str(manifest.resolve().parent / row["path"])}


def assign_child_splits(age_files: Sequence[Path]) -> dict[str, str]:
    """Return the split of each child, by speaker label."""
    ages = dict(line.split() for path in age_files for line in path.read_text().splitlines())
    children = sorted(speaker for speaker, age in ages.items() if int(age) <= _MAX_CHILD_AGE)
    return {f"so-{speaker}": _CHILD_SPLITS[index % len(_CHILD_SPLITS)] for index, speaker in enumerate(children)}


def label_genders(rows: Sequence[dict[str, str]]) -> dict[str, str]:
    """Return `f` or `m` for each speaker of `rows`, by the pitch of a few recordings."""
    segmenter = Segmenter(NetworkDetector(graph=(ASSETS / "speech.onnx").read_bytes()))
    paths = defaultdict(list)
    for row in rows:
        paths[row["speaker"]].append(row["path"])
    genders = {}
    for speaker, speaker_paths in paths.items():
        speech = [segmenter(read_audio(path))[0] for path in sample_evenly(speaker_paths, _PITCH_RECORDINGS)]
        votes = sum(PitchVotes()(span.cut())[0] for regions in speech for span in regions.spans)
        genders[speaker] = "f" if votes > 0 else "m"
    return genders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_manifest", type=Path)
    parser.add_argument("extended_manifest", type=Path)
    parser.add_argument("age_files", type=Path, nargs="+")
    arguments = parser.parse_args()
    child_splits = assign_child_splits(arguments.age_files)
    writer = csv.DictWriter(sys.stdout, COLUMNS, extrasaction="ignore", delimiter="\t", lineterminator="\n")
    writer.writeheader()
    # The extended corpus holds the base corpus's clips of these two corpora again, uncompressed.
    repeated_corpora = "speechocean762", "harper-valley"
    writer.writerows(row for row in read_rows(arguments.base_manifest) if row["corpus"] not in repeated_corpora)
    extended_rows = list(read_rows(arguments.extended_manifest))
    genders = label_genders([row for row in extended_rows if row["corpus"] == "harper-valley"])
    for row in extended_rows:
        row["gender"] = genders.get(row["speaker"], row["gender"])
        if row["split"] == "train" or Path(row["path"]).parent.name != _RESYNTHESISED_DIRECTORY:
            writer.writerow(row | {"split": child_splits.get(row["speaker"], row["split"])})


if __name__ == "__main__":
    main()
