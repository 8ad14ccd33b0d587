"""What bus says will happen rests on something seen, and is taken back when it proves false."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from bus.wake.forecast import of as forecast_of
from tests.support.home import wait_until
from tests.support.played_session import PlayedSession


def forecast(home, to, *flags):
    return home.bus("send", "--to", to, "hi", *flags)["message"]["detail"]


def test_an_agent_that_does_not_answer_its_nudge_is_not_said_to_be_woken(home):
    bob = home.session("bob", armed=True)
    monitor = bob.monitor()
    assert "is being woken" in forecast(home, "bob")
    wait_until(lambda: not home.agent("bob").will_wake, "the assurance to be taken back")
    assert "has not answered the last nudge" in forecast(home, "bob")
    assert "has not answered" in home.run("bus", "doctor").stdout
    bob.wake(monitor.next()), bob.stop()
    wait_until(lambda: home.agent("bob").will_wake, "the assurance to return")


def test_a_wake_that_outruns_the_receipt_is_still_reported_as_a_wake(home):
    bob = home.session("bob", armed=True)
    monitor = bob.monitor()
    with home.api() as bus:
        first = bus.send("bob", "wake up")
        assert "> wake up" in bob.wake(monitor.next()).context
        second = bus.send("bob", "and this")
        assert [bus.outlook(sent).next for sent in (first, second)] == ["wake", "tool_call"]


def test_a_suspended_agent_is_not_said_to_be_woken(home):
    bob = home.session("bob", armed=True)
    bob.monitor()
    bob.process.send_signal(signal.SIGSTOP)
    os.waitpid(bob.process.pid, os.WUNTRACED)
    assert "bob is suspended" in forecast(home, "bob")
    assert "suspended" in home.agent("bob").why_not
    bob.process.send_signal(signal.SIGCONT)
    wait_until(lambda: home.agent("bob").will_wake, "it to run again")


def test_a_wake_command_that_fails_is_logged_and_believed(home):
    home.bus("install", "codex")
    (programs := home.root / "programs").mkdir()
    (programs / "codex").write_text("#!/bin/sh\necho unknown subcommand >&2; exit 2\n")
    (programs / "codex").chmod(0o700)
    home.env["PATH"] = f"{programs}:{home.env['PATH']}"
    codex = PlayedSession(home, "codex")
    try:
        codex.hook("prompt", prompt="$bus"), codex.hook("stop")
        wait_until(lambda: home.agent(codex.id).will_wake, "its monitor")
        home.send(codex.id, "hi")
        wait_until(lambda: "exited with 2: unknown subcommand" in home.errors(), "the failure")
        # Sooner than the 10 s after which any unanswered nudge counts.
        wait_until(lambda: not home.agent(codex.id).will_wake, "the failure to count", timeout=8)
    finally:
        codex.hook("SessionEnd")


def test_arming_says_that_mail_wakes_only_if_something_listens(home):
    bob = home.session("bob")
    said = bob.prompt("/bus")
    assert "will not wake it: nothing is listening" in said["systemMessage"]
    assert "will not wake it" in said.context
    bob.stop(), bob.monitor()
    assert bob.prompt("/bus") == {"systemMessage": "bus: mail now wakes bob"}


@pytest.mark.parametrize("command", ["send --to bob --wait ready?", "inbox --wait"])
def test_a_script_that_waits_is_said_to_be_waiting_unless_it_is_suspended(home, command):
    home.register("ci", "bob")
    if command.startswith("inbox"):
        home.send("bob", "ready?", "--kind", "request", "--me", "ci")
    waiter = home.spawn("bus", *command.split(), "--me", "ci", stdout=subprocess.DEVNULL)
    topic = f"*-signals/to-{home.agent('ci').agent_id}/*"
    wait_until(lambda: any(home.db.parent.glob(topic)), "the wait to begin")
    with home.api() as bus, bus.store.write():  # So that it is not stopped while it holds the lock.
        waiter.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(waiter.pid).status() == "stopped", "it to stop")
    reply = home.bus("reply", 1, "yes", "--me", "bob")["message"]
    assert "will not be woken" in reply["detail"]
    with home.api() as bus:
        message = bus.show(reply["id"])
        with bus.store.write() as store:  # So that it cannot take the reply yet.
            waiter.send_signal(signal.SIGCONT)
            wait_until(lambda: forecast_of(store, message).detail.endswith("waiting for it"))
    assert waiter.wait() == 0
    assert "will not be woken" in forecast(home, "ci")


@pytest.mark.linux_only("a limit on address space")
def test_a_large_body_for_many_takes_little_memory_and_prints_little(home):
    home.register(*(f"agent{number}" for number in range(200)))
    done = home.run("sh", "-c", "ulimit -v 200000; exec bus send --to @all -", input="x" * 10**6)
    assert (done.returncode, done.stderr) == (0, "") and len(done.stdout) < 200_000
    report = json.loads(done.stdout)
    assert len(report["ids"]) == len(report["messages"]) == 200
    assert len(home.show(report["ids"][-1]).body) == 10**6


@pytest.mark.linux_only("/dev/full")
def test_a_send_that_is_stored_succeeds_though_its_report_cannot_be_printed(home):
    done = home.run("sh", "-c", "bus send --to human hi >/dev/full")
    assert done.returncode == 0 and "stored #1" in done.stderr
