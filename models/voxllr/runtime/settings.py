"""Settings of this process. They are read once, where a program starts, and passed down from there."""

from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic import Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from voxllr.errors import SettingsError


def _cpu_quota() -> int:
    from joblib import cpu_count  # follows affinity and cgroup quotas, unlike os.cpu_count

    return cpu_count()


class Settings(BaseSettings):
    """Read from `VOXLLR_*` variables, unless given."""

    model_config = SettingsConfigDict(env_prefix="VOXLLR_", env_ignore_empty=True, frozen=True)

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            variable = f"VOXLLR_{str(problem['loc'][0]).upper()}"
            reason = problem["msg"]
            raise SettingsError(
                f"{variable}: {reason}", code="invalid_setting", variable=variable, reason=reason
            ) from None


class RuntimeSettings(Settings):
    threads: PositiveInt = Field(default_factory=_cpu_quota)
    cache: Path = Field(default_factory=lambda: user_cache_path("voxllr"))
    provider: str = "CPUExecutionProvider"
    whisper_folder: Path | None = None
