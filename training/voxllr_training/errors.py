"""Errors that only training has."""

from voxllr.errors import InputError


class TooLittleDataError(InputError):
    """The message says how much is needed."""
