"""The base of every model: a frozen dataclass of settings and read-only arrays."""

from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import ConfigDict

from voxllr.runtime.sessions import open_session
from voxllr.runtime.settings import RuntimeSettings


def stored_as(key: str, default: Any = MISSING) -> Any:
    """A field that bundles know under another name."""
    return field(default=default, metadata={"key": key})


@dataclass(frozen=True, eq=False)
class Model:
    """A finished value that a bundle can store.

    Fields are JSON values, arrays, bytes (an ONNX graph), other models, or tuples and dicts of those.
    Derived terms are `cached_property`s; shape checks go in `validate`. A field that is added to a released model
    needs a default, which must keep the behaviour that the model had without it.
    """

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    def __post_init__(self) -> None:
        for name, value in self.__getstate__().items():
            if isinstance(value, np.ndarray):
                if value.dtype.kind == "f" and not np.isfinite(value).all():
                    raise ValueError(f"{type(self).__name__}.{name} holds NaN or infinity")
                frozen = np.asarray(value, order="C").view()
                frozen.flags.writeable = False
                object.__setattr__(self, name, frozen)
        self.validate()

    def validate(self) -> None:
        """Raise ValueError if the fields do not fit together."""

    @classmethod
    def stored_fields(cls) -> dict[str, Field[Any]]:
        """By the key that a bundle has for each."""
        return {item.metadata.get("key", item.name): item for item in fields(cls) if item.name != "runtime"}

    def __getstate__(self) -> dict[str, Any]:
        """Send only the stored fields to a worker; it derives the rest again."""
        return {item.name: getattr(self, item.name) for item in self.stored_fields().values()}


@dataclass(frozen=True, eq=False)
class OnnxModel(Model):
    """A model that runs an ONNX graph. `runtime` says where and how, and is no part of a bundle."""

    runtime: RuntimeSettings = field(default_factory=RuntimeSettings, kw_only=True, repr=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A cluster's worker has its own cache folder and execution provider."""
        vars(self).update(state, runtime=RuntimeSettings())

    def onnx(self) -> bytes | Path:
        raise NotImplementedError

    @cached_property
    def session(self) -> Any:
        return open_session(self.onnx(), self.runtime)


@dataclass(frozen=True, eq=False)
class Stage(Model):
    """A model that maps the values of its input stages, for one window of speech, to its own value.

    A stage is called with one argument for each input. `pooling` says how its values for the windows of
    a recording merge into one; stages downstream of pooled ones then run once a recording.
    """

    pooling: ClassVar[Literal["sum", "concatenate"] | None] = None

    @property
    def costly(self) -> bool:
        """Whether training keeps this stage's values even when it was asked for a later stage's."""
        return False

    def __call__(self, *inputs: Any, **unused: Any) -> Any:
        raise NotImplementedError

    def batch(self, *columns: Sequence[Any]) -> Sequence[Any]:
        """The values for many windows, for stages that gain from seeing them together."""
        return [self(*inputs) for inputs in zip(*columns, strict=True)]
