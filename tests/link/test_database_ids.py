"""A database that has gone back in time finds that out, even if the server has forgotten too."""

import apsw
import pytest

from bus.errors import RefusedError
from bus.link import identity, incoming, peers
from bus.system import clock
from tests.link.shuttle import sync


def copy(source, target):
    with target.backup("main", source, "main") as backup:
        backup.step()
    return target


def back_up(end):
    saved = copy(end.store.connection, apsw.Connection(":memory:"))
    return lambda: copy(saved, end.store.connection)


def is_in_step(end, other):
    said = peers.presence(other.store)
    return peers.Peers(end.store).hear(other.name, said, clock.now())


def test_a_receiver_that_has_lost_packets_which_it_confirmed_notices(laptop, box):
    restore = back_up(box)
    laptop["alice"].send("bob@box", "one")
    sync(laptop, box)
    assert is_in_step(box, laptop)
    restore()
    assert not is_in_step(box, laptop)


@pytest.mark.parametrize("packets", [0, 1, 2])
def test_a_sender_does_not_take_an_old_confirmation_for_its_new_packets(laptop, box, packets):
    restore = back_up(laptop)
    laptop["alice"].send("bob@box", "before")
    sync(laptop, box)
    restore()
    for _ in range(packets):
        laptop["alice"].send("bob@box", "after")
        incoming.receive(box.store, laptop.payloads(box))
    assert not is_in_step(laptop, box)


def test_what_a_machine_said_long_ago_changes_nothing(laptop, box):
    laptop["alice"].send("bob@box", "one")
    sync(laptop, box)
    stale = peers.presence(box.store)
    laptop["alice"].send("bob@box", "two")
    sync(laptop, box)
    assert peers.Peers(laptop.store).hear("box", stale, clock.now())
    laptop["alice"].send("bob@box", "three")
    sync(laptop, box)
    assert [m.body for m in box["bob"].inbox()] == ["one", "two", "three"]


def test_a_link_killed_before_it_announced_its_new_life_keeps_its_name(laptop, box):
    on_the_server = peers.presence(laptop.store)
    with laptop.store.write() as store:
        identity.renew_database_id(store, "laptop", identity.RESTORED)
    assert identity.claim(store, "laptop", on_the_server, afresh=False) is None
    with pytest.raises(RefusedError, match="belongs to another"):
        identity.claim(store, "laptop", peers.presence(box.store), afresh=False)
