"""A check sees exactly the commit that would land, and can do no harm to the next."""

import socket
import sys
import threading
from types import SimpleNamespace

import pytest

from bus.workers.landing import last_check, staging
from tests.support.home import wait_until
from tests.support.tools import need
from tests.workers.project import Gate

INSTALL = "rm -rf deps; mkdir deps; for d in $(cat needs); do touch deps/$d; done"
USES = "for d in $(cat *.uses); do ls deps/$d || exit; done"


@pytest.fixture
def with_dependencies(desk):
    desk.sh("echo deps > .gitignore; echo left > needs; touch first.uses; commit")
    desk.set(setup=INSTALL, check=USES)


def test_code_that_git_ignores_fails_the_check_and_is_named(desk):
    desk.sh("echo lib/ > .gitignore; commit"), desk.set(check="cat first.txt || cat web/lib/*")
    job = desk.do("mkdir -p web/lib; mv first.txt web/lib")
    assert job.state == "returned" and "since git ignores them: web/lib/" in job.faults


def test_the_check_has_the_users_copy_of_an_included_file_not_the_childs(desk):
    desk.sh("echo .env > .gitignore; commit; echo old > .env")
    desk.set(include=[".env"], check="grep new .env || test ! -e a")
    job = desk.do("echo new > .env; touch a")
    assert job.state == "returned" and "ignores them: .env" in job.faults
    desk.sh("echo new > .env")
    assert job.again().state == "done"
    desk.sh("rm .env"), desk.set(check="test ! -e .env")
    assert desk.do("touch b").state == "done"


@pytest.mark.parametrize("inputs", [[], ["needs"], ["misspelt"]], ids=str)
def test_a_dependency_that_another_job_has_removed_is_missed(desk, with_dependencies, inputs):
    desk.set(setup_inputs=inputs)
    job = desk.job("echo left > a.uses")
    desk.do("touch warm"), desk.do(": > needs")
    assert job.again().state == "returned"


def test_a_dependency_that_another_job_has_added_is_there(desk, with_dependencies):
    job = desk.job("touch sound")
    desk.do("echo right >> needs; echo right > a.uses")
    assert job.again().state == "done"


def test_with_setup_inputs_setup_runs_only_when_it_must(desk, with_dependencies):
    jobs = [desk.job(script) for script in ("touch a", "touch b", "echo more >> needs", "touch c")]
    count, runs = desk.counter("setups")
    seen = []
    for job in jobs:
        record = job.record
        record.terms.setup, record.terms.setup_inputs = f"{INSTALL}; {count}", ["needs"]
        record.save(), job.again(), seen.append(runs())
    assert seen == [1, 1, 2, 2]


@pytest.mark.parametrize("setup", ["touch made", "echo made >> first.txt", "mkdir -p deps/made"])
def test_setup_runs_again_if_what_it_made_is_gone(desk, with_dependencies, setup):
    check = "{ test -e made || grep made first.txt || test -e deps/made; } && rm -rf deps"
    desk.set(setup=setup, setup_inputs=["needs"], check=check)
    assert [desk.do(f"touch {name}").state for name in "ab"] == ["done", "done"]


def test_only_ignored_files_stay_from_one_check_to_the_next(desk):
    desk.sh("echo cache > .gitignore; commit")
    desk.set(check="echo $(ls) $(cat first.txt); touch cache junk; echo more >> first.txt")
    desk.do("touch a")
    assert desk.do("touch b").report["check"]["output"] == "a b cache first.txt fine"


HARM = {
    "git file": "echo gitdir: $USERS/.git > .git",
    "git folder": "rm .git; git init -q; git config core.worktree $USERS",
    "link for the folder": "cd ..; rm -rf $OLDPWD; ln -s $USERS $OLDPWD",
    "link for a folder": "rm -r d; ln -s $USERS/d d",
    "link for copies": "rm -r local; ln -s $USERS/d local",
    "link for a copy": "ln -sf $USERS/d/mine local/copy",
    "common folder": "echo $USERS > $(git rev-parse --git-dir)/commondir",
    "lock": "touch $(git rev-parse --git-dir)/HEAD.lock",
    "hidden edit": "echo BROKEN > d/f; git update-index --skip-worktree d/f",
    "sparse": "git sparse-checkout set --no-cone /first.txt",
    "branch": "git checkout -q -B theirs",
    "deleted": "rm -rf $PWD $(git rev-parse --absolute-git-dir)",
    "read-only": "mkdir -p ro/in; chmod 500 ro/in ro",
}


@pytest.mark.parametrize("harm", HARM)
def test_what_a_check_does_to_staging_reaches_neither_the_next_nor_the_user(desk, home, harm):
    desk.sh("mkdir d local; echo local > .gitignore; echo fine > d/f; commit; echo mine > d/mine")
    desk.sh("echo copy > local/copy; echo edit >> first.txt")
    look = "git status --short; git rev-parse HEAD; cat d/* first.txt; ls d"
    before = desk.sh(look)
    desk.set(include=["local"], check=f"USERS={home.project}; {HARM[harm]}")
    assert desk.do("touch a").state == "done"
    desk.set(check="echo $(cat d/* local/copy) $(git status --short) $(git log -1 --format=%s)")
    assert desk.do("touch b", body="Second").report["check"]["output"] == "fine copy Second"
    assert desk.sh(look) == before


def test_checks_of_one_repository_run_one_at_a_time_whatever_their_terms(desk, home):
    gate, second_ran = Gate(home.root / "gate"), home.root / "second"
    desk.set(check=str(gate), into=None)
    first = threading.Thread(target=check_main, args=(desk, desk.terms, lambda: None))
    first.start(), gate.await_arrival()
    desk.set(check=f"touch {second_ran}")
    looks = []
    second = threading.Thread(target=check_main, args=(desk, desk.terms, lambda: looks.append(1)))
    second.start(), wait_until(lambda: len(looks) > 3)
    assert not second_ran.exists()
    gate.open(), first.join(), second.join()
    assert second_ran.exists()


def check_main(desk, terms, look):
    with staging.turn(terms, desk.home.env, look) as stage:
        stage.check("main", "main")


def test_a_server_that_a_check_has_left_is_gone_before_the_next(desk, home):
    serve = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); "
    serve += f"print(s.getsockname()[1], file=open('{home.root}/port', 'w'), flush=True); "
    daemon = f"import os; os.setsid(); {serve} time.sleep(99)"
    wait = f"until [ -s {home.root}/port ]; do sleep 0.02; done"
    desk.set(check=f'{sys.executable} -c "{daemon}" >/dev/null 2>&1 & {wait}')
    assert desk.do("touch a").state == "done"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int((home.root / "port").read_text())))


def test_the_last_check_finds_what_a_warm_folder_hid(desk, home):
    desk.sh("echo built > .gitignore; echo 'touch built' > build; commit")
    desk.set(check="sh build; test -e built", protect=[])
    assert [desk.do(script).state for script in ("touch a", "rm build")] == ["done", "done"]
    assert not last_check.run(desk.terms, home.env, lambda: None)["passed"]
    desk.do("echo 'touch built' > build")
    assert last_check.is_due(desk.terms)
    assert last_check.run(desk.terms, home.env, lambda: None)["passed"]
    assert not last_check.is_due(desk.terms)


def test_a_check_can_run_the_pre_commit_hook_on_just_the_jobs_change(desk):
    hook = "#!/bin/sh\n! git diff --cached --name-only | grep first"
    desk.sh(f"echo '{hook}' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    desk.set(check='git reset -q --soft "$BUS_BASE" && git hook run pre-commit')
    assert [desk.do(f"echo x > {name}").state for name in ("a", "first.txt")] == [
        "done",
        "returned",
    ]


def test_an_unlocked_git_crypt_repository_is_readable_and_lands_encrypted(desk):
    need("git-crypt")
    desk.sh("git-crypt init; echo 'secret* filter=git-crypt diff=git-crypt' > .gitattributes")
    desk.sh("echo plain > secret; commit"), desk.set(check="grep plain secret")
    other = desk.job("touch other")
    assert desk.do("grep plain secret > secret2").state == other.again().state == "done"
    assert desk.sh("git cat-file blob night:secret2 | grep -ac GITCRYPT") == "1"


def test_a_large_file_under_git_lfs_lands_as_a_pointer(desk):
    need("git-lfs")
    desk.sh("git lfs install --local; git lfs track '*.bin'; commit")
    desk.set(check="test $(wc -c < a.bin) = 10000001")
    job = desk.do("head -c 10000001 /dev/zero > a.bin")
    assert job.state == "done" and "git-lfs" in desk.sh("git show night:a.bin")
    assert job.tidy() == []


def test_a_sparse_checkout_is_checked_whole_and_lands_no_deletion(desk):
    desk.sh("mkdir in out; touch in/a out/b; commit; git sparse-checkout set in")
    desk.set(check="ls in/a out/b")
    job = desk.job("touch in/c")
    desk.do("touch in/d"), job.catch_up(), job.again()
    assert desk.files() == ["first.txt", "in/a", "in/c", "in/d", "out/b"]


def test_an_edit_of_the_same_size_is_not_checked_with_the_last_ones_bytecode(desk):
    desk.sh("echo __pycache__ > .gitignore; commit")
    desk.set(check=f"{sys.executable} -Sc 'import m; raise SystemExit(m.status)'")
    jobs = [desk.job(f"echo status = {status} > m.py") for status in (1, 2, 3, 0)]
    [job.hand_in() for job in jobs]
    desk.land()
    assert [job.report["check"]["output"][-3:-2] for job in jobs] == ["1", "2", "3", ""]


def test_a_check_whose_folder_the_job_removed_fails(desk):
    desk.sh("mkdir web; touch web/f; commit"), desk.set(subfolder="web/", check="true")
    assert "web/, which is gone" in desk.do("mv web app").faults


@pytest.mark.parametrize(
    ("check", "free", "is_blamed"),
    [
        ("false", 0, False),
        ("echo No space left on device; false", 10**8, False),
        ("false", 10**8, True),
    ],
)
def test_a_check_that_fails_on_a_full_disk_blames_no_job(desk, monkeypatch, check, free, is_blamed):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free, total=10**11))
    desk.set(check=check)
    job = desk.do("touch a")
    assert job.record.failures == is_blamed
    assert ("is full; make room" in job.report.get("stalled", "")) != is_blamed
