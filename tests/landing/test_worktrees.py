"""What a child's worktree is given, how it catches up, and why it is kept."""

import os
import sys
from pathlib import Path

import pytest

from bus.errors import UsageError
from bus.workers.worktrees import catch_up, checkout, removal
from bus.workers.worktrees.checkout import Checkout
from tests.support.tools import need


def test_a_job_that_is_sent_back_finds_the_tip_its_change_and_later_edits(desk):
    count, runs = desk.counter("setups")
    desk.set(setup=f"{count}; echo set up >> local")
    job = desk.job("echo ours > first.txt; commit").hand_in().run("touch later")
    commit, before = job.sh("git rev-parse HEAD"), runs()
    desk.sh("echo theirs > first.txt; touch other; commit; git branch -f night"), desk.land()
    assert job.catch_up() == ["first.txt"] and runs() == before + 1
    assert job.sh("git rev-parse HEAD") == desk.sh("git rev-parse night")
    assert job.sh("cat first.txt").split("\n")[1::2] == ["theirs", "ours"]
    assert desk.sh(f"git for-each-ref --contains {commit} {catch_up.SAVED}")
    job.again("echo both > first.txt")
    assert desk.files() == ["first.txt", "later", "other"] and job.tidy() == []


def test_a_catch_up_that_is_killed_half_way_loses_nothing(desk, monkeypatch):
    job = desk.job("touch mine")
    desk.do("touch theirs")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Checkout, "apply", lambda *_: sys.exit())
        job.catch_up()
    desk.do("touch more"), job.catch_up(), job.again()
    assert desk.files() == ["first.txt", "mine", "more", "theirs"]


def test_an_ignored_file_that_the_tip_replaces_is_saved(desk):
    desk.sh("echo notes > .gitignore; commit")
    job = desk.job("echo mine > notes")
    desk.do("echo theirs > notes; git add -f notes"), job.catch_up()
    assert desk.sh(f"git show {catch_up.saved_ref(job.worktree)}:notes") == "mine"


def test_a_half_done_merge_of_the_childs_is_ended_and_its_markers_do_not_land(desk):
    job = desk.job("echo ours > first.txt; commit")
    desk.do("echo theirs > first.txt"), job.run("git merge night || git add -A"), job.catch_up()
    assert not job.sh("git rev-parse -q --verify MERGE_HEAD || :")
    assert job.again().state == "returned" and "conflict markers" in job.faults


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("mkdir out; touch out/audit.md", ":", ["out/"]),
        ("mkdir -p src/build; touch src/build/code.py", ":", ["src/build/"]),
        ("touch gen/mine", ":", ["gen/mine"]),
        ("echo edited > gen/by-setup", ":", ["gen/"]),
        ("echo edited > .env", ":", [".env"]),
        (":", "touch person", ["person"]),
        (":", "echo more >> a; commit", ["a"]),
        ("touch .env gen/by-setup; git add -A; commit", ":", []),
        ("mkdir -p build node_modules/x d/__pycache__; touch build/x node_modules/x/y", ":", []),
        ("mkdir -p d/__pycache__; touch d/__pycache__/x x.o; cp /bin/sh out", ":", []),
    ],
)
def test_a_landed_worktree_is_kept_while_it_has_the_only_copy(desk, before, after, kept):
    ignored = "out build gen .env node_modules __pycache__ '*.o'"
    desk.sh(f"printf '%s\\n' {ignored} > .gitignore; touch Makefile; commit; echo A=1 > .env")
    desk.set(include=[".env"], setup="mkdir gen; touch gen/by-setup")
    job = desk.job(f"touch a; {before}").hand_in().run(after)
    desk.land()
    assert job.tidy() == kept and os.path.exists(job.folder) == bool(kept)


def test_copies_keep_their_links_and_clones_and_none_leads_to_the_checkout(desk, home):
    desk.sh(
        "printf 'node_modules\\n.env*\\nshared\\n' > .gitignore; mkdir app; touch app/f; commit"
    )
    desk.sh(
        "mkdir -p node_modules/.bin node_modules/tool; cd node_modules; echo tool > tool/cli\n"
        "ln -s ../tool/cli .bin/tool; ln -s ../app app; ln -s $OLDPWD/first.txt absolute\n"
        "git init -q clone; (cd clone; touch f; commit); mkfifo ../shared; cd ..\n"
        "ln -s ../.. node_modules/above; echo DB=$PWD/db OTHER=$PWD-2 > .env.dev\n"
        "ln -s .env.dev .env; echo outside > ../key; ln -s ../key .env.key; ln -s shared .env.pipe"
    )
    desk.set(include=["node_modules/", ".env", ".env.key", ".env.pipe"])
    job = desk.job()
    assert job.sh("cat node_modules/.bin/tool .env.key; git -C node_modules/clone log --format=%s")
    assert job.sh("cat .env") == f"DB={job.folder}/db OTHER={home.project}-2"
    for link in ("node_modules/app", "node_modules/absolute", ".env", ".env.key"):
        assert Path(job.folder, link).resolve(strict=True).is_relative_to(job.folder)
    assert sorted(job.not_copied) == ["node_modules/above", "shared"]
    assert job.again("touch a").tidy() == []


def test_a_copied_venv_is_the_worktrees_own(desk):
    desk.sh(f"echo .venv > .gitignore; commit; {sys.executable} -m venv --without-pip .venv")
    script = "#!$PWD/.venv/bin/python\\nimport sys; print(sys.prefix)\\n"
    desk.sh(f'printf "{script}" > .venv/bin/tool; chmod +x .venv/bin/tool')
    desk.set(include=[".venv"])
    job = desk.job()
    assert (
        job.sh(". .venv/bin/activate; tool; echo $VIRTUAL_ENV").split()
        == [f"{job.folder}/.venv"] * 2
    )


@pytest.mark.parametrize(
    "state",
    ["git submodule -q deinit lib", "git config -f .gitmodules submodule.lib.update none; commit"],
)
def test_a_submodule_is_as_the_user_has_it_and_no_setting_of_theirs_changes(desk, state):
    desk.sh("git init -q ../lib; cd ../lib; touch f; commit")
    desk.sh(f"git submodule -q add ../lib; commit; {state}; rm -rf ../lib")
    desk.set(check="ls lib")
    settings = desk.sh("cat .git/config")
    job = desk.do("touch a")
    assert job.report["check"]["output"] == desk.sh("ls lib") and job.tidy() == []
    assert desk.sh("cat .git/config") == settings


def test_a_check_that_rewrites_a_submodules_git_file_cleans_nothing_of_the_users(desk, home):
    desk.sh("git init -q ../lib; cd ../lib; touch f; commit")
    desk.sh("git submodule -q add ../lib; commit; touch lib/mine")
    harm = f"echo gitdir: {home.project}/.git/modules/lib > lib/.git"
    desk.set(check=f"ls lib; touch lib/junk; {harm}"), desk.do("touch a")
    assert desk.do("touch b").report["check"]["output"] == "f"
    assert desk.sh("git -C lib status --short") == "?? mine"


def test_a_submodule_that_a_job_adds_is_there_for_its_check(desk):
    desk.sh("git init -q ../lib; cd ../lib; touch f; commit")
    desk.sh("git config --global protocol.file.allow always"), desk.set(check="ls lib/f")
    assert desk.do("git submodule -q add ../lib").state == "done"


def test_worktrees_go_where_the_setting_says(desk, home):
    home.configure('worktrees = "~/trees"'), desk.set(check="pwd")
    job = desk.do("touch a")
    assert job.folder == f"{home.home}/trees/project-1"
    assert job.report["check"]["output"] == f"{home.home}/trees/project.staging"
    home.configure(f'worktrees = "{home.project}/trees"')
    with pytest.raises(UsageError, match="name a folder outside it"):
        checkout.stem(desk.root)


def test_worktrees_go_elsewhere_if_the_folder_above_cannot_be_written(desk, home, monkeypatch):
    access = os.access  # Permissions do not bind root, who may be running this.
    monkeypatch.setattr(os, "access", lambda p, mode: p != str(home.root) and access(p, mode))
    assert desk.do("touch a").folder == f"{home.home}/.local/share/bus/worktrees/project-1"


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("mkdir lib/out; touch lib/out/audit.md", ["lib/out/"]),
        ("cd lib; git checkout -qb side; touch g; commit; git checkout -q HEAD~", ["lib"]),
        ("cd lib; echo edit > f; git stash -q", ["lib"]),
        ("git worktree lock .", ["(your `git worktree lock`)"]),
    ],
)
def test_a_worktree_is_kept_for_what_a_submodule_or_a_lock_holds(desk, script, kept):
    desk.sh("git init -q ../lib; cd ../lib; touch f; echo out > .gitignore; commit")
    desk.sh("git submodule -q add ../lib; commit")
    assert desk.do(f"touch a; {script}").tidy() == kept
    assert removal.remove_unused(desk.root) == []


def test_a_submodules_large_files_come_from_the_users_copy(desk):
    need("git-lfs")
    desk.sh("git lfs install; git init -q ../lib; cd ../lib; git lfs track f; echo big > f; commit")
    desk.sh("git submodule -q add ../lib; commit; rm -rf ../lib"), desk.set(check="grep big lib/f")
    assert desk.do("touch a").state == "done"


def test_a_project_that_is_a_submodule_with_settings_for_each_worktree_gets_its_files(desk, home):
    desk.sh("git init -q ../outer; cd ../outer; git submodule -q add ../project; commit")
    desk.root = str(home.root / "outer/project")
    desk.sh("git config extensions.worktreeConfig true", cwd=desk.root)
    desk.set(root=desk.root, check="git ls-files --deleted; ls")
    assert desk.do("touch a; commit").report["check"]["output"].split() == ["a", "first.txt"]


CONFLICTS = {
    "binary": (":", "printf 'ours\\0' > f", "printf 'theirs\\0' > f", "f~your-work"),
    "we deleted": (":", "rm f", "echo theirs > f", "f~your-work"),
    "they deleted": (":", "echo ours > f", "rm f", "f~landed-work"),
    "our folder": (":", "mkdir d; touch d/a", "touch d", "d~landed-work"),
    "their folder": (":", "touch d", "mkdir d; touch d/a", "d~your-work"),
    "links": (":", "ln -s f d", "ln -s first.txt d", "d~your-work"),
    "git-lfs": (
        "git lfs install; git lfs track f",
        "echo ours > f",
        "echo theirs > f",
        "f~your-work",
    ),
    "git-crypt": (
        "git-crypt init; echo 'f filter=git-crypt' > .gitattributes",
        *("echo ours > f", "echo theirs > f", "f~your-work"),
    ),
}


@pytest.mark.parametrize("kind", CONFLICTS)
def test_a_conflict_with_no_markers_cannot_be_passed_over(desk, kind):
    before, ours, theirs, second = CONFLICTS[kind]
    need(kind if kind.startswith("git-") else "git")
    desk.sh(f"{before}; echo base > f; echo '*~*' > .gitignore; commit")
    job = desk.job(ours)
    desk.do(theirs)
    assert second in job.catch_up()
    if ours.endswith("> f") and theirs.endswith("> f"):
        assert job.sh(f"cat f {second} | tr -d '\\0\\n'") == "theirsours"
    assert job.again().state == "returned" and second in job.faults
    if job.again(f"rm {second}").state == "returned":  # It has kept only the landed side.
        assert "changed no file" in job.faults and job.again()
    assert job.state == "done"


def test_what_setup_writes_after_the_childs_edit_lands_once_the_child_stages_it(desk):
    desk.sh("echo a | tee needs > lock; commit")
    desk.set(setup="sort needs > lock; touch local", check="git diff --exit-code")
    job = desk.do("echo b >> needs")
    job.catch_up()
    assert "setup changed lock, which" in job.again().faults
    assert job.again("git add -A").state == "done"
    assert desk.sh("git diff --name-only main night").split() == ["lock", "needs"]


def test_a_linked_folder_outside_the_checkout_is_copied_and_not_shared(desk):
    desk.sh("echo vendor > .gitignore; commit; mkdir -p ../shared/a; touch ../shared/a/f")
    desk.sh("ln -s ../shared vendor; ln -s .. ../shared/a/up")
    desk.set(include=["vendor"], check="ls vendor/a/up/a")
    job = desk.do("touch a vendor/a/mine")
    assert job.report["check"]["output"].split() == desk.sh("ls vendor/a").split() == ["f", "up"]
