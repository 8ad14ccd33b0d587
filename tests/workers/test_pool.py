"""`bus work`: what it starts, whom it keeps out, and how it stops."""

import os
import pty
import select
import shutil
import signal
from itertools import accumulate

import pytest

from bus.messages import states
from tests.store.test_store import in_mount_namespace
from tests.support.home import wait_until
from tests.support.played_child import COST, TOKENS
from tests.workers.project import CHECK

INTO = "--into", "night"


def tries(home):
    return [(job.status, job.deliveries) for job in home.log() if job.is_job]


def test_each_job_has_a_fresh_child_and_no_more_than_max_run_at_once(project, home):
    project.script(
        "WORK", f"echo 1 >> {home.root}/log; touch $JOB; reply; echo -1 >> {home.root}/log"
    )
    jobs = [project.enqueue("WORK") for _ in range(4)]
    events = project.work("--max", "2", *INTO, "--", "--permission-mode", "acceptEdits")
    assert max(accumulate(map(int, (home.root / "log").read_text().split()))) <= 2
    assert (events[0]["mode"], sorted(events[-1]["done"])) == ("acceptEdits", jobs)
    assert len({turn["session"] for turn in project.turns()}) == len(project.landings()) == 4
    assert project.leftovers() == [] and home.errors() == ""
    wait_until(lambda: not project.processes())


def test_a_host_whose_hooks_would_not_run_is_refused(project, home):
    (home.project / ".claude").mkdir()
    (home.project / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "all hooks off" in home.refusal("work", "--queue", "q")
    (home.project / ".claude/settings.json").unlink()
    home.bus("uninstall")
    assert "bus install" in home.refusal("work", "--queue", "q")


def test_only_pools_with_the_same_check_and_branch_share_a_gated_queue(project, home):
    gate = "--check", CHECK, *INTO
    pool = project.pool(*gate)
    for command in (["claim"], ["work"], ["work", *INTO], ["work", "--check", CHECK, "--into=b"]):
        assert "a pool checks or lands" in home.refusal(*command, "--queue", "q")
    project.work(*gate)
    pool.process.kill(), pool.process.wait()
    project.pool()
    assert "a pool" not in home.run("bus", "claim", "--queue", "q").stderr


def test_the_pool_stops_after_three_jobs_whose_check_fails_on_the_base_too(project, home):
    jobs = [project.enqueue("work") for _ in range(8)]
    end = project.work("--worktree", "--check", "echo broken; false", "--max", "1", status=1)[-1]
    assert 3 <= len(end["failed"]) < len(jobs) and "on the base" in end["stopped"]
    assert "fails on the base too" in project.outcome(home.show(jobs[0]))


def test_a_pool_whose_children_cannot_start_stops_and_spends_no_try(project, home):
    project.trust('setup = "echo no luck; false"')
    project.enqueue("work")
    assert "no luck" in project.work("--worktree", status=1)[-1]["stopped"]
    assert tries(home) == [("new", 0)] and project.leftovers() == []


def test_a_pool_that_has_worked_outlasts_an_update_of_its_host(project, home):
    host = project.kids.folder / "claude"
    installed = host.read_text()
    pool = project.pool("--max", "3")
    project.enqueue("work"), pool.next("done")
    host.write_text("#!/bin/sh\nexit 127\n")
    with home.api() as bus:
        [bus.enqueue("q", "work") for _ in range(3)]
    [pool.next("put_back") for _ in range(3)]
    host.write_text(installed)
    [pool.next("done") for _ in range(3)]
    assert tries(home) == [("done", 1)] * 4


@pytest.mark.linux_only("mount namespaces")
def test_a_pool_says_when_the_disk_of_its_database_is_full(project, home):
    script = """
        mkdir ~/small && mount -t tmpfs -o size=9m none ~/small && export BUS_DB=~/small/bus.db
        mkfifo ~/events
        bus work --queue q --headless > ~/events &
        { read serving; cat /dev/zero > ~/small/large; head -n 1; kill $!; wait; } < ~/events
    """
    assert "small is full; free some space" in in_mount_namespace(home, script).stdout


def test_ctrl_c_starts_no_more_and_lets_the_children_finish(project, home):
    gate = project.gate("gate")
    project.script("WORK", f"{gate}; reply")
    project.enqueue("WORK"), project.enqueue("WORK")
    pool = project.pool("--max", "1", start_new_session=True)
    gate.await_arrival()
    os.killpg(pool.process.pid, signal.SIGINT)
    pool.next("stopping"), gate.open()
    assert pool.next("end")["remaining"] == 1 and tries(home) == [("done", 1), ("new", 0)]


def test_a_second_ctrl_c_spends_no_try_and_the_next_continues_from_the_branch(project, home):
    gate = project.gate("gate")
    project.script("WORK", f"touch a; commit; touch b; {gate}", "touch c; reply")
    job = project.enqueue("WORK", tries=1)
    pool = project.pool(*INTO)
    gate.await_arrival()
    pool.process.send_signal(signal.SIGINT), pool.next("stopping")
    pool.process.send_signal(signal.SIGINT), pool.next("end")
    assert tries(home) == [("new", 0)] and project.processes("gate.reached") == []
    project.work(*INTO)
    assert "an earlier try" in project.turns()[1]["heard"]
    assert project.sh("git ls-tree --name-only night").split() == ["a", "b", "c", "first.txt"]
    assert home.show(job).report["tokens"] == 2 * TOKENS


def test_a_killed_pools_child_is_still_checked_and_no_other_takes_its_job(project, home):
    gate = project.gate("gate")
    project.script("WORK", f"{gate}; touch a; reply")
    project.enqueue("WORK")
    first = project.pool(*INTO, "--check", CHECK)
    gate.await_arrival(), first.process.kill()
    second = project.pool(*INTO, "--check", CHECK, "--until-empty")
    gate.open()
    assert second.next("end")["ok"] and len(project.turns()) == len(project.landings()) == 1
    wait_until(lambda: not project.processes())


@pytest.mark.parametrize("cap", [("--max-cost", 4 * COST), ("--max-tokens", 4 * TOKENS)])
def test_a_cap_counts_and_stops_a_childs_own_children(project, home, cap):
    requests = home.root / "requests"
    project.script("LEAD", "bus delegate --name sub --headless --max-tokens 9999 --wait LOOP")
    project.script("LOOP", [f"echo >> {requests}"] * 20)
    project.enqueue("LEAD")
    assert "cap" in project.work(*cap, status=1)[-1]["stopped"]
    project.settle()
    assert len(requests.read_text()) in (3, 4)  # The lead's one request may be counted late.
    assert tries(home)[0] == ("new", 0)


def test_a_cost_cap_is_refused_on_a_host_that_reports_no_dollars(home):
    assert "no dollars" in home.refusal(
        "work", "--queue", "q", "--host", "codex", "--max-cost", "1"
    )


@pytest.mark.parametrize("whose", ["pool", "job"])
def test_a_try_that_runs_out_of_time_is_stopped_and_counted(project, home, whose):
    project.script("SLOW", "sleep 987")
    job = project.enqueue("SLOW", tries=1, timeout=1 if whose == "job" else None)
    pool = project.pool(*(["--timeout", "1s"] if whose == "pool" else []), "--until-empty")
    pool.next("failed")
    wait_until(lambda: not project.processes("played_child"), "the child to be ended", timeout=10)
    pool.next("end")
    assert "ran out of time" in project.outcome(home.show(job))
    assert project.processes("sleep 987") == []


def test_the_clock_stops_while_work_is_checked_and_runs_again_for_its_repair(project, home):
    check, repair = project.gate("check"), project.gate("repair")
    project.script("WORK", "echo BROKEN > a.txt; reply", f"{repair}; rm a.txt; reply")
    job = project.enqueue("WORK", tries=1)
    pool = project.pool(*INTO, "--check", f"{check}; {CHECK}", "--timeout", "1h", "--until-empty")
    check.await_arrival()
    assert home.show(job).deadline is None
    check.open(), repair.await_arrival()
    wait_until(lambda: home.show(job).deadline, "the clock to run")
    repair.open()
    assert pool.next("end")["ok"]


def test_an_outage_stops_the_clock_and_new_starts_and_spends_no_try(project, home):
    project.script("FLAKY", "outage", "reply")
    job = project.enqueue("FLAKY", tries=1)
    pool = project.pool("--timeout", "1h", "--until-empty")
    pool.next("limited")
    project.enqueue("other")
    wait_until(lambda: home.show(job).deadline is None, "the clock to stop")
    home.sql("UPDATE agents SET resting_until = 0")
    assert pool.next("end")["ok"] and tries(home) == [("done", 1)] * 2
    first, second, _ = project.turns()
    assert first["session"] == second["session"]


def test_until_empty_names_parked_jobs_and_those_that_wait_for_them(project, home):
    parked = project.enqueue("parked")
    with home.api() as bus, bus.store.write() as store:
        states.park(store, parked, "queue:q", "not now")
    blocked, ready = project.enqueue("blocked", after=[parked]), project.enqueue("ready")
    end = project.work(status=1)[-1]
    assert (end["parked"], end["blocked"], end["done"]) == ([parked], [blocked], [ready])


def test_a_terminal_shows_the_running_jobs_in_a_table(project, home):
    gate, shown = project.gate("gate"), bytearray()
    project.script("WORK", f"{gate}; reply")
    project.enqueue("WORK [bold]")
    screen, terminal = pty.openpty()
    command = "bus", "work", "--queue", "q", "--headless", "--until-empty"
    pool = home.spawn(*command, stdout=terminal, stderr=terminal, env={"TERM": "xterm"})

    def shows(*words):
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 1 << 16))
        return all(word.encode() in shown for word in words)

    wait_until(lambda: shows("Serving q", "STATE", "q-1", "WORK [bold]", "$0.25"))
    gate.open()
    wait_until(lambda: shows("1 done."))
    assert pool.wait() == 0 and b"Traceback" not in shown
    os.close(screen), os.close(terminal)


def test_a_pool_that_is_killed_as_it_makes_a_worktree_leaves_none(project, home):
    project.script("WORK", "touch made; reply")
    project.enqueue("WORK")
    git = project.kids.folder / "git"
    killing = 'case "$*" in *"worktree add"*) kill -9 $PPID;; esac'
    git.write_text(f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\n{killing}\n'), git.chmod(0o755)
    project.work(*INTO, status=-9), git.unlink()
    assert project.leftovers()
    project.work(*INTO)
    assert project.leftovers() == [] and tries(home) == [("done", 1)]


def test_a_pool_counts_the_children_of_one_that_was_killed(project, home):
    gate = project.gate("first")
    project.script("SLOW", f"{gate}; reply")
    slow, _ = project.enqueue("SLOW"), project.enqueue("next")
    killed = project.pool("--max", "1").process
    gate.await_arrival(), killed.kill(), killed.wait()
    pool = project.pool("--max", "1")
    gate.open()
    assert pool.next("done")["job"] == slow
    assert pool.next("started")["job"] != slow


def test_a_changed_row_gives_a_child_no_wider_mode(project, home):
    parent = home.session("parent")
    parent.prompt(permission_mode="plan")
    home.sql("UPDATE agents SET permission_mode = 'auto'")
    project.run("work", env=parent.env)
    assert "plan" in project.turns()[0]["argv"]
