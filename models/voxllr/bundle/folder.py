"""A bundle as a folder of versioned JSON, arrays and ONNX graphs, or as one byte string that holds the same."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from voxllr.bundle.card import Card
from voxllr.bundle.contents import FORMAT, Bundle
from voxllr.bundle.embedding_bundle import EmbeddingBundle
from voxllr.bundle.packing import Packer, is_blob, rebuild_models, unpack
from voxllr.errors import BundleError
from voxllr.runtime.files import digest
from voxllr.runtime.settings import RuntimeSettings
from voxllr.tasks.speaker.embedding_backend import EmbeddingBackend

EMBEDDED = Path(__file__).parents[1] / "embedded"
_MANIFEST = "bundle.json"


def _build_write_error(folder: Path, error: OSError) -> BundleError:
    message = f"cannot write a bundle to {folder}: {error.strerror}"
    return BundleError(message, code="bundle_not_writable", path=str(folder), reason=error.strerror)


def check_destination(folder: Path) -> None:
    """Refuse a place where writing a bundle would mix with other files, or cannot succeed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        foreign = [path.name for path in folder.iterdir() if not is_blob(path) and not path.name.startswith(".")]
    except OSError as error:
        raise _build_write_error(folder, error) from error
    if foreign and _MANIFEST not in foreign:
        raise BundleError(
            f"{folder} holds other files, such as {foreign[0]}; choose an empty or new folder",
            code="bundle_directory_not_empty",
            path=str(folder),
            file_name=foreign[0],
        )


def _build_manifest(bundle: Bundle | EmbeddingBundle, packer: Packer) -> dict[str, Any]:
    models = packer.pack(bundle.models)
    return {
        "format": FORMAT,
        "id": digest(models),
        "card": bundle.card.model_dump(),
        "models": models,
        "fitted_speakers": " ".join(sorted(bundle.fitted_speakers)),
    }


def write_bundle(bundle: Bundle | EmbeddingBundle, folder: Path) -> None:
    check_destination(folder)
    packer = Packer()
    try:
        packer.write(folder / _MANIFEST, _build_manifest(bundle, packer))
    except OSError as error:
        raise _build_write_error(folder, error) from error


@contextmanager
def _convert_read_errors(source: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        reason = f"{error.title}: {error.errors()[0]['msg']}"
        message = f"the bundle {source} is mismatched: {reason}"
        raise BundleError(message, code="mismatched_bundle", path=source, reason=reason) from error
    except (OSError, ValueError, SafetensorError, KeyError, TypeError, AttributeError) as error:
        is_malformed = isinstance(error, KeyError | TypeError | AttributeError)
        reason = f"{_MANIFEST} has a missing or malformed field ({error})" if is_malformed else str(error)
        message = f"the bundle {source} is damaged: {reason}"
        raise BundleError(message, code="damaged_bundle", path=source, reason=reason) from error


def _build_bundle(document: dict[str, Any], source: str, rebuild: Callable[[Any], Any]) -> Bundle | EmbeddingBundle:
    if document["format"] > FORMAT:
        raise BundleError(
            f"the bundle {source} has format {document['format']}, but this voxllr reads up to {FORMAT}; "
            "upgrade voxllr",
            code="bundle_too_new",
            path=source,
            format=document["format"],
            max_format=FORMAT,
        )
    if digest(document["models"]) != document["id"]:
        raise ValueError(f"{_MANIFEST} does not match its checksum")
    models = rebuild(document["models"])
    card = Card.model_validate(document["card"])
    tags = frozenset(document["fitted_speakers"].split())
    if isinstance(models, EmbeddingBackend):
        return EmbeddingBundle(models, card, tags)
    segmenter, graph, speaker, language = models
    bundle = Bundle(segmenter, graph, speaker, language, card, tags)
    vars(bundle)["id"] = document["id"]  # verified above; this saves hashing every array again
    return bundle


def read_any_bundle(source: str | PathLike[str] | None, runtime: RuntimeSettings) -> Bundle | EmbeddingBundle:
    folder = EMBEDDED if source is None else Path(source)
    if not (folder / _MANIFEST).is_file():
        raise BundleError(f"{folder} is not a bundle: it has no {_MANIFEST}", code="not_a_bundle", path=str(folder))
    with _convert_read_errors(str(folder)):
        document = json.loads((folder / _MANIFEST).read_bytes())
        return _build_bundle(
            document, str(folder), lambda models: unpack(models, folder / Path(document["arrays"]).name, runtime)
        )


def _require_audio_bundle(bundle: Bundle | EmbeddingBundle, source: str) -> Bundle:
    if isinstance(bundle, EmbeddingBundle):
        raise BundleError(
            f"the bundle {source} was trained on precomputed embeddings, so it cannot score audio or be served; "
            "use it with `voxllr score --embeddings` or `voxllr.load_backend`",
            code="bundle_requires_embeddings",
            path=source,
        )
    return bundle


def read_bundle(source: str | PathLike[str] | None, runtime: RuntimeSettings) -> Bundle:
    return _require_audio_bundle(read_any_bundle(source, runtime), str(source))


def read_embedding_bundle(source: str | PathLike[str]) -> EmbeddingBundle:
    bundle = read_any_bundle(source, RuntimeSettings())
    if not isinstance(bundle, EmbeddingBundle):
        raise BundleError(
            f"the bundle {source} scores audio, not precomputed embeddings; make one with `voxllr backend train`",
            code="bundle_requires_audio",
            path=str(source),
        )
    return bundle


def serialize_bundle(bundle: Bundle) -> bytes:
    """Return a safetensors file of the arrays of `bundle`, with its manifest and ONNX graphs as byte arrays."""
    packer = Packer()
    manifest = json.dumps(_build_manifest(bundle, packer)).encode()
    files = {_MANIFEST: manifest} | {f"{name}.onnx": content for name, content in packer.files.items()}
    return save(packer.arrays | {name: np.frombuffer(content, np.uint8) for name, content in files.items()})


def deserialize_bundle(content: bytes, runtime: RuntimeSettings) -> Bundle:
    """Invert `serialize_bundle`. This runs no graph and fetches no weights."""
    source = "in the store"
    with _convert_read_errors(source):
        arrays = load(content)
        document = json.loads(arrays[_MANIFEST].tobytes())
        bundle = _build_bundle(
            document,
            source,
            lambda models: rebuild_models(models, arrays, lambda name: arrays[name].tobytes(), runtime),
        )
    return _require_audio_bundle(bundle, source)
