"""What 0.1.0 left running goes on after the upgrade, or is named with its remedy."""

import json
import shutil

import psutil
import pytest

from tests.formats.installation import (
    Installation,
    declare_monitor,
    mail,
    start_link,
    until_it_has_a_baseline,
)
from tests.formats.keep import HERE, contents
from tests.support import tools
from tests.support.home import Home, wait_until
from tests.watch.rig import is_running, watchers


@pytest.fixture
def old(installation):
    return installation.put_0_1_0()


def doctor(home):
    return home.run("bus", "doctor", "--json").stdout


def test_a_session_and_a_script_are_still_woken(home, old):
    bob = old.session("bob", armed=True)
    home.bus("register", "--name", "ci")
    by_hand, of_session = home.lines("bus", "monitor", "--me", "ci"), bob.monitor()
    home.send("ci", "before")
    assert "before" in by_hand.next()
    home.bus("inbox", "--me", "ci")
    old.put_current()
    home.send("bob", "after"), home.send("ci", "after")
    assert "after" in by_hand.next()
    assert "> after" in bob.wake(of_session.next()).context
    assert "upgrade bus" in home.errors() and "logged error" not in doctor(home)


def test_install_names_the_sessions_that_still_have_the_old_table_of_hooks(home, old):
    home.bus("install", "claude", "--json")
    old.session("bob")
    old.put_current()
    assert "changes in bob, reload" in str(home.bus("install", "claude")["remarks"])
    assert "bob" not in str(home.bus("install", "claude", "--always-wake")["remarks"])


def test_doctor_names_a_hook_that_still_runs_0_1_0(home, old):
    bob = old.session("bob")
    home.api().close()
    bob.prompt()
    old.put_current()
    assert "1 logged error" in doctor(home)


def test_a_stream_is_ended_and_named_to_its_recipient_its_owner_and_doctor(home, old):
    for name in ("ci", "reader"):
        home.bus("register", "--name", name)
    home.bus("watch", "add", "--name", "w", "--me", "ci", "--to", "reader", "--", "sleep", "600")
    started = [p for watcher in watchers(home) for p in (watcher, *watcher.children())]
    old.put_current()
    assert "for ci: the watch w was started by bus 0.1.0" in doctor(home)
    wait_until(lambda: not any(map(is_running, started)), "the watcher and its command to end")
    [notice], [ending] = mail(home, "bus", "ci"), mail(home, "watch:w", "reader")
    assert "run its `bus watch add`" in notice and "bus was upgraded" in ending
    home.bus("inbox", "--me", "ci")
    assert "the watch w" not in doctor(home)


@pytest.mark.parametrize("migrator", ["person", "agent"])
def test_the_runner_is_replaced_and_misses_no_change(home, old, migrator):
    watched = declare_monitor(home)
    bob = old.session("bob")
    until_it_has_a_baseline(home)
    [runner] = watchers(home)
    runner.suspend()  # Or it might see the change before the migration.
    old.put_current()
    watched.write_text("second")
    if migrator == "agent":
        bob.bus("whoami")
        assert "`bus watch restart`" in mail(home, "bus", "human")[0]
        assert "the runner of watch monitors was started by bus 0.1.0" in doctor(home)
        assert watchers(home) == [runner]
        bob.stop()
    else:
        home.bus("list", "--json")
    runner.resume()
    wait_until(lambda: mail(home, "monitor:m", "bob"), "the change")
    assert not is_running(runner)


def test_a_link_is_named_to_the_person_and_doctor(home, old, fleet):
    link = psutil.Process(start_link(home, fleet.server, "box").process.pid)
    link.suspend()  # It stalls or ends, depending on which queries it has run.
    old.put_current()
    assert "the link was started by bus 0.1.0" in doctor(home)
    [notice] = mail(home, "bus", "human")
    assert "`bus link run`" in notice
    link.kill(), link.wait()
    start_link(home, fleet.server, "box")
    assert "started by bus 0.1.0" not in doctor(home)


@pytest.mark.parametrize("ending", ["reply", "crash", "timeout"])
def test_a_childs_job_gets_its_one_outcome(home, old, ending):
    tools.need("tmux")
    host, started = old.python.with_name("claude"), home.root / "started"
    host.write_text(f'#!/bin/sh\necho "$$ $BUS_CHILD" > {started}\nexec cat\n')
    host.chmod(0o755)
    home.bus("register", "--name", "ci")
    home.bus("delegate", "--name", "kid", "--me", "ci", "--timeout", "1h", "work")
    pid, child_id = wait_until(lambda: started.exists() and started.read_text().split())
    kid = old.session("kid", env={"BUS_CHILD": child_id})
    assert "> work" in kid.prompt("[bus]").context
    old.put_current()
    home.bus("list", "--json")
    wait_until(lambda: "supervisor of #1" in home.errors(), "the supervisor to be refused")
    if ending == "reply":
        kid.bus("reply", "1", "--body", "finished")
    elif ending == "timeout":
        home.sql("UPDATE messages SET lease_from = 0, lease_until = 1, deadline = 1 WHERE id = 1")
    else:
        kid.crash(), psutil.Process(int(pid)).kill()
    home.run("bus", "wait", "1", "--me", "ci", "--timeout", "20s")
    assert home.show(1).status == ("done" if ending == "reply" else "failed")
    assert home.sql("SELECT count(*) FROM messages WHERE outcome NOTNULL") == [(1,)]


def test_a_wake_monitor_migrates_a_database_that_nothing_else_opens(home, old):
    bob = old.session("bob", armed=True)
    home.send("bob", "waiting")
    old.put_current()
    assert "waiting" in bob.start_monitor().next()
    assert home.errors() == ""


def test_a_backup_in_format_1_is_restored_whole_and_left_as_it_is(home):
    backup = shutil.copy(HERE / "format-1.db", home.root / "backup.db")
    home.register("later")
    home.bus("restore", backup)
    expected = json.loads((HERE / "format-1.json").read_text())["messages"]
    assert [m["body"] for m in contents(home.db)["messages"]] == [m["body"] for m in expected]
    assert backup.read_bytes() == (HERE / "format-1.db").read_bytes()


def test_the_link_carries_mail_and_jobs_to_and_from_a_machine_on_0_1_0(home, fleet):
    new, older = fleet.machine("new", "alice"), Home(home.root / "older")
    try:
        Installation(older).put_0_1_0()
        older.bus("register", "--name", "bob")
        start_link(older, fleet.server, "older")
        new.start().until_connected().until_listed("bob@older")

        def next_for_bob():
            [message] = older.bus("inbox", "--me", "bob", "--wait", "--timeout", "30s")["messages"]
            return message

        job = new.send("bob@older", "build", "--kind", "delegate", "--me", "alice")
        older.bus("reply", next_for_bob()["id"], "--me", "bob", "--body", "built")
        assert new.receive("alice").body == "built" and new.show(job).status == "done"

        older.send("alice@new", "test", "--kind", "delegate", "--me", "bob")
        new.bus("reply", new.receive("alice").id, "--me", "alice", "--fail", "--body", "red")
        outcome = next_for_bob()
        assert "red" in outcome["body"] and outcome["outcome"] == "failed"

        later = "--kind", "delegate", "--after", job, "--me", "alice", "--body", "ship"
        refusal = new.refusal("send", "--to", "bob@older", *later, status=2)
        assert "--after does not reach" in refusal
        assert (new.errors(), older.errors()) == ("", "")
        assert older.sql("PRAGMA user_version") == [(1,)]
    finally:
        older.close()
