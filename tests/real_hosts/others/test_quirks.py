"""What only one of the real hosts does: Codex's daemon and queue, Gemini's keys and sandbox."""

import json
import sys
import threading
import time

import psutil

from bus.wake import nudge
from tests.support import tools
from tests.support.home import WOKEN, wait_until
from tests.support.hosts.model import Call, Shell
from tests.support.systems import IS_LINUX


def test_after_esc_codex_is_not_nudged_and_senders_are_told_so_until_its_user_types(mixed):
    codex, release = mixed.session_of("codex").arm(), threading.Event()
    codex.model.when("take your time", lambda _: release.wait(60) and "too late")
    codex.say("take your time")
    codex.press("Escape")
    codex.wait_until_idle()
    release.set()
    codex.model.rules.clear()
    sent = mixed.bus("send", "--to", "codex", "are you there")["message"]
    assert sent["next"] == "prompt" and "its user stopped its last turn" in sent["detail"]
    assert not codex.info.will_wake
    assert "are you there" in codex.say("back again").new_text
    codex.wait_until_idle()
    assert mixed.bus("send", "--to", "codex", "and now")["message"]["next"] in WOKEN
    assert nudge.WORDS in codex.request("and now").new_text
    assert nudge.STALE not in codex.screen()  # No nudge was left in the paused queue.


def test_a_second_codex_session_is_woken_alone_and_no_pane_or_pid_is_recorded(mixed):
    first, second = mixed.session_of("codex"), mixed.open("codex", "second").arm()
    second.model.when("who are you", Shell("bus send --to human 'the second'"))
    since = time.time()
    mixed.send("second", "who are you")
    assert mixed.senders_of("the second") == ["second"]
    assert first.requests(since) == []
    assert {(a.info.pid, a.info.pane) for a in (first, second)} == {(None, None)}


OUTER_SESSIONS = {"CLAUDE_CODE_SESSION_ID": "outer", "CLAUDE_PID": "4000000"}
IN_ONE_PROCESS = {"GEMINI_CLI_NO_RELAUNCH": "1"}


def test_in_codexs_sandbox_an_outer_hosts_variables_do_not_change_the_caller(mixed):
    codex = mixed.session_of("codex")
    variables = " ".join(f"{name}={value}" for name, value in OUTER_SESSIONS.items())
    codex.model.when("look inward", Shell(f"{variables} GEMINI_CLI=1 bus whoami"))
    since = time.time()
    codex.type("look inward")
    assert '"name":"codex"' in codex.request("agent_id", since=since).new_text


def test_a_second_gemini_is_its_own_caller_across_clear_until_it_quits(mixed):
    mixed.session_of("gemini")
    inner = mixed.open("gemini", "inner", env=OUTER_SESSIONS | IN_ONE_PROCESS)
    before = inner.info.session_id
    inner.type("/clear")
    wait_until(lambda: inner.info.session_id != before and "hello" not in inner.screen())
    inner.model.when("speak up", Shell("bus send --to human 'after clear'"))
    inner.type("speak up")
    assert mixed.senders_of("after clear") == ["inner"]
    inner.wait_until_idle()
    inner.type("/quit")
    wait_until(lambda: inner.info.status == "dead")


def test_keys_wake_a_gemini_that_took_an_earlier_enter_for_part_of_the_paste(mixed):
    """One that is short of processor time does so, as it often is just after it has started."""
    gemini = mixed.session_of("gemini").arm()
    wait_until(gemini.is_ready, "the prompt")
    gemini.press("-l", nudge.KEYS)
    gemini.wait_for_cursor(3 + len(nudge.KEYS))
    gemini.press("C-j")
    gemini.wait_for_cursor(3)
    sent = mixed.send("gemini", "still there?")
    assert nudge.KEYS in gemini.request("still there?", timeout=30).new_text
    mixed.wait_until_read(sent)


def test_keys_never_answer_geminis_dialog_or_submit_a_draft(mixed):
    gemini = mixed.session_of("gemini").arm()
    gemini.model.when("make a file", Shell("touch made"))
    gemini.type("make a file")
    gemini.wait_for_screen("Allow execution")
    gemini.model.rules.clear()
    wait_until(lambda: gemini.info.activity == "blocked")
    sent = mixed.send("gemini", "knock knock", "--urgency", "normal")
    assert gemini.info.wake == "keys"
    mixed.sql("UPDATE agents SET activity = 'idle' WHERE name = 'gemini'")
    assert "nothing was typed" in gemini.type_nudge()
    assert "Allow execution" in gemini.screen()
    mixed.bus("cancel", sent)
    gemini.press("Escape")
    gemini.wait_for_screen("Request cancelled")
    gemini.press("C-j")  # With the cursor on an empty first line, it looks like no draft.
    gemini.press("-l", "my draft")
    gemini.wait_for_screen("my draft")
    gemini.press("Up")
    gemini.wait_for_cursor(3), wait_until(gemini.is_ready, "the prompt")
    since = time.time()
    sent = mixed.send("gemini", "anybody there")
    assert "does not show an empty prompt" in gemini.type_nudge()
    assert gemini.requests(since) == [] and nudge.KEYS not in gemini.input_line()
    gemini.press("C-c")
    assert nudge.KEYS in gemini.request("anybody there").new_text
    mixed.wait_until_read(sent)
    assert not (mixed.project / "made").exists()


def test_a_codex_subagent_speaks_as_its_parent_and_takes_none_of_its_mail(mixed):
    codex, sent = mixed.session_of("codex"), []
    codex.model.when("get help", Call("multi_agent_v1.spawn_agent", message="assist me"))

    def assist(_):
        codex.wait_until_idle()
        sent.append(mixed.send("codex", "private"))
        return Shell("bus send --to human 'from below'")

    codex.model.when("assist me", assist)
    codex.type("get help")
    after = codex.model.wait_for_request(lambda request: "from below" in request.new_text)
    assert mixed.senders_of("from below") == ["codex"]
    assert "private" not in after.new_text and mixed.show(sent[0]).status == "new"
    codex.model.rules.clear()
    assert "private" in codex.say("anything new").new_text
    mixed.wait_until_read(sent[0])


def test_doctor_and_uninstall_both_see_that_codex_trusts_the_hooks(mixed):
    mixed.session_of("codex")
    checks = mixed.bus("doctor", "--json")["checks"]
    # Sessions that other tests have left may be on their way out.
    assert [c for c in checks if c["state"] != "ok" and "unread)" not in c["words"]] == []
    assert "forget that you trusted" in str(mixed.bus("uninstall", "--dry-run")["changes"])


def test_once_installed_bus_works_unasked_in_geminis_tool_sandbox(mixed):
    if IS_LINUX:
        tools.need("bwrap")
    # This sandbox hides /tmp, where the lab is, and where this checkout and its Python may be.
    shown = [str(folder) for folder in (mixed.root, tools.ROOT, sys.prefix)]
    own = mixed.root / "sandboxed" / ".gemini"
    own.mkdir(parents=True)
    settings = json.loads((mixed.home / ".gemini/settings.json").read_text())
    settings["security"]["toolSandboxing"] = True
    settings["context"] = {"includeDirectories": shown}
    (own / "settings.json").write_text(json.dumps(settings))
    (own / "trustedFolders.json").write_text(json.dumps(dict.fromkeys(shown, "TRUST_FOLDER")))
    env = {"GEMINI_CLI_HOME": str(own.parent), "TMPDIR": "/tmp"}
    mixed.bus("install", "gemini", env=env)
    boxed = mixed.open("gemini", "boxed", env=env | IN_ONE_PROCESS)
    boxed.model.when("reach out", Shell("bus send --to human 'from the box'"))
    boxed.type("reach out")
    assert mixed.senders_of("from the box") == ["boxed"]
    boxed.wait_for_screen("all tools")  # Its footer's words for this sandbox.


def test_when_the_codex_daemon_dies_its_sessions_end_and_so_do_their_monitors(mixed):
    codex = mixed.session_of("codex")
    job = mixed.send("codex", "a long job", "--kind", "delegate")
    codex.model.when("a long job", Shell("bus whoami"))
    release = threading.Event()
    codex.model.when(codex.agent_id, lambda _: release.wait(60) and "too late")
    codex.type("begin")
    wait_until(lambda: mixed.show(job).via == "held")
    with mixed.api() as bus:
        listeners = lambda: bus.store.signals.listeners(codex.agent_id)  # noqa: E731
        assert listeners()
        for process in (psutil.Process(codex.pid), *mixed.codex_daemons()):
            process.kill()
        wait_until(lambda: not listeners(), "the monitor to end")
    release.set()
    assert (codex.info.status, mixed.show(job).status) == ("dead", "failed")
    del mixed.sessions["codex"]
