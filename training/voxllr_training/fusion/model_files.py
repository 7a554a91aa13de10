"""Fusion models as JSON files."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from voxllr.errors import InputError
from voxllr.formats.tables import decode, read_bytes
from voxllr.runtime.files import replacing
from voxllr_training.fusion.language import LanguageFusion
from voxllr_training.fusion.speaker import SpeakerFusion

type Fusion = SpeakerFusion | LanguageFusion

_ADAPTER: TypeAdapter[Fusion] = TypeAdapter(Annotated[SpeakerFusion | LanguageFusion, Field(discriminator="task")])


def save_fusion(model: Fusion, path: str | Path) -> None:
    """Write `model` to `path` atomically."""
    with replacing(Path(path)) as temporary_path:
        temporary_path.write_text(model.model_dump_json(indent=2) + "\n", encoding="utf-8")


def load_fusion(path: str | Path) -> Fusion:
    """Read the model that `save_fusion` or `voxllr fuse train` wrote to `path`."""
    try:
        return _ADAPTER.validate_json(decode(read_bytes(Path(path)), str(path)))
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"][1:]))
        raise InputError(
            f"{path} is not a fusion model that this release can read: {field or 'document'}: {problem['msg']}",
            code="invalid_fusion_model",
            file_name=str(path),
            field=field,
        ) from error
