"""The plugin's mod on the real Claude Code, and the unread count in other status lines."""

import json
import re
import shlex
import shutil
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from bus.wake import nudge
from tests.support import tools
from tests.support.home import BIN, wait_until
from tests.support.lab import bash
from tests.support.mock_model import tool

MONITOR_LINE = "<task-notification>"
ROLES = ("mod", "display")

# An organization turns mods off in managed settings, which this option gives to one session.
POLICY = {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}
MODS_OFF = ("--managed-settings", json.dumps({"pluginConfigs": POLICY}))


def on_path(session, path):
    wait_until(lambda: session.info.wake == path, f"the {path} to listen")
    return session


def feeds(session):
    """The mod's own child."""
    return [process for process, role in pythons(session).items() if role in ROLES]


def kill_at_random(session, chance, is_over):
    while not is_over.wait(chance.uniform(0, 3)):
        with suppress(psutil.Error):
            for resident in feeds(session):
                resident.kill()


def pythons(session):
    """bus's own Python processes under the host, each with its last argument."""
    found = {}
    for process in psutil.Process(session.pid).children(recursive=True):
        with suppress(psutil.Error):  # A hook may be ending.
            if (words := process.cmdline())[1:2] == ["-I"]:
                found[process] = words[-1]
    return found


def assert_nothing_follows(session):
    session.wait_until_idle()
    with pytest.raises(TimeoutError):
        session.request("", since=time.time(), timeout=1.5)
    assert "blocked" not in session.screen()


def test_the_mod_passes_its_own_tests_and_validates(lab):
    plugin = lab.config / "skills" / "bus"
    assert not list(plugin.rglob("*.test.*"))
    validated = lab.run("claude", "plugin", "validate", plugin)
    assert validated.returncode == 0 and "modules: hooks/mod.tsx" in validated.stdout

    cases = Path(shutil.copy(Path(__file__).with_name("mod.test.tsx"), plugin))
    done = lab.run("claude", "plugin", "test", plugin)
    report = done.stdout + done.stderr
    assert done.returncode == 0, report
    assert f"{len(re.findall(r'^test', cases.read_text(), re.MULTILINE))} pass" in report


def test_the_mod_alone_wakes_with_one_request_before_and_after_clear(lab):
    bob = on_path(lab.start("bob").arm(), "mod")
    for body in ("before", "after"):
        since, before = time.time(), bob.info.session_id
        lab.send("bob", body, "--subject", "a subject")
        prompt, _, context = bob.request(f"> {body}").new_text.partition("<bus-mail")
        assert f"The bus plugin sent a message:\n{nudge.WORDS}\n" in prompt
        assert "a subject" in context and "a subject" not in prompt
        assert_nothing_follows(bob)
        assert [MONITOR_LINE in request.all_text for request in bob.requests(since)] == [False]
        bob.type("/clear")
        wait_until(lambda before=before: bob.info.session_id != before)
    assert len(feeds(bob)) == 1
    assert lab.errors() == ""


def test_mail_read_mid_turn_leaves_no_stale_nudge(lab):
    # Another Stop hook prolongs the turn, so bus takes the agent for idle and asks for a prompt.
    once = "grep -q '\"stop_hook_active\":true' || { echo go further >&2; exit 2; }"
    stop = [{"hooks": [{"type": "command", "command": once}]}]
    release = threading.Event()
    lab.when("go further", lambda _: release.wait(60) and bash("ls"))
    lab.configure("always_wake = true")
    bob = on_path(lab.start("bob", settings={"hooks": {"Stop": stop}}), "mod")
    since = bob.say("hello").at
    bob.request("go further")
    assert lab.bus("send", "--to", "bob", "mid-turn")["message"]["next"] == "wake"
    with pytest.raises(TimeoutError):
        bob.request("mid-turn", timeout=2.5)
    release.set()
    assert "tool_result" in json.dumps(bob.request("> mid-turn").body["messages"][-2:])
    assert_nothing_follows(bob)
    assert len(bob.requests(since)) == 3
    assert "Prompt from the bus plugin" not in bob.screen()


def test_mail_withdrawn_behind_a_picker_costs_no_request_and_leaves_the_mod_waking(lab):
    bob = on_path(lab.start("bob").arm(), "mod")
    since = time.time()
    bob.type("/model")
    bob.wait_for_screen("Select model")
    lab.send("bob", "withdrawn")
    bob.wait_for_screen(nudge.WORDS)
    lab.bus("cancel", 1)
    bob.press("Escape")
    bob.wait_for_screen(nudge.STALE)

    bob.press("-l", "half typed")
    bob.wait_for_screen("half typed")
    lab.send("bob", "wanted")
    seen = bob.request("> wanted").all_text
    assert MONITOR_LINE not in seen and "withdrawn" not in seen and "half typed" not in seen
    bob.wait_until_idle()
    assert len(bob.requests(since)) == 1 and "half typed" in bob.screen()


def test_the_mod_wakes_an_agent_that_waits_for_its_subagent(lab):
    release = threading.Event()
    task = {"description": "look", "prompt": "SUBTASK", "subagent_type": "general-purpose"}
    lab.when("use a subagent", [tool("Agent", **task, run_in_background=True)])
    lab.when("SUBTASK", lambda request: request.is_subagent and release.wait(60) and None)
    bob = on_path(lab.start("bob").arm(), "mod")
    bob.say("use a subagent")
    bob.wait_for_screen("Waiting for 1 background agent")
    lab.send("bob", "meanwhile")
    assert nudge.WORDS in bob.request("> meanwhile", timeout=20).new_text
    release.set()


def test_after_esc_the_monitor_wakes_until_the_person_types(lab):
    release = threading.Event()
    lab.when("think long", lambda _: release.wait(60) and None)
    bob = on_path(lab.start("bob").arm(), "mod")
    bob.say("think long")
    bob.press("Escape")
    wait_until(lambda: "esc to interrupt" not in bob.screen(), "the turn to stop")
    lab.rules.clear()
    since = time.time()
    on_path(bob, "monitor")  # Before any prompt has been refused.
    for body in ("first", "second"):
        lab.send("bob", body)
        assert MONITOR_LINE in bob.request(f"> {body}").new_text
        bob.wait_until_idle()
        assert bob.info.wake == "monitor"
    bob.say("carry on")
    on_path(bob, "mod").wait_until_idle()
    lab.send("bob", "third")
    assert nudge.WORDS in bob.request("> third").new_text
    assert_nothing_follows(bob)
    assert len(bob.requests(since)) == 4
    assert len(feeds(bob)) == 1
    release.set()


def test_the_person_sees_lists_and_reads_mail_unarmed(lab):
    bob = on_path(lab.start("bob"), "mod")
    lab.send("bob", "first \x1b[31mwords")
    bob.wait_for_screen("✉ #1 notify from human: first")
    lab.send("bob", "second words", "--urgency", "quiet")
    stale = lab.send("bob", "soon stale", "--ttl", "1h")
    bob.wait_for_screen("bus: ✉ 3 unread")
    soon = int(time.time() * 1000) + 3000  # So that it expires with no write to announce it.
    lab.sql("UPDATE messages SET expires_at = ? WHERE id = ?", soon, stale)
    bob.wait_for_screen("bus: ✉ 2 unread")
    bob.wait_for_screen("✉ 2 unread [ Read ] #1 notify from human: first ␛[31mwords")

    bob.type("/mail")
    bob.wait_for_screen("bus: #2 notify from human: second words")
    assert lab.turns() == [] and lab.show(2).status == "new"

    styled = partial(lab.tmux, "capture-pane", "-ep", "-t", bob.pane)
    unfocused = styled()
    bob.press("C-x", "Tab")
    wait_until(lambda: styled() != unfocused, "the focus to move")
    bob.press("r")
    seen = bob.request("Read your mail.").all_text
    assert seen.count("second words") == seen.count("> second words") == 1
    wait_until(lambda: "[ Read ]" not in bob.screen() and "unread\n" not in bob.screen())
    assert not bob.info.armed


def test_with_mods_off_the_monitor_wakes(lab):
    bob = on_path(lab.start("bob", *MODS_OFF).arm(), "monitor")
    lab.send("bob", "by the other path")
    assert MONITOR_LINE in bob.request("> by the other path").new_text
    assert feeds(bob) == []


def test_mail_that_waits_at_start_or_as_the_feed_dies_is_announced_once(lab):
    lab.configure("always_wake = true")
    lab.register("bob")
    lab.send("bob", "waiting at the start")
    bob = lab.start("bob")
    bob.request("> waiting at the start")
    assert_nothing_follows(on_path(bob, "mod"))

    (feed,) = feeds(bob)
    feed.kill()
    lab.send("bob", "sent in the gap")
    bob.request("> sent in the gap")
    wait_until(lambda: feeds(bob) not in ([], [feed]), "a new feed")
    assert_nothing_follows(on_path(bob, "mod"))
    assert len(bob.requests()) == 2


def test_a_status_line_command_shows_the_sessions_own_count_across_clear(lab):
    command = f'echo "mine: $({shlex.quote(str(BIN / "bus"))} unread)"'
    line = {"type": "command", "command": command, "refreshInterval": 1}
    bob = lab.start("bob", *MODS_OFF, settings={"statusLine": line})
    before = wait_until(lambda: bob.info.name == "bob" and bob.info)
    lab.send("human", "not this one", "--from", "bob")
    for count in (1, 2, 3):
        lab.send("bob", "hello")
        bob.wait_for_screen(f"mine: ✉ {count} unread")
        # The status line may run under the new session id before any hook has.
        session_id = bob.info.session_id
        bob.type("/clear")
        wait_until(lambda old=session_id: bob.info.session_id != old)
        assert bob.info.agent_id == before.agent_id


def test_the_tmux_status_bar_shows_the_persons_count(home):
    tools.need("tmux")
    home.register("ci")
    home.send("human", "hello", "--from", "ci")
    home.tmux("new-session", "-d", "cat")
    home.tmux("set", "-g", "status-right", "#(bus unread --me human)")
    # A status bar is drawn only for a client, so a second server holds one.
    attach = f"env -u TMUX tmux -u -S {home.root / 'tmux.sock'} attach"
    home.tmux("new-session", "-d", attach, server="outer.sock")
    wait_until(lambda: "✉ 1 unread" in home.tmux("capture-pane", "-p", server="outer.sock"))
