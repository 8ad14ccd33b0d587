import pytest

from tests.landing.rig import Desk


@pytest.fixture
def desk(home, monkeypatch):
    for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_COUNT", "GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"):
        monkeypatch.delenv(name, raising=False)
    with home.api() as bus:
        yield Desk(home, bus)
