"""The wake monitor, its listener, and the wake budget."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from bus import Draft, assets
from bus.agents import registry
from bus.wake.backoff import BACK_OFF, Backoff
from tests.support import tools
from tests.support.home import wait_until


@pytest.fixture
def bob(home):
    return home.session("bob", armed=True)


def test_a1_the_monitor_announces_mail_and_changes_nothing(home, bob):
    monitor = bob.monitor()
    home.register("other")
    home.send("other", "not for bob")
    assert home.bus("send", "--to", "bob", "--subject", "CI", "red")["message"]["next"] == "wake"
    before = home.sql("SELECT * FROM messages"), home.sql("SELECT * FROM agents")
    assert monitor.next().startswith('[bus] #2 notify from human "CI": red | Mail in your user')
    assert (home.sql("SELECT * FROM messages"), home.sql("SELECT * FROM agents")) == before
    assert home.show(2).status == "new"


def test_b1_send_and_list_say_when_an_agent_will_not_wake(home):
    def outlook():
        listed = home.bus("list", "--json")["agents"][0]
        return listed["will_wake"], home.bus("send", "--to", "bob", "hi")["message"]["detail"]

    bob = home.session("bob")
    assert outlook()[0] is False and "not armed" in outlook()[1]
    bob.prompt("/bus:bus list"), bob.stop()
    assert outlook()[0] is False and "nothing is listening" in outlook()[1]
    monitor = bob.monitor()
    assert outlook() == (True, "stored; bob is being woken")
    monitor.process.kill(), monitor.process.wait()
    assert "no: nothing is listening" in home.run("bus", "list").stdout


def test_an_asker_that_cannot_be_woken_is_told_to_wait(home):
    asked = home.session("bob").bus("send", "--to", "human", "--kind", "request", "which?")
    assert "use `bus wait ID`" in asked["hint"]


def test_an_asker_that_will_be_woken_is_told_to_end_its_turn_unless_it_waits(home, bob):
    bob.monitor()
    ask = "send", "--to", "human", "--kind", "request", "which?"
    assert "end your turn" in bob.bus(*ask)["hint"]
    waited = home.run("bus", *ask, "--wait", "--timeout", "0.1", "--text", env=bob.env)
    assert "stored" in waited.stdout and "end your turn" not in waited.stdout


def test_bus_off_disarms_and_always_wake_arms(home, bob):
    bob.prompt("/bus off")
    assert not bob.info["armed"]
    home.configure("always_wake = true")
    assert home.session().info["armed"]


def test_b2_the_monitor_exits_with_its_host_or_its_reader(home, bob):
    orphan = bob.monitor()
    bob.crash()
    assert orphan.process.wait(60) == 0
    unread = home.spawn("bus", "monitor", stdout=subprocess.PIPE)
    unread.stdout.close()
    assert unread.wait(60) == 0


def test_b3_d3_a_backlog_and_a_burst_make_one_nudge_each(home, bob):
    with home.api() as bus:
        bus.post_many([Draft(to="bob", body="waiting")] * 5)
        began, monitor = time.monotonic(), bob.monitor()
        assert "(+4 more)" in monitor.next()
        for _ in range(50):
            bus.send("bob", "burst")
    # On a slow machine the burst can outlast the pause after which a nudge is repeated.
    nudges = 0
    while not monitor.is_silent():
        nudges += bool(monitor.next())
    assert nudges <= (time.monotonic() - began) * 1000 // BACK_OFF[0]
    assert bob.wake().context.count("\n> ") == 55
    bob.stop()
    home.send("bob", "next")
    assert "#56" in monitor.next()


def test_b4_of_two_monitors_one_speaks_and_the_other_stands_by(home, bob):
    first, second = bob.monitor(), bob.monitor()
    wait_until(lambda: len(list(Path(f"{home.db}-signals").glob("to-claude*/monitor.*"))) == 2)
    home.send("bob", "hi")
    assert "#1" in first.next() and second.is_silent()
    first.process.kill()
    assert "#1" in second.next()


def test_b7_a_sender_that_dies_before_ringing_still_wakes_the_agent(home, bob):
    monitor = bob.monitor()
    dying = """
import os, bus, bus.store.database as database
database.Transaction._announce = lambda _: os.kill(os.getpid(), 9)
bus.Bus().send("bob", "last words")"""
    assert home.run(sys.executable, "-c", dying).returncode == -9
    assert "last words" in monitor.next()


def test_a_busy_agent_is_nudged_only_when_its_host_says_that_it_is_idle(home, bob):
    status = home.home / ".claude" / "sessions" / f"{bob.process.pid}.json"
    status.parent.mkdir(parents=True)
    status.write_text('{"status": "busy"}')
    monitor = bob.monitor()
    bob.prompt()
    home.sql("UPDATE agents SET activity_at = 0")
    home.send("bob", "hi")
    assert monitor.is_silent()
    status.write_text('{"status": "idle"}')
    assert "#1" in monitor.next()


def nudge_times(activity, seconds):
    agent = SimpleNamespace(
        hooked=1, last_seen=0, activity=activity, activity_at=0, host="claude", pid=0
    )
    pacing, times = Backoff(), []
    for tick in range(10_000, 10_000 + seconds * 1000, 500):
        pacing.note(agent, 1, tick)
        if pacing.is_time(agent, tick, tick) and not pacing.is_exhausted(agent, 1):
            pacing.nudged(agent, 1, tick, tick)
            times.append(tick // 1000 - 10)
    return times


def test_b6_busy_delays_a_nudge_but_never_cancels_it_and_three_is_the_most(root):
    assert nudge_times("idle", 600) == [0, 5, 35]
    assert nudge_times("busy", 600) == [15, 20, 50]


def test_d5_a_nudge_for_mail_that_was_read_costs_no_turn(home, bob):
    home.send("bob", "hi")
    bob.prompt(), bob.stop()
    assert bob.wake().is_blocked
    assert bob.info["budget"] == 30


def test_other_notifications_are_never_blocked_whatever_they_quote(bob):
    ours = '<summary>Monitor event: "bus mail"</summary>\n<event>[bus] #1</event>'
    done = f"<task-notification>\n<summary>Agent done</summary>\n<result>{ours}</result>"
    for prompt in (done, f"<task-notification>\n{ours}\n</task-notification>\n{done}", "[bus] hi"):
        assert not bob.prompt(prompt).is_blocked


def test_d1_a_receipt_and_low_urgency_wake_nobody(home, bob):
    monitor = bob.monitor()
    bob.send("human", "done")
    home.bus("inbox")
    home.send("bob", "no hurry", "--urgency", "low")
    assert monitor.is_silent()
    assert bob.wake().is_blocked


def test_an_unconfirmed_delivery_to_an_idle_agent_is_nudged_again(home, bob):
    home.send("bob", "hi")
    bob.wake(), bob.hook("StopFailure", last_assistant_message="Prompt is too long")
    home.sql("UPDATE agents SET resting_until = 0")
    monitor = bob.monitor()
    home.lapse()
    assert "(repeat)" in bob.wake(monitor.next()).context


def test_d2_a_ring_of_requests_is_paused_kept_reported_and_resumed(home):
    home.configure("[budget]\nturns = 2\nrefill = '1h'")
    ring = [home.session(name, armed=True) for name in "abc"]
    monitor = ring[0].monitor()
    home.send("a", "pass it on", "--kind", "request")
    turns = 0
    while not (woken := ring[turns % 3].wake()).is_blocked:
        outlook = ring[turns % 3].bus("send", "--to", "bca"[turns % 3], "--kind", "request", "on")
        ring[turns % 3].stop()
        turns, last = turns + 1, woken
    assert turns == 6
    assert "kept but paused" in last.context
    assert "wake budget is spent; waking resumes in" in outlook["message"]["detail"]
    assert len(home.bus("inbox")["messages"]) == 3
    while not monitor.is_silent(0.1):
        monitor.next()
    home.sql("UPDATE agents SET budget_full_at = budget_full_at - 3600000")
    assert "> on" in ring[0].wake(monitor.next()).context


def test_jobs_spend_only_the_ceiling_which_only_a_typed_prompt_resets(home):
    home.configure("[budget]\nturns = 0\n[budget.agents.BOB]\nceiling = 2")
    bob = home.session("bob", armed=True)
    home.send("bob", "chatter")
    assert bob.wake().is_blocked
    jobs = []
    for _ in range(3):
        jobs.append(home.send("bob", "work", "--kind", "delegate"))
        if not bob.wake().is_blocked:
            bob.bus("reply", jobs[-1], "done"), bob.stop()
    assert [home.show(job).status for job in jobs] == ["done", "done", "new"]
    bob.prompt("<task-notification>a background task ended"), bob.bus("reply", jobs[-1], "ok")
    bob.monitor()
    assert "ceiling" in bob.info["why_not"]
    bob.prompt("typed by the user")
    assert "ceiling" not in bob.info["why_not"]


def test_setting_the_date_back_does_not_lock_the_budget(home, bob):
    home.sql("UPDATE agents SET budget_full_at = 1 << 50")
    assert bob.info["budget"] == 30


def test_the_monitor_follows_its_agent_through_clear_and_takeover(home, bob):
    monitor = bob.monitor()
    home.register("reviewer")
    bob.clear(), bob.bus("register", "--name", "reviewer")
    home.send("reviewer", "still here")
    assert "still here" in monitor.next()


@pytest.mark.parametrize("how", ["file", "folder"])
def test_h5_the_monitor_follows_a_replaced_database(home, bob, how):
    monitor = bob.monitor()
    os.unlink(home.db) if how == "file" else shutil.rmtree(home.db.parent)
    bob.prompt("/bus"), bob.stop()
    home.send("bob", "in the new file")
    assert "#1 notify from human: in the new file" in monitor.next()


def test_h5_the_monitor_parks_in_silence_on_a_format_that_it_cannot_read(home, bob):
    monitor = bob.monitor()
    [(version,)] = home.sql("PRAGMA user_version")
    home.sql("PRAGMA user_version = 99")
    wait_until(lambda: "newer release" in home.errors())
    assert monitor.process.poll() is None and monitor.is_silent(0.1)
    home.sql(f"PRAGMA user_version = {version}")
    home.send("bob", "back again")
    assert "back again" in monitor.next()


def test_no_nudge_is_spent_while_an_upgrade_has_taken_bus_away(home, bob):
    package = shutil.copytree(assets.PACKAGE, home.root / "site/bus")
    monitor = home.lines(
        sys.executable,
        "-c",
        "from bus.wake import monitor; monitor.main('monitor')",
        env=bob.env | {"PYTHONPATH": str(package.parent)},
    )
    home.send("bob", "before")
    bob.wake(monitor.next()), bob.stop()
    package.rename(home.root / "away")
    home.send("bob", "meanwhile")
    assert monitor.is_silent()
    (home.root / "away").rename(package)
    assert "meanwhile" in monitor.next()


def test_a_waiting_worker_outlasts_an_upgrade_that_moves_bus(home):
    package = shutil.copytree(assets.PACKAGE, home.root / "site/bus")
    home.register("builder")
    claim = "claim", "--me", "builder", "--queue", "q", "--wait"
    worker = home.lines(
        sys.executable, "-m", "bus", *claim, env={"PYTHONPATH": str(package.parent)}
    )
    with home.api() as bus:
        wait_until(lambda: bus.store.signals.listeners(registry.queue_id("q")))
    shutil.rmtree(package)
    home.bus("send", "--queue", "q", "build it")
    assert "build it" in worker.next()


def test_a_sender_is_told_of_a_script_that_is_listening(home):
    home.register("ci")
    with home.api("ci") as bus:
        signals = bus.store.signals
        with (
            signals.listen(registry.queue_id("q"), "reader"),
            signals.listen(bus.me.agent_id, "monitor"),
        ):
            assert "a worker is waiting" in bus.outlook(bus.enqueue("q", "work")).detail
            assert bus.outlook(bus.send("ci", "hi")).next == "wake" and bus.whoami().will_wake
        assert bus.outlook(bus.send("ci", "hi")).next == "inbox" and not bus.whoami().will_wake


def test_h4_a_monitor_holds_no_read_open_so_the_log_stays_small(home, bob):
    bob.monitor()
    with home.api() as bus:
        for _ in range(600):
            bus.send("bob", "x" * 50_000)
    assert os.path.getsize(f"{home.db}-wal") < 10_000_000


def test_a_scripts_monitor_announces_each_arrival_once(home):
    home.register("ci")
    home.send("ci", "backlog")
    monitor = home.lines("bus", "monitor", "--me", "ci")
    assert "backlog" in monitor.next() and monitor.is_silent(1.5)
    home.send("ci", "fresh\x1b[2J\nnews")
    assert "fresh\u241b[2J news (+1 more)" in monitor.next()


@pytest.mark.parametrize("sender", ["script", "agent"])
def test_mail_for_the_person_reaches_tmux_and_their_notifier_as_text(home, sender):
    tools.need("tmux")
    told = home.root / "told"
    home.configure(f"""notify = ["sh", "-c", 'printf "%s\\n" "$0" >> {told}']""")
    server = home.tmux("new-session", "-dP", "-F", "#{socket_path},#{pid},0", "cat").strip()
    attach = ["env", "-u", "TMUX", "tmux", "-S", home.root / "tmux.sock", "attach"]
    home.tmux("new-session", "-d", "-x", "150", *attach, server="screen.sock")
    wait_until(lambda: home.tmux("list-clients"))
    bob = home.session("bob", env={"TMUX": server, "TMUX_PANE": "%0"})
    if sender == "agent":
        bob.monitor()
    words = "#(touch ran) #{pid} 100%d $(touch ran);"
    home.send("human", words, env=bob.env if sender == "agent" else {})
    wait_until(lambda: words in home.tmux("capture-pane", "-p", server="screen.sock"))
    assert wait_until(lambda: told.exists() and told.read_text()).count(words) == 1
    assert not (home.project / "ran").exists()


def test_a_sessions_own_timer_does_not_reset_the_ceiling(home, bob):
    home.send("bob", "hi")
    bob.wake(), bob.stop(session_crons=[{"prompt": "check\nthe build"}])
    bob.prompt("check\nthe build")
    assert home.sql("SELECT wakes FROM agents WHERE name = 'bob'") == [(1,)]


def test_the_model_loading_the_skill_with_off_disarms(bob):
    bob.hook("PostToolUse", tool_input={"skill": "bus", "args": "off"})
    assert not bob.info["armed"]


def test_a_background_subagents_dialog_does_not_hold_up_its_idle_parent(home, bob):
    monitor = bob.monitor()
    bob.hook("PermissionRequest", agent_id="sub"), bob.hook("Notification")
    assert home.bus("send", "--to", "bob", "hi")["message"]["next"] == "wake"
    assert "#1" in monitor.next(timeout=14)  # A busy agent would be nudged after 15 s.


def test_after_uninstall_a_running_session_is_not_woken_in_vain(home, bob):
    home.bus("install", "claude")
    monitor = bob.monitor()
    assert "Restart bob" in home.bus("uninstall")["remarks"][0]
    assert home.bus("send", "--to", "bob", "hi")["message"]["next"] == "inbox"
    assert monitor.is_silent()
