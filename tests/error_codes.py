"""Assertions on the `code` and `parameters` of an error."""

from contextlib import contextmanager

import pytest

from voxllr.errors import VoxllrError


@contextmanager
def raises_code(*codes, **parameters):
    """Expect an error that has one of `codes` and at least these `parameters`."""
    with pytest.raises(VoxllrError) as raised:
        yield
    assert raised.value.code in codes
    assert {name: raised.value.parameters.get(name) for name in parameters} == parameters
