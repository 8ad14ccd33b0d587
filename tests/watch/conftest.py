from contextlib import closing

import pytest

from tests.watch.rig import Site, Watching


@pytest.fixture
def watching(home, monkeypatch):
    # Only for workers in this process. A runner keeps the real pace.
    monkeypatch.setattr("bus.watch.monitors.file_events._PERIOD", 0.02)
    with closing(Watching(home)) as made:
        yield made


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def other_site():
    with Site() as server:
        yield server
