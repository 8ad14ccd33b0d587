import pytest

from tests.watch.rig import Site, Watching, end_watchers


@pytest.fixture
def watching(home, monkeypatch):
    # Only for workers in this process. A runner keeps the real pace.
    monkeypatch.setattr("bus.watch.sources.file_events._STEP", 20)
    yield Watching(home)
    end_watchers(home)


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def other_site():
    with Site() as server:
        yield server
