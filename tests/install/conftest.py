import pytest


@pytest.fixture
def settings(home):
    (home.home / ".claude").mkdir()
    return home.home / ".claude" / "settings.json"
