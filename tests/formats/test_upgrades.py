"""After an upgrade, a long-running process takes up the new code, or says once that it has not."""

import json
import os
import shutil
import subprocess

import httpx
import pytest

from bus.system import upgrades
from tests.formats.installation import declare_monitor, mail, start_link, until_it_has_a_baseline
from tests.mcp.test_server import RawClient
from tests.support.home import Lines, wait_until
from tests.watch.rig import is_running, watchers

pytestmark = pytest.mark.long


@pytest.fixture
def current(installation):
    return installation.put_current()


def until_restarted(installation, *pids):
    wait_until(lambda: all(map(installation.has_loaded, pids)), "the new code to be loaded", 60)


@pytest.mark.parametrize("is_next_format", [False, True])
def test_the_wake_monitor_runner_link_and_board_take_up_new_code(
    home, current, fleet, is_next_format
):
    watched = declare_monitor(home)
    bob = current.session("bob", armed=True)
    monitor, board = bob.monitor(), home.lines("bus", "board", "--no-open")
    link, url = start_link(home, fleet.server, "box"), json.loads(board.next())["url"]
    far = fleet.machine("far", "alice").start()
    far.until_connected().until_listed("bob@box")
    until_it_has_a_baseline(home)
    [runner] = watchers(home)

    current.put_current(without="drain/frame.py")
    home.send("human", "any commit wakes the runner")
    wait_until(lambda: len(current.loaders()) >= 5, "that command, and trials of the new code")
    current.put_current(is_next_format=is_next_format)
    home.send("human", "and again")
    until_restarted(current, runner.pid, *(each.process.pid for each in (monitor, link, board)))

    far.send("bob@box", "from afar", "--me", "alice")
    assert "from afar" in monitor.next()
    watched.write_text("second")
    wait_until(lambda: mail(home, "monitor:m", "bob"), "the change")
    with httpx.stream("GET", f"{url}events", trust_env=False, timeout=30) as events:
        assert '"bob"' in next(events.iter_lines())
    assert board.is_silent(0)


def test_a_wake_monitor_migrates_a_database_that_nothing_else_opens(home, current):
    bob = current.session("bob", armed=True)
    home.send("bob", "waiting")
    current.put_current(is_next_format=True)
    assert "waiting" in bob.start_monitor().next()
    assert home.errors() == ""


def test_install_names_the_sessions_that_still_have_the_old_table_of_hooks(home, current):
    home.bus("install", "claude", "--json")
    current.session("bob")
    table = current.package / "shipped/hooks/claude.json"
    changed = json.loads(table.read_text())
    del changed["hooks"]["SessionEnd"]
    table.write_text(json.dumps(changed))
    assert "changes in bob, reload" in str(home.bus("install", "claude")["remarks"])
    assert "bob" not in str(home.bus("install", "claude", "--always-wake")["remarks"])


def test_doctor_names_a_hook_that_is_too_old_for_the_database(home, current):
    bob = home.session("bob")
    current.put_current(is_next_format=True)
    home.bus("list", "--json")
    bob.prompt()
    assert "from a newer release" in home.run("bus", "doctor", "--json").stdout


@pytest.mark.parametrize("missing", ["wake/policy.py", "drain/frame.py"])
def test_a_half_finished_install_is_waited_out(home, current, missing):
    """The monitor loads the first file. Only hooks load the second."""
    bob = current.session("bob", armed=True)
    monitor = bob.monitor()
    current.put_current(without=missing)
    wait_until(lambda: len(current.loaders()) >= 2, "a second trial of the new code")
    assert not current.has_loaded(monitor.process.pid)
    current.put_current()
    until_restarted(current, monitor.process.pid)
    home.send("bob", "at last")
    assert "at last" in monitor.next()


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_file_rewritten_with_its_old_time_is_an_upgrade_but_a_new_link_is_none(
    home, current, is_linked
):
    file = current.package / "system/upgrades.py"
    if is_linked:
        os.link(file, home.root / "cached")
    code = "import bus.system.upgrades as u; print(flush=True); input(); print(u.has_begun())"
    process = home.lines(current.python, "-c", code, stdin=subprocess.PIPE)
    process.next()
    if is_linked:
        os.link(file, home.root / "in another environment")
    else:
        shutil.copy2(upgrades.__file__, file)
    print(file=process.process.stdin, flush=True)
    assert process.next() == f"{not is_linked}\n"


def test_new_code_that_never_loads_is_complained_of(monkeypatch):
    for name, value in {"_LOADED": (0, 0), "_QUIET": 0.01, "_LONGEST_PAUSE": 0.04}.items():
        monkeypatch.setattr(upgrades, name, value)
    complaints = []
    upgrade = upgrades.Upgrade("an_extra_that_has_gone", complaints.append)
    wait_until(lambda: upgrade.is_complete() or complaints, "a complaint")
    assert upgrade.is_under_way() and "does not load" in complaints[0]


def test_a_link_that_could_not_read_its_token_again_says_so_and_goes_on(home, current, fleet):
    (token := home.root / "token").write_text("made-up")
    token.chmod(0o600)
    fleet.server.kill()
    fleet.server.config.write_text('authorization { token: "made-up" }')
    link = start_link(home, fleet.server.start(), "box", "--token-file", token)
    os.unlink(token)
    current.put_current()
    assert "runs the old code until you start it again" in link.next()
    assert home.bus("link", "status", "--json")["state"] == "connected"


def test_a_stream_and_an_mcp_server_say_so_once_and_go_on(home, current):
    home.bus("register", "--name", "ci")
    (log := home.root / "log").touch()
    home.bus("watch", "add", "--name", "w", "--me", "ci", "--", "tail", "-F", log)
    client = RawClient(home)
    current.put_current()
    wait_until(lambda: mail(home, "bus", "ci") and mail(home, "bus", "desk"), "their notices")
    log.write_text("an event\n")
    wait_until(lambda: mail(home, "watch:w"), "the event")
    client.say("tools/call", 1, name="inbox", arguments={})
    assert "`bus mcp` runs the old code" in Lines(client.process).next()
    [notice] = mail(home, "bus", "ci")
    assert "`bus watch stop w`" in notice


def test_a_stream_that_cannot_write_the_new_format_ends_and_says_why(home, current):
    home.bus("register", "--name", "ci")
    home.bus("watch", "add", "--name", "w", "--me", "ci", "--", "sleep", "600")
    started = watchers(home)
    current.put_current(is_next_format=True)
    home.bus("list", "--json")
    wait_until(lambda: not any(map(is_running, started)), "the watcher to end")
    [ending] = mail(home, "watch:w")
    assert "bus was upgraded" in ending


def test_a_pool_says_so_and_goes_on(home, current):
    host = current.python.with_name("claude")
    host.write_text("#!/bin/sh\necho 9.0.0\n")
    host.chmod(0o755)
    home.bus("install", "claude", "--json")
    pool = home.lines("bus", "work", "--queue", "q", "--headless")
    assert json.loads(pool.next())["event"] == "serving"
    current.put_current()
    assert json.loads(pool.next())["event"] == "outdated"
    home.bus("send", "--queue", "q", "work")
    assert json.loads(pool.next())["event"] == "started"
    pool.process.terminate()
    pool.process.wait(60)
