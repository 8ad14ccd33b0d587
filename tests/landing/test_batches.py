"""Jobs that wait together share a check, and only the one at fault pays for a failure."""

import random
import threading
from itertools import combinations

import pytest

from bus.messages import candidates, children, storage
from bus.workers.landing import second_reader
from bus.workers.landing.divider import Divider
from bus.workers.landing.lander import Lander
from bus.workers.worktrees import changes, repository
from tests.landing.rig import LINE
from tests.workers.project import CHECK, Gate

TESTS = 'for test in tests/*; do sh "$test" || exit 1; done'


@pytest.fixture(autouse=True)
def lander_is_there(desk):
    """Or recovery would take the jobs that wait for abandoned."""
    with desk.store.signals.listen(candidates.topic(LINE), candidates.LANDER):
        yield


def counted(desk, check=CHECK):
    count, runs = desk.counter("checks")
    desk.set(check=f"{count}; {check}")
    return runs


def waiting(desk, *scripts):
    return [desk.job(script).hand_in() for script in scripts]


def states(jobs):
    return [job.state for job in jobs]


def test_jobs_that_wait_share_one_check_and_land_as_a_commit_each(desk):
    runs = counted(desk, 'test "$BUS_BASE" = $(git rev-parse main)')
    jobs = waiting(desk, "touch a", "touch b", "touch c")
    assert desk.land() and runs() == 1
    commits = desk.sh("git rev-list --reverse main..night").split()
    assert [job.report["landed"] for job in jobs] == commits
    assert [job.report["files"] for job in jobs] == [1, 1, 1]
    assert [job.report["check"].get("commit") for job in jobs] == [commits[2], commits[2], None]
    assert desk.sh("git rev-list --walk-reflogs night").split()[0:-1] == commits[2:]


@pytest.mark.parametrize(("batch", "checks"), [(1, 3), (2, 2)])
def test_a_batch_is_no_larger_than_the_project_allows(desk, batch, checks):
    runs = counted(desk)
    desk.set(batch=batch), waiting(desk, "touch a", "touch b", "touch c"), desk.land()
    assert runs() == checks and len(desk.landings()) == 3


@pytest.mark.parametrize("bad", [0, 2, 4])
def test_only_the_job_at_fault_spends_a_round(desk, bad):
    counted(desk)
    jobs = waiting(desk, *(f"echo {'BROKEN' if n == bad else 'fine'} > {n}.txt" for n in range(5)))
    desk.land()
    culprit = jobs.pop(bad)
    assert culprit.state == "returned" and f"{bad}.txt:BROKEN" in culprit.faults
    assert [(job.state, job.report["check"]["rounds"]) for job in jobs] == [("done", 1)] * 4
    assert f"{bad}.txt" not in desk.sh("git log --format= --name-only night")


def test_of_two_jobs_that_fail_only_together_the_first_lands(desk):
    counted(desk, "! ls left right")
    jobs = waiting(desk, "touch left", "touch other", "touch right")
    assert desk.land() and states(jobs) == ["done", "done", "returned"]


def test_a_check_that_fails_by_chance_for_a_batch_costs_no_job_a_round(desk):
    once = desk.home.root / "once"
    counted(desk, f"test -e {once} || ! touch {once}")
    jobs = waiting(desk, "touch a", "touch b", "touch c")
    desk.land()
    assert [(job.state, job.report["check"]["rounds"]) for job in jobs] == [("done", 1)] * 3


def test_a_job_that_has_failed_a_check_is_checked_alone(desk):
    seen = desk.home.root / "seen"
    desk.set(check=f'echo $(git diff --name-only "$BUS_BASE") >> {seen}; {CHECK}')
    failed = desk.do("echo BROKEN > b.txt")
    waiting(desk, "touch a"), failed.run("echo fine > b.txt").hand_in(), waiting(desk, "touch c")
    assert desk.land() and seen.read_text().splitlines()[-2:] == ["a c", "b.txt"]


def test_cancelling_a_job_ends_its_batchs_check_and_the_others_land_without_it(desk):
    gate = Gate(desk.home.root / "gate")
    desk.set(check=f"test ! -e b || {{ {gate}; }}")
    jobs = waiting(desk, "touch a", "touch b", "touch c")

    def cancel():
        gate.await_arrival(), desk.home.bus("cancel", jobs[1].id)

    (thread := threading.Thread(target=cancel)).start()
    desk.land(), thread.join()
    assert states(jobs)[::2] == ["done", "done"] and jobs[1].state != "done"
    assert desk.files() == ["a", "c", "first.txt"]


def test_a_job_that_conflicts_only_with_one_that_then_fails_lands_with_no_repair(desk):
    counted(desk)
    jobs = waiting(desk, "echo BROKEN > first.txt", "echo good > first.txt")
    assert desk.land() and states(jobs) == ["returned", "done"] and not jobs[1].record.conflicts


def test_a_job_that_conflicts_with_the_tip_goes_back_before_the_check(desk):
    late, other = desk.job("echo late > first.txt"), desk.job("touch a")
    desk.do("echo early > first.txt")
    other.hand_in(), late.hand_in()
    Lander(desk.store, LINE, desk.home.env).step()
    assert states([other, late]) == ["done", "returned"]


def test_the_same_change_twice_in_a_batch_lands_once(desk):
    counted(desk)
    jobs = waiting(desk, "touch a", "touch a", "touch b")
    assert desk.land() and states(jobs) == ["done"] * 3 and len(desk.landings()) == 2
    assert jobs[1].report["landed"] is None


def test_jobs_with_other_terms_share_no_check(desk):
    runs = counted(desk)
    first = waiting(desk, "touch a")
    desk.set(check="false")
    assert desk.do("touch b").state == "returned" and states(first) == ["done"] and runs() == 1


@pytest.fixture
def tested(desk):
    desk.sh(
        f"mkdir tests; echo '{TESTS}' > check.sh; for n in a b c; do echo true > tests/$n; done"
    )
    desk.sh("echo '! test -e bad' > tests/a; commit")
    return counted(desk, "sh check.sh")


def test_no_job_lands_on_a_pass_that_it_owes_to_one_that_a_gate_stops(desk, tested):
    jobs = waiting(desk, "echo true > check.sh", "touch bad", "touch fine")
    assert desk.land() and states(jobs) == ["returned", "returned", "done"]
    assert not jobs[1].report["check"]["passed"]


def test_a_weakened_test_is_not_cleared_by_a_check_that_another_job_gutted(desk, tested):
    jobs = waiting(desk, "echo true > check.sh", "touch bad; echo true > tests/a")
    assert desk.land() and states(jobs) == ["returned", "returned"]
    assert "tests/a" in jobs[1].faults


@pytest.mark.parametrize("test", ["b", "new"])
def test_a_job_cannot_weaken_the_test_of_one_below_it_unasked(desk, tested, test):
    strict = f"echo '. tests/c; ! test -e worse' > tests/{test}"
    jobs = waiting(desk, strict, "touch worse; echo exit > tests/c")
    assert desk.land() and states(jobs) == ["done", "returned"] and "tests/c" in jobs[1].faults


@pytest.mark.parametrize("batch", [1, 16])
def test_what_a_failed_check_has_built_is_held_against_no_other_job(desk, batch):
    desk.sh("echo build > .gitignore; commit")
    desk.set(batch=batch, check="mkdir -p build; cp *.txt build; ! grep BROKEN build/*")
    jobs = waiting(desk, "touch a.txt", "echo BROKEN > z.txt", "touch b.txt")
    assert desk.land() and states(jobs) == ["done", "returned", "done"]


def test_a_file_that_git_cannot_check_out_stalls_no_other_job(desk):
    desk.sh("seq 30 > list; echo '*.bin filter=big' > .gitattributes; commit"), counted(desk)
    desk.sh("git config filter.big.clean cat; git config filter.big.smudge false")
    desk.sh("git config filter.big.required true")
    edit = "sed {}s/$/x/ list > new; mv new list"
    jobs = waiting(desk, edit.format(1), "echo x > a.bin", edit.format(30))
    assert desk.land() and states(jobs) == ["done", "returned", "done"]


def test_only_the_job_that_needs_its_change_to_a_test_is_asked(desk, tested):
    jobs = waiting(desk, "echo true >> tests/b", "touch bad; echo true > tests/a", "touch d")
    assert desk.land() and states(jobs) == ["done", "returned", "done"]


def test_one_check_sends_a_whole_batch_to_its_reviewers(desk):
    runs = counted(desk)
    desk.set(is_reviewed=True)
    jobs = waiting(desk, "touch a", "touch b")
    assert desk.land() and states(jobs) == ["reviewing"] * 2 and runs() == 1


def test_approved_work_lands_though_more_keeps_coming_for_review(desk):
    counted(desk), desk.set(is_reviewed=True)
    approved = desk.do("touch a")
    verdict = children.Submission(body="Good.", subject=None, key=None, failed=False)
    with desk.store.write() as store:
        second_reader.decide(store, storage.get(store, approved.id), approved.record, verdict)
    waiting(desk, "touch b")
    Lander(desk.store, LINE, desk.home.env).step()
    assert approved.state == "done"


@pytest.mark.parametrize("is_taken_off", [False, True])
def test_a_lander_that_dies_as_the_branch_moves_lands_nothing_twice(
    desk, monkeypatch, is_taken_off
):
    runs = counted(desk)
    jobs = waiting(desk, "touch a", "touch b", "touch c")
    desk.land_and_die()
    assert len(candidates.in_line(desk.store, LINE)) == 3
    assert "too late" in desk.home.refusal("cancel", jobs[1].id)
    desk.sh("git branch -f night main" * is_taken_off)
    assert desk.land() and states(jobs) == ["done"] * 3 and runs() == 1
    assert len(desk.landings()) == (0 if is_taken_off else 3)


def test_a_job_is_rejected_with_one_below_it_that_passed_only_thanks_to_it(desk):
    counted(desk, "test ! -e user || test -e library")
    other, user, library = waiting(desk, "touch other", "touch user", "touch library")
    desk.land()
    assert f"#{user.id} cannot stay" in desk.home.refusal("reject", library.id)
    taken_out = desk.home.bus("reject", library.id, "--with-dependents")["jobs"]
    assert taken_out == [library.id, user.id] and desk.files() == ["first.txt", "other"]
    assert "rejected" not in other.report


EDITS = (
    *("echo $n >> d/a", "echo $n >> d/e/b", "touch d/$n", "touch d/e/$n", "rm d/a", "mv d m"),
    *(
        "mv d/e f",
        "touch x",
        "mkdir x; touch x/y",
        "chmod +x d/a",
        "ln -s d/a $n",
        "mv first.txt d",
    ),
)


def test_changes_that_are_joined_with_no_merge_give_what_git_would(desk):
    desk.sh("mkdir -p d/e; seq 9 > d/a; seq 20 > d/e/b; commit")
    script = "git checkout -q --detach main; n={}; {}; commit; git rev-parse HEAD"
    commits = [desk.sh(script.format(n, edit)) for n, edit in enumerate(EDITS)]
    entries = {commit: changes.between(desk.root, "main", commit) for commit in commits}
    apart = [
        pair for pair in combinations(commits, 2) if changes.are_apart(*map(entries.get, pair))
    ]
    assert len(apart) > 30
    for ours, theirs in apart:
        joined = {entry.path: (entry.mode, entry.id) for entry in entries[theirs]}
        merging = f"git checkout -q {ours}; git cherry-pick -n {theirs} >&2; git write-tree"
        assert repository.tree_with(desk.root, ours, joined) == desk.sh(
            f"git reset -q --hard; {merging}"
        )


def checks_for(bad, count=16):
    """All wait at once. A bad job passes the check after its first, which it has alone."""
    divider, line, checks = Divider(), list(range(count)), len(bad)
    while line:
        batch = line[: divider.most(line, 16)]
        passed, checks = bad.isdisjoint(batch), checks + 1
        divider.note(batch, passed=passed)
        line = line[len(batch) :] if passed or len(batch) == 1 else line
    return checks


def test_one_bad_job_among_sixteen_costs_at_most_eight_more_checks():
    assert max(checks_for({bad}) for bad in range(16)) <= checks_for(set()) + 8


def test_if_half_of_the_jobs_fail_batches_cost_at_most_a_quarter_more_than_none():
    rng = random.Random(0)
    assert max(checks_for({*rng.sample(range(16), 8)}) for _ in range(2000)) <= 1.25 * (16 + 8)


def test_batches_grow_again_once_failures_are_rare():
    assert checks_for({*range(0, 16, 2)}, 216) < 24 * 1.25 + 200 / 6
