"""A child starts, or the command says why not, whatever state the person's tmux is in."""

import os
import shutil

import pytest

from tests.support import tools
from tests.support.home import BIN, wait_until

DELEGATE = "delegate", "--name", "kid", "--close", "--wait", "work"


@pytest.fixture(autouse=True)
def tmux():
    tools.need("tmux")


def inside_tmux(home):
    where = home.tmux("new-session", "-dP", "-F", "#{socket_path},#{pid},0 #{pane_id}", "cat")
    return dict(zip(["TMUX", "TMUX_PANE"], where.split(), strict=True))


def test_with_no_tmux_on_path_a_child_is_headless(project, home):
    for program in ("git", "sh", "sleep"):
        (project.kids.folder / program).symlink_to(shutil.which(program))
    home.bus(*DELEGATE, "--into", "night", env={"PATH": f"{project.kids.folder}{os.pathsep}{BIN}"})
    assert "--print" in project.turns()[0]["argv"]


def test_a_child_starts_though_the_callers_pane_has_closed(project, home):
    assert home.bus(*DELEGATE, env=inside_tmux(home) | {"TMUX_PANE": "%99"})["child"]["window"]


def test_a_child_starts_on_the_default_server_if_the_callers_has_gone(project, home):
    gone = {"TMUX": f"{home.root}/gone/socket,1,0", "TMUX_PANE": "%0"}
    started = home.bus("delegate", "--name", "kid", "work", env=gone)
    assert project.home.bus("wait", 1) and "bus-kid-1" in home.run("tmux", "ls").stdout
    assert started["child"]["window"] == "bus-kid-1:0"


@pytest.mark.parametrize(
    "option", ["destroy-unattached on", "base-index 1", "default-shell /bin/false"]
)
def test_a_child_runs_under_the_persons_options(project, home, option):
    (home.home / ".tmux.conf").write_text(f"set -g {option}\n")
    home.bus(*DELEGATE)


def test_exit_unattached_is_named_and_leaves_nothing(project, home):
    (home.home / ".tmux.conf").write_text("set -s exit-unattached on\n")
    assert "--headless" in home.refusal(*DELEGATE, "--worktree")
    assert project.leftovers() == [] and [job.status for job in home.log()] == ["cancelled"]


def test_a_pool_leaves_no_dead_pane_under_remain_on_exit(project, home):
    env = inside_tmux(home)
    home.tmux("set-option", "-g", "remain-on-exit", "on")
    project.enqueue("WORK")
    assert home.run("bus", "work", "--queue", "q", "--until-empty", env=env).returncode == 0
    wait_until(lambda: len(home.tmux("list-panes", "-a").splitlines()) == 1)


def test_a_host_in_a_pane_ends_with_its_killed_supervisor(project, home):
    gate = project.gate("gate")
    project.script("WORK", str(gate))
    home.bus("delegate", "--name", "kid", "WORK")
    gate.await_arrival()
    project.processes("played_child")[0].parent().kill()
    home.bus("wait", 1, status=1)
    wait_until(lambda: not project.processes("played_child") + project.processes("gate.reached"))
