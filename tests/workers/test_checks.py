"""A job is done only when its check has passed."""

import pytest

from tests.support.home import wait_until
from tests.support.played_child import COST, TOKENS
from tests.workers.project import CHECK


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_a_failed_check_goes_back_to_the_same_conversation(project, home, where):
    project.script("LIE", "echo BROKEN > a.txt; reply 'all pass'", "rm a.txt; reply mended")
    home.bus("delegate", "--name", "kid", "LIE", "--check", CHECK, "--close", *where)
    job = project.ended(1)
    first, second = project.turns()
    assert first["session"] == second["session"] and "a.txt:BROKEN" in second["heard"]
    assert (job.status, job.report["check"]["rounds"]) == ("done", 2)
    assert (job.report["tokens"], job.report["cost_usd"]) == (2 * TOKENS, 2 * COST)
    assert project.outcome(job).startswith("mended\n\n(the check passed in round 2.)\n(")


def test_after_three_repairs_the_job_fails_with_the_checks_output(project):
    project.script("LIE", "echo BROKEN >> a.txt; reply 'all pass'")
    job = project.run("LIE", "--check", CHECK)
    assert (job.status, len(project.turns()), job.report["check"]["rounds"]) == ("failed", 4, 4)
    assert "a.txt:BROKEN" in project.outcome(job) and "base" not in project.outcome(job)
    assert project.leftovers() == []


def test_a_child_that_gives_up_is_not_checked_and_lands_nothing(project, home):
    project.script("HARD", "echo half > a.txt; reply 'too hard' --fail")
    job = project.run("HARD", "--check", f"touch {home.root}/ran", "--into", "night")
    assert job.status == "failed" and not (home.root / "ran").exists()
    assert project.landings() == [] and job.report["uncommitted"] == ["a.txt"]


def test_a_check_that_times_out_ends_with_its_whole_group(project):
    project.trust('check_timeout = "0.2s"\n[checks]\ntest = "trap \'\' 1; sleep 987 & sleep 987"')
    project.script("SLOW", "reply", "reply --fail")
    project.run("SLOW", "--check", "test")
    assert "timed out" in project.turns()[1]["heard"] and project.processes("sleep 987") == []


def test_nobody_sees_a_job_as_done_while_it_is_checked(project, home):
    check = project.gate("check")
    job = project.start("work", "--check", check)
    later = project.enqueue("later", after=[job])
    check.await_arrival()
    assert home.show(job).status == "claimed" and [m.id for m in home.log()] == [job, later]
    assert home.run("bus", "wait", job, "--timeout", "0.1").returncode != 0
    assert '"later"' not in home.run("bus", "claim", "--queue", "q").stdout
    check.open()
    home.bus("wait", job)
    assert '"later"' in home.run("bus", "claim", "--queue", "q").stdout


def test_the_check_waits_for_the_end_of_the_turn_in_which_the_child_acks(project):
    project.script("LATE", ["bus ack $JOB", "touch written-last"])
    assert project.run("LATE", "--check", "test -e written-last").report["check"]["rounds"] == 1


def test_a_killed_supervisors_job_fails_with_its_branch_named_and_no_process_left(project):
    gate = project.gate("gate")
    project.script("WORK", ["reply", str(gate)])
    job = project.start("WORK", "--check", gate, "--into", "night")
    gate.await_arrival()
    project.supervisor().kill()
    [outcome] = project.home.bus("wait", job, status=1)["messages"]
    assert "bus/kid-1" in outcome["body"] and "before the work was accepted" in outcome["body"]
    wait_until(lambda: not project.processes("gate.reached") + project.processes("played_child"))
    assert project.landings() == []


def test_a_job_that_is_cancelled_during_its_check_ends_the_check_and_does_not_land(project, home):
    check = project.gate("check")
    project.script("WORK", "touch a; reply")
    job = project.start("WORK", "--check", check, "--into", "night")
    check.await_arrival()
    home.bus("cancel", job)
    assert project.ended(job).status == "cancelled"
    assert project.landings() == [] and project.processes("check.reached") == []


def test_a_job_that_the_person_completes_on_the_board_is_reported_as_unchecked(project, home):
    check = project.gate("check")
    project.trust(f'checks.test = "{check}"')
    job = project.start("work", "--check", "test", env=home.session("lead").env)
    check.await_arrival()
    with home.api() as bus:
        bus.move_card(job, "completed")
    assert "unchecked" in project.outcome(project.ended(job))


def test_a_failed_job_is_run_again_from_its_branch_with_the_options_given_now(project, home):
    project.script("WORK", "echo one > a; commit; crash", "echo two >> a; reply")
    failed = project.run("WORK", "--worktree")
    assert "1 commit" in project.outcome(failed) and "signal 9" in project.outcome(failed)
    assert "delegate --retry" in home.refusal("retry", failed.id)
    again = "delegate", "--retry", failed.id, "--headless"
    home.bus(*again, "--into", "night", "--check", "grep two a", "--wait")
    project.settle()
    assert project.sh("git show night:a") == "one\ntwo" and project.leftovers() == []
    assert "was retried as" in home.refusal(*again)


def test_without_into_the_work_ends_on_its_own_branch_with_nothing_of_the_checks(project):
    project.script("WORK", "printf '1\\n2\\n' > first.txt; commit; touch 'left over'; reply")
    job = project.run("WORK", "--worktree", "--check", "touch junk; echo all good")
    expected = {"branch": "bus/kid-1", "commits": 2, "files": 2, "insertions": 2, "deletions": 1}
    expected |= {"uncommitted": [], "tokens": TOKENS, "cost_usd": COST, "denied": []}
    expected |= {"check": {"passed": True, "rounds": 1, "output": "all good"}}
    assert {field: job.report[field] for field in expected} == expected
    assert project.files("bus/kid-1") == ["first.txt", "left over"]
    assert project.sh("git -C ../project-kid-1 status --short") == ""
    assert project.home.bus("jobs", "--json")["jobs"][0]["report"] == job.report


def test_a_child_pays_for_nothing_that_a_killed_one_of_its_name_spent(project, home):
    usage = '{"cost": {"usd": 50}, "rateLimits": []}'
    gate = project.gate("gate")
    project.script("DEAR", f"echo '{usage}' > $BUS_METER/old.usage; {gate}")
    job = project.start("DEAR")
    gate.await_arrival()
    project.supervisor().kill()
    home.bus("wait", job, status=1)
    assert project.run("cheap").report["cost_usd"] == COST
