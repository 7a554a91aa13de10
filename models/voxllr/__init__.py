"""Language and speaker recognition as calibrated natural-log likelihoods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from voxllr.runtime import telemetry

if TYPE_CHECKING:
    from os import PathLike

    from voxllr.recognizer import Recognizer
    from voxllr.runtime.settings import RuntimeSettings
    from voxllr.tasks.speaker.embedding_backend import EmbeddingBackend

__version__ = "0.3.0"

# Every command, server worker and Dask worker imports this package before it can reach onnxruntime.
telemetry.switch_off()


def load(
    bundle: str | PathLike[str] | None = None, *, threads: int | None = None, settings: RuntimeSettings | None = None
) -> Recognizer:
    """Open a bundle folder, or the embedded bundle, for scoring.

    `threads` is how many windows of one long recording are scored at once. It defaults to that of the `settings`, which
    default to the `VOXLLR_*` variables.
    """
    # Imported here so that the command line starts without numpy.
    from voxllr.bundle.folder import read_bundle
    from voxllr.recognizer import Recognizer
    from voxllr.runtime.settings import RuntimeSettings

    settings = settings or RuntimeSettings()
    return Recognizer(read_bundle(bundle, settings), threads or settings.threads, settings)


def load_backend(bundle: str | PathLike[str]) -> EmbeddingBackend:
    """Open a bundle that `voxllr backend train` wrote, for scoring precomputed embeddings."""
    from voxllr.bundle.folder import read_embedding_bundle

    return read_embedding_bundle(bundle).models
