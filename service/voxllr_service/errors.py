"""Errors that only the service has."""

from voxllr.errors import InputError, VoxllrError


class UnknownSpeakerError(InputError):
    """Nobody is enrolled under an id."""

    code = "unknown_speaker"


class SpeakerExistsError(InputError):
    """An enrolment that would overwrite another."""

    code = "speaker_exists"


class UnavailableError(VoxllrError):
    """Overload, or a store that cannot be reached or written. The request changed nothing and may be retried."""

    code = "unavailable"


class NotFoundError(InputError):
    """A group, a membership, a recording, a key or a tenant that does not exist."""

    code = "not_found"


class EnrolAgainError(InputError):
    """A speaker of whom the store holds nothing that this bundle can score."""

    code = "enroll_again"


class AuthenticationError(VoxllrError):
    """A request without a valid API key."""

    code = "unauthenticated"


class KeyRequiredError(AuthenticationError):
    """A request that needs an API key and has none."""

    code = "key_required"


class InvalidKeyError(AuthenticationError):
    """An API key that is unknown or revoked."""

    code = "invalid_key"


class ForbiddenError(VoxllrError):
    """A request that is not allowed, whether or not it has a valid key."""

    code = "forbidden"


class RoleError(ForbiddenError):
    """A request that needs another role than that of its key."""

    code = "role_forbidden"

    def __init__(self, role: str, required_role: str) -> None:
        message = f"this key's role is `{role}`, and this request needs a `{required_role}` key"
        super().__init__(message, role=role, required_role=required_role)


class DiskFullError(UnavailableError):
    """A store that has no room for a write."""

    code = "disk_full"
