"""The errors and warnings that a user can act on.

Each message names the cause and, where there is one, the remedy. Messages may change between releases. Programs
match on the snake_case `code`, which is stable, and read the values in the message from `parameters`.
"""

from __future__ import annotations

from collections.abc import Sequence

type Parameter = str | int | float | bool | Sequence[Parameter] | None


class VoxllrError(Exception):
    """Base of every error whose message is meant for the user. `code` overrides the general code of the class."""

    code = "error"

    def __init__(self, message: str, /, *, code: str | None = None, **parameters: Parameter) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.parameters = parameters


class CodedWarning(str):
    """The sentence of a warning in a result, with its `code` and `parameters`."""

    code: str
    parameters: dict[str, Parameter]

    def __new__(cls, message: str, /, *, code: str, **parameters: Parameter) -> CodedWarning:
        warning = super().__new__(cls, message)
        warning.code = code
        warning.parameters = parameters
        return warning

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Parameter]]:
        return (str(self),), {"code": self.code, **self.parameters}


class InputError(VoxllrError, ValueError):
    """An argument, list or data set that cannot be used as given."""

    code = "invalid_input"


class AudioError(InputError):
    """A file that is empty, damaged or not audio."""

    code = "unreadable_audio"


class UnsupportedAudioError(AudioError):
    """Audio in a coding that cannot be decoded correctly."""

    code = "unsupported_audio"


class ChannelError(InputError):
    """A call with a different party on each channel, where one voice is needed."""

    code = "channel_required"


class VoiceprintError(InputError):
    """A voiceprint that is damaged or was made by other extractors."""

    code = "invalid_voiceprint"


class MixedEnrolmentError(InputError):
    """Recordings that were given as one speaker's, but do not sound like one person."""

    code = "mixed_enrollment"


class LimitError(InputError):
    """Input past a stated limit."""

    code = "limit_exceeded"


class SettingsError(VoxllrError):
    """A flag or `VOXLLR_*` variable that cannot be used."""

    code = "invalid_setting"


class BundleError(VoxllrError):
    """A bundle that is missing, damaged, mismatched or too new."""

    code = "invalid_bundle"


class WeightsError(VoxllrError):
    """Pretrained weights that cannot be fetched, or are not the ones a bundle names."""

    code = "weights_unavailable"
