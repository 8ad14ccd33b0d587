"""What a new worktree is given, and when one is removed."""

import os
import sys

import pytest

INTO = "--into", "night"


def test_ignored_files_are_copied_once_approved_and_never_committed(project, home):
    project.sh("printf '.env*\\nlinked\\n' | tee .gitignore > .worktreeinclude; commit")
    project.sh("mkdir ../outside; echo key | tee .env > ../outside/key; ln -s ../outside linked")
    project.sh(
        "ln -s ../outside/key .env.link; echo untracked >> .worktreeinclude; touch untracked"
    )
    project.script("LOOK", 'rm .gitignore; reply "$(ls -A | xargs)"')
    assert ".env" not in project.outcome(project.run("LOOK", "--worktree"))
    home.bus("trust", "--yes")
    job = project.run("LOOK", *INTO)
    assert project.outcome(job).startswith(
        ".env .env.link .git .worktreeinclude first.txt linked\n"
    )
    assert ".env" not in project.sh("git log --format= --name-only night") and job.report["landed"]


@pytest.mark.parametrize("fault", ["hook", "setup", "host"])
def test_a_failed_start_says_why_and_leaves_no_folder_or_branch(project, home, fault):
    if fault == "hook":
        project.sh("h=.git/hooks/post-checkout; echo 'echo no luck >&2; exit 1' > $h; chmod +x $h")
    elif fault == "setup":
        project.trust('setup = "touch half; echo no luck; false"')
    else:
        (project.kids.folder / "claude").unlink()
        home.env["PATH"] = home.env["PATH"].removesuffix(":/usr/local/bin")
    done = home.run("bus", "delegate", "--name", "kid", "--headless", "--worktree", "--wait", "x")
    project.settle()
    assert ("could not run" if fault == "host" else "no luck") in done.stdout + done.stderr
    assert done.returncode == 1 and project.leftovers() == []


def test_gc_removes_only_buss_worktrees_that_are_unused_clean_and_merged(project, home):
    gate = project.gate("gate")
    project.sh("git worktree add -q -b bus/mine ../mine")
    scripts = {"merged": "touch a; commit", "unmerged": "touch b; commit", "dirty": "touch c"}
    for name, script in scripts.items():
        project.script(name, f"{script}; reply")
        project.run(name, "--worktree", name=name)
    project.script("BUSY", str(gate))
    project.start("BUSY", "--worktree"), gate.await_arrival()
    project.sh("git merge -q bus/merged-1")
    assert home.bus("gc", "--worktrees")["worktrees"] == [f"{home.project}-merged-1"]
    assert len(project.leftovers()) == 7


def test_gc_keeps_a_worktree_whose_child_is_about_to_start(project, home):
    gate, tmux = project.gate("gate"), project.kids.folder / "tmux"
    tmux.write_text(f"#!/bin/sh\n{gate}; exit 1"), tmux.chmod(0o755)
    starting = home.spawn("bus", "delegate", "--name", "kid", "--worktree", "work")
    gate.await_arrival()
    removed = home.bus("gc", "--worktrees")["worktrees"]
    gate.open(), starting.wait(), tmux.unlink()
    assert removed == [] and project.leftovers() == []


def test_gc_and_uninstall_clear_the_private_folder_but_not_of_a_running_child(project, home):
    private, gate = home.home / ".local/state/bus", project.gate("gate")
    project.script("BUSY", str(gate))
    project.start("BUSY"), gate.await_arrival()
    os.mkfifo(private / "assignment-old"), os.utime(private / "assignment-old", (0, 0))
    home.bus("gc")
    assert "is kept" in home.run("bus", "uninstall").stdout
    assert len(list(private.glob("children/*"))) == 1 and not list(private.glob("assignment-*"))
    project.supervisor().kill(), project.settle()
    home.bus("gc")
    assert not list(private.glob("children/*"))
    home.bus("uninstall")
    assert not private.exists()


@pytest.fixture
def nested(project):
    """The project has the submodule lib, which has the submodule deep."""
    project.sh("git init -q ../deep; cd ../deep; echo deep > f; commit")
    project.sh("git init -q ../lib; cd ../lib; git submodule -q add ../deep; commit")
    project.sh("git submodule -q add ../lib; commit; git submodule -q update --init --recursive")
    return project


def test_nested_submodules_are_filled_in_from_the_checkout(nested):
    nested.sh("rm -rf ../lib ../deep")
    nested.script("READ", "cp lib/deep/f copy; reply")
    nested.run("READ", *INTO)
    assert nested.sh("git show night:copy") == "deep" and nested.leftovers() == []
    assert nested.sh("git status --short; cat lib/deep/f") == "deep"


@pytest.mark.parametrize(
    "work",
    ["touch lib/deep/new", "(cd lib; touch new; commit)"],
    ids=["uncommitted", "committed"],
)
def test_work_that_exists_only_in_a_submodule_fails_the_landing_and_is_kept(nested, home, work):
    nested.script("WORK", f"{work}; reply")
    assert "submodule lib" in nested.outcome(nested.run("WORK", *INTO))
    assert nested.landings() == []
    nested.sh("git merge -q bus/kid-1")
    assert home.bus("gc", "--worktrees")["worktrees"] == []


def test_repairing_a_conflict_does_not_undo_anothers_move_of_a_submodule(nested):
    gate = nested.gate("gate")
    nested.script("WORK", f"echo ours > first.txt; {gate}; reply", "echo both > first.txt; reply")
    job = nested.start("WORK", *INTO)
    gate.await_arrival()
    nested.sh("(cd lib; touch new; commit); echo theirs > first.txt; commit; git branch -f night")
    gate.open()
    assert nested.ended(job).status == "done"
    assert nested.sh("git rev-parse night:lib") == nested.sh("git rev-parse main:lib")


def test_a_worktree_of_a_submodule_is_made_outside_the_outer_checkout(nested, home):
    nested.script("WORK", "cp deep/f copy; reply")
    nested.run("WORK", *INTO, cwd=home.project / "lib")
    assert nested.turns()[0]["cwd"] == f"{home.project}-lib-kid-1"
    assert nested.sh("git -C lib show night:copy; git status --short") == "deep"
    assert nested.leftovers() == []


DIES_BEFORE_THE_BRANCH_GOES = """
import os
from bus.workers.worktrees import repository, worktree
change = repository.change
repository.change = lambda *words: os._exit(9) if "-D" in words else change(*words)
worktree.all_of(os.getcwd())[0].remove()
"""


def test_a_kill_between_removing_a_worktree_and_its_branch_leaves_neither(project, home):
    project.script("WORK", "touch a; commit; reply")
    project.run("WORK", "--worktree"), project.settle()
    assert home.run(sys.executable, "-c", DIES_BEFORE_THE_BRANCH_GOES).returncode == 9
    assert "bus/" in home.run("git", "branch").stdout
    home.bus("gc", "--worktrees")
    assert "bus/" not in home.run("git", "branch").stdout
