"""The session's resident process, and its typed tools, on the real Claude Code."""

import json
import shlex
import subprocess
from contextlib import closing, suppress

import psutil
import pytest

from tests.formats.installation import Installation
from tests.real_hosts.claude.test_mod import MONITOR_LINE, on_path, pythons
from tests.support import tools
from tests.support.home import WOKEN, wait_until
from tests.support.hosts.driver import write
from tests.support.lab import Lab, bash
from tests.support.mock_model import tool


def resident(session):
    wait_until(lambda: list(pythons(session).values()) == ["mod"], "the resident to run alone")
    return next(process for process, role in pythons(session).items() if role == "mod")


def test_one_python_serves_a_session_and_no_event_starts_another(lab):
    bob = lab.start("bob").arm()
    resident(bob)
    gate = lab.config / "skills" / "bus" / "hooks" / "gate.sh"
    gate.write_text(gate.read_text().replace("\nexec ", f"\ntouch {lab.root}/gate.log; exec "))
    calls = [bash("true") for _ in range(4)]
    lab.when("", lambda _: calls.pop() if calls else None)
    lab.send("bob", "first")
    assert bob.request("> first").new_text.count("> first") == 1
    wait_until(lambda: lab.show(1).status == "done"), bob.wait_until_idle()
    assert "gate.log" in gate.read_text() and not calls
    assert not (lab.root / "gate.log").exists()


@pytest.mark.parametrize("harm", ["kill", "suspend"])
def test_a_prompt_gets_its_mail_once_though_the_resident_has_died_or_hangs(lab, harm):
    bob = lab.start("bob")
    harmed = resident(bob)
    getattr(harmed, harm)()
    lab.send("bob", "still here")
    assert bob.say("anything?").new_text.count("> still here") == 1
    wait_until(lambda: lab.show(1).status == "done")
    assert resident(bob) != harmed and lab.show(1).deliveries == 1


@pytest.mark.parametrize(
    "rule",
    [
        {"deny": ["Bash(bus send *)"]},
        {"deny": ["Bash(bus send --to human *)"]},
        {"ask": ["mcp__bus__send"]},
    ],
    ids=str,
)
def test_a_tool_is_refused_where_a_rule_stops_it_or_the_command(lab, rule):
    lab.when("try it", [tool("mcp__bus__send", to="human", body="hello")])
    bob = lab.start("bob", settings={"permissions": rule})
    bob.type("try it"), bob.request("use the `bus send` command")
    assert lab.log() == []


def test_a_frame_names_the_command_where_the_tool_is_denied(lab):
    bob = lab.start("bob", settings={"permissions": {"deny": ["mcp__bus__reply"]}})
    resident(bob)
    lab.send("bob", "well?", "--kind", "request")
    assert "Answer with: bus reply 1\n" in bob.say("hello").new_text


def guarding(matcher, command):
    hook = {"type": "command", "command": command}
    return {"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": [hook]}]}}


def deciding(**decision):
    output = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
    return f"echo '{json.dumps(output)}'"


BLOCK = "if grep -q secret; then echo 'not that' >&2; exit 2; fi"


@pytest.mark.parametrize(
    ("matcher", "command", "told"),
    [
        ("Bash", BLOCK, "not that"),
        ("mcp__bus__send", BLOCK, "not that"),
        ("Bash", deciding(permissionDecision="ask"), "use the `bus send` command"),
        ("Bash", deciding(updatedInput={"command": "true"}), "use the `bus send` command"),
    ],
    ids=["the command", "the tool", "asks", "rewrites"],
)
def test_a_tool_is_refused_where_a_users_hook_stops_it_or_the_command(lab, matcher, command, told):
    lab.when("try it", [tool("mcp__bus__send", to="human", body="a secret")])
    bob = lab.start("bob", settings=guarding(matcher, command))
    bob.type("try it"), bob.request(told)
    assert lab.log() == []


def test_another_plugins_hook_stops_a_tool_too(lab):
    plugin = lab.root / "guard"
    write(plugin / ".claude-plugin/plugin.json", {"name": "guard"})
    write(plugin / "hooks/hooks.json", guarding("Bash", BLOCK))
    lab.when("try it", [tool("mcp__bus__send", to="human", body="a secret")])
    bob = lab.start("bob", "--plugin-dir", plugin)
    bob.type("try it"), bob.request("not that")
    assert lab.log() == []


def test_a_call_that_the_users_hooks_have_seen_and_passed_is_sent_once_and_not_as_denied(lab):
    body = 'it\'s $(touch ran)\n# {"a": 1}'
    settings = json.dumps(guarding("", f"cat > {lab.root}/seen.$$"))
    lab.when("try it", [tool("mcp__bus__send", to="human", body=body)])
    run = lab.run("claude", "-p", "--output-format=json", "--settings", settings, "try it")
    assert json.loads(run.stdout)["permission_denials"] == []
    assert [message.body for message in lab.log()] == [body]
    calls = (json.loads(path.read_text()) for path in lab.root.glob("seen.*"))
    seen = {call["tool_name"]: call["tool_input"] for call in calls}
    assert shlex.split(seen["Bash"]["command"]) == ["bus", "send", "--to", "human", body]
    assert seen["mcp__bus__send"]["body"] == body and not (lab.project / "ran").exists()
    assert "no hook objects" not in lab.turns()[-1].all_text


def test_a_subagent_is_refused_the_tools(lab):
    task = tool("Agent", description="look", prompt="SUBTASK", subagent_type="general-purpose")
    call = tool("mcp__bus__send", to="human", body="hello")
    lab.when("use a helper", [task])
    lab.when("SUBTASK", lambda request: [call] if request.is_subagent else None)
    lab.start("bob").type("use a helper")
    lab.model.wait_for_request(lambda r: "use the `bus send` command" in r.new_text, timeout=60)
    assert lab.log() == []


def test_a_tool_call_is_sent_once_though_the_resident_has_died(lab):
    def kill_then_send(_):
        resident(bob).kill()
        return [tool("mcp__bus__send", to="human", body="hello")]

    lab.when("try it", kill_then_send)
    bob = lab.start("bob")
    bob.type("try it"), bob.request('"sent"')
    assert [(message.from_name, message.body) for message in lab.log()] == [("bob", "hello")]


def test_one_resident_wakes_and_sends_after_a_reload_a_resume_and_a_restore(lab):
    def it_works(words):
        lab.when(f"> {words}", [tool("mcp__bus__send", to="human", body=f"had {words}")])
        resident(bob), wait_until(lambda: bob.info.will_wake)
        lab.send(bob.info.name, words)
        assert bob.request(f"> {words}").new_text.count(f"> {words}") == 1
        wait_until(lambda: f"had {words}" in [message.body for message in lab.log()])
        bob.wait_until_idle()

    other = lab.start("other").arm()
    earlier = other.info.session_id
    other.type("/exit"), wait_until(lambda: lab.agent("other").status == "dead")
    bob = lab.start("bob").arm()
    first = resident(bob)
    bob.type("/reload-plugins"), bob.wait_for_screen("Reloaded")
    it_works("the reload")
    assert first == resident(bob) or not first.is_running()
    bob.type(f"/resume {earlier}")
    wait_until(lambda: bob.info.name == "other")
    it_works("the resume")
    assert [m.from_name for m in lab.log() if m.body == "had the resume"] == ["other"]
    lab.bus("backup", lab.root / "copy.db"), lab.bus("restore", lab.root / "copy.db")
    it_works("the restore")
    assert not any(MONITOR_LINE in r.all_text and "<status>" in r.all_text for r in lab.turns())


def standing_by(session):
    for process in psutil.Process(session.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "bus-monitor" in process.cmdline()[3:4]:
                return process
    return None


def test_the_monitor_comes_back_from_its_shell_and_outlasts_the_removal_of_bus(bare_lab):
    lab = bare_lab
    installation = Installation(lab).put_current()
    lab.bus("install", "claude", "--json")
    bob = lab.start("bob").arm()
    first, shell = resident(bob), wait_until(lambda: standing_by(bob))
    (lab.config / "skills/bus/resident.sh").write_text("exit 1")
    installation.remove()
    first.kill()
    wait_until(lambda: any(child.name() == "sleep" for child in shell.children()), "it to wait")
    installation.put_current()
    on_path(bob, "monitor")
    assert pythons(bob)[shell] == "monitor"
    lab.send("bob", "by the monitor")
    assert MONITOR_LINE in bob.request("> by the monitor").new_text
    assert len(bob.requests()) == 2


def test_the_mod_passes_over_what_python_prints_as_it_starts(lab):
    script = lab.config / "skills/bus/resident.sh"
    script.write_text(f"echo 'Loading a site hook'; echo 7; echo '{{}}'\n{script.read_text()}")
    bob = on_path(lab.start("bob").arm(), "mod")
    lab.send("bob", "by the mod")
    assert MONITOR_LINE not in bob.request("> by the mod").new_text


def test_a_prompt_just_after_an_upgrade_gets_its_mail_from_the_new_code(bare_lab):
    lab = bare_lab
    installation = Installation(lab).put_current()
    lab.bus("install", "claude", "--json")
    lab.when("> new format", [tool("mcp__bus__send", to="human", body="got it")])
    bob = lab.start("bob")
    resident(bob)
    installation.put_current(is_next_format=True, without="backups.py")  # So it never restarts.
    lab.send("bob", "new format")
    bob.type("anything?")
    wait_until(lambda: ("got it",) in lab.sql("SELECT body FROM mail"), "the answer", 60)


def test_a_session_goes_on_after_an_uninstall(lab):
    bob = lab.start("bob").arm()
    resident(bob), lab.bus("uninstall", "claude")
    resident(bob).kill()
    assert "still there?" in bob.say("still there?").new_text
    assert len(bob.requests()) == 2


def test_a_host_too_old_to_hold_a_resident_is_woken_by_the_mod_and_told_of_the_command(root):
    tools.need_host("claude")
    with closing(Lab(root, tools.find_host("claude", tools.OLDEST["claude"]))) as lab:
        lab.bus("install", "claude")
        bob = on_path(lab.start("bob").arm(), "mod")
        lab.send("bob", "well?", "--kind", "request")
        assert "Answer with: bus reply 1\n" in bob.request("> well?").new_text


def test_a_session_that_an_editor_holds_open_is_woken_and_a_plain_run_still_exits(lab):
    streams = "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"
    host = lab.spawn(
        "claude", "-p", "--name", "held", *streams, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    )
    prompt = {"type": "user", "message": {"role": "user", "content": "/bus"}}
    print(json.dumps(prompt), file=host.stdin, flush=True)
    assert "will not wake" not in lab.model.wait_for_request(lambda _: True, timeout=60).new_text
    wait_until(lambda: lab.agent("held").activity == "idle")
    assert lab.bus("send", "--to", "held", "knock")["message"]["next"] in WOKEN
    lab.model.wait_for_request(lambda request: "> knock" in request.new_text, timeout=60)

    assert lab.run("claude", "-p", "/bus").returncode == 0
    assert "will not wake" in lab.turns()[-1].new_text
