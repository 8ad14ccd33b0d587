import pytest

from bus import Draft
from tests.link.rig import Fleet
from tests.link.shuttle import End, meet

BRISK = """
from bus.link import service
for gap in ("_REVIEW_GAP", "_ANNOUNCE_GAP", "_POLL_INTERVAL"):
    setattr(service, gap, getattr(service, gap) / 10)
"""


@pytest.fixture
def idle_fleet(home):
    """Its server is not yet started."""
    made = Fleet(home, BRISK)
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
    # So that a message has a different id on each side.
    made["human"].post_many([Draft(to="human", body="history", urgency="quiet")] * 40)
    meet(laptop, made)
    yield made
    made.close()
