"""A watch on the real Claude Code."""

import time

from tests.rig.home import wait_until
from tests.rig.lab import bash
from tests.watch.rig import end_watchers, watchers


def test_an_error_appended_to_a_followed_log_wakes_an_idle_agent(lab):
    log = lab.project / "app.log"
    log.write_text("starting\n")
    lab.when("follow the log", bash("bus watch add --name log --match ERROR -- tail -F app.log"))
    try:
        bob = lab.start("bob").arm()
        bob.type("follow the log")
        bob.wait_for_screen("Do you want to proceed")  # `bus watch` is not approved in advance.
        # The dialog ignores keys for a moment after it opens.
        wait_until(lambda: bob.press("Enter") or "Do you want" not in bob.screen(), "the approval")
        bob.request('"watch":{')
        bob.wait_until_idle()
        since = time.time()
        with log.open("a") as file:
            file.write("all is well\nERROR the disk is full\n")
        woken = bob.request("", since=since)
        assert "notify from watch:log" in woken.new_text
        assert "\n> | ERROR the disk is full\n</bus-mail" in woken.new_text
        assert "all is well" not in woken.new_text
        bob.wait_until_idle()
        assert len(bob.requests(since)) == 1
        bob.type("/exit")
        wait_until(lambda: not watchers(lab), "the watch to end with its recipient")
    finally:
        end_watchers(lab)
