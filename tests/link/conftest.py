import pytest

from tests.link.rig import Fleet
from tests.link.shuttle import End, meet


@pytest.fixture
def idle_fleet(home):
    """Its server is not yet started."""
    made = Fleet(home)
    yield made
    made.close()


@pytest.fixture
def fleet(idle_fleet):
    idle_fleet.server.start()
    return idle_fleet


@pytest.fixture
def pair(fleet):
    return fleet.link(fleet.machine("laptop", "alice"), fleet.machine("box", "bob"))


@pytest.fixture
def laptop(root):
    made = End(f"{root}/laptop", "laptop", "alice")
    yield made
    made.close()


@pytest.fixture
def box(root, laptop):
    made = End(f"{root}/box", "box", "bob", "carol")
    for _ in range(40):  # So that a message has a different id on each side.
        made["human"].send("human", "history", urgency="quiet")
    meet(laptop, made)
    yield made
    made.close()
