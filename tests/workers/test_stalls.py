"""A pool goes on while a child waits, and ends when only the person can move anything."""

import sys
from itertools import accumulate

import pytest

from tests.support.home import wait_until
from tests.workers.project import CHECK

INTO = "--into", "night"


def question_of(home):
    return wait_until(lambda: [m for m in home.log() if m.kind == "request"])[-1]


def test_a_child_that_waits_for_its_check_gives_up_its_place_up_to_a_bound(project, home):
    check = project.gate("check")
    project.script("WORK", "touch $JOB; reply")
    jobs = [project.enqueue("WORK") for _ in range(4)]
    pool = project.pool(*INTO, "--check", check, "--max", "1", "--until-empty")
    wait_until(lambda: [home.show(job).via for job in jobs[:3]] == ["checking"] * 3)
    assert home.show(jobs[3]).status == "new"
    check.open()
    assert pool.next("end")["ok"]


def test_a_job_that_is_sent_back_waits_for_a_place(project, home):
    check, busy, log = project.gate("check"), project.gate("busy"), home.root / "log"
    counted = f"echo 1 >> {log}; {{}}; reply; echo -1 >> {log}".format
    project.script("FIX", counted("echo BROKEN > a.txt"), counted("rm a.txt"))
    project.script("BUSY", counted(busy))
    job, _ = project.enqueue("FIX"), project.enqueue("BUSY")
    pool = project.pool(*INTO, "--check", f"{check}; {CHECK}", "--max", "1", "--until-empty")
    busy.await_arrival(), check.open()
    wait_until(lambda: home.sql("SELECT place FROM children WHERE job = ?", job) == [("wanted",)])
    busy.open()
    assert pool.next("end")["ok"] and max(accumulate(map(int, log.read_text().split()))) == 1


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_a_question_parks_its_job_and_the_mornings_answer_goes_on_with_it(project, home, where):
    project.script("ASK", "touch a; ask 'Which port?'", "touch b; reply")
    job = project.enqueue("ASK", tries=1)
    later, other = project.enqueue("later", after=[job]), project.enqueue("other")
    command = "work", "--queue", "q", "--until-empty", "--max", "1", *INTO, *where
    end = project.events(*command, "--timeout", "1h", status=1)[-1]
    asked = question_of(home).id
    assert (end["parked"], end["blocked"], end["done"]) == ([job], [later], [other])
    why, answer = "asks: Which port?", f"bus reply {asked} ANSWER"
    assert end["waits"] == [{"job": job, "why": why, "command": answer, "question": asked}]
    project.settle(), home.bus("reply", asked, "Use 8080.")
    assert home.show(job).status == "new" and project.events(*command)[-1]["done"] == [job, later]
    first, second = project.turns("ASK")
    assert first["session"] == second["session"] and "Use 8080." in second["heard"]
    assert project.files() == ["a", "b", "first.txt"]


def test_a_fresh_child_is_told_the_question_and_its_answer(project, home):
    project.script("ASK", "ask 'Which port?'", ["true", "crash"], "reply")
    project.enqueue("ASK"), project.work(status=1)
    home.bus("reply", question_of(home).id, "Use 8080."), project.work()
    assert all(words in project.turns()[2]["heard"] for words in ("Which port?", "Use 8080."))


def test_a_pool_waits_for_a_running_agents_answer_but_not_for_one_that_has_exited(project, home):
    lead = home.session("lead")
    project.script("ASK", "ask 'Which port?' lead", "ask 'Sure?' lead", "reply")
    job = lead.bus("send", "--queue", "q", "ASK")["message"]["id"]
    pool = project.pool("--until-empty")
    pool.next("parked"), pool.next("waiting"), lead.bus("reply", question_of(home).id, "8080.")
    pool.next("parked"), lead.exit()
    assert pool.next("end")["waits"][0]["command"] == f"bus send --to q-{job} ANSWER"
    home.send(f"q-{job}", "Yes."), project.work()
    assert "Yes." in project.turns()[2]["heard"]


def test_after_an_unanswered_dialog_others_are_denied_at_once_until_an_answer(project, home):
    home.configure('deny_after = "0.2s"')
    gate = project.gate("gate")
    project.script("ONE", ["dialog", "reply"])
    project.script("TWO", ["dialog", str(gate), "dialog", "reply"])
    project.enqueue("TWO", after=[project.enqueue("ONE")])
    pool = project.pool("--until-empty")
    gate.await_arrival(), home.configure('deny_after = "1h"'), home.register("ci")
    assert "nobody is there" in project.kids.dialogs()[1]["message"]
    assert len([m for m in home.log() if "blocked on a dialog" in m.body]) == 1
    home.bus("reply", home.send("human", "There?", "--kind", "request", "--me", "ci"), "Yes.")
    gate.open(), home.bus("approve", wait_until(lambda: home.bus("approve")["waiting"])[0]["id"])
    assert pool.next("end")["ok"] and project.kids.dialogs()[2]["behavior"] == "allow"


def test_a_child_at_a_dialog_gives_up_its_place_and_takes_one_to_go_on(project, home):
    busy = project.gate("busy")
    project.script("ASK", ["dialog", "reply"]), project.script("BUSY", f"{busy}; reply")
    job, _ = project.enqueue("ASK"), project.enqueue("BUSY")
    pool = project.pool("--max", "1", "--until-empty")
    busy.await_arrival(), home.bus("approve", home.bus("approve")["waiting"][0]["id"])
    wait_until(lambda: home.sql("SELECT place FROM children WHERE job = ?", job) == [("wanted",)])
    assert project.kids.dialogs() == []
    busy.open()
    assert pool.next("end")["ok"]


@pytest.mark.parametrize(
    ("script", "where", "turns"), [("serve", [], 2), (["serve", "sleep 987"], ["--headless"], 1)]
)
def test_a_silent_child_is_reminded_and_then_ended_with_its_server(
    project, home, script, where, turns
):
    home.configure('remind_after = "9s"')
    project.script("HANG", script)
    job = project.enqueue("HANG", tries=1)
    project.events("work", "--queue", "q", "--until-empty", *where, status=1)
    assert "no sign of work" in home.show(job).note and len(project.turns()) == turns
    assert home.log(search="Do not wait for a command")
    assert project.processes("sleep(986)") == project.processes("sleep 987") == []


@pytest.mark.long
def test_a_host_that_hangs_as_it_starts_a_later_turn_is_replaced(project, home):
    home.configure('remind_after = "30s"')
    host = project.kids.folder / "claude"
    hang = 'case "$*" in *--resume=*) exec sleep 984; esac\nexec '
    host.write_text(host.read_text().replace("exec ", hang))
    project.script("WORK", "echo BROKEN > a.txt; reply", "echo mended > a.txt; reply")
    job = project.enqueue("WORK")
    pool = project.pool(*INTO, "--check", CHECK, "--until-empty")
    wait_until(lambda: len(project.turns()) == 2, "a second try", 150)
    assert "could not be continued: it took no prompt in 1m" in pool.next("put_back")["note"]
    assert pool.next("end")["done"] == [job] and project.processes("sleep 984") == []


def test_what_a_finished_child_left_running_is_ended_before_its_check_or_named(project, home):
    hidden = (
        f"env -i HOME=$HOME {sys.executable} -Sc 'import os, time; os.setsid(); time.sleep(985)'"
    )
    project.script("WORK", ["serve", f"{hidden} >&- 2>&- & reply"])
    check = project.gate("check")
    job = project.start("WORK", *INTO, "--check", check)
    check.await_arrival()
    assert project.processes("sleep(986)") == []
    check.open()
    [left] = project.processes("sleep(985)")
    assert f"{left.pid} (python" in project.outcome(project.ended(job))


def test_a_pool_ends_while_its_work_waits_for_a_branch_that_is_checked_out(project, home):
    gate = project.gate("gate")
    project.script("WORK", f"touch a; {gate}; reply")
    job = project.enqueue("WORK")
    pool = project.pool(*INTO, "--until-empty")
    gate.await_arrival(), project.sh("git checkout -q night"), gate.open()
    assert "night is checked out in" in pool.next("end")["stopped"]
    project.sh("git checkout -q main")
    assert project.ended(job).status == "done"


def test_a_childs_report_is_answered_with_one_instruction(project, home):
    project.script("WORK", f"reply > {home.root}/said")
    project.run("WORK", "--check", "true")
    said = (home.root / "said").read_text()
    assert "end your turn now" in said and "hint" not in said


@pytest.mark.parametrize("then", ["sleep 600", "bus wait 3"])
def test_a_child_that_asks_and_never_ends_its_turn_is_parked_all_the_same(project, home, then):
    home.configure('remind_after = "3s"')
    project.script("ASK", f"ask 'Which port?'; {then}")
    job, other = project.enqueue("ASK", tries=1), project.enqueue("other")
    end = project.work("--max", "1", status=1)[-1]
    assert (end["parked"], end["done"]) == ([job], [other])


def test_a_question_in_plain_words_parks_its_job(project, home):
    project.script("ASK", "true")
    job = project.enqueue("ASK")
    end = project.work(status=1, env=home.env | {"LAST_WORDS": "80 or 8080?"})[-1]
    assert end["parked"] == [job] and end["waits"][0]["why"] == "asks: 80 or 8080?"
    assert len(project.turns()) == 2


def test_a_job_waits_for_an_answer_to_each_of_its_questions(project, home):
    project.script("ASK", "ask 'Port?'; ask 'Database?'", "reply")
    job = project.enqueue("ASK")
    waits = project.work(status=1)[-1]["waits"]
    assert [each["command"] for each in waits] == ["bus reply 2 ANSWER", "bus reply 3 ANSWER"]
    assert "bus reply 2" in home.refusal("reply", job, "80")
    assert "other questions" in home.bus("reply", 2, "80")["message"]["detail"]
    assert [each["why"] for each in project.work(status=1)[-1]["waits"]] == ["asks: Database?"]
    assert "under `bus work`" in home.bus("reply", 3, "sqlite")["message"]["detail"]
    assert project.work()[-1]["done"] == [job]


def test_a_child_that_waits_for_a_job_of_its_own_gives_up_its_place(project):
    project.script("SPLIT", "bus send --queue q 'the other half'", "reply")
    job = project.enqueue("SPLIT")
    assert project.work("--max", "1")[-1]["done"] == [job + 1, job]


def test_work_is_checked_though_its_child_hangs_after_its_reply(project, home):
    home.configure('remind_after = "3s"')
    project.script("HANG", "touch a; reply; sleep 600")
    project.enqueue("HANG", tries=1)
    assert project.work(*INTO)[-1]["ok"] and "a" in project.files()
