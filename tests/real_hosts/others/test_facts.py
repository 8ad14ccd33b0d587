"""The gate, identity and permissions of Codex and Gemini, which need no real host to show."""

import json
import shutil
import sys
from unittest.mock import Mock

import pytest

from bus import hosts, install
from bus.errors import RefusedError
from bus.wake import nudge
from tests.support.played_session import PlayedSession

each_host = pytest.mark.parametrize("host", ["codex", "gemini"])


def played(home, host):
    install.install(host)
    return PlayedSession(home, host)


@each_host
def test_the_gate_starts_python_only_for_this_sessions_mail(home, host):
    session = played(home, host)
    session.hook("prompt", prompt="go")
    (home.db.parent / "bus.db-signals/flags" / f"{host}.another.None").touch()
    session.run("tools", session.payload("tools")[:-1])  # Python would log this as broken.
    assert home.errors() == ""
    home.send(session.id, "for you")
    assert "> for you" in session.hook("tools", tool_response={"llmContent": "x" * 200_000}).context


@each_host
def test_the_hook_of_a_call_that_runs_beside_another_does_not_repeat_that_ones_mail(home, host):
    session = played(home, host)
    printed = home.send(session.id, "being printed")
    assert session.hook("tools").context
    home.sql("UPDATE messages SET via = 'printing', claimed_at = claimed_at + 60000")
    assert session.hook("tools") == {}
    home.sql("UPDATE messages SET claimed_at = 0")  # By now, that hook must have been killed.
    assert f"#{printed} notify from human (repeat)" in session.hook("tools").context

    read = home.send(session.id, "read by a command")
    output = home.run("bus", "inbox", env=session.env).stdout
    assert session.hook("tools", tool_response={"llmContent": "another call's"}) == {}
    assert session.hook("tools", tool_response={"llmContent": output}) == {}
    assert (home.show(read).status, home.show(read).deliveries) == ("done", 1)

    home.send(session.id, "sent to /dev/null")
    home.bus("inbox", env=session.env)
    assert session.hook("tools") == {} and session.hook("stop").is_blocked


def test_codexs_gate_leaves_an_event_that_it_cannot_read_to_python(home):
    session = played(home, "codex")
    home.send(session.id, "for you")
    reordered = json.dumps({"hook_event_name": "PostToolUse", "session_id": session.id}, indent=1)
    assert "> for you" in session.run("tools", reordered).context


@each_host
def test_a_hook_whose_script_is_gone_does_not_block_the_prompt(home, host):
    session = played(home, host)
    install.uninstall(host)
    assert home.run(*session.command("prompt")).returncode == 1


def test_geminis_failed_tool_call_takes_no_mail_since_its_context_would_be_dropped(home):
    session = played(home, "gemini")
    sent = home.send(session.id, "for you")
    assert session.hook("tools", tool_response={"error": {"message": "no such file"}}) == {}
    assert home.show(sent).status == "new"


def test_geminis_turn_is_prolonged_by_fixed_words_and_only_so_often(home):
    session = played(home, "gemini")
    session.hook("prompt", prompt="go")
    for number in range(hosts.get("gemini").continuations):
        home.send(session.id, f"note {number}")
        assert session.hook("stop") == {"decision": "block", "reason": nudge.MORE}
        assert f"> note {number}" in session.hook("prompt", prompt=nudge.MORE).context
    home.send(session.id, "one too many")
    assert session.hook("stop") == {}


def test_gemini_is_warned_of_a_reservation_and_armed_by_loading_the_skill(home):
    session = played(home, "gemini")
    home.register("ci")
    home.bus("reserve", "./a.py", "--me", "ci")
    refusal = session.hook("BeforeTool", tool_name="replace", tool_input={"file_path": "a.py"})
    assert refusal.is_blocked and "ci" in refusal["reason"]
    session.hook("tools", tool_name="activate_skill", tool_input={"name": "bus"})
    assert home.agent(session.id).armed


def test_a_gemini_command_with_no_session_never_acts_as_the_person(home):
    home.register("ci")
    inside = {"GEMINI_CLI": "1"}
    assert "bus install gemini" in home.refusal("send", "--to", "ci", "hello", env=inside)
    assert home.refusal("whoami", "--me", "human", env=inside)
    assert home.bus("whoami", "--me", "ci", env=inside)["name"] == "ci"


@pytest.mark.parametrize("inner", ["claude", "codex", "gemini"])
def test_of_hosts_in_each_others_shells_the_innermost_is_the_caller(home, inner):
    sessions = {host: played(home, host) for host in ("codex", "gemini")}
    sessions["claude"] = home.session()
    variables = {name: value for s in sessions.values() for name, value in s.env.items()}
    order = [*(host for host in sessions if host != inner), inner]
    command = ["bus", "whoami"]
    for host in reversed(order):  # A shell under each host's name, which stays as its parent.
        (home.root / host).symlink_to(shutil.which("bash"))
        marks = "export CLAUDE_PID=$$; " if host == "claude" else ""
        command = [home.root / host, "-c", marks + '"$@"; exit', "-", *command]
    done = home.run(*command, env=variables)
    assert json.loads(done.stdout)["host"] == inner, done.stderr


def test_codex_is_the_caller_in_its_macos_sandbox_which_refuses_to_show_processes(
    root, monkeypatch
):
    for name in ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID", "CODEX_SANDBOX"):
        monkeypatch.setenv(name, "set")
    for refused in ("psutil.pids", "psutil.Process.cmdline"):
        monkeypatch.setattr(refused, Mock(side_effect=PermissionError))
    assert hosts.here().name == "codex"


@pytest.mark.parametrize(
    ("lines", "is_empty"),
    [
        ([" >   Type your message or @path/to/file", "", " workspace"], True),
        ([" >", "", " workspace"], True),
        ([" >", "", " " * 90 + "gemini-2.5-flash"], True),
        ([" > a draft", ""], False),
        ([" >", "", "       a draft after two empty lines"], False),
        ([" !   Type your shell command"], False),
        ([], False),
    ],
)
def test_only_geminis_empty_prompt_is_taken_for_one(lines, is_empty):
    assert hosts.get("gemini").is_at_empty_prompt(["", *lines], 3, 1) == is_empty


def test_a_mode_in_the_state_folder_does_not_widen_what_a_gemini_may_delegate(home):
    session = played(home, "gemini")
    home.sql("UPDATE agents SET permission_mode = 'bypassPermissions'")
    order = ["delegate", "--host", "gemini", "--name", "kid", "go", "--", "--yolo"]
    assert "more permission" in home.refusal(*order, env=session.env)


def test_a_codex_subagent_is_judged_by_its_own_thread(tmp_path, monkeypatch):
    (day := tmp_path / "sessions/2030/01/01").mkdir(parents=True)
    for thread, asks in (("main", "never"), ("sub", "untrusted")):
        turn = {"approval_policy": asks, "sandbox_policy": {"type": "danger-full-access"}}
        row = json.dumps({"type": "turn_context", "payload": turn}, separators=(",", ":"))
        (day / f"rollout-0-{thread}.jsonl").write_text(row + "\n")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_SESSION_ID", "main")
    for thread, mode in (("main", "bypassPermissions"), ("sub", "default")):
        monkeypatch.setenv("CODEX_THREAD_ID", thread)
        assert hosts.get("codex").permissions.permission_of(None) == mode


def test_a_codex_child_is_not_started_without_the_users_own_denials(tmp_path, monkeypatch, root):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_text(
        'default_permissions = "mine"\npermissions.mine.extends = "base"\n'
        '[permissions.base.filesystem]\n":workspace_roots" = {"**/.env" = "deny"}\n'
    )
    with pytest.raises(RefusedError, match="hides files"):
        hosts.get("codex").permissions.options("acceptEdits", [])
    assert hosts.get("codex").permissions.options(None, []) == []


def test_gemini_is_known_by_its_script_whatever_options_node_is_given():
    is_gemini = hosts.get("gemini").is_own_process
    assert is_gemini(1, ["/usr/bin/node", "--max-old-space-size=1", "/opt/bin/gemini", "-i", "x"])
    assert not is_gemini(1, [sys.executable, "script.py", "gemini"])


@each_host
@pytest.mark.parametrize(
    "extra",
    [["--yolo"], ["-s", "danger-full-access"], ["exec"], ["-m", "x", "-y"], ["--model", "-y"]],
)
def test_a_parent_cannot_pass_its_child_wider_options(root, host, extra):
    with pytest.raises(RefusedError, match="more permission"):
        hosts.get(host).permissions.options("acceptEdits", extra)
    assert set(extra) <= set(hosts.get(host).permissions.options(None, extra))


@pytest.mark.parametrize(
    ("mode", "codex", "gemini"),
    [
        ("plan", ('default_permissions="bus-child"', "never"), "plan"),
        ("default", ('default_permissions="bus-child"', "on-request"), "default"),
        ("a future mode", ('default_permissions="bus-child"', "on-request"), "default"),
        ("acceptEdits", ("workspace-write", "on-request"), "auto_edit"),
    ],
)
def test_a_child_starts_in_the_mode_that_matches_its_parents(root, mode, codex, gemini):
    assert {*codex, "big"} <= set(hosts.get("codex").permissions.options(mode, ["--model=big"]))
    assert hosts.get("gemini").permissions.options(mode, [])[:2] == ["--approval-mode", gemini]
