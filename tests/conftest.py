import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side

import numpy as np
import pytest
from hypothesis import settings

import voxllr
from helpers import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def _shared(name):
    folder = ROOT.parent / "shared" / name
    if not folder.is_dir():
        pytest.skip(f"../shared/{name} is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def corpus():
    return _shared("corpus")


@pytest.fixture(scope="session")
def formats():
    return _shared("formats")


@pytest.fixture(scope="session")
def faults():
    return _shared("faults")


@pytest.fixture(scope="session")
def recognizer():
    return voxllr.load(threads=1)


@pytest.fixture
def loaded(recognizer, monkeypatch):
    """Commands use the session's recognizer, and do not load the embedded bundle again."""
    monkeypatch.setattr(voxllr, "load", lambda *_, **__: recognizer)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
