"""A watch on the real Claude Code."""

import time

import pytest

from tests.support import tools
from tests.support.home import wait_until
from tests.support.lab import bash
from tests.watch.rig import end_watchers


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
    finally:
        end_watchers(lab)


@pytest.mark.linux_only("pid namespaces")
def test_in_the_hosts_sandbox_add_is_refused_and_what_it_advises_works(lab):
    tools.need("bwrap"), tools.need("socat")
    sandbox = {"enabled": True, "allowUnsandboxedCommands": False, "failIfUnavailable": True}
    log = lab.project / "app.log"
    log.touch()
    advised = bash(
        "bus watch add --foreground --name log -- tail -F app.log", run_in_background=True
    )
    lab.when("follow the log", bash("bus watch add --name log -- tail -F app.log"))
    lab.when("with --foreground, as a background task", advised)
    bob = lab.start("bob", settings={"sandbox": sandbox, "permissions": {"allow": ["Bash"]}}).arm()
    bob.type("follow the log")
    wait_until(lambda: lab.sql("SELECT 1 FROM streams"), "the stream")
    bob.wait_until_idle()
    log.write_text("ERROR the disk is full\n")
    bob.request("> | ERROR the disk is full")
    assert len(lab.log()) == 1
