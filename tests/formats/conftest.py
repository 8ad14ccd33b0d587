import pytest

from tests.formats.installation import Installation
from tests.link.rig import Fleet
from tests.watch.rig import end_watchers


@pytest.fixture
def installation(home):
    yield Installation(home)
    end_watchers(home)


@pytest.fixture
def fleet(home):
    made = Fleet(home)
    made.server.start()
    yield made
    made.close()
