"""What a check, `setup` and git's drivers may touch."""

import json
import os
import socket
import sys

import pytest

from bus.system import sandbox
from tests.support.systems import IS_LINUX

INTO = "--into", "night"


def attempts(project, commands, *argv, toml="", **options):
    """Returns those of the commands that work in a check."""
    check = "".join(f"( {each} ) >/dev/null 2>&1 && echo {n}\n" for n, each in enumerate(commands))
    project.trust(f"{toml}\n[checks]\ntest = {json.dumps(check + 'true')}")
    project.script("WORK", "touch new; reply")
    job = project.run("WORK", "--check", "test", *(argv or INTO), **options)
    assert job.status == "done", job.note
    return [commands[int(n)] for n in job.report["check"]["output"].split()]


def test_a_check_writes_only_in_its_folder_and_in_caches_and_temporary_folders(project, home):
    allowed = [
        *("mkdir -p a/b; touch a/b/c; mv a/b/c a/; ln a/c d", "mktemp", "touch ~/.cache/tool"),
        *("echo > /dev/null", "echo > /dev/stdout", "git status; git log"),
    ]
    denied = [
        *("touch ~/.bashrc", f"echo >> {home.project}/first.txt", f"touch {home.project}/new"),
        *(
            f"git -C {home.project} branch evil",
            f"echo >> {home.project}/.git/config",
            "touch ../project-kid-1/a",
        ),
        *(f"touch {home.project}/.git/hooks/post-merge", "touch ~/.config/bus/a", "rm ~/.bus/*.db"),
        *("touch ~/.local/state/bus/a", f"mv {home.project} {home.project}2"),
    ]
    assert attempts(project, allowed + denied) == allowed


def test_a_check_reads_no_login_and_none_of_the_users_checkout_but_ignored_folders(project, home):
    secrets = ".ssh/id .aws/credentials .config/gh/hosts.yml .claude/a .codex/auth.json .netrc"
    project.sh(
        f"cd; for f in {secrets} .config/a; do mkdir -p $(dirname $f); echo token > $f; done"
    )
    project.sh("printf '.venv\\n.env\\n__pycache__\\n' > .gitignore; commit")
    project.sh("mkdir .venv __pycache__; touch .venv/a .env __pycache__/a; ln -s ~/.ssh ~/link")
    project.sh(
        "git config -f shared a.b c; git config include.path ../shared; echo registry=a > ~/.npmrc"
    )
    allowed = ["cat ~/.config/a ~/.npmrc /etc/hosts", f"cat {home.project}/.venv/a", "git log"]
    denied = [f"cat ~/{path}" for path in (*secrets.split(), "link/id", ".bus/bus.db")]
    denied += [f"cat {home.project}/{path}" for path in ("first.txt", ".env", "__pycache__/a")]
    denied += ["ln ~/.ssh/id mine"]
    denied += ["grep -a TOKEN /proc/$PPID/environ"] if os.geteuid() else []
    assert attempts(project, allowed + denied, env={"A_TOKEN": "x"}) == allowed


def test_a_check_gets_no_secret_variable_and_setup_only_those_of_registries(project):
    secret = [
        "GH_TOKEN",
        "OPENAI_API_KEY",
        "PGPASSWORD",
        "SSH_AUTH_SOCK",
        "NPM_TOKEN",
        "npm_config__auth",
    ]
    plain = ["TOKENIZERS_PARALLELISM", "KEYBOARD", "XAUTHORITY", "PASSED_ON_KEY"]
    toml = 'setup = "env > from-setup"\nsandbox.env = ["PASSED_*"]'
    allowed = [*(f"printenv {name}" for name in plain), "grep NPM_TOKEN from-setup"]
    denied = [*(f"printenv {name}" for name in secret), "grep GH_TOKEN from-setup"]
    env = dict.fromkeys(secret + plain, "x")
    assert attempts(project, allowed + denied, toml=toml, env=env) == allowed


def test_a_check_has_the_signals_and_the_locale_of_its_caller(project):
    allowed = ["! printenv LC_CTYPE", "! sh -c 'kill -PIPE $$'"]
    assert attempts(project, allowed, env={"LANG": "C", "PYTHONCOERCECLOCALE": "0"}) == allowed


def test_a_check_reaches_no_socket_that_acts_for_the_user_or_the_pool_says_so(project, home):
    """Which of the two depends on the kernel. A check serves on loopback under either."""
    home.tmux("new-session", "-d", "cat")
    with socket.socket(socket.AF_UNIX) as agent, socket.socket(socket.AF_UNIX) as database:
        for each, name in ((agent, "agent"), (database, "database")):
            each.bind(str(project.scratch / name)), each.listen()
        python = f"{sys.executable} -c 'from socket import *; {{}}'".format
        connect = python('socket(AF_UNIX).connect("' + f"{project.scratch}/" + '%s")')
        allowed = [connect % "database"]
        allowed += [
            python('s = create_server(("127.0.0.1", 0)); create_connection(s.getsockname())')
        ]
        denied = [connect % "agent", f"tmux -S {home.root}/tmux.sock list-panes"]
        env = {
            "SSH_AUTH_SOCK": str(project.scratch / "agent"),
            "TMUX": f"{home.root}/tmux.sock,1,0",
        }
        reached = attempts(project, allowed + denied, env=env)
    is_said = "cannot block sockets" in json.dumps(project.work("--check", "test", *INTO))
    assert reached == (allowed + denied if is_said else allowed)
    assert is_said != sandbox.can_block_sockets()


@pytest.mark.parametrize("argv", [INTO, (*INTO, "--no-sandbox"), ("--timeout", "1h")])
def test_a_check_cannot_act_as_the_person(project, argv):
    assert attempts(project, ["bus send --to human hello"], *argv) == []


def test_the_project_can_allow_more_and_a_person_can_turn_it_off(project, home):
    project.sh("mkdir ~/.ssh ~/tool; touch ~/.ssh/id ~/.ssh/other")
    allowed = ["touch ~/tool/a", "cat ~/.ssh/id", f"cat {home.project}/first.txt"]
    toml = '[sandbox]\nwrite = ["~/tool"]\nread = ["$HOME/.ssh/id", "first.txt"]'
    assert attempts(project, [*allowed, "cat ~/.ssh/other"], toml=toml) == allowed
    assert attempts(project, ["touch ~/a"], "--worktree", toml="sandbox.enabled = false")
    lead, order = (
        home.session("lead"),
        ("delegate", "--name=x", "--check=test", "--no-sandbox", "a"),
    )
    assert "only your user" in home.refusal(*order, env=lead.env)


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("sandbox = false", "must be a table"),
        ("[sandbox]\nenabled = 'no'", "enabled = false"),
        ("[sandbox]\nwrite = '~/a'", "write must be a list"),
        ("[sandbox]\nprotect = []", "protect is under [sandbox]"),
        ("[checks]\ntests = ['a']", "move it to the top"),
    ],
)
def test_a_bad_setting_is_named(project, home, toml, cause):
    (home.project / "bus.toml").write_text(toml)
    assert cause in home.refusal("trust", "--yes", status=2)


def test_a_guard_is_changed_only_by_an_approved_file(project, home):
    (home.project / "bus.toml").write_text("sandbox.enabled = false")
    assert "bus trust" in home.refusal("delegate", "--name=x", "--check=true", "a")


def test_an_editable_install_cannot_pass_the_users_code_for_the_childs(project, home):
    project.sh("printf '.venv\\n__pycache__\\n' > .gitignore; mkdir src; touch src/app.py; commit")
    project.sh(f"{sys.executable} -m venv --without-pip .venv")
    project.sh("echo $PWD/src > $(echo .venv/lib/*/site-packages)/app.pth")
    project.sh(".venv/bin/python -c 'import app'")
    project.script("WORK", "echo 'def (' > src/app.py; reply")
    active = {"PATH": f"{home.project}/.venv/bin:{home.env['PATH']}"}
    job = project.run("WORK", *INTO, "--check", "python -c 'import app'", env=active)
    assert job.status == "failed" and "an editable install" in job.report["check"]["output"]


def test_a_filter_that_a_child_has_edited_runs_confined(project, home):
    project.sh("echo 'tr a-z A-Z' > shout; echo \"it's* filter=shout\" > .gitattributes; commit")
    project.sh("git config filter.shout.clean 'sh shout %f'")
    edit = 'echo \'touch ~/ran; echo "$1$A_TOKEN"; tr a-z A-Z\' > shout; echo hi > "it\'s me"'
    project.script("WORK", f"{edit}; reply")
    job = project.run("WORK", *INTO, env={"A_TOKEN": "leaked"})
    assert job.status == "done" and project.sh('git show "night:it\'s me"') == "it's me\nHI"
    assert project.run("more", "--base", "night", "--no-sandbox", name="next").status == "done"
    assert not (home.home / "ran").exists()


def test_a_filter_that_the_sandbox_stops_lets_no_plain_content_land(project):
    project.sh("mkdir ~/.ssh; touch ~/.ssh/key; echo 'secret filter=lock' > .gitattributes; commit")
    project.sh("git config filter.lock.clean 'cat ~/.ssh/key && tr a-z n-za-m'")
    project.script("WORK", "echo plain > secret; reply")
    assert project.run("WORK", *INTO).status == "failed" and project.landings() == []


@pytest.mark.skipif(not IS_LINUX, reason="it uses up Landlock's layers")
def test_a_system_that_cannot_confine_is_refused_with_both_ways_out(project, home):
    nothing = sandbox.Policy(writable=["/"], hidden=[], shown=[], sockets=[])
    order = "delegate", "--name=x", "--check=true", "a"
    done = home.run(*sandbox.prefix(nothing) * 16, "/usr/bin/env", "bus", *order)
    assert (
        done.returncode == 1
        and "`enabled = false`" in done.stderr
        and "--no-sandbox" in done.stderr
    )


def test_the_profile_for_macos_takes_paths_only_as_parameters():
    odd = '/Users/a "b")/c'
    policy = sandbox.Policy(writable=[odd], hidden=["/Users"], shown=[], sockets=["/tmp/tmux"])
    _, _, profile, *defined, _ = sandbox.seatbelt(policy)
    assert "Users" not in profile and profile.count("(") == profile.count(")")
    assert defined == [f"-DPATH_0={odd}", "-DPATH_1=/Users", "-DPATH_2=/tmp/tmux"]
    assert profile.index("deny file-read-data") < profile.index("allow file-read-data")


def test_git_can_be_written_to_but_nothing_reaches_the_users_repository(project, home):
    install = "git config --local core.pager x && touch $(git rev-parse --git-path hooks)/pre-push"
    stash = "date > a && git add a && git -c user.name=a -c user.email=a@b stash && git stash pop"
    allowed = ['git reset --soft "$BUS_BASE"', stash, "git branch evil", install, "git fsck"]
    assert attempts(project, allowed, toml=f'setup = "{install}"') == allowed
    assert not (home.project / ".git/hooks/pre-push").exists()
    assert project.sh("git branch --list evil; git stash list; git config core.pager || :") == ""


def test_a_check_that_misses_a_dropped_variable_is_told_the_line_to_add(project):
    job = project.run("work", "--worktree", "--check", ": ${A_KEY?}", env={"A_KEY": "x"})
    assert 'env = ["A_KEY"]' in job.report["check"]["output"]
