"""Two projects can use the same names, and nothing of one reaches the other by mistake."""

import json

import pytest

from bus.system import projects
from tests.support import asking
from tests.workers.project import CHECK

INTO = "--into", "night"


@pytest.fixture
def other(project, home):
    project.sh("git init -qb main ../other; cd ../other; touch other.txt; commit")
    return home.root / "other"


def queue(home, body, *argv, **options):
    return home.bus("send", "--queue", "q", body, *argv, **options)["message"]["id"]


def test_a_project_is_a_repository_with_its_worktrees(project, home, other):
    project.sh("mkdir -p a/b ../plain/.git; git worktree add -q ../linked; ln -s project ../link")
    project.sh("git submodule -q add ../other sub; git clone -q --bare . ../x.git")
    project.sh("git -C ../x.git worktree add -q ../x-main")
    found = {name: projects.of(f"{home.root}/{name}") for name in ("project/a/b", "linked", "link")}
    assert {*found.values()} == {str(home.project)} and projects.of(f"{home.root}/plain") is None
    names = [projects.name(projects.of(f"{home.root}/{at}")) for at in ("project/sub", "x-main")]
    assert names == ["sub", "x"]


def test_a_pool_takes_its_own_jobs_and_those_of_none_and_names_the_others(project, home, other):
    theirs = [queue(home, "a", cwd=other), queue(home, "b", "--project", other)]
    ours = [queue(home, "c"), queue(home, "d", cwd=home.root)]
    serving, *_, end = project.work(*INTO)
    assert sorted(end["done"]) == ours and f"2 jobs of {other}" in serving["hint"]
    assert end["elsewhere"] == [{"project": str(other), "count": 2, "jobs": theirs}]
    assert sorted(project.work(*INTO, cwd=other)[-1]["done"]) == theirs
    assert "not in a git" in home.refusal("send", "--queue=q", "e", "--project=/", status=2)


def test_pools_of_two_projects_share_a_queues_name_and_a_worker_keeps_its_own(project, home, other):
    project.pool("--check", CHECK, *INTO)
    project.work("--check", "true", *INTO, cwd=other)
    job = queue(home, "theirs", cwd=other)
    assert [m["id"] for m in home.bus("claim", "--queue", "q", cwd=other)["messages"]] == [job]
    assert "a pool checks" in home.refusal("claim", "--queue", "q")


def test_keys_labels_and_commands_on_a_whole_queue_are_for_one_project(project, home, other):
    same = "a", "--key", "k", "--latest", "l"
    ours, theirs = queue(home, *same), queue(home, *same, cwd=other)
    assert (ours, queue(home, *same), home.show(ours).status) == (1, 1, "new") and theirs == 2
    assert "PROJECT" in home.run("bus", "jobs", "--text").stdout
    home.bus("cancel", "--queue", "q")
    assert (home.show(ours).status, home.show(theirs).status) == ("cancelled", "new")
    assert home.run("bus", "wait", "--queue", "q", "--timeout", "20").returncode == 1
    assert home.show(home.bus("retry", ours, cwd=other)["ids"][0]).project == str(home.project)


def test_a_job_from_before_projects_keeps_its_key_and_goes_to_any_pool(project, home, other):
    job = queue(home, "a", "--key", "k")
    home.sql("UPDATE messages SET project = NULL")
    assert queue(home, "a", "--key", "k") == job and project.work(cwd=other)[-1]["done"] == [job]


def test_a_name_means_the_session_in_the_senders_project(project, home, other):
    ours, theirs = home.session("reviewer"), home.session("reviewer", cwd=other)
    assert theirs.info["name"] == "reviewer-other"
    home.send("reviewer", "for ours"), home.send("reviewer", "for theirs", cwd=other)
    sent = home.bus("send", "--to", "reviewer-other", "across")["message"]
    assert "another project" in sent["detail"] and "project" not in ours.prompt().context
    heard = theirs.prompt().context
    assert "for ours" not in heard and "for theirs" in heard
    assert heard.count(f"of another project, {home.project}") == 1
    theirs.hook("SessionEnd", reason="other")
    later = home.bus("send", "--to", "reviewer", "later", cwd=other)["message"]
    assert later["to_name"] == "reviewer-other"


def test_a_session_takes_no_mail_that_waits_for_another_projects(project, home, other):
    home.session("reviewer").exit(), home.send("reviewer", "for ours")
    assert "for ours" not in home.session("reviewer", cwd=other).prompt().context
    assert "for ours" in home.session("reviewer").prompt().context


@pytest.mark.parametrize("is_old", [False, True], ids=["approved now", "approved before projects"])
def test_always_is_for_one_project(project, home, other, is_old):
    home.session("free").prompt(permission_mode="bypassPermissions")
    careful = asking.session(home, "careful", "default")
    home.bus("approve", careful.send("free", "one"), "--always")
    if is_old:
        [pair] = (home.home / ".config/bus/allowed").iterdir()
        pair.write_text("")
    assert home.show(careful.send("free", "two")).via is None
    careful.exit()
    namesake = home.session("careful", cwd=other)
    sent = namesake.bus("send", "--to", "free", "three", "--project", home.project)["message"]
    assert namesake.info["name"] == "careful" and sent["next"] == "approval", json.dumps(sent)


def test_a_failed_job_is_not_retried_in_another_project(project, home, other):
    project.script("FAIL", "reply --fail no")
    job = project.run("FAIL")
    refusal = home.refusal("delegate", "--retry", job.id, "--headless", cwd=other)
    assert f"belongs to {home.project}" in refusal


def test_a_job_of_no_project_does_not_go_on_in_another_than_it_began_in(project, home, other):
    project.script("ASK", "touch a; ask 'Which?'", "touch b; reply")
    job = queue(home, "ASK", cwd=home.root)
    project.work(*INTO, status=1), home.bus("reply", job + 1, "This.")
    assert project.work(*INTO, cwd=other, status=1)[-1]["failed"] == [job]
    assert f"began in {home.project}" in home.show(job).note


def test_a_pool_stops_waiting_for_a_project_that_has_none(project, home, other):
    home.configure('remind_after = "1s"')
    ours = queue(home, "b", "--after", queue(home, "a", cwd=other))
    assert project.work(status=1)[-1]["blocked"] == [ours]


def test_a_pool_in_a_renamed_repository_does_not_end_as_if_all_were_done(project, home, other):
    job = queue(home, "a", cwd=other)
    serving, *_, end = project.work(*INTO, cwd=other.rename(home.root / "moved"), status=1)
    assert "move it back" in serving["hint"] and end["elsewhere"][0]["jobs"] == [job]
    assert project.work(*INTO, cwd=(home.root / "moved").rename(other))[-1]["done"] == [job]
