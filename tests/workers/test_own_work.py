"""Only the child's own work lands, and what bus says of the rest is true."""

import signal

import pytest

from tests.support.home import wait_until
from tests.workers.project import CHECK

INTO = "--into", "night"


def landed(project):
    return project.sh("git diff --name-only main night").split()


@pytest.mark.parametrize("harm", [signal.SIGTERM, signal.SIGKILL])
def test_what_a_stopped_check_wrote_does_not_land(project, home, harm):
    project.script("WORK", "echo a > a.txt; reply")
    project.enqueue("WORK")
    gate, mark = project.gate("check"), project.scratch / "ran"
    check = f"[ -e {mark} ] || {{ touch {mark} junk; echo more >> first.txt; {gate}; }}"
    pool = project.pool("--check", check, *INTO, "--until-empty")
    gate.await_arrival()
    project.lander().send_signal(harm)
    pool.next("done")
    assert landed(project) == ["a.txt"]


def test_what_setup_wrote_lands_only_if_the_child_changed_it(project):
    project.trust('setup = "touch local.env mine; echo more >> first.txt"')
    project.script("WORK", "echo edited > mine; reply")
    assert project.run("WORK", "--check", CHECK, *INTO).status == "done"
    assert landed(project) == ["mine"] and project.leftovers() == []


def test_a_childs_ignored_files_are_named_and_gc_keeps_them(project, home):
    project.sh("printf 'out/\\n__pycache__/\\n*.log\\n' > .gitignore; commit")
    project.script("WORK", "mkdir out __pycache__; touch out/report __pycache__/x; reply")
    job = project.run("WORK", "--worktree", "--check", "touch check.log")
    assert job.report["ignored"] == ["out/"] and "ignored by git: out/" in project.outcome(job)
    assert home.bus("gc", "--worktrees")["worktrees"] == []


def test_work_that_its_child_withdraws_while_it_waits_does_not_land(project, home):
    gate = project.gate("child")
    project.script("WORK", f"touch a.txt; {gate}; reply")
    job = project.start("WORK", *INTO)
    gate.await_arrival(), project.sh("git checkout -q night"), gate.open()
    wait_until(lambda: home.log(search="is checked out"))
    home.bus("reply", job, "--fail", "do not land this", "--me", "kid")
    project.sh("git checkout -q main")
    assert project.ended(job).status == "failed" and project.landings() == []


def test_a_retry_with_no_options_stays_out_of_the_callers_checkout(project, home):
    project.script("WORK", "reply --fail no", "touch b.txt; reply")
    failed = project.run("WORK", "--check", CHECK, *INTO)
    again = home.bus("delegate", "--retry", failed.id, "--headless")
    project.ended(again["message"]["id"])
    assert "no --check" in again["hint"] and not (home.project / "b.txt").exists()


def test_a_retried_queue_job_goes_on_from_the_failed_ones_work(project, home):
    project.script("WORK", "touch a.txt; commit; reply --fail stuck", "touch b.txt; reply")
    job = project.enqueue("WORK")
    project.work(*INTO, status=1), home.bus("retry", job), project.work(*INTO)
    assert landed(project) == ["a.txt", "b.txt"] and project.leftovers() == []


def test_the_base_is_not_blamed_where_a_fresh_worktree_would_lack_the_checkouts_files(project):
    project.sh("echo deps > .gitignore; commit; touch deps")
    project.script("WORK", "echo BROKEN > a.txt; reply")
    job = project.run("WORK", "--check", f"test -e deps && {CHECK}")
    assert job.status == "failed" and "base" not in project.outcome(job)


def test_a_branch_that_was_merged_and_deleted_starts_again_from_the_present_base(project):
    project.script("FIRST", "touch a.txt; reply"), project.script("NEXT", "cp a.txt b.txt; reply")
    pool, first = project.pool(*INTO), project.enqueue("FIRST")
    pool.next("done"), project.sh("git merge -q night; git branch -qd night")
    project.enqueue("NEXT", after=[first]), pool.next("done")
    assert landed(project) == ["b.txt"]
