"""The scripts that an earlier release installed work with this one, with no new `bus install`."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.support.home import HookedSession, wait_until
from tests.support.played_session import PlayedSession

RELEASED = Path(__file__).parent / "plugin-0.1.0"


class OldSession(HookedSession):
    plugin = RELEASED


def test_the_hooks_of_0_1_0_deliver_at_a_prompt_and_after_a_tool(home):
    bob = OldSession(home, "bob")
    first = home.send("bob", "at the prompt")
    assert "> at the prompt" in bob.prompt().context
    second = home.send("bob", "mid-turn")
    assert "> mid-turn" in bob.tools().context
    bob.stop()
    assert [home.show(n).status for n in (first, second)] == ["done", "done"]
    assert home.errors() == ""


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_the_gate_of_0_1_0_finds_the_flag_of_another_hosts_session(home, host):
    home.bus("install", host)
    [gate] = home.home.rglob("gate.sh")
    gate.write_text((RELEASED / "hooks/gate.sh").read_text())
    session = PlayedSession(home, host)
    try:
        session.hook("prompt", prompt="hello")
        home.send(session.id, "mid-turn")
        assert "> mid-turn" in session.hook("tools").context
    finally:
        session.hook("SessionEnd")


def test_the_wake_monitor_of_0_1_0_wakes_its_session(home):
    bob = OldSession(home, "bob", armed=True)
    script = (RELEASED / "monitor.sh").read_text()
    script = script.replace("@PYTHON_FOR_SH@", shlex.quote(sys.executable))
    monitor = home.lines("sh", "-c", script, "monitor.sh", "monitor", env=bob.env)
    wait_until(lambda: bob.info["will_wake"], "the wake monitor to listen")
    home.send("bob", "wake up")
    assert "> wake up" in bob.wake(monitor.next()).context
    assert home.errors() == ""
