"""Children on the real host: whatever happens to one, its parent gets exactly one outcome."""

import os
import re
import threading

import psutil
import pytest

from bus import Draft
from bus.system import clock
from tests.real_hosts.claude.test_mod import MODS_OFF
from tests.support import tools
from tests.support.home import wait_until
from tests.support.lab import Session, bash
from tests.support.mock_model import ApiError, text, tool

MAY_DELEGATE = {"permissions": {"allow": ["Bash(bus delegate *)"]}}


def finish_the_job(request):
    job = re.search(r"#(\d+) job", request.new_text)[1]
    return bash(f"bus reply {job} 'finished {job}'")


def outcomes(lab):
    return [message for message in lab.log() if message.outcome]


def outcome(lab):
    [only] = wait_until(lambda: outcomes(lab), "an outcome", 90)
    return only


def own_words(body):
    """Returns a child's outcome without the report that bus puts after it."""
    return re.sub(r"\n(\n\(.*\.\))+$", "", body)


def session_of(lab, name):
    agent = wait_until(lambda: (found := lab.agent(name)).activity and found, name, 60)
    return Session(lab, agent.pane, agent.pid)


@pytest.fixture
def delegate(lab):
    """Delegates as the person, from a pane of the lab's tmux server."""
    where = lab.tmux("display-message", "-p", "#{socket_path},#{pid},0 #{pane_id}").split()
    inside = dict(zip(["TMUX", "TMUX_PANE"], where, strict=True))

    def run(brief, *argv, env=None):
        return lab.bus("delegate", "--name", "kid", brief, *argv, env=inside | (env or {}))

    return run


@pytest.fixture
def thinking(lab):
    """A model that thinks about SLOW until the test ends, or sets this."""
    release = threading.Event()
    lab.when("> SLOW", lambda _: release.wait(120) and None)
    yield release
    release.set()


def test_f2_a_parent_hears_once_of_a_child_that_replies_one_killed_and_one_silent(lab, thinking):
    briefs = {"good": "REPLY", "killed": "SLOW", "silent": "SHRUG"}
    lab.when(
        "fan out", bash(" && ".join(f"bus delegate --name {n} {b}" for n, b in briefs.items()))
    )
    lab.when("> REPLY", finish_the_job)
    lab.when("Your turn ended with job", [text("I have nothing to report")])
    parent = lab.start("parent", settings=MAY_DELEGATE)
    parent.type("fan out")
    parent.request('"ok":true')
    lab.model.wait_for_request(lambda request: "> SLOW" in request.new_text, timeout=60)
    psutil.Process(lab.agent("killed").pid).kill()

    wait_until(lambda: [m.status for m in outcomes(lab)] == ["done"] * 3, "three outcomes", 90)
    good, killed, silent = sorted(outcomes(lab), key=lambda message: message.reply_to)
    assert (good.outcome, own_words(good.body)) == ("done", "finished 1")
    assert killed.outcome == "failed" and "killed crashed (signal 9)" in killed.body
    assert silent.outcome == "failed" and "stopped without reporting" in silent.body
    assert own_words(silent.body).endswith("I have nothing to report")
    seen = parent.requests()[-1].all_text
    assert [seen.count(f"to #{m.reply_to} (job ") for m in (good, killed, silent)] == [1, 1, 1]
    assert sum("Your turn ended with job" in request.new_text for request in lab.turns()) == 1
    assert {"good", "silent"} <= set(lab.tmux("list-windows", "-F", "#W").split())
    assert lab.errors() == ""


def test_the_brief_is_data_and_close_ends_the_child(lab, delegate):
    brief = "REPLY $(touch ran) `touch ran` #(touch ran) --dangerously-skip-permissions;"
    lab.when("> REPLY", finish_the_job)
    result = delegate(brief, "--wait", "--close", "--", "--model", "made-up-model")
    assert [own_words(message["body"]) for message in result["messages"]] == ["finished 1"]
    assert f"> {brief}\n" in lab.turns()[0].new_text
    assert lab.turns()[0].body["model"] == "made-up-model"
    wait_until(lambda: "kid" not in lab.tmux("list-windows", "-F", "#W"), "the window to close")
    assert len(outcomes(lab)) == 1 and not (lab.project / "ran").exists()


def test_f1_a_trust_dialog_is_reported_as_never_started(lab, delegate):
    (lab.root / "elsewhere").mkdir()
    delegate("work", "--cwd", lab.root / "elsewhere")
    assert re.search("kid never started.*trust its folder", outcome(lab).body)


def test_f1_a_child_that_takes_no_prompt_has_its_screen_in_the_reason(lab, delegate):
    (program := lab.root / "bin" / "claude").unlink()
    program.write_text("#!/bin/sh\necho 'Accept the new terms?'; exec cat\n")
    program.chmod(0o700)
    delegate("work")
    [ended] = wait_until(lambda: outcomes(lab), "the outcome", 90)
    assert re.search("took no prompt.*Accept the new terms", ended.body.splitlines()[0])


def test_f1_a_missing_command_is_reported_as_never_started(lab, delegate):
    (lab.root / "bin" / "claude").unlink()
    delegate("work")
    assert re.search("kid never started.*could not run `claude`", outcome(lab).body)


@pytest.mark.parametrize("how", ["window", "everything", "timeout"])
def test_f2_a_child_that_is_closed_or_runs_out_of_time_is_reported(lab, delegate, how):
    lab.when("> DIG", [text("FOUND THE BUG"), *bash("bus inbox --wait")])
    child = delegate("DIG", *(["--timeout", "1h"] if how == "timeout" else []))["child"]
    wait_until(lambda: any("FOUND" in p.read_text() for p in lab.config.glob("projects/*/*.jsonl")))
    if how == "window":
        lab.tmux("kill-window", "-t", child["window"])
    elif how == "everything":
        host = psutil.Process(lab.agent("kid").pid)
        host.parent().kill(), host.kill()
    else:
        soon = clock.tick() + 3000  # The supervisor saves the screen just before the deadline.
        lab.sql("UPDATE messages SET lease_until = ?1, deadline = ?1 WHERE id = 1", soon)
    cause = {"window": "was closed", "everything": "was killed", "timeout": "ran out of time"}[how]
    body = lab.bus("wait", "1", status=1)["messages"][0]["body"]
    assert cause in body and ("FOUND THE BUG" in body or how == "everything")
    assert len(outcomes(lab)) == 1


def test_a_blocked_child_is_reported_with_its_window_and_goes_on_when_answered(lab, delegate):
    lab.when("> RISKY", bash("touch made-by-child"))
    lab.register("parent")
    window = delegate("RISKY", "--me", "parent")["child"]["window"]
    wait_until(lambda: lab.log(search="blocked", agent="parent"), "the notices", 60)
    notices = lab.log(search="blocked")
    assert [notice.to_name for notice in notices] == ["human", "parent"]
    assert all("Bash: touch made-by-child" in notice.body for notice in notices)
    assert f"tmux window {window}" in notices[0].body and lab.agent("kid").activity == "blocked"
    lab.send("kid", "also mind the docs", "--me", "parent")
    lab.when("> also mind the docs", bash("bus reply 1 'minded'"))
    lab.tmux("send-keys", "-t", window, "Enter")
    assert own_words(outcome(lab).body) == "minded"


def test_f7_a_child_that_asks_is_left_alone_until_answered_and_can_be_cancelled(lab, delegate):
    lab.when("> ASK", bash("bus send --to human --kind request 'which file?'"))
    delegate("ASK")
    assert lab.bus("wait", "1", status=3)["messages"][0]["body"] == "which file?"
    kid = session_of(lab, "kid")
    kid.wait_until_idle()
    assert [message.kind for message in lab.log()] == ["delegate", "request"]
    lab.bus("cancel", "1")
    kid.request("Stop work on #1")
    assert lab.show(1).status == "cancelled"


def test_a_worktree_starts_from_head_and_is_named_in_the_outcome(lab, delegate):
    tools.need("git")
    commit = "git -c user.name=t -c user.email=t@example.org commit -qm start"
    lab.run("sh", "-ec", f"git init -q; echo one > file; git add file; {commit}; echo two > file")
    lab.when("> REPLY", finish_the_job)
    started = delegate("REPLY", "--worktree", "--close")
    worktree = started["child"]["worktree"]
    assert "uncommitted changes" in started["hint"]
    assert "no commits on branch bus/kid-1" in outcome(lab).body
    wait_until(lambda: lab.agent("kid").status == "dead")
    assert lab.agent("kid").cwd == worktree
    assert lab.run("cat", f"{worktree}/file").stdout == "one\n"


def test_outside_tmux_a_child_gets_a_session_and_the_callers_environment(lab):
    lab.when("> REPLY", finish_the_job)
    lab.run("env", "-u", "ANTHROPIC_BASE_URL", "tmux", "-f", os.devnull, "new-session", "-d", "cat")
    try:
        assert "tmux attach -t bus-kid-1" in lab.bus("delegate", "--name", "kid", "REPLY")["hint"]
        assert own_words(outcome(lab).body) == "finished 1"
    finally:
        lab.run("tmux", "kill-server")  # The lab's TMUX_TMPDIR makes this a private one.


def test_a_child_started_by_hand_reports_to_its_parents_session_id(lab):
    parent = lab.start("parent").arm()
    lab.when("HAND-MADE", bash(f"bus send --to {parent.info.session_id} 'all done'"))
    lab.start(None, "--", "/bus HAND-MADE")
    parent.request("> all done")


def test_200_jobs_run_through_three_agents_with_nobody_at_the_keyboard(lab):
    lab.when(" job from ", finish_the_job)
    for name in ("one", "two", "three"):
        session = lab.start(name).arm()
        lab.bus("join", "work", "--me", session.info.name)
    with lab.api() as bus:
        ids = bus.post_many(Draft(queue="work", body=f"task {n}") for n in range(200))
    lab.bus("wait", "--queue", "work", "--timeout", "200", timeout=220)
    jobs = [message for message in lab.log() if message.is_job]
    assert {(job.status, job.deliveries) for job in jobs} == {("done", 1)}
    assert {job.holder_name for job in jobs} == {"one", "two", "three"}
    assert sorted(message.reply_to for message in outcomes(lab)) == ids


class TestDoorbell:
    """The agent is unarmed, so nothing else would wake it."""

    def ring(self, lab):
        return lab.bus("send", "--to", "bob", "--doorbell", "knock knock")["doorbell"]

    def test_it_wakes_an_agent_at_an_empty_prompt(self, lab):
        bob = lab.start("bob")
        assert self.ring(lab) == {"rung": True}
        assert "<<bus>>" in bob.request("> knock knock").new_text
        bob.wait_until_idle(), bob.press("-l", "<<bus>>")  # As if an Enter had been lost.
        wait_until(lambda: "<<bus>>" in bob.input_line(), "the keys to show")
        wait_until(lambda: self.ring(lab)["rung"])
        bob.wait_until_idle(), bob.press("-l", "<<bus>>"), bob.wait_for_cursor(9)
        bob.press("C-j"), bob.wait_for_cursor(2)  # As if it had been taken for part of the paste.
        wait_until(lambda: self.ring(lab)["rung"])
        bob.wait_until_idle(), bob.arm()
        assert "another path wakes it" in self.ring(lab)["reason"]

    def test_a_program_that_has_rung_once_can_ring_in_a_window_opened_since(self, lab):
        with lab.api() as bus:
            for name in ("first", "later"):
                lab.start(name)
                assert bus.ring(bus.send(name, "knock knock")) == {"rung": True}

    def test_e1_e2_it_types_nothing_over_a_draft_copy_mode_a_picker_or_a_dialog(self, lab):
        lab.when("something risky", bash("touch approved"))
        bob = lab.start("bob")

        def rings_in_vain():
            assert self.ring(lab)["reason"].startswith("nothing was typed")
            assert "<<bus>>" not in bob.screen()

        bob.press("-l", "my draft"), bob.wait_for_screen("my draft"), rings_in_vain()
        bob.press("Home"), rings_in_vain()
        bob.press("End", "C-u"), wait_until(lambda: "my draft" not in bob.screen())
        lab.tmux("copy-mode", "-t", bob.pane), rings_in_vain(), bob.press("q")
        bob.type("/model"), bob.wait_for_screen("Select model"), rings_in_vain()
        bob.press("Escape"), wait_until(lambda: "Select model" not in bob.screen())
        bob.type("something risky"), bob.wait_for_screen("Do you want to proceed"), rings_in_vain()
        assert not (lab.project / "approved").exists()

    def test_e3_keys_that_start_no_turn_are_not_reported_as_a_wake(self, lab):
        lab.start("bob", *MODS_OFF)
        (lab.config / "skills" / "bus" / "hooks" / "gate.sh").write_text("exit 0")
        assert self.ring(lab) == {"rung": False, "reason": "the keys were sent, but no turn began"}

    def test_e4_it_types_nothing_into_another_program_or_another_servers_pane(self, lab):
        bob, other = lab.start("bob"), lab.start("other")
        for _ in range(3):
            lab.tmux("new-session", "-d", "cat", server="second.sock")
        second = lab.tmux("display-message", "-p", "#{socket_path},#{pid}", server="second.sock")
        for change in ("pane = '%0'", f"pane = '{other.pane}'", f"tmux = '{second.strip()}'"):
            lab.sql(f"UPDATE agents SET pane = '{bob.pane}' WHERE name = 'bob'")
            lab.sql(f"UPDATE agents SET {change} WHERE name = 'bob'")
            assert "holds something else" in self.ring(lab)["reason"]
        assert lab.turns() == []

    def test_tmux_wake_speaks_for_an_armed_agent_that_has_no_other_path(self, lab):
        lab.bus("install", "claude", "--tmux-wake")
        (lab.config / "skills" / "bus" / "monitors.json").write_text("[]")
        bob = lab.start("bob", *MODS_OFF).arm()
        assert bob.info.wake == "keys"
        lab.send("bob", "by keys")
        assert "<<bus>>" in bob.request("> by keys").new_text


def test_a_queues_worker_goes_on_by_itself_after_an_outage_and_spends_no_try(lab):
    def overloaded(_):
        raise ApiError("Overloaded", 529, "overloaded_error")

    lab.when("an outage of the model", bash("bus reply 1 'at last'"))
    lab.when("> FLAKY", overloaded)
    bob = lab.start("bob", env={"CLAUDE_CODE_MAX_RETRIES": "1"}).arm()
    lab.bus("join", "work", "--me", "bob")
    lab.bus("send", "--queue", "work", "--tries", "1", "FLAKY")
    wait_until(lambda: bob.info.activity == "limited", "the outage to show", 60)
    assert (outcome(lab).body, lab.show(1).deliveries) == ("at last", 1)
    failed, again = bob.request("> FLAKY"), bob.request("an outage of the model")
    assert again.at - failed.at >= 5 and again.all_text.count("> FLAKY") == 1
    assert "Your turn ended with job" not in bob.requests()[-1].all_text


def test_a_child_has_its_parents_denials_and_its_mode_as_it_is_now(lab):
    (lab.project / "sub").mkdir(), (lab.project / ".claude").mkdir()
    (lab.project / "sub" / "secret").write_text("SWORDFISH")
    rules = '{"permissions": {"deny": ["Read(./sub/secret)"]}}'
    (lab.project / ".claude" / "settings.json").write_text(rules)

    def tighten_and_delegate(_):
        while (before := mode()) != "manual mode on":
            parent.press("BTab")
            wait_until(lambda shown=before: mode() != shown)
        return bash("true && bus delegate --name kid --cwd sub PEEK")

    def mode():
        return re.search(r"\w+ \w+ on", parent.screen().rpartition("──")[2])[0]

    lab.when("go ahead", tighten_and_delegate)
    lab.when("> PEEK", [tool("Read", file_path=str(lab.project / "sub" / "secret"))])
    limits = ["--permission-mode", "acceptEdits", "--disallowedTools", "Write", "NotebookEdit"]
    parent = lab.start("parent", *limits, settings={"permissions": {"allow": ["Bash"]}})
    parent.type("go ahead")
    outcome(lab)
    requests = session_of(lab, "kid").requests()
    assert not {"Write", "NotebookEdit"} & {
        offered["name"] for offered in requests[0].body["tools"]
    }
    assert "denied" in requests[1].new_text and "SWORDFISH" not in requests[-1].all_text
    assert lab.sql("SELECT permission_mode FROM agents WHERE name = 'kid'") == [("default",)]


def test_the_doorbell_gives_no_commands_to_a_prompt_in_vims_normal_mode(lab):
    bob = lab.start("bob", settings={"editorMode": "vim"})
    bob.answer("-- INSERT --", "Escape")
    assert lab.bus("send", "--to", "bob", "--doorbell", "knock")["doorbell"] == {"rung": True}
    bob.request("> knock")
