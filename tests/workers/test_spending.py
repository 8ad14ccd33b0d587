"""A pool spends nothing on what cannot succeed, and blames no job for what is not its fault."""

import os
import pty

import pytest

from tests.support.home import wait_until
from tests.support.played_child import COST
from tests.workers.project import CHECK

INTO = "--into", "night"
STRANGE = "api_error '400 The flux capacitor is misaligned'"


def tries(home):
    return [(job.status, job.deliveries) for job in home.log() if job.is_job]


def test_a_spend_limit_pauses_the_work_whatever_its_status(project, home):
    project.script("WORK", "api_error '400 You have reached your monthly spend limit'", "reply")
    project.enqueue("WORK", tries=1), project.enqueue("WORK", tries=1)
    pool = project.pool("--max", "1", "--until-empty")
    pool.next("limited"), wait_until(lambda: home.log(search="is paused"))
    home.sql("UPDATE agents SET resting_until = 0")
    assert pool.next("end")["ok"] and tries(home) == [("done", 1)] * 2


@pytest.mark.parametrize(("jobs", "tried"), [(6, [1, 2, 3]), (2, [1, 2, 1]), (1, [1, 1, 1])])
def test_an_unknown_error_stops_the_pool_after_three_tries_and_gives_them_back(
    project, home, jobs, tried
):
    project.script("WORK", STRANGE)
    for _ in range(jobs):
        project.enqueue("WORK", tries=1)
    assert "flux capacitor" in project.work("--max", "1", status=1)[-1]["stopped"]
    assert [turn["job"] for turn in project.turns()] == tried and tries(home) == [("new", 0)] * jobs


def test_an_unknown_error_that_only_one_job_meets_is_that_jobs(project, home):
    project.script("BAD", STRANGE)
    bad, good = project.enqueue("BAD", tries=2), [project.enqueue("good") for _ in range(3)]
    end = project.work("--max", "1", status=1)[-1]
    assert (end["failed"], end["done"]) == ([bad], good)
    assert "flux capacitor" in home.show(bad).note


@pytest.mark.parametrize("where", [INTO, []], ids=["worktree", "checkout"])
def test_the_same_content_fails_its_check_twice_and_then_its_job(project, home, where):
    project.script("SAME", "echo BROKEN > a.txt; reply first", "crash", "reply second")
    job = project.enqueue("SAME")
    project.work(*where, "--check", CHECK, status=1)
    job = home.show(job)
    assert "twice on the same content" in job.note and len(project.turns()) == 3
    assert (job.report["check"]["rounds"], job.report["replies"]) == (2, ["first", "second"])


def test_a_new_try_is_told_why_the_last_ended_and_what_it_left(project):
    project.script("WORK", "touch half; crash", "reply")
    project.enqueue("WORK"), project.work(*INTO)
    first, second = (turn["heard"] for turn in project.turns())
    assert "crashed (signal 9)" in second and "still in your worktree: half" in second
    assert "tried before" not in first and "Stop work" not in second


def test_with_no_terminal_a_restart_does_not_renew_the_cap(project, home):
    project.script("LOOP", ["true"] * 20), project.enqueue("LOOP")
    cap = "--max-cost", 4 * COST
    events = [project.work(*cap, status=1) for _ in range(3)][-1]
    assert len(project.turns()) == 1 and "$1.00 on this queue" in events[0]["hint"]
    assert "cap" in events[-1]["stopped"]
    screen, terminal = pty.openpty()
    at_a_terminal = project.pool(*cap, "--until-empty", stdin=terminal)
    assert "does not count" in at_a_terminal.serving["hint"] and at_a_terminal.next("end")
    assert len(project.turns()) == 2
    os.close(screen), os.close(terminal)


def test_a_check_with_no_worktrees_takes_one_job_at_a_time(project, home):
    assert "--worktree" in home.refusal("work", "--queue=q", "--check=true", "--max=2", status=2)
    project.script("BAD", "echo BROKEN > a.txt; reply", "rm a.txt; reply")
    project.enqueue("BAD"), project.enqueue("good")
    assert project.work("--check", CHECK)[0]["max"] == 1
    assert [turn["job"] for turn in project.turns()] == [1, 1, 2]


def test_a_job_whose_every_request_fails_does_not_pause_the_others(project, home):
    project.script("POISON", "outage")
    bad = project.enqueue("POISON", tries=2)
    good = [project.enqueue("fine") for _ in range(2)]
    pool = project.pool("--max", "1", "--until-empty")

    def has_ended():
        home.sql("UPDATE agents SET resting_until = 1 WHERE resting_until")
        return pool.process.poll() is not None

    wait_until(has_ended, timeout=90)
    end = pool.next("end")
    assert (end["done"], end["failed"]) == (good, [bad])
    assert "kept failing while other jobs' did not" in home.show(bad).note


@pytest.mark.parametrize("turn", ["crash", "api_error '400 Prompt is too long'"])
def test_a_pool_stops_when_job_after_job_ends_in_an_error(project, home, turn):
    project.script("WORK", turn)
    for _ in range(6):
        project.enqueue("WORK")
    end = project.work("--max", "1", status=1)[-1]
    assert "3 tries in a row ended in an error" in end["stopped"]
    assert end["remaining"] == 6 and len(project.turns()) == 3


def test_with_no_worktrees_no_job_is_blamed_for_what_a_failed_one_left(project, home):
    project.script("BAD", "echo BROKEN > a.txt; reply")
    bad, good = project.enqueue("BAD"), project.enqueue("fine")
    end = project.work("--check", f"date +%N > test.log; {CHECK}", status=1)[-1]
    assert f"has the edits of #{bad}" in end["stopped"] and home.show(good).status == "new"
    assert len(project.turns()) == 2
