"""A branch that bus made follows its source once that has its work, and never before."""

import pytest

from bus.workers.landing import branches

MERGES = {
    "merge": "git merge -q --no-ff -m merge night",
    "squash": "git merge -q --squash night; commit",
    "rebase": "git cherry-pick $(git merge-base main night)..night",
}


@pytest.fixture
def landed(desk):
    desk.sh("seq 30 > long; commit")
    return [desk.do(f"sed -i.old s/^{n}$/job/ long; rm long.old; touch {n}") for n in (1, 2)]


@pytest.mark.parametrize("meanwhile", ["touch other", "echo more >> long"])
@pytest.mark.parametrize("way", MERGES)
def test_the_next_night_starts_from_the_days_work(desk, landed, way, meanwhile):
    desk.sh(f"{meanwhile}; commit; {MERGES[way]}; echo rewritten > long; commit")
    assert "now starts from main" in branches.bring_up_to_date(desk.terms)
    assert desk.sh("git rev-parse night") == desk.sh("git rev-parse main")
    for job in landed:
        assert branches.has_work_of(desk.root, "night", job.report["landed"], "night")


def test_a_squashed_jobs_work_is_known_after_its_branch_is_deleted(desk, landed):
    desk.sh(f"{MERGES['squash']}; git branch -qD night")
    assert branches.has_work_of(desk.root, "main", landed[0].report["landed"], "night")
    desk.do("touch 3")
    assert branches.has_work_of(desk.root, "night", landed[0].report["landed"], "night")


@pytest.mark.parametrize("taken", [":", "git cherry-pick night~", "git checkout night -- 1 long"])
def test_a_branch_with_unmerged_work_stays(desk, landed, taken):
    desk.sh(f"touch other; commit; {taken}; touch more; commit")
    assert "lacks commits of main" in branches.bring_up_to_date(desk.terms)
    assert desk.sh("git rev-parse night") == landed[-1].report["landed"]


def test_work_that_was_taken_off_is_not_said_to_be_there(desk, landed):
    desk.sh("git branch -f night night~")
    assert not branches.has_work_of(desk.root, "night", landed[1].report["landed"], "night")


def test_a_branch_of_the_users_own_is_never_moved(desk):
    desk.sh("git branch night"), branches.bring_up_to_date(desk.terms)
    job = desk.do("touch a")
    desk.sh("git merge -q night; touch b; commit"), branches.bring_up_to_date(desk.terms)
    assert desk.sh("git rev-parse night") == job.report["landed"]


def test_it_follows_the_branch_that_it_was_made_from_not_the_one_checked_out(desk, landed):
    desk.sh("git merge -q night; touch day; commit; git checkout -qb side; touch side; commit")
    desk.set(source="refs/heads/side"), branches.bring_up_to_date(desk.terms)
    assert desk.sh("git rev-parse night") == desk.sh("git rev-parse main")


@pytest.mark.parametrize("later", ["rm 2", "chmod +x 1", "rm 1 2; git checkout main~ -- long"])
def test_work_that_undoes_some_of_what_was_squashed_is_not_dropped(desk, landed, later):
    desk.sh(f"touch other; commit; {MERGES['squash']}")
    job = desk.do(later)
    branches.bring_up_to_date(desk.terms)
    assert desk.sh("git rev-parse night") == job.report["landed"]
