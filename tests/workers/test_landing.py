"""`--into`: each job lands once, as the very commit that passed its check."""

import shutil

import pytest

from tests.support.home import wait_until
from tests.workers.project import CHECK

INTO = "--into", "night"
ADVANCE = "git update-ref refs/heads/night $(git commit-tree -p night -m other night^{tree})"


def rival(project, content="theirs"):
    """Puts a change to first.txt on the branch, as another job would."""
    project.sh(f"git worktree add -q ../other night; cd ../other; echo {content} > first.txt")
    project.sh("cd ../other; commit; cd ../project; git worktree remove ../other")


def test_the_checked_commit_lands_and_the_users_checkout_is_untouched(project, home):
    project.sh("git tag old; touch newer; commit; echo mine > first.txt")
    project.script("WORK", "echo a > a; commit; echo b > b; reply")
    check = "touch junk; git rev-parse HEAD"
    job = project.run("WORK", *INTO, "--base", "old", "--check", check)
    assert (
        job.report["landed"] == job.report["check"]["output"] == project.sh("git rev-parse night")
    )
    assert project.sh("git ls-tree --name-only night").split() == ["a", "b", "first.txt"]
    assert project.sh("git status --short --branch") == "## main\n M first.txt"
    assert project.leftovers() == [] and home.errors() == ""


def test_a_branch_that_is_checked_out_or_misnamed_is_refused_at_the_start(project, home):
    command = "delegate", "--name", "kid", "work", "--into"
    assert "checked out" in home.refusal(*command, "main")
    assert "not a name" in home.refusal(*command, "a..b", status=2)
    assert "only in case" in home.refusal(*command, "Main", status=2)
    assert "cannot have both" in home.refusal(*command, "main/sub", status=2)
    assert project.leftovers() == []


def test_a_conflict_goes_back_and_spends_no_round_but_markers_left_in_do(project):
    gate, repair = project.gate("gate"), project.gate("repair")
    mend = "echo both > first.txt; reply"
    project.script(
        "WORK", f"echo ours > first.txt; {gate}; reply", "commit; reply", f"{repair};{mend}"
    )
    project.script("OTHER", "touch other; reply")
    job = project.start("WORK", *INTO, "--check", CHECK)
    gate.await_arrival(), rival(project), gate.open(), repair.await_arrival()
    project.start("OTHER", *INTO, "--wait", name="other")  # So no lock is held during a repair.
    repair.open()
    assert project.ended(job).report["check"]["rounds"] == 2
    assert all("first.txt" in turn["heard"] for turn in project.turns("WORK")[1:])
    assert project.sh("git show night:first.txt") == "both"


def test_a_branch_that_moves_during_the_check_is_checked_again_and_costs_no_repair(project, home):
    project.sh("git config user.name T; git config user.email t@example.org")
    project.script("WORK", "touch a; reply")
    once = f"if mkdir {home.root}/moved 2>&-; then {ADVANCE}; fi"
    job = project.run("WORK", *INTO, "--no-sandbox", "--check", f"{once}; git rev-parse HEAD")
    assert job.report["check"] == {"passed": True, "rounds": 1, "output": job.report["landed"]}
    assert project.landings() == ["WORK", "other"]


def test_a_branch_that_is_checked_out_during_the_check_is_waited_for(project, home):
    check = project.gate("check")
    project.script("WORK", "touch a; reply")
    job = project.start("WORK", *INTO, "--check", check)
    check.await_arrival(), project.sh("git checkout -q night"), check.open()
    wait_until(lambda: any("is checked out in" in message.body for message in home.log()))
    assert project.landings() == [] and home.show(job).status == "claimed"
    project.sh("git checkout -q main")
    assert project.ended(job).status == "done" and len(project.landings()) == 1


def test_a_branch_that_the_user_is_rebasing_counts_as_checked_out(project, home):
    project.sh("git checkout -qb night; touch a; commit; (git rebase -q --exec false main) || true")
    assert "checked out" in home.refusal("delegate", "--name", "kid", "work", *INTO)


def test_work_on_a_branch_of_the_childs_own_making_lands(project):
    project.script("WORK", "touch a; commit; git checkout -qb side; touch b; commit; reply")
    project.run("WORK", *INTO)
    assert project.sh("git ls-tree --name-only night").split() == ["a", "b", "first.txt"]


def test_commits_that_a_child_left_behind_on_its_branch_are_not_dropped(project):
    back = "git checkout -q bus/kid-1; reply"
    project.script("WORK", "touch a; commit; git checkout -q --detach HEAD~; reply", back)
    project.run("WORK", *INTO)
    assert project.sh("git ls-tree --name-only night").split() == ["a", "first.txt"]


@pytest.mark.parametrize("victims", [["supervisor"], ["lander"], ["supervisor", "lander"]], ids=str)
def test_a_job_lands_with_no_further_turn_whatever_dies_during_its_check(project, victims):
    check = project.gate("check")
    project.script("WORK", "touch a; reply")
    job = project.enqueue("WORK", tries=1)
    pool = project.pool(*INTO, "--until-empty", "--check", check)
    check.await_arrival()
    for process in [getattr(project, victim)() for victim in victims]:
        process.kill()
    check.open()
    assert pool.next("end")["done"] == [job] and len(project.turns()) == 1
    assert project.files() == ["a", "first.txt"]
    assert len(project.landings()) == 1 and project.leftovers() == []


def killing_git(project, when):
    """Makes git kill its caller, once, before or after it moves the branch to a job's commit."""
    git, once = shutil.which("git"), project.home.root / "killed"
    move = f'"{git}" "$@"' if when == "after" else ":"
    wrapper = project.kids.folder / "git"
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *"-m bus refs/heads/night "*" "?*)\n'
        f"mkdir {once} 2>/dev/null && {{ {move}; kill -9 $PPID; exit; }};; esac\n"
        f'exec "{git}" "$@"\n'
    )
    wrapper.chmod(0o755)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_job_lands_once_though_its_lander_dies_landing_it(project, when):
    killing_git(project, when)
    project.script("WORK", "echo x >> a; reply 'my words'")
    job = project.enqueue("WORK", tries=1)
    project.work(*INTO, "--check", CHECK)
    job = project.ended(job)
    assert len(project.landings()) == 1 and len(project.turns()) == 1
    assert job.report["landed"] == project.sh("git rev-parse night")
    assert project.outcome(job).startswith("my words") and project.leftovers() == []


def test_a_retry_lands_what_was_handed_in_when_all_of_bus_died(project, home):
    check = project.gate("check")
    project.script("WORK", "echo x >> a; reply")
    job = project.start("WORK", *INTO, "--check", check)
    check.await_arrival(), project.supervisor().kill(), project.lander().kill(), check.open()
    assert "--retry" in home.bus("wait", job, status=1)["messages"][0]["body"]
    again = "delegate", "--retry", job, "--headless", *INTO, "--check", check, "--wait"
    [outcome] = home.bus(*again)["messages"]
    project.settle()
    assert (len(project.landings()), len(project.turns()), project.leftovers()) == (1, 1, [])
    assert "the check passed" in outcome["body"] and "landed on night" in outcome["body"]


def test_work_that_is_sent_back_when_its_child_has_gone_is_repaired_by_a_fresh_one(project):
    check = project.gate("check")
    project.script("WORK", "echo BROKEN > a.txt; touch kept; reply", "echo fine > a.txt; reply")
    project.enqueue("WORK", tries=1)
    pool = project.pool(*INTO, "--until-empty", "--check", f"{check}; {CHECK}")
    check.await_arrival(), project.supervisor().kill(), check.open()
    assert pool.next("end")["ok"] and project.files() == ["a.txt", "first.txt", "kept"]
    first, second = project.turns()
    assert first["session"] != second["session"] and "a.txt:BROKEN" in second["heard"]


def test_a_child_may_not_land_on_an_ancestors_branch(project):
    project.script("WORK", 'reply "$(bus delegate --name sub --headless --into night x 2>&1)"')
    assert "your own work lands on" in project.outcome(project.run("WORK", *INTO))


def test_a_job_whose_predecessors_commits_are_not_in_its_base_fails_and_says_so(project):
    project.script("WORK", "touch a; commit; reply")
    later = project.enqueue("later", after=[project.run("WORK", "--worktree").id])
    project.work(*INTO, status=1)
    assert ") is not in night" in project.outcome(project.ended(later))


@pytest.mark.parametrize("work", ["touch a; commit", "touch a"])
def test_without_into_a_job_starts_only_once_its_predecessors_work_is_merged(project, home, work):
    project.script("FIRST", f"{work}; reply")
    project.script("LATER", 'reply "sees $(ls a)"')
    first = project.enqueue("FIRST")
    later = project.enqueue("LATER", after=[first])
    pool = project.pool("--worktree")
    assert "without --into" in pool.serving["hint"]
    assert pool.next("failed")["job"] == later
    assert ") is not in HEAD; " in project.outcome(home.show(later))
    project.sh(f"(cd ../*-q-{first}; commit || true); git merge -q bus/q-{first}")
    home.bus("retry", str(later))
    assert project.outcome(home.show(pool.next("done")["job"])).startswith("sees a")


def test_a_predecessor_that_changed_nothing_holds_no_job_back(project):
    project.script("WORK", "reply")
    later = project.enqueue("WORK", after=[project.enqueue("WORK")])
    project.work("--worktree")
    assert project.ended(later).status == "done"


@pytest.mark.parametrize(
    "setting",
    [
        "commit.gpgsign true; git config gpg.program false",
        "merge.ff only; git config merge.verifySignatures true",
        "user.useConfigOnly true; git config status.showUntrackedFiles no",
        "color.ui always; git config diff.external false; git config grep.fullName true",
    ],
)
def test_work_lands_whatever_the_user_has_set_in_git(project, setting):
    gate = project.gate("gate")
    project.script("WORK", f"touch a; {gate}; reply")
    job = project.start("WORK", *INTO)
    gate.await_arrival(), rival(project), project.sh(f"git config {setting}"), gate.open()
    assert project.ended(job).status == "done" and len(project.turns()) == 1
    assert project.sh("git show night:a night:first.txt") == "theirs"


def test_work_lands_from_a_subfolder_of_a_bare_repositorys_worktree_with_spaces(project, home):
    project.sh("mkdir 'sub dir'; touch 'sub dir/f'; commit; git clone -q --bare . '../a b.git'")
    project.sh("git -C '../a b.git' worktree add -q '../my tree' main")
    project.script("WORK", "touch 'new file'; reply")
    project.run("WORK", *INTO, "--check", "test -e f", cwd=home.root / "my tree/sub dir")
    assert "sub dir/new file" in project.sh("git -C '../a b.git' ls-tree -r night")
    assert not list(home.root.glob("my tree-*"))


def test_a_start_that_fails_leaves_no_new_branch_to_land_on(project, home):
    (project.kids.folder / "claude").write_text("#!/bin/sh\nexit 3\n")
    assert project.run("work", "--into", "night").status == "failed"
    assert project.sh("git branch --format='%(refname:short)'") == "main"
