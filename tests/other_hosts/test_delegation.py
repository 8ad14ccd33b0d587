"""A child on the real Codex or Gemini gives exactly one outcome, and gains no permission."""

import re
from functools import partial

import psutil
import pytest

from bus import hosts
from bus.errors import RefusedError
from tests.rig.codex_gemini_model import Shell
from tests.rig.home import wait_until
from tests.rig.lab import bash
from tests.rig.mock_model import ApiError

each_host = pytest.mark.parametrize("host", ["codex", "gemini"])


def delegate(lab, host, name, brief, *options):
    """As a person would, from a pane of the lab's tmux."""
    server, pane = lab.tmux("display", "-p", "#{socket_path},#{pid},0\n#{pane_id}").splitlines()
    order = ["delegate", "--host", host, "--name", f"{host}-{name}", "--close", *options, brief]
    return lab.bus(*order, env={"TMUX": server, "TMUX_PANE": pane})["message"]["id"]


@pytest.fixture(scope="module")
def lab(shared_lab):
    """With children of each host under way. They run together, since each mostly waits."""
    lab = shared_lab
    lab.session_of("codex")  # Its user trusts the hooks.

    def refuse(_):
        raise ApiError("overloaded")

    def kill(window, _):
        pane = lab.tmux("display", "-p", "-t", f"lab:{window}", "#{pane_pid}")
        for process in psutil.Process(int(pane)).children(recursive=True):
            process.kill()

    lab.run("git", "init", strange := lab.root / "strange")
    for host, model in lab.models.items():
        model.when("Your turn ended with job", lambda r: Shell(f"bus reply {job_in(r)} 'all 7'"))
        model.when("count the files", Shell("bus whoami"))
        model.when(f"{host}-failing", refuse)
        model.when("a doomed job", partial(kill, f"{host}-doomed"))
        delegate(lab, host, "failing", "count the files")
        delegate(lab, host, "doomed", "a doomed job")
        delegate(lab, host, "distrusted", "never begun", "--cwd", strange)
    yield lab
    lab.forget_rules()
    assert lab.errors() == ""


def outcome_of(lab, child):
    def is_closed():
        return child not in lab.tmux("list-windows", "-F", "#{window_name}")

    wait_until(is_closed, "the child's window to close", 90)
    (job,) = [m.id for m in lab.log() if m.is_job and m.to_name == child]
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


def test_a_codex_child_of_a_claude_that_must_ask_can_report_but_not_write(lab, monkeypatch):
    lab.when("hand it over", bash("bus delegate --host codex --name codex-kid --close 'try it'"))
    lab.models["codex"].when(
        "try it", lambda r: Shell(f'bus reply {job_in(r)} "$(touch unasked 2>&1)"')
    )
    parent = lab.start("parent", "--allowedTools", "Bash(bus delegate *)")
    parent.type("hand it over")
    assert "(job done)" in parent.request("Read-only file system").new_text
    assert not (lab.project / "unasked").exists()
    assert permission_of(lab, "codex-kid", monkeypatch) == "default"


@pytest.mark.parametrize(
    ("option", "mode"),
    [
        ("--ask-for-approval=never", "acceptEdits"),
        ("--dangerously-bypass-approvals-and-sandbox", "bypassPermissions"),
    ],
)
def test_a_codex_parent_is_judged_by_its_sandbox_not_by_its_hooks(lab, monkeypatch, option, mode):
    lab.open("codex", mode, option)
    recorded = lab.sql("SELECT permission_mode FROM agents WHERE name = ?", mode)
    assert recorded == [("bypassPermissions",)]
    assert permission_of(lab, mode, monkeypatch) == mode


def test_a_codex_parent_whose_sandbox_hides_files_cannot_delegate(lab, monkeypatch):
    access = f'{{":root" = "read", "{lab.root / "strange"}" = "deny"}}'
    profile = ["-c", 'default_permissions="shy"', "-c", f"permissions.shy.filesystem={access}"]
    lab.open("codex", "shy", *profile)
    with pytest.raises(RefusedError, match="your sandbox hides"):
        permission_of(lab, "shy", monkeypatch)


@each_host
def test_a_child_that_is_killed_fails_its_job(lab, host):
    outcome = outcome_of(lab, f"{host}-doomed")
    assert outcome.outcome == "failed" and "crashed" in outcome.body


@each_host
def test_a_child_in_a_folder_that_its_host_distrusts_fails_with_the_reason(lab, host):
    outcome = outcome_of(lab, f"{host}-distrusted")
    assert outcome.outcome == "failed" and "whether to trust its folder" in outcome.body


@each_host
def test_a_child_whose_turn_fails_is_reminded_and_reports_once(lab, host):
    outcome = outcome_of(lab, f"{host}-failing")
    assert (outcome.outcome, outcome.body) == ("done", "all 7")
