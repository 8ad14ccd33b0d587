"""What a program that bus starts inherits."""

import sys

from bus import hosts
from bus.agents.model import Agent
from bus.hosts import versions
from bus.system import environment
from bus.wake import methods

SHOW = "from bus.system.environment import *; print(sorted(n for n in for_program() if 'GIT' in n))"


def test_what_git_sets_for_a_hook_is_not_passed_on(home):
    home.run("git", "init")
    for name in ("post-commit", "post-checkout"):
        hook = home.project / ".git" / "hooks" / name
        hook.write_text(f"#!{sys.executable}\n{SHOW}\n"), hook.chmod(0o700)
    commit = ["git", "-c", "user.name=me", "-c", "user.email=me@x", "commit", "--allow-empty"]
    assert home.run(*commit, "-m", "x").stderr == "[]\n"
    own = {"GIT_AUTHOR_NAME": "me", "GIT_EDITOR": "vi"}
    assert home.run("git", "checkout", "-qb", "other", env=own).stderr == f"{sorted(own)}\n"


def test_a_users_own_git_settings_are_passed_on():
    own = {"GIT_AUTHOR_NAME": "me", "GIT_EDITOR": ":", "GIT_EXEC_PATH": "/opt/git", "PATH": "/bin"}
    assert environment.for_program(own) == own


def test_a_hosts_own_commands_get_no_callers_variables(home, monkeypatch):
    program = home.root / "codex"
    program.write_text('#!/bin/sh\necho "${GIT_DIR-none}" | tee -a "$0.log"\n')
    program.chmod(0o700)
    monkeypatch.setenv("GIT_DIR", "theirs")
    monkeypatch.setattr(type(hosts.get("codex")), "wake_command", lambda *_: [str(program)])
    versions._printed(str(program))
    methods.Command().nudge(None, Agent(host="codex"), 1)
    assert (home.root / "codex.log").read_text() == "none\nnone\n"
