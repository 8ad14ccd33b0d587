"""`--review`, and how flags and the gates' questions reach people and children."""

import pytest

from tests.support.home import wait_until
from tests.support.played_child import COST
from tests.workers.project import CHECK

REVIEWED = "--into", "night", "--check", CHECK, "--review", "claude"
# A reviewer's script is chosen by a word in its job's first line.
REVIEWER = "shows"


def test_a_reviewer_sends_work_back_and_then_sees_only_what_is_new(project, home):
    project.script("WORK", "echo one > a; echo two > b; reply first", "echo 2 > b; reply mended")
    project.script(REVIEWER, "cat a && touch edit && reply --fail 'b: use a digit'", "reply fine")
    job = project.enqueue("WORK")
    assert project.work(*REVIEWED)[-1]["ok"]
    first, second = project.turns(REVIEWER)
    assert "+one" in first["heard"] and "review another agent's work" in first["heard"]
    assert "b: use a digit" in project.turns("WORK")[1]["heard"]
    assert all(words in second["heard"] for words in ("use a digit", "mended", "-two\n> +2"))
    assert "+one" not in second["heard"] and first["session"] != second["session"]
    report = home.show(job).report
    assert [each["verdict"] for each in report["reviews"]] == ["returned", "approved"]
    assert report["cost_usd"] == 4 * COST and report["check"]["rounds"] == 1
    project.settle()
    assert project.files() == ["a", "b", "first.txt"] and project.leftovers() == []
    assert [m.id for m in home.log() if m.is_unfinished and m.to_name != "human"] == []


def test_after_two_returns_the_job_waits_for_the_person(project, home):
    project.script("WORK", "touch a; reply"), project.script(REVIEWER, "reply --fail wrong")
    job = project.enqueue("WORK")
    assert project.work(*REVIEWED, status=1)[-1]["held"] == [job]
    assert len(project.turns("WORK")) == 3 and project.landings() == []
    [approval] = home.bus("approve")["waiting"]
    assert "refused it 3 times\nwrong" in approval["words"]
    home.bus("approve", job)
    assert project.ended(job).status == "done" and project.landings() == ["WORK"]


@pytest.mark.parametrize("turn", ["crash", "true", "ask Why?", "BUS_SEAL= bus reply $JOB fine"])
def test_a_reviewer_that_gives_no_verdict_approves_nothing_and_costs_no_try(project, home, turn):
    project.script("WORK", "touch a; reply"), project.script(REVIEWER, turn)
    job = project.enqueue("WORK", tries=1)
    assert project.work(*REVIEWED, status=1)[-1]["held"] == [job]
    assert len(project.turns("WORK")) == 1 and project.landings() == []
    assert "no reviewer gave a verdict" in home.bus("approve")["waiting"][0]["words"]


def test_a_verdict_that_is_written_into_the_database_counts_for_nothing(project, home):
    reading = project.gate("reading")
    (
        project.script("WORK", "touch a; reply"),
        project.script(REVIEWER, f"{reading}; reply --fail no"),
    )
    job = project.start("WORK", *REVIEWED)
    reading.await_arrival()
    home.sql("UPDATE candidates SET state = 'queued'")
    wait_until(lambda: home.sql("SELECT state FROM candidates") == [("reviewing",)])
    assert project.landings() == []
    home.bus("cancel", job), project.settle()
    assert project.leftovers() == ["project-kid-1", "bus/kid-1"]


def test_a_reviewer_in_an_outage_goes_on_afterwards(project, home):
    project.script("WORK", "touch a; reply"), project.script(REVIEWER, "outage", "reply")
    job = project.start("WORK", "--review", "claude")
    wait_until(lambda: home.sql("SELECT 1 FROM agents WHERE limited_since"))
    home.sql("UPDATE agents SET resting_until = 0")
    assert project.ended(job).status == "done" and len(project.turns("WORK")) == 1


def test_a_reviewer_counts_toward_the_cap_and_the_work_is_kept_for_the_next_pool(project):
    project.script("WORK", "touch a; reply"), project.script(REVIEWER, "reply")
    project.enqueue("WORK", tries=1)
    assert "cap" in project.work(*REVIEWED, "--max-cost", COST, status=1)[-1]["stopped"]
    assert project.turns(REVIEWER) == [] and project.work(*REVIEWED)[-1]["ok"]
    assert len(project.turns("WORK")) == 1 and project.landings() == ["WORK"]


@pytest.mark.parametrize("choice", ["", "nobody", "acp", "claude:opus"])
def test_an_unknown_reviewer_is_refused(project, home, choice):
    assert "names no reviewer" in home.refusal("work", "--queue=q", "--review", choice, status=2)


def test_a_flag_is_in_the_outcome_and_a_reviewer_sees_it(project, home):
    project.sh("mkdir tests; touch tests/a; commit")
    project.script("WORK", "rm tests/a; reply", "reply 'It tested a feature that is gone.'")
    project.script(REVIEWER, "reply")
    job = project.run("WORK", *REVIEWED)
    assert "Do not skip, delete or weaken a test" in project.turns("WORK")[0]["heard"]
    assert "flagged changed_tests (tests/a), with the reason: It tested" in project.outcome(job)
    assert "flagged it changed_tests" in project.turns(REVIEWER)[0]["heard"]


def test_a_child_in_the_users_checkout_cannot_gut_its_check_either(project, home):
    project.sh("echo 'test -e a' > check.sh; commit; echo mine > first.txt")
    project.script("WORK", "echo true > check.sh; reply", "reply")
    job, other = project.enqueue("WORK"), project.enqueue("other")
    end = project.work("--check", "sh check.sh", status=1)[-1]
    assert end["held"] == [job] and home.show(other).status == "new"
    home.bus("approve", job)
    assert project.ended(job).status == "done" and project.sh("git diff --cached") == ""


def test_an_approval_does_not_outlive_a_conflict_and_the_author_does_not_instruct(project, home):
    reading = project.gate("reading")
    project.script(
        "WORK", "echo mine | tee first.txt > AGENTS.md; reply", "echo mine > first.txt; reply"
    )
    project.script("OTHER", "echo theirs > first.txt; reply")
    project.script(REVIEWER, f"{reading}; test ! -e AGENTS.md && reply")
    job = project.start("WORK", *REVIEWED)
    reading.await_arrival()
    home.bus("wait", project.start("OTHER", "--into", "night", name="other")), reading.open()
    assert project.ended(job).status == "done"
    assert "-theirs\n> +mine" in project.turns(REVIEWER)[1]["heard"]


def test_a_reviewer_stops_when_the_authors_supervisor_is_killed(project, home):
    reading = project.gate("reading")
    project.script("WORK", "touch a; reply"), project.script(REVIEWER, f"{reading}; reply")
    job = project.start("WORK", *REVIEWED)
    reading.await_arrival()
    min(project.processes("child.supervisor"), key=lambda each: each.create_time()).kill()
    project.settle()
    assert home.show(job).status == "failed" and project.landings() == []


def test_a_reviewers_dialog_is_denied_at_once(project):
    project.script("WORK", "touch a; reply"), project.script(REVIEWER, ["dialog", "reply"])
    assert project.run("WORK", *REVIEWED).status == "done"
    assert [answer["behavior"] for answer in project.kids.dialogs()] == ["deny"]
