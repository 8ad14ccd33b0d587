"""What `bus delegate` refuses, and how it bounds a child. The host here is a shell script."""

import json
import sys

import psutil
import pytest

from bus.workers.child.assignment import Assignment
from bus.workers.child.launchers.base import SUPERVISOR
from bus.workers.options import Terms
from tests.support import tools
from tests.support.home import wait_until


@pytest.fixture(autouse=True)
def host(home):
    """Records its arguments, and then sits there."""
    tools.need("tmux")
    (home.root / "bin").mkdir()
    script = home.root / "bin" / "claude"
    script.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {home.root}/"$2".args\nexec cat\n')
    script.chmod(0o755)
    where = home.tmux("new-session", "-dP", "-F", "#{socket_path},#{pid},0 #{pane_id}", "cat")
    home.env |= dict(zip(["TMUX", "TMUX_PANE"], where.split(), strict=True))
    home.env["PATH"] = f"{script.parent}:{home.env['PATH']}"


def arguments(home, name):
    path = home.root / f"{name}.args"
    return wait_until(lambda: path.exists() and path.read_text().splitlines())


@pytest.mark.parametrize(
    ("parent_mode", "child_mode"),
    [("default", "default"), ("plan", "plan"), ("bypassPermissions", "acceptEdits")],
)
def test_a_child_gets_no_more_permission_than_its_parent_is_known_to_have(
    home, parent_mode, child_mode
):
    parent = home.session("parent")
    parent.prompt(permission_mode=parent_mode)
    parent.bus("delegate", "--name", "kid", "--", "--model", "x", input="from stdin")
    assert arguments(home, "kid")[2:6] == ["--permission-mode", child_mode, "--model=x", "--"]
    assert home.show(1).body == "from stdin"


@pytest.mark.parametrize(
    "wider",
    [
        ["--dangerously-skip-permissions"],
        ["--permission-mode=acceptEdits"],
        ["--allowedTools", "Bash"],
        ["--settings", json.dumps({"sandbox": {"enabled": False}})],
    ],
)
def test_an_agent_cannot_widen_its_childs_permissions_but_a_person_can(home, wider):
    parent, command = home.session("parent"), ["delegate", "--name", "kid", "work"]
    home.register("script")
    for alias in ([], ["--me", "script"]):
        assert "more permission" in home.refusal(*command, *alias, "--", *wider, env=parent.env)
    assert home.log() == []
    home.bus(*command, "--me", "human", "--", *wider)
    assert arguments(home, "kid")[2:-2] == wider


def test_depth_and_breadth_are_limited_and_jobs_shows_the_tree(home):
    for depth, parent in enumerate(["human", "d1", "d2", "d3"], 1):
        home.bus("delegate", "--name", f"d{depth}", "work", "--me", parent)
    assert "4 levels" in home.refusal("delegate", "--name", "d5", "work", "--me", "d4")
    assert "\n└ #2" in (tree := home.run("bus", "jobs").stdout) and "\n    └ #4" in tree
    for number in range(15):
        home.bus("delegate", "--name", f"kid{number}", "work")
    assert "16 live children" in home.refusal("delegate", "--name", "extra", "work")


def test_what_cannot_start_is_refused_and_leaves_no_open_job(home):
    home.session("taken")
    command = ["delegate", "--me", "human", "--name"]
    assert "already named" in home.refusal(*command, "taken", "work")
    assert "not a folder" in home.refusal(*command, "kid", "work", "--cwd", "nowhere", status=2)
    assert "git repository" in home.refusal(*command, "kid", "work", "--worktree", status=2)
    assert "unknown host" in home.refusal(*command, "kid", "work", "--host", "vim", status=2)
    assert "one argument" in home.refusal(*command, "kid", "two", "words", status=2)
    assert "is for the host" in home.refusal(*command, "kid", "--", "work", status=2)
    assert "git repository" in home.refusal(*command, "kid", "work", "--base=x", status=2)
    assert "is empty" in home.refusal(*command, "kid", "work", "--check", " ", status=2)
    assert "above 0" in home.refusal(*command, "kid", "work", "--max-cost", "nan", status=2)
    assert home.log() == []


def test_a_child_that_dies_with_its_supervisor_before_starting_wakes_its_parent(home):
    parent = home.session("parent")
    parent.bus("delegate", "--name", "kid", "work")
    monitor = parent.monitor()
    home.run("kill", "-9", home.agent("kid").pid)
    assert "kid never started" in parent.wake(monitor.next()).context


def test_the_next_child_of_a_name_inherits_neither_the_last_ones_fate_nor_its_mail(home):
    home.bus("delegate", "--name", "kid", "first")
    follow_up = home.send("kid", "delete the branch")
    arguments(home, "kid")
    home.run("kill", "-9", home.agent("kid").pid)
    home.bus("wait", "1", status=1)
    home.bus("delegate", "--name", "kid", "second")
    assert [job.status for job in home.log() if job.is_job] == ["failed", "new"]
    assert home.show(follow_up).status == "cancelled"


def test_a_supervisor_that_comes_after_its_job_has_failed_starts_no_host(home):
    """Its `bus delegate` was killed once the window was open, and the parent has been told."""
    home.bus("delegate", "--name", "kid", "work")
    arguments(home, "kid")
    kid = home.agent("kid")
    home.run("kill", "-9", kid.pid)
    home.bus("wait", "1", status=1)
    folder = str(home.project)
    assignment = Assignment(
        database=str(home.db),
        job=1,
        agent_id=kid.agent_id,
        name="late",
        terms=Terms(
            host="claude", host_arguments=[], folder=folder, is_headless=True, timeout=None
        ),
        folder=folder,
        worktree=None,
        is_continuing=False,
        host_options=[],
        env=home.env,
        closes=True,
        is_pooled=False,
    )
    late = home.run(*SUPERVISOR, input=assignment.encode())
    assert late.returncode == 0 and not (home.root / "late.args").exists()


def test_a_child_works_on_while_its_supervisor_cannot_use_the_database(home):
    job = home.bus("delegate", "--name", "kid", "work")["message"]["id"]
    arguments(home, "kid")
    [host] = psutil.Process(home.agent("kid").pid).children()
    [(version,)] = home.sql("PRAGMA user_version")
    home.sql("PRAGMA user_version = 99")
    wait_until(lambda: "newer release" in home.errors())
    home.sql(f"PRAGMA user_version = {version}")
    assert host.is_running()
    host.kill()
    assert "signal 9" in home.bus("wait", job, status=1)["messages"][0]["body"]


def test_an_options_value_cannot_pass_for_the_childs_mode(home):
    trick = ["--append-system-prompt", "--permission-mode=plan"]
    home.session("parent").bus("delegate", "--name", "kid", "work", "--", *trick)
    assert arguments(home, "kid")[2:5] == ["--permission-mode", "default", "=".join(trick)]


def test_a_child_is_not_sent_to_a_folder_whose_settings_allow_more(home):
    (home.project / "lax" / ".claude").mkdir(parents=True)
    (home.project / "lax/.claude/settings.json").write_text('{"permissions": {"allow": ["Bash"]}}')
    command = ["delegate", "--name", "kid", "work", "--cwd", "lax"]
    assert "allow Bash" in home.refusal(*command, env=home.session("parent").env)


def test_a_worktree_that_turns_out_to_allow_more_is_refused_and_removed(home):
    settings = home.project / ".claude/settings.json"
    settings.parent.mkdir(), settings.write_text('{"permissions": {"allow": ["Bash"]}}')
    commit = "git -c user.name=t -c user.email=t@example.org commit -qm first"
    assert home.run("sh", "-c", f"git init -q && git add . && {commit}").returncode == 0
    settings.write_text("{}")
    command = ["delegate", "--name", "kid", "work", "--worktree"]
    assert "allow Bash" in home.refusal(*command, env=home.session("parent").env)
    assert "kid" not in home.run("sh", "-c", "git worktree list; git branch").stdout


def test_a_hosts_arguments_may_be_longer_than_tmux_takes(home):
    home.bus("delegate", "--name", "kid", "work", "--me", "human", "--", "--model", "x" * 30_000)
    assert arguments(home, "kid")[3] == "x" * 30_000
    assert list(home.home.glob(".local/state/bus/assignment-*")) == []


def test_a_child_has_its_callers_variables_but_not_macos_pythons_own(home):
    given = {"KEPT": "yes", "__PYVENV_LAUNCHER__": sys.executable}
    home.bus("delegate", "--name", "kid", "work", env=given)
    arguments(home, "kid")
    host = min(psutil.Process(home.agent("kid").pid).children(), key=psutil.Process.create_time)
    assert given.keys() & wait_until(host.environ).keys() == {"KEPT"}


def recording_its_environment(home):
    """Makes the host write its variables to a file, and returns a function that waits for them."""
    record = home.root / "child.env"
    (home.root / "bin" / "claude").write_text(
        f"#!/bin/sh\nenv >{record}.new; mv {record}.new {record}; exec cat\n"
    )
    return lambda: wait_until(lambda: record.exists() and record.read_text())


def test_a_tmux_server_that_an_agent_starts_gives_later_shells_nothing_of_that_agent(home):
    childs = recording_its_environment(home)
    del home.env["TMUX"], home.env["TMUX_PANE"]
    own = {"CLAUDE_CODE_MESSAGING_TOKEN": "secret", "ANTHROPIC_API_KEY": "made-up"}
    parent = home.session("parent", env=own)
    parent.bus("delegate", "--name", "kid", "work")
    assert "ANTHROPIC_API_KEY=made-up" in childs() and "secret" not in childs()
    seen = home.root / "shell.txt"
    home.run("tmux", "new-session", "-d", f"{{ env; bus whoami; }} >{seen}")
    shown = wait_until(lambda: seen.exists() and '"ok"' in (text := seen.read_text()) and text)
    assert '"name":"human"' in shown and "secret" not in shown and "made-up" not in shown


def test_a_child_that_a_git_hook_starts_is_not_tied_to_the_hooks_worktree(home):
    childs, linked = recording_its_environment(home), home.root / "linked"
    git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com"]
    home.run(*git, "init"), home.run(*git, "commit", "--allow-empty", "-m", "one")
    home.run(*git, "worktree", "add", linked)
    hook = home.project / ".git" / "hooks" / "post-commit"
    hook.write_text("#!/bin/sh\nbus delegate --name kid --worktree review\n")
    hook.chmod(0o700)
    home.run(*git, "commit", "--allow-empty", "-m", "two", cwd=linked)
    variables = dict(line.split("=", 1) for line in childs().splitlines() if "=" in line)
    branch = home.run("git", "branch", "--show-current", cwd=variables["PWD"], env=variables)
    assert branch.stdout == "bus/kid-1\n" and "GIT_INDEX_FILE" not in variables
