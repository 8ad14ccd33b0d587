"""A child on the real Codex or Gemini gives exactly one outcome, and gains no permission."""

import re

import psutil
import pytest

from bus import hosts
from tests.rig.codex_gemini_model import Shell
from tests.rig.home import wait_until
from tests.rig.lab import bash
from tests.rig.mock_model import ApiError

each_host = pytest.mark.parametrize("host", ["codex", "gemini"])


def delegate(lab, host, brief, *options):
    """As a person would, from a pane of the lab's tmux."""
    lab.session_of("codex")  # Its user trusts the hooks.
    server, pane = lab.tmux("display", "-p", "#{socket_path},#{pid},0 #{pane_id}").split()
    order = ["delegate", "--host", host, "--name", f"{host}-kid", "--close", *options, brief]
    return lab.bus(*order, env={"TMUX": server, "TMUX_PANE": pane})["message"]["id"]


def outcome_of(lab, host, job):
    def is_closed():
        return f"{host}-kid" not in lab.tmux("list-windows", "-F", "#{window_name}")

    wait_until(is_closed, "the child's window to close", 90)
    (outcome,) = [message for message in lab.log(thread=job) if message.outcome]
    return outcome


def permission_of(lab, name, monkeypatch):
    """As `bus delegate` finds it, when run by that Codex session."""
    agent = lab.agent(name)
    monkeypatch.setenv("CODEX_HOME", str(lab.home / ".codex"))
    monkeypatch.setenv("CODEX_THREAD_ID", agent.session_id)
    return hosts.get("codex").permission_of(agent)


def job_in(request):
    return re.findall(r"bus reply (\d+) 'RESULT'", request.all_text)[-1]


@each_host
def test_a_child_whose_turn_fails_is_reminded_and_reports_once(mixed, host):
    model = mixed.models[host]

    def refuse(_):
        raise ApiError("overloaded")

    model.when("Your turn ended with job", lambda r: Shell(f"bus reply {job_in(r)} 'all 7'"))
    model.when("count the files", Shell("bus whoami"))
    model.when(f"{host}-kid", refuse)
    job = delegate(mixed, host, "count the files")
    outcome = outcome_of(mixed, host, job)
    assert (outcome.outcome, outcome.body) == ("done", "all 7")


@each_host
def test_a_child_that_is_killed_fails_its_job(mixed, host):
    def kill(_):
        pane = mixed.tmux("display", "-p", "-t", f"lab:{host}-kid", "#{pane_pid}")
        for process in psutil.Process(int(pane)).children(recursive=True):
            process.kill()

    mixed.models[host].when("a doomed job", kill)
    outcome = outcome_of(mixed, host, delegate(mixed, host, "a doomed job"))
    assert outcome.outcome == "failed" and "crashed" in outcome.body


@each_host
def test_a_child_in_a_folder_that_its_host_distrusts_fails_with_the_reason(mixed, host):
    folder = mixed.root / f"strange-{host}"
    mixed.run("git", "init", folder)
    outcome = outcome_of(mixed, host, delegate(mixed, host, "never begun", "--cwd", folder))
    assert outcome.outcome == "failed" and "whether to trust its folder" in outcome.body


def test_a_codex_child_of_a_claude_that_must_ask_can_report_but_not_write(mixed, monkeypatch):
    mixed.session_of("codex")
    mixed.when("hand it over", bash("bus delegate --host codex --name codex-kid --close 'try it'"))
    mixed.models["codex"].when(
        "try it", lambda r: Shell(f'bus reply {job_in(r)} "$(touch unasked 2>&1)"')
    )
    parent = mixed.start("parent", "--allowedTools", "Bash(bus delegate *)")
    parent.type("hand it over")
    assert "(job done)" in parent.request("Read-only file system").new_text
    assert not (mixed.project / "unasked").exists()
    assert permission_of(mixed, "codex-kid", monkeypatch) == "default"


@pytest.mark.parametrize(
    ("option", "mode"),
    [
        ("--ask-for-approval=never", "acceptEdits"),
        ("--dangerously-bypass-approvals-and-sandbox", "bypassPermissions"),
    ],
)
def test_a_codex_parent_is_judged_by_its_sandbox_not_by_its_hooks(mixed, monkeypatch, option, mode):
    mixed.open("codex", mode, option)
    recorded = mixed.sql("SELECT permission_mode FROM agents WHERE name = ?", mode)
    assert recorded == [("bypassPermissions",)]
    assert permission_of(mixed, mode, monkeypatch) == mode
