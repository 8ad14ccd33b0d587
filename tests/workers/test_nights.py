"""Whole nights: what the person finds in the morning, and what the next evening starts from."""

import json
import os
import shutil

import apsw
import pytest

from tests.formats.keep import HERE
from tests.support.home import wait_until
from tests.support.tools import need_new_git
from tests.workers.project import CHECK

INTO = "--into", "night"
SECRET = "echo A=1 > .env; reply"


def test_the_second_night_starts_from_the_days_work_and_knows_squashed_jobs(project):
    project.script("FIRST", "echo $JOB >> a; reply"), project.script("NEXT", "cp day b; reply")
    first = project.enqueue("FIRST")
    project.enqueue("FIRST", after=[first]), project.work(*INTO)
    project.sh("git merge -q --squash night; commit; touch day; echo edited > a; commit")
    project.enqueue("NEXT", after=[first])
    assert "now starts from main" in project.work(*INTO)[0]["hint"]
    assert project.landings() == ["NEXT"] and project.sh("git show night:a") == "edited"


def test_a_pool_stops_at_a_failing_tip_of_anothers_and_later_lands_the_same_work(project, home):
    gate = project.gate("gate")
    project.script("WORK", f"touch a; {gate}; reply")
    job = project.enqueue("WORK", tries=1)
    pool = project.pool(*INTO, "--check", CHECK, "--until-empty")
    (
        gate.await_arrival(),
        project.sh("echo BROKEN > b.txt; commit; git branch -f night"),
        gate.open(),
    )
    assert "b.txt:BROKEN" in pool.next("end")["stopped"] and home.show(job).deliveries == 0
    project.sh("rm b.txt; commit; git branch -f night"), project.work(*INTO, "--check", CHECK)
    assert project.files() == ["a", "first.txt"] and len(project.turns()) == 1


def test_a_pool_ends_by_naming_a_tip_that_fails_afresh_and_the_worktrees_that_it_kept(project):
    project.sh("printf 'built\\nout\\n' > .gitignore; echo 'touch built' > build; commit")
    project.script("WARM", "touch a out; reply"), project.script("BREAK", "rm build; reply")
    project.enqueue("BREAK", after=[project.enqueue("WARM")])
    end = project.work(*INTO, "--check", "cat build | sh; ls built", status=1)[-1]
    assert len(end["done"]) == 2 and not end["tip"]["passed"] and "built" in end["tip"]["output"]
    assert end["kept"] == [{"folder": f"{project.home.project}-q-1", "paths": ["out"]}]


def test_work_that_waits_for_the_person_lets_the_pool_end_and_lands_when_approved(project, home):
    project.script("SECRET", SECRET), project.script("OTHER", "touch other; reply")
    job = project.enqueue("SECRET")
    later, other = project.enqueue("later", after=[job]), project.enqueue("OTHER")
    end = project.work(*INTO, "--check", CHECK, "--max", "1", status=1)[-1]
    assert (end["held"], end["blocked"], end["done"]) == ([job], [later], [other])
    project.settle(), home.bus("gc", "--worktrees")
    assert len(project.turns("SECRET")) == 2 and home.log(search=f"`bus approve {job}`")
    assert "ask your user" in home.refusal("approve", job, env=home.session("lead").env)
    home.bus("approve", job), home.bus("wait", job), project.settle()
    assert project.files() == [".env", "first.txt", "other"] and home.show(later).via is None
    assert home.bus("gc", "--worktrees")["worktrees"] == [f"{home.project}-q-{job}"]


def test_a_delegated_child_repairs_approved_work_that_then_fails_its_check(project, home):
    project.script(
        "BIG", "head -c 10000001 /dev/zero > big; echo BROKEN > a.txt; reply", "rm a.txt; reply"
    )
    job = project.start("BIG", *INTO, "--check", CHECK)
    wait_until(lambda: home.bus("approve")["waiting"]), home.bus("approve", job)
    assert project.ended(job).status == "done" and project.files() == ["big", "first.txt"]
    assert len({turn["session"] for turn in project.turns()}) == 1


def test_a_conflict_that_a_child_staged_before_it_crashed_does_not_land(project):
    markers = "printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n' > first.txt; git add -A; crash"
    project.script("WORK", markers, "reply", "echo mended > first.txt; reply")
    project.enqueue("WORK"), project.work(*INTO)
    assert "first.txt: it has conflict markers" in project.turns()[2]["heard"]
    assert project.sh("git show night:first.txt") == "mended"


@pytest.mark.parametrize(
    "harm", ["echo BROKEN > first.txt", "touch $(git rev-parse --git-path index.lock)"]
)
def test_a_worktree_that_a_crashed_child_left_broken_holds_up_no_job(project, harm):
    project.trust('setup = "grep fine first.txt"')
    project.script("WORK", f"{harm}; crash", "echo fine > first.txt; touch a; reply")
    project.script("OTHER", "touch other; reply")
    project.enqueue("WORK"), project.enqueue("OTHER", priority=1)
    project.work(*INTO)
    assert project.files() == ["a", "first.txt", "other"]


def test_what_a_person_writes_in_a_worktree_during_its_check_is_kept(project, home):
    check = project.gate("check")
    project.script("WORK", "touch a; reply")
    job = project.start("WORK", *INTO, "--check", check)
    check.await_arrival(), project.sh("cd ../project-kid-1; echo mine | tee a > b"), check.open()
    assert project.ended(job).report["kept"]["paths"] == ["a", "b"]
    assert project.sh("git show night:a; cat ../project-kid-1/a") == "mine"


def test_a_resumed_child_whose_worktree_was_kept_lands_only_its_new_change(project, home):
    project.sh("echo out > .gitignore; commit")
    project.script("WORK", "touch a out; reply", "touch b; bus reply 3 ok")
    project.run("WORK", *INTO), project.sh("git branch -f night main")
    home.bus("resume", "kid", "WORK", "--headless", *INTO, "--wait")
    assert project.files() == [".gitignore", "b", "first.txt"]


def test_a_folder_spelt_otherwise_than_git_spells_it_leads_into_the_worktree(project, home):
    """The wrapper stands in for a file system that ignores case, where git gives the true one."""
    project.sh("mkdir sub; touch sub/f; commit; mkdir -p ../PROJECT/sub")
    wrapper = project.kids.folder / "git"
    respell = (
        '[ "$1" = -C ] && d=$(echo "$2" | sed s/PROJECT/project/) && shift 2 && set -- -C "$d" "$@"'
    )
    wrapper.write_text(f'#!/bin/sh\n{respell}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    project.run("work", "--worktree", "--cwd", home.root / "PROJECT/sub")
    assert project.turns()[0]["cwd"] == f"{home.project}-kid-1/sub"


@pytest.mark.parametrize("has_moved", [False, True], ids=["in its check", "just landed"])
def test_a_job_that_format_2_left_half_landed_lands_once_with_no_turn(project, home, has_moved):
    project.sh("git branch night; git worktree add -q -b bus/q-99 ../project-q-99")
    old = lambda script: project.sh(script, cwd=home.root / "project-q-99")  # noqa: E731
    base, own = old("git rev-parse HEAD; echo x >> a; commit; git rev-parse HEAD").split()
    merge = old(
        "m=$(git commit-tree -p night -p HEAD -m Job HEAD^{tree}); git reset -q $m; echo $m"
    )
    old("git branch -f night" if has_moved else "touch written-by-the-check")
    record = {"branch": "bus/q-99", "base": base, "into": "night", "job": 99, "copied": []}
    record |= {"is_set_up": True, "has_landed": has_moved, "from_setup": {}, "others_ignored": []}
    record["checking"] = [] if has_moved else [merge, own]
    (home.project / ".git/worktrees/project-q-99/bus.json").write_text(json.dumps(record))
    for file in home.db.parent.glob("bus.db*"):
        shutil.rmtree(file) if file.is_dir() else file.unlink()
    home.db.parent.mkdir(exist_ok=True), shutil.copy(HERE / "format-2.db", home.db)
    reply = json.dumps({"body": "my words", "subject": None, "key": None, "failed": False})
    connection = apsw.Connection(str(home.db))
    connection.execute(
        "INSERT INTO agents (agent_id, name, name_key, kind, started_at, last_seen) VALUES"
        " ('queue:q', 'queue:q', 'queue:q', 'queue', 0, 0), ('k', 'q-99', 'q-99', 'session', 0, 0);"
        "INSERT INTO messages (id, ts, from_agent, to_agent, kind, status, lane, tries, deliveries,"
        " holder, via, body, report) VALUES (99, 0, 'human', 'queue:q', 'delegate', 'claimed', 5,"
        " 1, 1, 'k', 'checking', 'WORK', '{}');"
        "INSERT INTO children (job, agent_id, parent, depth, branch, review, submission)"
        " VALUES (99, 'k', 'human', 1, 'bus/q-99', 'check', ?)",
        (reply,),
    )
    connection.close()
    assert project.work(*INTO, "--check", CHECK)[-1]["done"] == [99]
    job = project.ended(99)
    assert project.files() == ["a", "first.txt"] and project.sh("git show night:a") == "x"
    assert (len(project.landings()), project.turns(), project.leftovers()) == (1, [], [])
    assert project.outcome(job).startswith("my words")
    assert job.report["landed"] == project.sh("git rev-parse night")


def test_no_hook_from_gits_settings_runs(project, home):
    home.env["PATH"] = f"{need_new_git()}{os.pathsep}{home.env['PATH']}"
    events = "pre-commit post-commit post-checkout post-index-change reference-transaction"
    project.sh(f"for e in {events}; do git config --add hook.a=b.event $e; done")
    project.sh(f"git config hook.a=b.command 'echo >> {home.root}/ran'")
    project.script("WORK", "echo BROKEN > a.txt; reply", "touch $JOB; rm a.txt; reply")
    project.enqueue("WORK"), project.enqueue("WORK")
    events = project.work("--into", "night", "--check", CHECK)
    assert "pre-commit hook" in events[0]["hint"] and not (home.root / "ran").exists()
    project.sh("git branch proof")
    assert (home.root / "ran").exists()
