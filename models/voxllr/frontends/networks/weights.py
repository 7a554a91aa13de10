"""Third-party weights, which a bundle names but does not hold."""

import errno
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from voxllr.errors import Parameter, WeightsError
from voxllr.model import Model

MAX_HUB_TIMEOUT_SECONDS = 24 * 3600  # epoll overflows at 2**31 milliseconds
_CACHE_ERRNOS = errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR
_OFFLINE_REMEDY = (
    "Run `voxllr pull` once with a network connection, or download the model elsewhere and give its path: "
    "VOXLLR_WHISPER_FOLDER for Whisper's directory, the path of the ONNX file for a speaker embedding"
)


def fetch(source: str, file: str, revision: str | None) -> Path:
    """Return the path of `file` in a local directory, or in a Hugging Face repository through the hub's cache."""
    if revision is None and Path(source).is_dir():
        if not (path := Path(source) / file).is_file():
            raise WeightsError(
                f"the directory {source} holds no {file}", code="weights_not_found", source=source, file=file
            )
        return path
    from huggingface_hub import hf_hub_download

    with _access_hub(f"download {file} of {source}", source):
        return Path(hf_hub_download(source, file, revision=revision))


def hub_files(repository: str) -> list[str]:
    from huggingface_hub import list_repo_files

    with _access_hub(f"list the files of {repository}", repository):
        return list_repo_files(repository)


@contextmanager
def _access_hub(action: str, source: str) -> Iterator[None]:
    """Bound the client's timeouts, and convert any error of the block to a `WeightsError`."""
    from huggingface_hub import constants

    # These come from environment variables, which override the timeout arguments of the client's functions.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_HUB_TIMEOUT_SECONDS)
    try:
        yield
    except Exception as error:  # the client raises its own errors, its HTTP library's and OSError
        raise _convert_hub_error(error, action, source) from error


def _convert_hub_error(error: BaseException, action: str, source: str) -> WeightsError:
    """Name the cause of `error`. Only a transport error is attributed to the network."""
    from httpx2 import TransportError
    from huggingface_hub import errors

    def build_error(message: str, code: str, **parameters: Parameter) -> WeightsError:
        return WeightsError(f"cannot {action}: {message}", code=code, source=source, **parameters)

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            message = f"the hub has no such repository, revision or file, or refuses it (HTTP {status}); check the name"
            return build_error(message, "weights_not_found", http_status=status)
        return build_error(f"the hub answered HTTP {status}; try again later", "hub_error", http_status=status)
    if isinstance(error, OSError) and error.errno in _CACHE_ERRNOS:
        message = f"{error.filename}: {error.strerror}; set HF_HOME to a writable directory with free space"
        return build_error(message, "cache_not_writable", reason=error.strerror)
    if isinstance(error, errors.OfflineModeIsEnabled):
        return build_error(f"it is not cached, and HF_HUB_OFFLINE is set. {_OFFLINE_REMEDY}", "hub_offline")
    description = f"{type(error).__name__}: {error}"
    if isinstance(error, TransportError):
        message = f"the hub cannot be reached ({description}). {_OFFLINE_REMEDY}"
        return build_error(message, "hub_unreachable", reason=description)
    return build_error(f"the hub client failed with {description}", "download_failed", reason=description)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Weights(Model):
    source: str  # a hub repository, or a folder if there is no revision
    file: str
    revision: str | None
    sha256: str

    @classmethod
    def pin(cls, source: str, file: str, revision: str | None = None) -> Weights:
        """Record what `source` holds now."""
        if Path(source).is_dir():
            return cls(str(Path(source).resolve()), file, None, _sha256(fetch(source, file, None)))
        path = fetch(source, file, revision)
        commit = path.parents[len(Path(file).parts) - 1].name
        return cls(source, file, commit, _sha256(path))

    def path(self, folder: Path | None = None) -> Path:
        """The verified file, from `folder` if one is given."""
        if folder and not folder.is_dir():
            raise WeightsError(
                f"{folder} is not a directory; it should hold {self.file} of {self.source}",
                code="weights_not_found",
                source=str(folder),
                file=self.file,
            )
        path = fetch(str(folder), self.file, None) if folder else fetch(self.source, self.file, self.revision)
        if _sha256(path) != self.sha256:
            raise WeightsError(
                f"{path} is not the file this bundle was trained with; it needs {self.file} of {self.source}"
                f"{f' at revision {self.revision}' if self.revision else ''}, with SHA-256 {self.sha256}",
                code="weights_checksum_mismatch",
                path=str(path),
                source=self.source,
                revision=self.revision,
                expected_sha256=self.sha256,
            )
        return path
