"""A child on any host gives exactly one outcome, and its parent stays in charge of it."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pytest

from tests.real_hosts.conformance.steps import fresh, in_turn, replying
from tests.real_hosts.conformance.table import promise
from tests.support.home import wait_until
from tests.support.hosts.model import Shell

pytestmark = pytest.mark.long

EVERYWHERE = pytest.mark.parametrize("where", ["--headless", "--close"], ids=["headless", "tmux"])


@dataclass
class Child:
    """The person delegates to it from a pane of the lab's tmux."""

    lab: object
    host: str
    name: str

    @property
    def model(self):
        return self.lab.models[self.host]

    def order(self, brief, *options):
        return ["delegate", "--host", self.host, "--name", self.name, brief, *options]

    def start(self, steps, *options, resume=False):
        """Gives it a job, in which the model takes these steps. Returns the job's id."""
        in_turn(self.model, brief := fresh("brief"), *steps)
        order = ["resume", self.name, brief, *options] if resume else self.order(brief, *options)
        return self.lab.bus(*order, env=self.lab.in_a_pane())["message"]["id"]

    def outcome(self, job):
        """Returns the job's only outcome, once the child has gone."""

        def outcomes():
            return [message for message in self.lab.log(thread=job) if message.outcome]

        wait_until(outcomes, f"the outcome of {self.name}'s job", 150)
        wait_until(lambda: self.lab.agent(self.name).status == "dead", "the child to exit", 60)
        wait_until(lambda: self.name not in self.lab.tmux("list-windows", "-F", "#W"), "its window")
        [only] = outcomes()
        return only

    def requests(self, since):
        return [r for r in self.model.requests if r.is_turn and r.at >= since]


@pytest.fixture
def child(mixed, host, driver):
    return Child(mixed, host, fresh("kid"))


@promise("It does its job, headless or in tmux, and can be resumed for another")
@EVERYWHERE
def test_a_child_reports_with_its_tokens_and_keeps_its_conversation(mixed, child, where):
    child.model.tokens = 1000
    job = child.start([replying(first := fresh("first"))], where)
    assert child.outcome(job).body.startswith(first)
    assert mixed.show(job).report["tokens"] >= 1000
    since = time.time()
    job = child.start([replying("second")], where, resume=True)
    assert child.outcome(job).body.startswith("second")
    assert first in str(child.requests(since)[0].body)
    if where == "--headless":  # In tmux, test_sessions.py resumes one for its mail.
        in_turn(child.model, question := fresh("question"), replying("third"))
        asked = mixed.send(child.name, question, "--kind", "request")
        mixed.bus("resume", child.name, where)
        assert mixed.bus("wait", asked, "--timeout", "80")["messages"][0]["body"] == "third"
        wait_until(lambda: mixed.agent(child.name).status == "dead", "the child to exit", 60)


@promise("If it stops without reporting, its job fails with its last words")
@EVERYWHERE
def test_f2_a_silent_child_is_reminded_once_and_then_reported(child, where):
    since = time.time()
    ended = child.outcome(child.start(["Hm.", words := fresh("Nothing to say")], where))
    assert ended.outcome == "failed" and "stopped without reporting" in ended.body
    assert words in ended.body
    reminded = ["Your turn ended with job" in r.new_text for r in child.requests(since)]
    assert reminded == [False, True]


@promise("If it is killed, its job fails")
def test_f2_a_child_that_is_killed_fails_its_job(mixed, child):
    def kill(_):
        pane = mixed.tmux("display", "-p", "-t", f"lab:{child.name}", "#{pane_pid}")
        for process in psutil.Process(int(pane)).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    ended = child.outcome(child.start([kill], "--close"))
    assert ended.outcome == "failed" and "crashed" in ended.body


@promise("An outage shows as `limited`, and spends no try")
@EVERYWHERE
def test_after_an_outage_the_same_conversation_goes_on(mixed, child, driver, where):
    since = time.time()
    job = child.start([Shell("bus whoami"), *(driver.outage() for _ in range(50))], where)
    wait_until(lambda: mixed.agent(child.name).activity == "limited", "the outage to show", 90)
    in_turn(child.model, "", replying("finished"))
    assert child.outcome(job).outcome == "done" and mixed.show(job).deliveries == 1
    seen = child.requests(since)[-1].all_text
    assert seen.count(f"#{job} job from") == 1 and "Your turn ended with job" not in seen


def looping():
    return [Shell(f"bus log --search {fresh('nothing')}") for _ in range(20)]


@promise("`--max-tokens` stops it within one request")
@EVERYWHERE
def test_a_token_cap_stops_a_child(mixed, child, where):
    child.model.tokens, since = 1000, time.time()
    job = child.start(looping(), where, "--max-tokens", "2500")
    assert "cap" in child.outcome(job).body
    assert len(child.requests(since)) == 3


@promise("`--max-cost` stops it, and its report has dollars")
def test_a_cost_cap_stops_a_child_or_is_refused(mixed, child, promised):
    if not promised:
        assert "--max-tokens" in mixed.refusal(*child.order("job", "--headless", "--max-cost", "1"))
        return
    child.model.tokens, since = 10_000, time.time()
    job = child.start(looping(), "--headless", "--max-cost", "0.05")
    assert "cap" in child.outcome(job).body and len(child.requests(since)) < 10
    assert mixed.show(job).report["cost_usd"] >= 0.05


def at_a_dialog(child, driver, where):
    """Starts a child whose model asks to make a file. Returns the job and that file."""
    file = child.lab.project / fresh("risky")
    steps = [driver.risky(f"touch {file.name}"), replying("finished")]
    return child.start(steps, where, *(["--", *driver.asking] if driver.asking else [])), file


def approve(lab, child, job, file):
    [waiting] = wait_until(lambda: lab.bus("approve")["waiting"], "a dialog", 90)
    assert file.name in waiting["words"] and not file.exists()
    assert lab.bus("peek", child.name)["state"] == "blocked"
    lab.bus("approve", waiting["id"])
    assert child.outcome(job).outcome == "done" and file.exists()
    assert "waits for no answer" in lab.refusal("approve", waiting["id"])


@promise("`bus approve` answers its dialog in tmux")
def test_a_dialog_in_a_terminal_is_answered_or_else_reported(mixed, child, driver, promised):
    job, file = at_a_dialog(child, driver, "--close")
    if promised:
        approve(mixed, child, job, file)
    elif driver.never_asks:
        assert child.outcome(job).outcome == "done" and file.exists()
    else:
        [notice] = wait_until(
            lambda: [m for m in mixed.log(thread=job) if "dialog" in m.body], "the notice", 90
        )
        assert "only in tmux window lab:" in notice.body and file.name in notice.body
        assert "waits for no" in mixed.refusal("approve", notice.id) and not file.exists()
        assert mixed.bus("peek", child.name)["state"] == "blocked"
        wait_until(lambda: file.name in mixed.bus("peek", child.name, "--screen")["screen"])
        mixed.bus("cancel", job)


@promise("`bus approve` answers for it when headless")
def test_a_headless_call_waits_for_approval_or_else_is_refused(mixed, child, driver, promised):
    job, file = at_a_dialog(child, driver, "--headless")
    if promised:
        approve(mixed, child, job, file)
    else:
        child.outcome(job)
        is_denied = file.name in str(mixed.show(job).report.get("denied"))
        assert (file.exists(), is_denied) == (driver.never_asks, not driver.never_asks)
