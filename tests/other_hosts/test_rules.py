"""An agent cannot get round its user's deny rules by delegating."""

import json

import pytest

from bus import hosts, install
from bus.errors import RefusedError
from bus.mail.model import Agent
from tests.rig.codex_gemini_played import PlayedSession

FORBID = 'prefix_rule(\n  decision = "forbidden",\n  pattern = ["git", "push"],\n)\n'
DENY = '[[rule]]\ntoolName = "web_fetch"\ndecision = "deny"\npriority = 1\n'
RULES = [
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
    (home.root / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def limits(home, monkeypatch):
    """Asks as `bus delegate` does, for a parent in the project."""
    monkeypatch.setenv("CLAUDE_PID", str(home.spawn("sleep", "60").pid))
    parent = Agent(cwd=str(home.project))
    return lambda host, child, folder=home.project: hosts.get(host).limits_of(
        parent, hosts.get(child), str(folder)
    )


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
    for host in hosts.MARKERS:
        install.install(host)
    put(home, "home/.codex/rules/a.rules", '# not "forbidden"\nprefix_rule(pattern=["prompt"])\n')
    assert [limits(host, child) for host in hosts.MARKERS for child in hosts.MARKERS] == [[]] * 9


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
        ("gemini", "--policy=strict.toml", gemini.env),
    ]:
        (home.root / host).symlink_to("/bin/sh")  # A shell that stays, under the host's name.
        script = "CLAUDE_PID=$$ bus delegate --host codex --name kid work; exit"
        done = home.run(home.root / host, "-c", script, option, env=env)
        assert done.returncode == 1 and f"your rule {option}" in done.stderr
    assert home.log() == []
