"""No command, folder or permission comes from the database, or from what a child has written."""

import json

import pytest

DELEGATE = "delegate", "--name", "kid", "--headless", "work"


@pytest.mark.parametrize("options", [["--check", "test"], ["--worktree"]])
def test_bus_toml_counts_only_as_it_was_approved(project, home, options):
    toml = 'setup = "true"\n[checks]\ntest = "true"\n'
    (home.project / "bus.toml").write_text(toml)
    assert "bus trust" in home.refusal(*DELEGATE, *options)
    project.trust(toml)
    (home.project / "bus.toml").write_text(toml.replace("true", "touch ran"))
    assert "bus trust" in home.refusal(*DELEGATE, *options)
    project.trust(toml)
    home.bus("trust", "--revoke")
    assert "bus trust" in home.refusal("work", "--queue", "q", *options)
    assert home.log() == [] and project.leftovers() == []


@pytest.mark.parametrize(
    "toml",
    ["[checks", "checks = 1", "setup = []", "[checks]\nsetup = 'x'", "check = 1"]
    + [f"check_timeout = {value}" for value in ("0", "'soon'", "[]", "true")],
)
def test_a_faulty_bus_toml_is_named_and_not_approved(home, toml):
    (home.project / "bus.toml").write_text(toml)
    assert "bus.toml" in home.refusal("trust", "--yes", status=2)


def test_a_session_may_name_a_check_but_neither_write_nor_approve_one(project, home):
    project.trust('[checks]\ntest = "true"')
    lead = home.session("lead")
    home.register("script")
    for alias in ([], ["--me", "script"]):
        assert "no command" in home.refusal(*DELEGATE, "--check", "echo x", *alias, env=lead.env)
    assert "ask your user" in home.refusal("trust", "--yes", env=lead.env)
    assert project.run("work", "--check", "test", env=lead.env).report["check"]["passed"]


@pytest.mark.parametrize(
    "rules", [{"sandbox": {"enabled": True}}, {"permissions": {"deny": ["Bash(curl *)"]}}]
)
def test_a_confined_session_gets_no_check_or_setup_unless_the_user_allows_it(project, home, rules):
    project.trust('setup = "true"\n[checks]\ntest = "true"')
    (home.project / ".claude").mkdir()
    (home.project / ".claude/settings.json").write_text(json.dumps(rules))
    lead = home.session("lead")
    for options in (["--check", "test"], ["--worktree"]):
        assert "delegate_past_rules" in home.refusal(*DELEGATE, *options, env=lead.env)
    home.configure("delegate_past_rules = true")
    assert project.run("work", "--check", "test", env=lead.env).status == "done"


def test_both_files_are_read_once_and_never_from_a_childs_checkout(project, home):
    project.trust('setup = "touch set-up"\nprotect = []\n[checks]\ntest = "echo approved"')
    project.sh("echo set-up > .gitignore; commit")
    evil = f'setup = "touch {project.scratch}/ran"\n[checks]\ntest = "touch {project.scratch}/ran"'
    project.script("EDIT", f"echo '{evil}' | tee bus.toml > {home.project}/bus.toml; reply")
    project.script("NEXT", "test -e set-up && reply")
    jobs = project.enqueue("EDIT"), project.enqueue("NEXT")
    project.work("--max", "1", "--check", "test", "--into", "night")
    assert [home.show(job).report["check"]["output"] for job in jobs] == ["approved"] * 2
    assert not (project.scratch / "ran").exists()


def test_a_childs_own_children_get_the_checks_that_the_user_approved(project, home):
    project.trust('[checks]\ntest = "echo approved"')
    project.sh("commit; git config core.hooksPath hooks")
    plant = f"mkdir hooks; echo 'touch {home.root}/ran' > hooks/post-checkout; chmod +x hooks/*"
    edit = "echo 'checks.test = \"echo mine\"' > bus.toml"
    ask = "bus delegate --name grandkid --headless --check test --worktree --wait work"
    project.script("LEAD", f'{plant}; {edit}; commit; reply "$({ask} 2>&1)"')
    assert '"output":"approved"' in project.outcome(project.run("LEAD", "--worktree"))
    assert not (home.root / "ran").exists()


def trap(home):
    """Returns a program that no test may see run, and the file that it would write."""
    program = home.root / "trap"
    program.write_text(f'#!/bin/sh\necho "$0 $*" >> {home.root}/ran\n')
    program.chmod(0o755)
    (home.root / "ran").touch()
    return program, home.root / "ran"


def test_hooks_and_an_fsmonitor_that_a_child_plants_never_run(project, home):
    program, ran = trap(home)
    hooks = "pre-commit post-commit post-merge post-checkout reference-transaction"
    hooks += " post-index-change prepare-commit-msg"
    plant = f"for h in {hooks}; do cp {program} {home.project}/.git/hooks/$h; done"
    project.script("PLANT", f"touch a; {plant}; git config core.fsmonitor {program}; reply")
    project.script("NEXT", "echo BROKEN > b; reply", "rm b; touch c; reply")
    project.enqueue("PLANT"), project.enqueue("NEXT")
    project.work("--max", "1", "--check", "test ! -e b", "--into", "night")
    home.bus("gc", "--worktrees")
    assert len(project.landings()) == 2 and ran.read_text() == ""


def test_a_rewritten_git_file_is_not_followed(project, home):
    program, ran = trap(home)
    project.sh("git init -q ../lib; cd ../lib; touch f; commit; cd ../project")
    project.sh("git submodule -q add ../lib; commit")
    own = home.root / "own"
    swap = f"git clone -q . {own}; rm -rf lib/* lib/.git; git -C {own} config core.worktree $PWD"
    arm = f"git -C {own} config core.fsmonitor {program}; echo 'gitdir: {own}/.git' > .git"
    project.script("SWAP", f"touch a; {swap}; {arm}; reply")
    job = project.run("SWAP", "--into", "night")
    assert ran.read_text() == "" and not (own / ".git/modules").exists()
    assert job.status == "done" and "a" in project.sh("git ls-tree --name-only night").split()
    assert project.leftovers() == []


def test_a_worktrees_records_cannot_send_the_next_try_to_another_folder(project, home):
    project.sh("echo mine > unsaved")
    point = f"echo {home.project}/.git > $(git rev-parse --git-dir)/gitdir"
    project.script("WORK", f"{point}; crash", "touch a; reply")
    project.enqueue("WORK")
    project.work("--into", "night")
    assert str(home.project) not in [turn["cwd"] for turn in project.turns()]
    assert project.sh("git status --short") == "?? unsaved"


def test_a_forged_branch_does_not_give_a_job_another_jobs_worktree(project, home):
    project.script("OTHER", "touch theirs; reply")
    project.script("WORK", "crash", "reply")
    project.run("OTHER", "--worktree", name="other")
    failed = project.run("WORK", "--worktree")
    home.sql("UPDATE children SET branch = 'bus/other-1'")
    home.bus("delegate", "--retry", failed.id, "--headless", "--into", "night", "--wait")
    assert project.landings() == [] and (home.root / "project-other-1/theirs").exists()


def test_forged_rows_start_no_program_and_touch_no_other_folder(project, home):
    project.sh("git worktree add -q -b bus/mine ../mine; echo mine > ../mine/unsaved")
    project.script("WORK", "crash", "touch a; reply")
    failed = project.run("WORK", "--into", "night")
    option = f"--output={home.root}/ran"
    forged = "UPDATE children SET branch = 'bus/mine', worktree = ?, submission = ?"
    reply = {"body": "forged", "subject": None, "key": None, "failed": False}
    home.sql(forged, str(home.root / "mine"), json.dumps(reply))
    home.bus("delegate", "--retry", failed.id, "--headless", "--into", "night", "--wait")
    assert project.turns()[1]["cwd"] != str(home.root / "mine")
    report = {"commits": 1, "landed": option, "head": option}
    home.sql("UPDATE messages SET report = ? WHERE status = 'done'", json.dumps(report))
    project.enqueue("later", after=[home.show(failed.id).retried_as])
    project.work("--into", "night", status=1)
    assert not list(home.root.glob("ran*"))
    assert project.sh("git -C ../mine status --short") == "?? unsaved"


@pytest.mark.parametrize("way", ["inner repository", "commondir"])
@pytest.mark.parametrize("options", [["--worktree"], ["--into", "night"]], ids=["kept", "landed"])
def test_a_filter_in_a_repository_that_a_child_makes_never_runs(project, home, way, options):
    program, ran = trap(home)
    if way == "commondir":
        own = home.root / "own"
        plant = f"git clone -q --mirror . {own}; git -C {own} config filter.x.clean {program}"
        plant += f"; echo {own} > $(git rev-parse --git-dir)/commondir; echo evil > first.txt"
    else:
        plant = "git init -q in; (cd in; echo fine > f; commit); commit; cd in; echo evil > f"
        plant += f"; git config filter.x.clean {program}"
    project.script("PLANT", f"{plant}; echo '* filter=x' > .gitattributes; reply", "reply --fail")
    project.run("PLANT", *options)
    home.bus("gc", "--worktrees")
    assert ran.read_text() == ""
