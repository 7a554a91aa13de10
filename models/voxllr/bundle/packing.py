"""Models as JSON plus arrays and files named by their checksums. Nothing is pickled."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from voxllr.bundle.kinds import kind_of, model_class
from voxllr.model import Model, OnnxModel
from voxllr.runtime.files import digest, replacing
from voxllr.runtime.settings import RuntimeSettings

_BLOB = re.compile(r"\.?[0-9a-f]{24}\.(onnx|safetensors)(\.\w+)?")


def _checksum(blob: np.ndarray | bytes) -> str:
    if isinstance(blob, bytes):
        return hashlib.sha256(blob).hexdigest()[:24]
    return digest(blob.dtype.str, blob.shape, hashlib.sha256(np.ascontiguousarray(blob).data).hexdigest())


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def build[Built](kind: type[Built], settings: Mapping[str, Any]) -> Built:
    """A dataclass from untrusted fields, checked against its annotations."""
    return adapter(cast(type, kind)).validate_python(settings)


@dataclass
class Packer:
    """Turns models into JSON values, setting their arrays and files aside."""

    leave_out: Callable[[str, Field[Any], Any], bool] = lambda kind, item, value: False
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def pack(self, value: Any) -> Any:
        match value:
            case Model():
                kind = kind_of(value)
                settings = {
                    key: self.pack(setting)
                    for key, item in value.stored_fields().items()
                    for setting in [getattr(value, item.name)]
                    if not self.leave_out(kind, item, setting)
                }
                return {"@kind": kind, **settings}
            case np.ndarray():
                self.arrays[name := _checksum(value)] = np.ascontiguousarray(value)
                return {"@array": name}
            case bytes():
                self.files[name := _checksum(value)] = value
                return {"@file": name}
            case dict():
                return {"@items": [[key, self.pack(item)] for key, item in value.items()]}
            case tuple() | list():
                return [self.pack(item) for item in value]
        return value

    def write(self, file: Path, document: dict[str, Any]) -> None:
        """Save JSON with its arrays and files beside it.

        Their names follow their content and the JSON is replaced last, so readers see the old whole or the new.
        """
        arrays = f"{digest(sorted(self.arrays))}.safetensors"
        blobs = {arrays: save(self.arrays), **{f"{name}.onnx": content for name, content in self.files.items()}}
        text = json.dumps({**document, "arrays": arrays}, indent=1, ensure_ascii=False) + "\n"
        file.parent.mkdir(parents=True, exist_ok=True)
        for name, content in (*blobs.items(), (file.name, text.encode())):
            with replacing(file.with_name(name)) as scratch, scratch.open("wb") as out:
                out.write(content)
                out.flush()
                os.fsync(out.fileno())
        for path in file.parent.iterdir():
            if is_blob(path) and path.name not in blobs:
                path.unlink()


def is_blob(path: Path) -> bool:
    return bool(_BLOB.fullmatch(path.name))


def content_id(value: Any) -> str:
    """Equal for models of equal content."""
    return digest(Packer().pack(value))


def unpack(packed: Any, arrays_file: Path, runtime: RuntimeSettings) -> Any:
    """Rebuild what a `Packer` packed and wrote. Raises ValueError if a checksum or a field is wrong."""
    return rebuild_models(
        packed, load_file(arrays_file), lambda name: arrays_file.with_name(name).read_bytes(), runtime
    )


def rebuild_models(
    packed: Any, arrays: Mapping[str, np.ndarray], read_file: Callable[[str], bytes], runtime: RuntimeSettings
) -> Any:
    """Rebuild `packed` from its `arrays`, and from the ONNX graphs that `read_file` returns by file name."""

    def checked(blob: Any, name: str, file: str) -> Any:
        if blob is None or _checksum(blob) != name:
            raise ValueError(f"{file} does not match its checksum")
        return blob

    def rebuild(value: Any) -> Any:
        match value:
            case {"@kind": kind, **settings}:
                model = model_class(kind)
                names = {key: item.name for key, item in model.stored_fields().items()}
                given = {names.get(str(key), str(key)): rebuild(item) for key, item in settings.items()}
                return build(model, given | {"runtime": runtime} if issubclass(model, OnnxModel) else given)
            case {"@array": name}:
                return checked(arrays.get(name), name, f"the array {name}")
            case {"@file": name}:
                return checked(read_file(f"{name}.onnx"), name, f"{name}.onnx")
            case {"@items": items}:
                return {key: rebuild(item) for key, item in items}
            case list():
                return tuple(map(rebuild, value))
        return value

    return rebuild(packed)
