"""An agent cannot get round its user's deny rules by delegating."""

import base64
import getpass
import json
import plistlib

import pytest

from bus import hosts, install
from bus.agents.model import Agent
from bus.errors import RefusedError
from tests.support import tools
from tests.support.played_session import PlayedSession

FORBID = 'prefix_rule(\n  decision = "forbidden",\n  pattern = ["git", "push"],\n)\n'
DENY = '[[rule]]\ntoolName = "web_fetch"\ndecision = "deny"\npriority = 1\n'
TOUCH = {"permissions": {"deny": ["Bash(touch *)"]}}
HIDE = '[permissions.filesystem]\ndeny_read = ["~/keys"]\n'
PROMPT = '[[rules.prefix_rules]]\npattern = [{ token = "rm" }]\ndecision = "prompt"\n'
PUSHED = "Library/Managed Preferences"
RULES = [
    ("claude", "etc/claude-code/managed-settings.d/10.json", TOUCH, "touch"),
    ("claude", f"{PUSHED}/com.anthropic.claudecode.plist", TOUCH, "touch"),
    ("claude", f"{PUSHED}/{getpass.getuser()}/com.anthropic.claudecode.plist", TOUCH, "touch"),
    ("codex", "etc/codex/requirements.toml", HIDE, "~/keys"),
    (
        "codex",
        f"{PUSHED}/com.openai.codex.plist",
        {"requirements_toml_base64": base64.b64encode(PROMPT.encode()).decode()},
        "rm",
    ),
    ("gemini", "etc/gemini-cli/system-defaults.json", {"tools": {"core": ["ls"]}}, "ls"),
    ("claude", "home/.claude/settings.json", {"permissions": {"deny": ["Read(.env)"]}}, ".env"),
    ("claude", "project/.claude/settings.local.json", {"permissions": {"ask": ["Edit"]}}, "Edit"),
    (
        "claude",
        "home/.claude/settings.json",
        {"sandbox": {"filesystem": {"denyRead": ["~/k"]}}},
        "~/k",
    ),
    ("codex", "home/.codex/rules/default.rules", FORBID, "push"),
    ("codex", "home/.codex/rules/terse.rules", 'prefix_rule(["rm"], "prompt")', "rm"),
    ("codex", "project/.codex/rules/team.rules", FORBID, "push"),
    ("gemini", "home/.gemini/extensions/x/policies/p.toml", DENY, "web_fetch"),
    ("gemini", "home/.gemini/extensions/x/gemini-extension.json", {"excludeTools": ["ls"]}, "ls"),
    ("gemini", "home/.gemini/policies/mine.toml", "\ufeff" + DENY, "web_fetch"),
    (
        "gemini",
        "project/.gemini/settings.json",
        '// mine\n{"tools": {"exclude": ["glob"]}}',
        "glob",
    ),
]


def put(home, name, content):
    (home.root / name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".plist") and not isinstance(content, str):
        (home.root / name).write_bytes(plistlib.dumps(content, fmt=plistlib.FMT_BINARY))
    else:
        (home.root / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def limits(home, monkeypatch):
    """Asks as `bus delegate` does, for a parent in the project."""
    monkeypatch.setenv("CLAUDE_PID", str(home.spawn("sleep", "60").pid))
    monkeypatch.setattr("bus.hosts.managed.ROOT", home.root)
    return lambda host, child, folder=home.project, parent=home.project: hosts.get(
        host
    ).permissions.limits_of(Agent(cwd=str(parent)), hosts.get(child), str(folder))


@pytest.mark.parametrize(
    ("host", "name", "content", "words"), RULES, ids=[rule[1] for rule in RULES]
)
def test_a_child_on_another_host_is_refused_unless_the_user_allows_it(
    home, limits, host, name, content, words
):
    other = "codex" if host == "claude" else "claude"
    put(home, name, content)
    with pytest.raises(RefusedError, match=f"your rule .*{words}"):
        limits(host, other)
    assert limits(host, host) == []
    home.configure("delegate_past_rules = true")
    assert limits(host, other) == []


def test_rules_that_only_allow_refuse_nothing(home, limits):
    parents = ("claude", "codex", "gemini")  # The others' rules are known only in a session.
    for host in parents:
        install.install(host)
    put(home, "home/.codex/rules/a.rules", '# not "forbidden"\nprefix_rule(pattern=["prompt"])\n')
    assert [limits(host, child) for host in parents for child in parents] == [[]] * 9


def test_a_child_on_the_same_host_is_refused_a_folder_that_lacks_the_projects_rules(home, limits):
    put(home, "project/.codex/rules/team.rules", FORBID)
    with pytest.raises(RefusedError, match="push"):
        limits("codex", "codex", home.root / "copy")
    put(home, "copy/.codex/rules/team.rules", FORBID)
    assert limits("codex", "codex", home.root / "copy") == []


def test_the_users_own_rules_count_as_the_parents_in_another_folder(home, limits):
    own = {"allow": ["Bash(npm test *)"], "deny": ["Read(./.env)", "WebFetch"]}
    put(home, "home/.claude/settings.json", {"permissions": own})
    [option] = limits("claude", "claude", home.home)
    passed = json.loads(option.removeprefix("--settings="))
    assert passed == {"permissions": {"deny": [f"Read(/{home.project}/.env)"]}}


def test_the_command_counts_the_rules_that_its_session_was_started_with(home):
    install.install("gemini")
    gemini = PlayedSession(home, "gemini")
    for host, option, env in [
        ("claude", "--disallowedTools=WebFetch", {"CLAUDE_CODE_SESSION_ID": "another"}),
        ("claude", f"--managed-settings={json.dumps(TOUCH)}", {"CLAUDE_CODE_SESSION_ID": "third"}),
        ("gemini", "--policy=strict.toml", gemini.env),
    ]:
        (home.root / host).unlink(missing_ok=True)
        (home.root / host).symlink_to("/bin/sh")  # A shell that stays, under the host's name.
        script = "CLAUDE_PID=$$ bus delegate --host codex --name kid work; exit"
        done = home.run(home.root / host, "-c", script, option, env=env)
        rule = "Bash(touch *)" if "touch" in option else option
        assert done.returncode == 1 and f"your rule {rule}" in done.stderr
    assert home.log() == []


@pytest.fixture
def repository(home, monkeypatch):
    """With a subfolder and a linked worktree, under a git as old as 2.30."""
    commit = "git -c user.name=t -c user.email=t@example.org commit -qm first --allow-empty"
    script = f"git init -q && {commit} && git worktree add -q ../linked && mkdir sub ../linked/sub"
    assert home.run("sh", "-c", script).returncode == 0
    old = f'#!/bin/sh\ncase "$*" in *--path-format*) exit 129;; esac\nexec {tools.need("git")} "$@"'
    put(home, "bin/git", old)
    (home.root / "bin/git").chmod(0o700)
    monkeypatch.setenv("PATH", f"{home.root / 'bin'}:{home.env['PATH']}")


@pytest.mark.parametrize("place", ["project/sub", "linked", "linked/sub"])
def test_the_local_rules_at_a_repositorys_root_bind_all_of_it(home, limits, repository, place):
    put(home, "project/.claude/settings.local.json", TOUCH)
    with pytest.raises(RefusedError, match="touch"):
        limits("claude", "codex", parent=home.root / place)
    [option] = limits("claude", "claude", home.home, parent=home.root / place)
    assert json.loads(option.removeprefix("--settings=")) == TOUCH


@pytest.mark.parametrize("place", ["project/sub", "linked"])
def test_a_child_does_not_gain_what_a_repositorys_root_allows(home, limits, repository, place):
    put(home, "project/.claude/settings.local.json", {"permissions": {"allow": ["Bash"]}})
    with pytest.raises(RefusedError, match="allow Bash"):
        limits("claude", "claude", home.root / place, parent=home.home)
    assert limits("claude", "claude", home.project, parent=home.root / place) == []


def test_a_child_gets_the_hidden_paths_of_every_file_and_where_they_were_meant(home, limits):
    for name, path in [("settings.local", "~/keys"), ("settings", "secrets")]:
        put(home, f"project/.claude/{name}.json", {"sandbox": {"filesystem": {"denyRead": [path]}}})
    [option] = limits("claude", "claude", home.home)
    hidden = json.loads(option.removeprefix("--settings="))["sandbox"]["filesystem"]["denyRead"]
    assert hidden == ["~/keys", "secrets", f"{home.project}/secrets"]


def test_a_codex_child_is_refused_a_repository_inside_the_project(home, limits, repository):
    put(home, "project/.codex/rules/team.rules", FORBID)
    assert limits("codex", "codex", home.project / "sub") == []
    assert home.run("git", "worktree", "add", "-q", "inner").returncode == 0
    with pytest.raises(RefusedError, match="push"):
        limits("codex", "codex", home.project / "inner")


def test_a_codex_child_is_refused_if_the_systems_profile_hides_files(home, limits):
    put(home, "home/.codex/config.toml", '[permissions.mine]\nextends = "firm"\n')
    profile = '[permissions.firm.filesystem]\n"~/keys" = "deny"\n'
    put(home, "etc/codex/config.toml", f'default_permissions = "mine"\n{profile}')
    with pytest.raises(RefusedError, match=r"etc/codex/config\.toml hides files"):
        hosts.get("codex").permissions.limits("default")


@pytest.mark.parametrize("which", ["SETTINGS", "DEFAULTS"])
def test_geminis_system_rules_count_wherever_they_were_moved(home, limits, monkeypatch, which):
    put(home, "firm.json", {"tools": {"exclude": ["glob"]}})
    monkeypatch.setenv(f"GEMINI_CLI_SYSTEM_{which}_PATH", str(home.root / "firm.json"))
    with pytest.raises(RefusedError, match="glob"):
        limits("gemini", "claude")


@pytest.mark.parametrize("content", ["<?xml version='1.0'?><plist>", "junk", {"permissions": 3}])
def test_a_policy_that_cannot_be_read_refuses_the_child(home, limits, content):
    put(home, f"{PUSHED}/com.anthropic.claudecode.plist", content)
    with pytest.raises(RefusedError, match=r"cannot read .*claudecode\.plist"):
        limits("claude", "codex")
