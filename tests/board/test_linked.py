"""Cards of jobs that go to, or come from, another machine."""

import pytest

from bus.errors import RefusedError
from tests.link.shuttle import End, meet, sync


@pytest.fixture
def ends(root):
    laptop, box = End(f"{root}/laptop", "laptop", "alice"), End(f"{root}/box", "box", "bob")
    meet(laptop, box)
    yield laptop, box
    laptop.close(), box.close()


def test_a_job_for_another_machine_can_only_be_cancelled(ends):
    laptop, box = ends
    job = laptop["alice"].send("bob@box", "Build it.", kind="delegate")
    sync(laptop, box)
    for column in ("in_progress", "completed"):
        with pytest.raises(RefusedError, match="only be cancelled"):
            laptop["human"].move_card(job.id, column)
    laptop["human"].move_card(job.id, "cancelled")
    sync(laptop, box)
    assert [card.subject for card in box["human"].cards()["cancelled"]] == ["Build it."]


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize(("column", "status"), [("completed", "done"), ("cancelled", "cancelled")])
def test_a_job_from_another_machine_that_a_move_ends_has_ended_there(ends, queued, column, status):
    laptop, box = ends
    alice = laptop["alice"]
    job = (
        alice.enqueue("ci@box", "Go.") if queued else alice.send("bob@box", "Go.", kind="delegate")
    )
    sync(laptop, box)
    [card] = box["human"].cards()["pending"]
    box["human"].move_card(card.key, column)
    sync(laptop, box)
    assert laptop.show(job).status == status
