"""`bus resume` starts what the launch record says, with no more permission than its caller."""

import json

import pytest

from bus.errors import RefusedError
from bus.hosts.claude import rules
from tests.support import asking
from tests.support.home import wait_until
from tests.support.played_child import Children


@pytest.fixture
def kids(home):
    return Children(home)


def exited(home, *options):
    home.bus("delegate", "--name", "kid", "--headless", "--wait", "work", "--", *options)
    wait_until(lambda: home.agent("kid").status == "dead")


def resumed(home, kids, **options):
    """Returns the turn in which it goes on."""
    home.bus("resume", "kid", "more", "--headless", **options)
    return wait_until(lambda: kids.turns()[1:])[0]


def mode_of(turn):
    return turn["argv"][turn["argv"].index("--permission-mode") + 1]


def test_a_forged_row_changes_nothing_that_is_started(home, kids):
    exited(home, "--permission-mode", "plan", "--disallowedTools", "Write")
    home.sql(
        "UPDATE agents SET permission_mode = 'bypassPermissions', cwd = '/', host = 'codex',"
        " session_id = '--dangerously-skip-permissions' WHERE name = 'kid'"
    )
    turn = resumed(home, kids)
    assert (mode_of(turn), turn["cwd"]) == ("plan", str(home.project))
    assert turn["session"] == kids.turns()[0]["session"]
    assert "--disallowedTools=Write" in turn["argv"] and "dangerously" not in str(turn["argv"])


@pytest.mark.parametrize(
    ("old", "callers", "expected"),
    [("bypassPermissions", "default", "default"), ("plan", "acceptEdits", "plan")],
)
def test_it_has_the_narrower_of_its_old_mode_and_its_callers(home, kids, old, callers, expected):
    exited(home, "--permission-mode", old, "--allowedTools", "Bash")
    caller = asking.session(home, "caller", callers)
    wider = "resume", "kid", "--headless", "--", "--permission-mode", "acceptEdits"
    assert "more permission" in home.refusal(*wider, env=caller.env)
    turn = resumed(home, kids, env=caller.env)
    assert mode_of(turn) == expected and "allowedTools" not in str(turn["argv"])


def test_one_that_runs_or_has_no_conversation_is_refused(home, kids):
    bob = home.session("bob")
    home.sql("UPDATE agents SET status = 'dead' WHERE name = 'bob'")
    assert "is running" in home.refusal("resume", "bob")
    bob.crash()
    assert "kept no conversation" in home.refusal("resume", "bob")


@pytest.mark.parametrize(
    ("old", "callers"),
    [
        (["--tools", "Read"], ["--tools=Read", "--tools=Bash"]),
        (["--setting-sources", "project"], []),
        (["--managed-settings", "{}"], ['--managed-settings={"permissions": {}}']),
        (["--settings", "gone.json"], []),
    ],
)
def test_limits_that_cannot_both_be_kept_are_refused(tmp_path, old, callers):
    with pytest.raises(RefusedError):
        rules.kept(["claude", *old], str(tmp_path), callers, with_grants=False)


def test_it_gets_the_limits_in_both_settings_and_the_grants_of_neither():
    sandbox = {"enabled": True, "allowUnsandboxedCommands": False}
    old = {"permissions": {"deny": ["Write"], "allow": ["WebFetch"]}, "sandbox": sandbox}
    callers = {"permissions": {"deny": ["Edit"], "allow": ["Bash"]}, "sandbox": {"enabled": False}}
    old_flag, callers_flag = (f"--settings={json.dumps(each)}" for each in (old, callers))
    [joined] = rules.kept(["claude", old_flag], ".", [callers_flag], with_grants=False)
    settings = json.loads(joined.partition("=")[2])
    assert settings["permissions"] == {"deny": ["Write", "Edit"]}
    assert sandbox.items() <= settings["sandbox"].items()
