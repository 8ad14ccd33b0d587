"""A child on the real Codex or Gemini gives exactly one outcome, and gains no permission."""

import re
from pathlib import Path

import pytest

from bus import hosts
from bus.errors import RefusedError
from tests.support.home import wait_until
from tests.support.hosts.model import Shell
from tests.support.lab import bash

HOSTS = ("codex", "gemini")


def outcomes(lab, name, brief, *options):
    """Delegates to each host at once, as a person would from a pane of the lab's tmux."""
    lab.session_of("codex")  # Its user trusts the hooks.
    jobs = []
    for host in HOSTS:
        order = ["delegate", "--host", host, "--name", f"{host}-{name}", "--close", *options, brief]
        jobs.append(lab.bus(*order, env=lab.in_a_pane())["message"]["id"])
    with lab.api() as bus:
        bus.wait(*jobs, timeout="2m")
    wait_until(lambda: name not in lab.tmux("list-windows", "-F", "#W"), "the windows to close")
    return [message for job in jobs for message in lab.log(thread=job) if message.outcome]


def permission_of(lab, name, monkeypatch):
    """As `bus delegate` finds it, when run by that Codex session."""
    agent = lab.agent(name)
    monkeypatch.setenv("CODEX_HOME", str(lab.home / ".codex"))
    monkeypatch.setenv("CODEX_THREAD_ID", agent.session_id)
    return hosts.get("codex").permissions.permission_of(agent)


def job_in(request):
    return re.findall(r"report with: bus reply (\d+)", request.all_text)[-1]


def test_a_codex_child_of_a_claude_that_must_ask_can_report_but_not_write(mixed, monkeypatch):
    mixed.session_of("codex")  # Its user trusts the hooks.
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


def test_a_codex_parent_whose_sandbox_hides_files_cannot_delegate(mixed, monkeypatch):
    access = f'{{":root" = "read", "{mixed.root / "tmp"}" = "deny"}}'
    profile = ["-c", 'default_permissions="shy"', "-c", f"permissions.shy.filesystem={access}"]
    mixed.open("codex", "shy", *profile)
    with pytest.raises(RefusedError, match="your sandbox hides"):
        permission_of(mixed, "shy", monkeypatch)


def test_a_child_in_a_folder_that_its_host_distrusts_fails_with_the_reason(mixed):
    mixed.run("git", "init", strange := mixed.root / "strange")
    ended = outcomes(mixed, "distrusted", "never begun", "--cwd", strange)
    assert [(o.outcome, "to trust its folder" in o.body) for o in ended] == [("failed", True)] * 2


@pytest.mark.parametrize("size", [(160, 50), (30, 12)], ids=["large", "small"])
@pytest.mark.parametrize("host", ["claude", "codex", "pi"])  # Gemini is refused beforehand.
def test_a_worktree_of_a_distrusted_repository_fails_with_the_reason(mixed, root, host, size):
    (strange := Path(root, "strange").resolve()).mkdir()
    (strange / ".pi").mkdir()
    (strange / ".pi/APPEND_SYSTEM.md").write_text("Pi asks only if there is something to load.")
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    mixed.run("sh", "-c", commit, cwd=strange)
    where = "#{socket_path},#{pid},0\n#{pane_id}"
    made = mixed.tmux("new-session", "-dP", "-F", where, "-x", size[0], "-y", size[1], "cat")
    env = dict(zip(("TMUX", "TMUX_PANE"), made.splitlines(), strict=True))
    mixed.tmux("set-option", "-t", env["TMUX_PANE"], "default-size", "{}x{}".format(*size))
    order = "delegate", "--host", host, "--name", f"wary-{host}-{size[0]}", "--worktree", "a job"
    job = mixed.bus(*order, cwd=strange, env=env)["message"]["id"]
    [ended] = wait_until(lambda: [m for m in mixed.log(thread=job) if m.outcome], "the end", 45)
    mixed.tmux("kill-session", "-t", env["TMUX_PANE"])
    assert "asks whether to trust" in ended.body and f"({strange})" in ended.body
