"""`bus review` and `bus reject`."""

import json

import pytest

from tests.workers.project import CHECK


@pytest.fixture
def night(project, home):
    def run(plan, check=CHECK, status=0, **scripts):
        project.trust(f"[checks]\ntest = {json.dumps(check)}\n[work]\nheadless = true")
        for word, script in scripts.items():
            project.script(word, script if "reply" in script else f"{script}; reply")
        (home.project / "plan.md").write_text(
            "".join(f"{n}. [ ] {j}\n" for n, j in enumerate(plan, 1))
        )
        return project.events("work", "plan.md", status=status)

    return run


def text(home, *argv):
    return home.run("bus", "review", *argv).stdout


def test_the_review_has_each_job_once_and_what_needs_the_person_first(project, home, night):
    plan = ["GOOD", "IDLE", "BAD (after: none)", "GOOD (after: 3)", "RIGHTS (after: none)"]
    night(
        plan,
        status=1,
        GOOD="touch a",
        IDLE="reply 'See #9, @all <b>.'",
        BAD="reply --fail no",
        RIGHTS="touch .mcp.json",
    )
    review = home.bus("review", "--json")
    assert [
        (job["key"], job["status"], [*job["flags"]], bool(job["landed"])) for job in review["jobs"]
    ] == [
        ("1", "done", [], True),
        ("2", "done", ["no_change"], False),
        ("3", "failed", [], False),
        ("4", "failed", [], False),
        ("5", "checking", [], False),
    ]
    assert review["failures"] == [{"job": 3, "why": "no", "holds_up": [4]}]
    lines = text(home).splitlines()[1:]
    assert lines[0:8:2] == ["Waits for you", "Failed", "Done, with a flag", "Landed"]
    assert "`bus approve 5`" in lines[1] and "2 done (1 flagged), 2 failed, 1 waiting" in lines[8]
    body = text(home, "--markdown")
    assert "### Landed\n\n- Job 1, 1: GOOD" in body and not any(
        s in body for s in ("#9", "@all", " <b")
    )
    one = text(home, "--job", "1")
    assert all(words in one for words in ("The brief", "finished", "diff --git a/a"))


@pytest.mark.parametrize(
    "merge", ["git merge -q plan", "git merge -q --squash plan; git commit -qm x"]
)
def test_a_review_starts_at_the_last_merge(project, home, night, merge):
    assert "no pool has landed" in home.refusal("review")
    night(["A", "B"], A="touch a", B="touch b"), project.sh(merge)
    assert home.bus("review", "--json")["jobs"] == []
    night(["A", "B", "C"], C="touch c")
    assert [job["key"] for job in home.bus("review", "--json", "plan")["jobs"]] == ["3"]


def test_a_rejected_job_is_taken_out_and_stays_out(project, home, night):
    night(["A", "B"], A="touch a", B="touch b")
    assert "ask your user" in home.refusal("reject", 1, env=home.session("lead").env)
    assert home.bus("reject", 1, "Not needed.")["jobs"] == [1]
    assert project.files("plan") == ["b", "first.txt"] and "already" in home.refusal("reject", 1)
    assert [job["status"] for job in home.bus("review", "--json")["jobs"]] == ["rejected", "done"]
    assert "rejected" in home.run("bus", "jobs", "--text").stdout
    assert night(["A", "B"])[0]["kept_out"] == ["1"] and len(project.turns()) == 2


@pytest.mark.parametrize(
    ("job", "script"),
    [("C (after: 1, 2)", "touch c"), ("C", "echo more >> a"), ("C", "touch needs-a")],
    ids=["names it", "conflicts", "fails the check"],
)
def test_a_later_job_that_needs_it_is_named_and_goes_only_if_asked(
    project, home, night, job, script
):
    check = "test -e a || test ! -e needs-a"
    night(["A", "B", job, "D"], check, A="echo a > a", B="touch b", C=script, D="touch d")
    tip = project.sh("git rev-parse plan")
    assert home.refusal("reject", 1).startswith("bus: #3 cannot stay without #1")
    assert project.sh("git rev-parse plan") == tip
    assert home.bus("reject", 1, "--with-dependents")["jobs"] == [1, 3]
    assert project.files("plan") == ["b", "d", "first.txt"]


def test_a_waiting_job_fails_only_if_it_named_the_rejected_one(project, home, night):
    plan = ["A", "ASK", "B (after: 1, 2)", "B (after: 2)"]
    night(plan, status=1, A="touch a", ASK="ask Why? # no reply")
    assert home.bus("reject", 1)["failed"] == [3] and home.show(4).status == "new"


def test_a_redo_is_told_why_and_what_was_tried(project, home, night):
    night(["A"], A="echo $JOB > a")
    [again] = home.bus("reject", 1, "Use a word.", "--redo")["queued"]
    assert night(["A"])[-1]["done"] == [again] and project.sh("git show plan:a") == f"{again}"
    assert "taken out: Use a word." in project.turns()[1]["heard"]
    assert "> +1" in project.turns()[1]["heard"]
    [job] = home.bus("review", "--json")["jobs"]
    assert (job["id"], job["key"], job["cost_usd"]) == (again, "1", 0.5)


def test_a_denied_job_stays_out(project, home, night):
    night(["RIGHTS"], status=1, RIGHTS="touch .mcp.json"), home.bus("deny", 1, "No.")
    assert night(["RIGHTS"])[0]["kept_out"] == ["1"]


def test_a_redo_keeps_its_reason_through_a_failure_and_a_new_order(project, home, night):
    night(["A", "B"], A="echo $JOB > a", B="echo $JOB > b")
    home.bus("reject", 1, "Not so.", "--redo"), home.bus("reject", 2, "Nor so.", "--redo")
    night(["A", "B"], status=1, B="reply --fail no"), night(["A", "B"], B="touch b")
    assert ["Nor so." in turn["heard"] for turn in project.turns("B")] == [False, True, True]


def test_the_review_leads_with_a_check_that_fails_and_lists_a_revert_to_merge(project, home, night):
    night(["A"], A="touch a"), project.sh("git merge -q plan"), home.bus("reject", 1)
    assert [job["status"] for job in home.bus("review", "--json")["jobs"]] == ["rejected"]
    night(["A", "B"], "echo sorry; false", status=1)
    assert text(home).splitlines()[1:3] == ["The check fails on this branch", "  sorry"]
    assert "git merge" not in text(home)


def test_work_whose_branch_was_deleted_is_not_taken_for_merged(project, home, night):
    night(["A"], A="touch a"), project.sh("git branch -D plan")
    assert len(home.bus("review", "--json")["jobs"]) == 1
