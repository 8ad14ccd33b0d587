"""The real Claude Code, woken from another machine."""

import time

from tests.link.rig import Fleet, Machine
from tests.support.lab import bash


def test_a_send_on_one_bus_wakes_an_idle_agent_on_another_whose_answer_returns(lab):
    fleet = Fleet(lab)
    try:
        fleet.server.start()
        laptop, _ = fleet.link(fleet.machine("laptop"), Machine(lab, "box", fleet.server))
        lab.when("is it green?", bash("bus reply 1 'it is green'"))
        bob = lab.start("bob").arm()
        laptop.until_listed("bob@box")
        since = time.time()
        waited = laptop.bus("send", "--to", "bob@box", "--wait", "--timeout", "60", "is it green?")
        assert "request from human@laptop" in bob.request("", since=since).new_text
        assert [m["body"] for m in waited["messages"]] == ["it is green"]
        assert lab.errors() == ""
    finally:
        fleet.close()
