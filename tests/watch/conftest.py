from contextlib import closing

import pytest

from tests.watch.rig import Site, Watching, end_watchers


@pytest.fixture
def watching(home, monkeypatch):
    # Only for this process. A runner or a detached watcher keeps the real pace.
    monkeypatch.setattr("bus.watch.monitors.file_events._PERIOD", 0.02)
    monkeypatch.setattr("bus.watch.monitors.schema._SHORTEST", 10)
    monkeypatch.setattr("bus.watch.streams.batches.WINDOW", 0.01)
    with closing(Watching(home)) as made:
        yield made


@pytest.fixture
def detached(home):
    """For a test that starts a runner or a watcher. Looking for them takes time."""
    yield
    end_watchers(home)


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def other_site():
    with Site() as server:
        yield server
