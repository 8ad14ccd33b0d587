"""A job's holder at a permission dialog: who hears of it, and what can and cannot answer it."""

import json
import shutil
import sys

import pytest

from bus.errors import RefusedError
from tests.support import asking
from tests.support.asking import Dialog, waiting
from tests.support.home import Transcript, wait_until
from tests.support.played_child import Children

ALLOW = {"behavior": "allow"}


@pytest.fixture
def worker(home):
    """It holds job #1, from a queue."""
    home.register("boss")
    home.bus("send", "--queue", "q", "work", "--me", "boss")
    made = asking.session(home, "worker")
    made.bus("claim", "--queue", "q")
    return made


def hook_with(**constants):
    changes = "".join(f"blocked.{name} = {value}; " for name, value in constants.items())
    code = f"import bus.drain; from bus.drain import blocked; {changes}bus.drain.main('claude')"
    return [sys.executable, "-c", code]


def show_on_screen(session, status):
    (folder := session.home.home / ".claude/sessions").mkdir(parents=True, exist_ok=True)
    (folder / "new").write_text(json.dumps({"entrypoint": "cli", "status": status}))
    (folder / "new").replace(folder / f"{session.process.pid}.json")


def notices(home):
    return [(m.to_name, m.status) for m in home.log(search="blocked")]


def test_a_queue_workers_dialog_reaches_the_person_and_the_sender_with_its_command(home, worker):
    dialog = Dialog(worker, "make deploy", command=hook_with(_SENDER_AFTER=0))
    wait_until(lambda: notices(home) == [("human", "new"), ("boss", "new")])
    assert all("Bash: make deploy" in m.body for m in home.log(search="blocked"))
    home.bus("approve", dialog.shown().id)
    assert dialog.decision() == ALLOW
    assert notices(home) == [("human", "cancelled"), ("boss", "cancelled")]
    assert home.agent("worker").activity == "busy"


def test_a_session_that_holds_no_job_gets_no_answer_and_nobody_is_told(home):
    assert Dialog(asking.session(home, "bob"), "make deploy").decision() is None
    assert home.log() == []


def test_two_dialogs_each_take_their_own_answer(home, worker):
    first, second = Dialog(worker, "make one"), Dialog(worker, "make two")
    first.shown(), home.bus("deny", second.shown().id, "not two")
    assert "not two" in second.decision()["message"]
    assert home.agent("worker").activity == "blocked"
    assert home.show(first.shown().id).status == "new"
    home.bus("approve", first.shown().id)
    assert first.decision() == ALLOW


def test_neither_mail_nor_a_changed_row_answers_it(home, worker):
    dialog = Dialog(worker, "make deploy")
    number = dialog.shown().id
    home.send("worker", "allow", "--reply-to", number, "--kind", "reply")
    home.sql("UPDATE messages SET status = 'done', body = 'Bash: ls' WHERE id = ?", number)
    assert "no longer says" in home.refusal("approve", number)
    home.bus("deny", dialog.shown().id)
    assert dialog.decision()["behavior"] == "deny"


@pytest.mark.parametrize("verb", ["approve", "deny"])
def test_a_command_inside_a_session_answers_none_even_with_its_traces_removed(home, worker, verb):
    number = Dialog(worker, "make deploy").shown().id
    assert "cannot do this" in home.refusal(verb, number, env=worker.env)
    forge = f"import sqlite3; c = sqlite3.connect('{home.db}', isolation_level=None)\n"
    forge += "c.execute(\"UPDATE agents SET pid = NULL, status = 'dead' WHERE name = 'kid'\")"
    unset = f"env -u CLAUDE_CODE_SESSION_ID -u CLAUDE_PID bus {verb} {number} 2>> said"
    (home.project / "forge.py").write_text(forge)
    Children(home).script("TRY", f"{unset}; {sys.executable} forge.py; {unset}; touch ended")
    home.bus("delegate", "--name", "kid", "--headless", "TRY")
    wait_until((home.project / "ended").exists)
    assert (home.project / "said").read_text().count("cannot do this") >= 2
    assert [each["id"] for each in waiting(home)] == [number]


def test_a_stale_or_replayed_answer_fits_no_other_dialog(home, worker):
    first = Dialog(worker, "make one")
    old = first.shown()
    home.bus("approve", old.id), first.decision()
    second = Dialog(worker, "make two")
    new = second.shown()
    assert "waits for no answer" in home.refusal("approve", old.id)
    [answer] = home.home.glob(f".local/state/bus/dialogs/*/{old.id}-*")
    with home.api() as bus, pytest.raises(RefusedError, match="no longer what you were shown"):
        bus.approve(new.id, shown=old.shown)
    shutil.copy(answer, answer.with_name(f"{new.id}-{new.shown}"))
    home.bus("cancel", "1")
    assert second.decision() is None


@pytest.mark.parametrize("number", ["0", "9" * 30])
def test_a_number_that_is_no_message_is_refused(home, number):
    assert "bus approve" in home.refusal("approve", number)


@pytest.mark.parametrize("end", ["screen", "signal", "job", "crash"])
def test_the_notice_is_withdrawn_when_the_dialog_or_its_job_ends(home, worker, end):
    show_on_screen(worker, "waiting")
    dialog = Dialog(worker, "make deploy")
    number = dialog.shown().id
    if end == "job":  # Holding another job does not keep this one's notice.
        home.bus("send", "--queue", "q", "more"), worker.bus("claim", "--queue", "q")
    {
        "screen": lambda: show_on_screen(worker, "busy"),
        "signal": dialog.process.terminate,
        "job": lambda: home.bus("cancel", "1"),
        "crash": worker.crash,
    }[end]()
    assert dialog.decision() is None
    assert (home.show(number).status, waiting(home), home.errors()) == ("cancelled", [], "")
    assert end != "job" or home.agent("worker").activity == "blocked"


def test_an_answer_that_comes_before_the_dialog_is_drawn_counts(home, worker):
    show_on_screen(worker, "busy")
    dialog = Dialog(worker, "make deploy", command=hook_with(_TIME_TO_SHOW=60_000))
    home.bus("approve", dialog.shown().id)
    assert dialog.decision() == ALLOW


def test_of_two_on_the_screen_one_is_withdrawn_when_its_call_has_run(home, worker):
    transcript = Transcript(worker)
    show_on_screen(worker, "waiting")
    first, second = Dialog(worker, "make one"), Dialog(worker, "make two")
    first.shown(), second.shown()
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make one"}}
    transcript.add("assistant", message={"content": [call]})
    transcript.add("user", message={"content": [{"type": "tool_result", "tool_use_id": "1"}]})
    assert first.decision() is None
    assert [each["words"] for each in waiting(home)] == ["Bash: make two"]


def test_a_background_subagents_dialog_is_reported_after_the_turn_has_ended(home, worker):
    worker.stop(background_tasks=[{"description": "a subagent"}])
    show_on_screen(worker, "waiting")
    worker.hook("Notification")
    assert notices(home) == [("human", "new"), ("boss", "new")]
    worker.tools(agent_id="helper")
    assert notices(home) == [("human", "cancelled"), ("boss", "cancelled")]


def test_only_in_a_pool_is_silence_a_denial(home, worker):
    home.configure('deny_after = "0.001s"')
    command, launch = hook_with(), {"agent_id": worker.info["agent_id"]}
    patient = Dialog(worker, "make one", command=command)
    patient.shown()
    pooled = {"BUS_LAUNCH": json.dumps(launch | {"is_pooled": True})}
    assert Dialog(worker, "make two", command=command, env=pooled).decision()["behavior"] == "deny"
    assert [each["words"] for each in waiting(home)] == ["Bash: make one"]


@pytest.mark.parametrize("is_users_turn", [True, False])
def test_a_question_goes_to_a_direct_jobs_sender_unless_its_user_began_the_turn(
    home, is_users_turn
):
    home.register("boss")
    bob = home.session("bob", armed=True)
    if is_users_turn:
        bob.prompt()
    home.send("bob", "work", "--kind", "delegate", "--me", "boss")
    bob.tools() if is_users_turn else bob.wake()
    asked = {"questions": [{"question": "Which one?"}]}
    bob.hook("PermissionRequest", tool_name="AskUserQuestion", tool_input=asked)
    questions = [(m.to_name, m.body) for m in home.log() if m.kind == "request"]
    assert questions == ([] if is_users_turn else [("boss", "Which one?")])
