import os
import uuid
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, make_url

import voxllr
from helpers import ROOT
from serving import use_initial_key
from voxllr_service.app import create_app
from voxllr_service.settings import ServiceSettings


@pytest.fixture
def open_client(recognizer, tmp_path, tmp_path_factory, monkeypatch):
    """Starts an in-process service with the given settings. Without `api_keys`, the client sends the initial key."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))  # for the key of a PostgreSQL store
    with ExitStack() as stack:

        def start(recognizer=recognizer, **overrides):
            settings = ServiceSettings(**{"database_url": f"sqlite:///{tmp_path}/speakers.db", **overrides})
            client = stack.enter_context(TestClient(create_app(settings, recognizer), base_url="http://localhost"))
            if not settings.api_keys:
                use_initial_key(client, settings.get_key_file())
            return client

        yield start


@pytest.fixture
def client(open_client):
    return open_client()


@pytest.fixture
def postgres():
    """An administrator's connection, and the URL of a new database."""
    if not (address := os.environ.get("VOXLLR_TEST_POSTGRES")):
        pytest.skip("VOXLLR_TEST_POSTGRES does not name a PostgreSQL server")
    url, name = make_url(address), f"voxllr_{uuid.uuid4().hex}"
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield connection, url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    return f"sqlite:///{tmp_path}/speakers.db" if request.param == "sqlite" else request.getfixturevalue("postgres")[1]


@pytest.fixture(scope="session")
def small():
    """The bundle of 0.1.0, which is quick and needs no download."""
    return voxllr.load(ROOT / "tests/released/bundle", threads=1)
