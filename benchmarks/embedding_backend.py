"""The CPU time of `backend train` and of `score --embeddings` for a million trials, on synthetic vectors.

python -m benchmarks.embedding_backend
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from voxllr.formats.kaldi_archives import write_kaldi_vectors

DIMENSION = 256
SESSION_COUNT = 10
TRAINING_SPEAKER_COUNT = 4000
TEST_SPEAKER_COUNT = 2000
TRIAL_COUNT = 1_000_000


def write_embeddings(path: Path, speaker_count: int, rng: np.random.Generator) -> list[str]:
    speakers = np.arange(speaker_count).repeat(SESSION_COUNT)
    vectors = rng.normal(size=(speaker_count, DIMENSION))[speakers] + 2 * rng.normal(size=(len(speakers), DIMENSION))
    ids = [f"{path.stem}{speaker}-{row}" for row, speaker in enumerate(speakers)]
    write_kaldi_vectors(path, dict(zip(ids, vectors, strict=True)))
    return ids


def measure_cpu_seconds(directory: Path, arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "voxllr", *arguments.split()], cwd=directory, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        directory = Path(name)
        training_ids = write_embeddings(directory / "train.scp", TRAINING_SPEAKER_COUNT, rng)
        (directory / "utt2spk").write_text("".join(f"{key} {key.split('-')[0]}\n" for key in training_ids))
        test_ids = write_embeddings(directory / "test.scp", TEST_SPEAKER_COUNT, rng)
        pairs = rng.integers(len(test_ids), size=(TRIAL_COUNT, 2)).tolist()
        (directory / "trials").write_text("".join(f"{test_ids[left]} {test_ids[right]}\n" for left, right in pairs))
        for arguments in (
            "backend train --embeddings train.scp --data utt2spk --each-file-a-session --out bundle",
            "score trials --embeddings test.scp --bundle bundle --out scores",
        ):
            print(f"{measure_cpu_seconds(directory, arguments):.1f} CPU seconds: voxllr {arguments}", flush=True)


if __name__ == "__main__":
    main()
