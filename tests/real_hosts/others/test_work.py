"""Unattended work on the real Codex and Gemini: pools, checks, landing, outages and caps."""

import json
import re
import threading
import time
from dataclasses import dataclass

import pytest

from bus import hosts
from bus.hosts.events import Launch
from tests.support.home import wait_until
from tests.support.hosts.gemini import Gemini
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import Call, Shell
from tests.support.lab import Session
from tests.support.mock_model import ApiError

MAY_RUN_ANYTHING = {"codex": (), "gemini": ("--", "--approval-mode", "yolo")}
EVERYWHERE = pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])


def doing(command):
    def reply(request):
        job = re.findall(r"#(\d+) job", request.all_text)[0]
        return Shell(f"{command} && bus reply {job} finished")

    return reply


@dataclass
class Night:
    lab: MixedLab
    host: str

    @property
    def model(self):
        return self.lab.models[self.host]

    def turns(self):
        return [request for request in self.model.requests if request.is_turn]

    def send(self, body):
        return self.lab.bus("send", "--queue", "night", "--tries", "1", body)["message"]["id"]

    def delegate(self, *argv):
        order = ["delegate", "--host", self.host, "--name", "kid", *argv, "a job"]
        return self.lab.bus(*order, env=self.lab.in_a_pane())["message"]["id"]

    def run(self, *argv):
        order = ["work", "--queue", "night", "--until-empty", "--host", self.host, *argv]
        return self.lab.run("bus", *order, env=self.lab.in_a_pane(), timeout=100)

    def work(self, *argv, status=0):
        done = self.run(*argv)
        said = [done.stdout, done.stderr, *(message.body for message in self.lab.log())]
        assert done.returncode == status, "\n".join(said)
        assert self.lab.errors() == ""
        return [json.loads(line) for line in done.stdout.splitlines()]

    def edit(self, old, new):
        """Changes the host's settings."""
        name = {"codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}[self.host]
        file = self.lab.home / name
        file.write_text(file.read_text().replace(old, new))


@pytest.fixture(params=["codex", "gemini"])
def host(request):
    return request.param


@pytest.fixture
def installed(root, host):
    """A project whose check fails while any file says BROKEN."""
    lab = MixedLab(root)
    try:
        lab.bus("install", host, "--tmux-wake")
        (lab.project / "bus.toml").write_text('[checks]\ntest = "! grep -l BROKEN *.txt"\n')
        (lab.project / "first.txt").write_text("fine\n")
        identity = "git config user.name T && git config user.email t@example.org"
        script = f"git init -q -b main && {identity} && git add . && git commit -qm start"
        assert lab.run("sh", "-c", script).returncode == 0
        lab.bus("trust", "--yes")
        yield Night(lab, host)
    finally:
        lab.close()


@pytest.fixture
def night(installed):
    if installed.host == "codex":
        installed.lab.open("codex", "first", "--no-daemon")  # Its user trusts the hooks.
    installed.model.requests.clear()
    installed.model.tokens = 1000
    return installed


@EVERYWHERE
def test_work_whose_check_fails_once_is_mended_and_lands(night, host, where):
    lab = night.lab
    trusted = (lab.home / ".gemini/trustedFolders.json").read_text()
    night.model.when("its check failed", doing("echo mended > lie.txt"))
    night.model.when(" LIE", doing("echo BROKEN > lie.txt"))
    job = night.send("LIE")
    events = night.work("--check", "test", "--into", "night", *where, *MAY_RUN_ANYTHING[host])
    report = lab.show(job).report
    assert events[0]["mode"] == {"codex": "workspace-write", "gemini": "yolo"}[host]
    assert lab.run("git", "show", "night:lie.txt").stdout == "mended\n"
    assert (report["check"]["rounds"], report["tokens"], len(night.turns())) == (2, 4000, 4)
    assert "echo BROKEN" in night.turns()[-1].all_text
    assert "[bus/" not in lab.run("git", "worktree", "list").stdout
    assert (lab.home / ".gemini/trustedFolders.json").read_text() == trusted
    assert (lab.home / ".codex/config.toml").read_text().count("[projects") == 1


def script(night, *steps):
    """Answers each request with the next step, and raises one that is an error."""
    remaining = list(steps)

    def reply(request):
        step = remaining.pop(0) if remaining and request.is_turn else None
        if isinstance(step, ApiError):
            raise step
        return step(request) if callable(step) else step

    night.model.when("", reply)


def outage(night):
    """One that ends the turn: in a terminal, Gemini retries an overload for ever."""
    return ApiError("not now", {"codex": 529, "gemini": 408}[night.host])


@pytest.mark.parametrize(
    ("where", "steps"),
    [(["--headless"], []), ([], []), (None, []), (None, [Shell("bus whoami")])],
    ids=["headless", "tmux", "worker", "worker-mid-job"],
)
def test_an_outage_spends_no_try_and_the_same_conversation_goes_on(night, where, steps):
    if where is None:
        worker = night.lab.open(night.host, "worker").arm()
        night.lab.bus("join", "night", "--me", worker.info.name)
    script(night, *steps, outage(night), doing("bus whoami"))
    job = night.send("FLAKY")
    if where is not None:
        events = night.work(*where, *MAY_RUN_ANYTHING[night.host])
        assert "limited" in {event["event"] for event in events}
    wait_until(lambda: night.lab.show(job).status == "done", "the job", 60)
    last = night.turns()[-1]
    assert night.lab.show(job).deliveries == 1
    assert "Your turn ended with job" not in last.all_text
    if steps:  # Else the job comes again, since no answer has shown that it was seen.
        assert last.all_text.count(" FLAKY") == 1 and "(repeat)" not in last.all_text


@EVERYWHERE
def test_an_error_in_the_request_spends_a_try(night, where):
    script(night, Shell("bus whoami"), ApiError("far too long"))
    job = night.send("BROKEN")
    night.work(*where, status=1)
    (outcome,) = [message for message in night.lab.log(thread=job) if message.outcome]
    assert outcome.outcome == "failed" and "far too long" in outcome.body


@EVERYWHERE
def test_an_expired_login_pauses_the_work_and_tells_the_person(night, where):
    script(night, ApiError("who are you", 401))
    job = night.delegate(*where)
    wait_until(lambda: [m for m in night.lab.log() if "Log in again" in m.body], "the notice", 60)
    assert night.lab.show(job).is_unfinished


@pytest.mark.parametrize(
    ("host", "where"), [("codex", ["--headless"]), ("gemini", ["--headless"]), ("gemini", [])]
)
def test_a_child_whose_host_is_retrying_is_listed_as_limited(night, where):
    night.edit("stream_max_retries = 0", "stream_max_retries = 50")
    script(night, *[ApiError("not now", 529)] * 50)
    night.delegate(*where)
    wait_until(lambda: night.lab.agent("kid").activity == "limited", "the outage to show", 40)
    assert night.lab.sql("SELECT outages FROM agents WHERE name = 'kid'") == [(0,)]


def test_a_usage_limit_is_waited_out_until_it_resets(night):
    limit = ApiError("Your quota will reset after 10m0s.", 429, "usage_limit_reached")
    resets_at = int(time.time()) + 600
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "600s"}
    limit.fields = {"resets_at": resets_at, "plan_type": "plus", "details": [delay]}
    script(night, limit)
    night.delegate("--headless")
    rest = "SELECT resting_until FROM agents WHERE name = 'kid' AND outages"
    ((until,),) = wait_until(lambda: night.lab.sql(rest), "the rest", 60)
    assert 0 <= until / 1000 - resets_at <= 120


def test_a_childs_report_has_its_subagents_tokens_and_the_calls_it_was_refused(night, host):
    helper, wait, asks = {
        "codex": (
            Call("multi_agent_v1.spawn_agent", message="assist me"),
            lambda: wait_until(lambda: [r for r in night.turns() if "GATHER" not in r.all_text]),
            {"sandbox_permissions": "require_escalated", "justification": "why not"},
        ),
        "gemini": (Call("invoke_agent", agent_name="generalist", prompt="assist me"), list, {}),
    }[host]
    steps = [helper, Shell("touch ~/out", **asks), lambda r: Shell(f"bus reply {job} finished")]

    def reply(request):
        if "GATHER" not in request.all_text:
            return (
                Call("complete_task", result={"response": "helped"}) if host == "gemini" else None
            )
        if len(steps) == 2:
            wait()
        step = steps.pop(0) if steps else None
        return step(request) if callable(step) else step

    night.model.when("", reply)
    job = night.send("GATHER")
    night.work("--headless", *(["--", "-a", "never"] if host == "codex" else []))
    report = night.lab.show(job).report
    assert (report["tokens"], len(night.turns())) == (5000, 5)
    assert [call.partition("(")[2] for call in report["denied"]] == ["touch ~/out)"]
    assert not (night.lab.home / "out").exists()


@pytest.mark.parametrize("host", ["codex"])
def test_a_pool_refuses_a_codex_whose_hooks_are_not_trusted(installed):
    done = installed.run("--headless")
    assert done.returncode and "trust and run the hooks" in done.stderr


@pytest.mark.parametrize(
    ("host", "options"),
    [("codex", ["--headless"]), ("gemini", ["--worktree"]), ("gemini", [])],
)
def test_a_pool_refuses_a_checkout_that_its_host_does_not_trust(installed, options):
    lab, strange = installed.lab, installed.lab.root / "strange"
    lab.run("git", "clone", lab.project, strange)
    done = installed.run("--cwd", strange, *options)
    assert done.returncode and f"does not trust {strange}" in done.stderr


@pytest.mark.parametrize("is_headless", [True, False], ids=["headless", "tmux"])
def test_a_continued_conversation_has_its_history_and_only_its_new_permissions(
    night, host, is_headless, monkeypatch
):
    lab = night.lab
    script(night, doing("touch before"), None, Shell("touch after"))
    night.send("REMEMBER")
    night.work("--headless", *MAY_RUN_ANYTHING[host])
    ((session_id,),) = lab.sql("SELECT session_id FROM agents WHERE name LIKE 'night%'")
    for name in ("HOME", "BUS_DB"):
        monkeypatch.setenv(name, lab.env.get(name, ""))
    options = hosts.get(host).permissions.options("plan", [])
    launch = Launch(
        name="kid", options=options, prompt="AGAIN", is_headless=is_headless, session_id=session_id
    )
    variables = (f"{name}={value}" for name, value in lab.env.items())
    command = ["env", *variables, *hosts.get(host).launching.command(launch)]
    pane = lab.tmux("new-window", "-dP", "-F", "#{pane_id}", "-c", lab.project, *command).strip()
    if not (is_headless or hosts.get(host).launching.continues_with_a_prompt):
        (session := Gemini(lab, pane, 0)).wait_for_screen("touch before")
        session.type("AGAIN")
    last = night.model.wait_for_request(lambda r: "touch after" in r.all_text, timeout=60)
    assert "REMEMBER" in last.all_text and "AGAIN" in last.all_text
    assert (lab.project / "before").exists() and not (lab.project / "after").exists()


def test_a_child_that_its_user_interrupts_is_left_alone(night, host):
    lab, is_over = night.lab, threading.Event()
    script(night, lambda _: is_over.wait(60) and None)
    job = night.delegate()
    night.model.wait_for_request(lambda _: True, timeout=60)
    pane = lab.tmux("list-panes", "-aF", "#{pane_id}", "-f", "#{==:#W,kid}").strip()
    child = Session(lab, pane, 0)
    child.wait_for_screen({"codex": "esc to interrupt", "gemini": "esc to cancel"}[host])
    child.press("Escape")
    child.wait_for_screen({"codex": "interrupted", "gemini": "Request cancelled"}[host])
    is_over.set()
    with pytest.raises(TimeoutError):  # An outage's first pause is 5 s.
        wait_until(lambda: len(night.turns()) > 1 or lab.agent("kid").activity == "limited", "", 9)
    assert lab.show(job).is_unfinished
