"""The embeddings of many files, saved for numpy or for Kaldi."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from voxllr.arrays import Floats
from voxllr.audio.files import AudioFile
from voxllr.batch.failures import Failure
from voxllr.runtime.parallel import Executor
from voxllr.tasks.speaker.systems import Embedder


def _embed(embedder: Embedder, file: AudioFile) -> tuple[Floats, float, tuple[str, ...]] | Failure:
    try:
        voiceprint = embedder.voiceprint(file)
        with file.naming_errors():
            return embedder.vector(voiceprint), voiceprint.speech_seconds, voiceprint.warnings
    except Exception as error:
        return Failure.of(error, file.name)


@dataclass(frozen=True, eq=False)
class Embeddings:
    ids: list[str]
    vectors: Floats  # (N, D)
    speech_seconds: Floats  # (N,)
    problems: list[str]  # why each other file has no vector
    warnings: list[str]  # what of the files is not in their vectors

    @classmethod
    def of(cls, embedder: Embedder, files: Mapping[str, AudioFile], executor: Executor) -> Embeddings:
        results = dict(zip(files, executor.map(_embed, embedder, files.values()), strict=True))
        made = {name: result for name, result in results.items() if not isinstance(result, Failure)}
        return cls(
            list(made),
            np.array([vector for vector, _, _ in made.values()], "<f4"),
            np.array([seconds for _, seconds, _ in made.values()]),
            [result.detail for result in results.values() if isinstance(result, Failure)],
            [text for _, _, warnings in made.values() for text in warnings],
        )

    def write_npz(self, file: BinaryIO, system: str, bundle: str) -> None:
        np.savez(
            file,
            ids=self.ids,
            embeddings=self.vectors,
            speech_seconds=self.speech_seconds,
            system=system,
            bundle=bundle,
        )
