"""The service's settings and limits."""

from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import NoDecode
from sqlalchemy import URL, exc, make_url

from voxllr.errors import SettingsError
from voxllr.runtime.settings import RuntimeSettings

MEGABYTE = 1 << 20


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_database_url(address: str | URL) -> URL:
    """Return the URL of a SQLite file with `~` expanded, or of a PostgreSQL database with its driver."""
    with suppress(exc.ArgumentError, ValueError):
        url = make_url(address)
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url.set(database=str(Path(str(url.database)).expanduser()))
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    raise SettingsError(
        "VOXLLR_DATABASE_URL must name a SQLite file or a PostgreSQL database, "
        "as sqlite:///FILE or postgresql://USER@HOST/NAME",
        code="invalid_database_url",
    )


class ServiceSettings(RuntimeSettings):
    bundle: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: PositiveInt = 1
    database_url: SecretStr = Field(
        default_factory=lambda: SecretStr(f"sqlite:///{user_data_path('voxllr') / 'speakers.db'}")
    )
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    key_file: Path | None = None
    allow_unauthenticated: bool = False

    max_upload_mb: PositiveFloat = 2048
    max_seconds: PositiveFloat = 7200
    max_files: PositiveInt = 50_000
    max_archive_entries: PositiveInt = 200_000
    max_expanded_mb: PositiveFloat = 8192
    max_trials: PositiveInt = 10_000_000
    max_queue: PositiveInt = 64
    upload_idle_seconds: PositiveFloat = 60
    drain_seconds: PositiveInt = 120
    max_streams: PositiveInt = 256
    max_frame_mb: PositiveFloat = 1
    max_stream_seconds: PositiveFloat = 14_400
    stream_idle_seconds: PositiveFloat = 60

    keep_audio: bool = True
    audit_days: float = Field(365, gt=0, le=36_500)

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_service_link(cls, value: Any) -> Any:
        """Kubernetes sets VOXLLR_PORT to the address of a Service that is named voxllr."""
        return cls.model_fields["port"].default if str(value).startswith("tcp://") else value

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [key.strip() for key in value.split(",") if key.strip()] if isinstance(value, str) else value

    def get_key_file(self) -> Path:
        """Return the path of the initial key: by default beside a SQLite store, or else in the data directory."""
        if self.key_file:
            return self.key_file.expanduser()
        url = parse_database_url(self.database_url.get_secret_value())
        if url.get_backend_name() == "sqlite":
            return Path(f"{url.database}.key")
        store_name = "-".join(str(part) for part in (url.host, url.port, url.database) if part)
        return user_data_path("voxllr") / f"{quote(store_name or 'postgresql', safe='')}.key"
