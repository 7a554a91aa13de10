"""Why one file, or one model, of a batch has no result."""

import logging
from dataclasses import dataclass, field
from typing import Any, Literal

from voxllr.errors import ChannelError, InputError, LimitError, VoxllrError
from voxllr.runtime.progress import AbandonedError

FailureStatus = Literal["unreadable", "two_parties", "too_long"]
TrialFailureStatus = Literal[FailureStatus, "mixed_enrolment", "enrol_again"]


@dataclass(frozen=True)
class Failure:
    """`detail`, `code` and `parameters` are those of the error."""

    status: TrialFailureStatus
    detail: str
    code: str = "invalid_input"
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, error: Exception, name: str) -> Failure:
        """Convert an error in the file `name`. An error that concerns the whole batch is raised again."""
        if not isinstance(error, InputError):
            if isinstance(error, VoxllrError | AbandonedError):
                raise error
            logging.getLogger("voxllr").error("a file could not be scored", exc_info=error)
            error_type = type(error).__name__
            message = f"{name}: scoring failed with {error_type}"
            error = InputError(message, code="scoring_failed", file_name=name, error_type=error_type)
        return cls(_get_status(error), str(error), error.code, error.parameters)

    def to_error(self) -> InputError:
        return InputError(self.detail, code=self.code, **self.parameters)


def _get_status(error: InputError) -> FailureStatus:
    if isinstance(error, ChannelError):
        return "two_parties"
    return "too_long" if isinstance(error, LimitError) else "unreadable"
