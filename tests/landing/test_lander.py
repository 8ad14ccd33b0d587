"""Only a job's own change lands, as one commit, and only once that commit has passed."""

import json

import pytest

from bus.errors import RefusedError
from bus.workers.landing import commits
from bus.workers.worktrees.content import DisorderError
from tests.support.tools import need
from tests.workers.project import CHECK

MARKERS = "printf '<<<<<<< ours\\na\\n=======\\nb\\n>>>>>>> theirs\\n' > a"


def test_each_job_lands_as_one_commit_with_its_subject_report_and_number(desk):
    first = desk.job("touch a; commit; touch b; commit; touch c", subject="Add a, b and c")
    second = desk.job("touch d; commit")
    first.hand_in("Added.\n\nBus-Job: 99"), second.hand_in()
    assert desk.land() and desk.sh("git rev-list --count main..night") == "2"
    shown = desk.sh("git log -1 --format='%s|%b|%(trailers:key=Bus-Job,valueonly)' night~")
    assert shown == "Add a, b and c|Added.\n\nBus-Job: 99\n\nBus-Job: 1\n|1"
    assert desk.files() == ["a", "b", "c", "d", "first.txt"]
    assert second.report["landed"] == desk.sh("git rev-parse night")


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ("Add a table.\nIt has two columns.", "Add a table"),
        ("\n## - [ ] \r\n### Serve invoices\r\nAt /invoices.", "Serve invoices"),
        ("Fix the parser: " + "it breaks " * 20, "Fix the parser"),
        ("word " * 30, "word " * 13 + "word…"),
        ("x" * 99, "x" * 71 + "…"),
        ("\x1b[31m\0red", "␛[31m␀red"),
        ("?", "Job 1"),
    ],
)
def test_a_job_with_no_subject_takes_its_first_line_or_sentence(desk, body, title):
    assert commits.title_of(desk.bus.enqueue("q", body)) == title


def test_handing_in_changes_none_of_the_childs_files_index_or_branch(desk):
    job = desk.job("touch a b; git add a; echo more >> first.txt")
    state = "git --no-optional-locks status -sb; git rev-parse HEAD"
    state += "; cksum $(git rev-parse --git-path index)"
    before = job.sh(state)
    assert job.hand_in().sh(state) == before


@pytest.mark.parametrize(
    ("script", "files"),
    [
        ("touch a.log; git add -f a.log; touch b.log", [".gitignore", "a.log", "d/f", "first.txt"]),
        ("git rm -q --cached first.txt; echo first.txt >> .gitignore", [".gitignore", "d/f"]),
        ("rm -r d first.txt; touch d; mkdir first.txt; touch first.txt/f", None),
        ("mv d e; ln -s e d", [".gitignore", "d", "e/f", "first.txt"]),
        ("touch ':a' '*' 'é \"b\"'; git add -N .", None),
        ("rm $(git rev-parse --git-path index); touch a", [".gitignore", "a", "d/f", "first.txt"]),
    ],
)
def test_what_lands_is_what_git_add_would_take(desk, script, files):
    desk.sh("mkdir d; touch d/f; echo '*.log' > .gitignore; commit")
    job = desk.do(script)
    assert job.sh("git add -A; git write-tree") == desk.sh("git rev-parse night^{tree}")
    assert files in (None, desk.files())


@pytest.mark.parametrize("flag", ["assume-unchanged", "skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_lands(desk, flag):
    desk.do(f"git update-index --{flag} first.txt; echo edited > first.txt")
    assert desk.sh("git show night:first.txt") == "edited"


def test_a_copied_file_that_the_child_committed_is_in_no_history(desk):
    desk.sh("echo .env > .gitignore; commit; echo SECRET > .env"), desk.set(include=[".env"])
    work = "git add -f .env; touch a; commit; git rm -q --cached .env; commit"
    desk.do(work), desk.set(into=None)
    own = desk.do(work)
    assert own.state == "done" and desk.files("bus/3") == [".gitignore", "a", "first.txt"]
    assert "SECRET" not in desk.sh("git log -p night bus/3")


def test_a_job_whose_work_conflicts_goes_back_and_lands_nothing(desk):
    job = desk.job("echo ours > first.txt")
    desk.do("echo theirs > first.txt"), job.again()
    assert (job.state, job.record.failures) == ("returned", 0)
    assert desk.sh("git show night:first.txt") == "theirs"


def test_a_rename_on_the_tip_carries_a_later_jobs_edit(desk):
    desk.sh("seq 20 > old; commit")
    job = desk.job("echo 21 >> old")
    desk.do("mv old new"), job.again()
    assert desk.files() == ["first.txt", "new"] and desk.sh("git show night:new").endswith("21")


@pytest.mark.parametrize("merges", [":", "git merge -q night", "git rebase -q night"])
def test_a_commit_that_the_user_took_off_never_comes_back(desk, merges):
    early = desk.job("touch early; commit")
    desk.do("touch bad")
    late = desk.job("touch late")
    early.run(merges), desk.sh("git branch -f night main")
    early.again(), late.again()
    assert desk.files() == ["early", "first.txt", "late"]


@pytest.mark.parametrize(
    "script",
    [
        "git reset -q --hard HEAD~",
        "touch b; git add b; git commit -q --amend -m x",
        "git checkout -q night",
        "git init -q inner; touch inner/f",
    ],
)
def test_work_is_not_taken_from_a_worktree_in_which_it_would_undo_or_lose_some(desk, script):
    desk.do("touch a")
    with pytest.raises(DisorderError):
        desk.job(script).hand_in()


def test_a_tip_that_someone_else_made_is_checked_first_and_no_job_is_blamed(desk):
    desk.set(check=CHECK)
    job = desk.job("touch a")
    desk.sh("echo BROKEN > b.txt; commit; git branch -f night"), job.again()
    assert (job.state, job.record.failures) == ("stalled", 0)
    assert "b.txt:BROKEN" in job.report["stalled"] and desk.landings() == []


def test_a_tip_that_bus_landed_is_not_checked_again(desk):
    check, runs = desk.counter("checks")
    desk.set(check=check)
    desk.do("touch a"), desk.do("touch b")
    assert runs() == 2


def test_a_cancelled_job_does_not_land_though_its_check_passes(desk):
    desk.set(check="bus cancel 1")
    assert desk.do("touch a").state == "cancelled" and desk.landings() == []


def test_what_a_gate_finds_goes_back_once_and_then_waits_for_the_person(desk):
    job = desk.do("echo A=1 > .env")
    assert (job.state, job.record.failures) == ("returned", 1) and ".env" in job.faults
    assert job.again("echo A=2 > .env").state == "returned"
    assert job.again("touch other").state == "waiting" and desk.landings() == []
    [waiting] = desk.bus.approvals()
    assert (waiting.id, waiting.kind, waiting.to) == (job.id, "work", "night")
    assert ".env" in waiting.words


def test_an_approval_holds_only_for_the_content_that_was_shown(desk, monkeypatch):
    monkeypatch.setattr("bus.workers.landing.line.ensure_lander", lambda *_: None)
    job = desk.do("head -c 10000001 /dev/zero > big")
    [shown] = desk.bus.approvals()
    job.again("echo >> big")
    with pytest.raises(RefusedError, match="no longer what you were shown"):
        desk.bus.approve(job.id, shown=shown.shown)
    desk.bus.approve(job.id)
    assert job.again("echo >> big").state == "waiting"
    desk.bus.approve(job.id), desk.land()
    assert job.state == "done" and desk.files() == ["big", "first.txt"]


def test_a_denied_job_fails_and_keeps_its_files(desk):
    job = desk.do(MARKERS).again()
    desk.bus.deny(job.id, "No.")
    assert job.state == "failed" and job.message.note.endswith("conflict markers): No.")
    assert desk.landings() == [] and job.sh("ls a") and desk.bus.approvals() == []


def test_no_changed_row_lands_anything_or_changes_what_lands(desk, home):
    held, honest = desk.do(MARKERS).again(), desk.job("touch b").hand_in("Mine.")
    forged = json.dumps({"body": "Forged.", "subject": None, "key": None, "failed": False})
    home.sql("UPDATE candidates SET state = 'queued'")
    home.sql("UPDATE children SET submission = ?, branch = 'main', worktree = '/'", forged)
    desk.land()
    assert held.state == "waiting" and honest.state == "done"
    assert desk.sh("git log --format=%b main..night") == f"Mine.\n\nBus-Job: {honest.id}"


def test_a_job_whose_text_was_changed_has_no_record_and_cannot_be_approved(desk, home):
    job = desk.do(MARKERS).again()
    home.sql("UPDATE messages SET body = 'Something harmless.' WHERE id = ?", job.id)
    with pytest.raises(RefusedError, match="no record"):
        desk.bus.approve(job.id)


def test_a_job_that_landed_as_its_lander_died_is_not_put_back_on(desk):
    job = desk.job("touch a").hand_in()
    desk.land_and_die()
    desk.sh("git branch -f night main"), desk.land()
    assert job.state == "done" and desk.landings() == []


def test_a_commit_is_signed_if_the_user_signs_commits(desk, home):
    desk.sh(f"{need('ssh-keygen')} -qt ed25519 -N '' -f ../key; git config commit.gpgSign yes")
    desk.sh(f"git config gpg.format ssh; git config user.signingKey {home.root}/key")
    job = desk.job("touch a; git config gpg.ssh.program false").again()
    assert "SSH SIGNATURE" in desk.sh("git cat-file commit night") and "unsigned" not in job.report


def test_a_commit_whose_signature_needs_a_person_is_said_to_be_unsigned(desk, home):
    desk.sh(f"{need('ssh-keygen')} -qt ed25519 -N secret -f ../key; git config commit.gpgSign on")
    desk.sh(f"git config gpg.format ssh; git config user.signingKey {home.root}/key")
    assert desk.do("touch a").report["unsigned"] and len(desk.landings()) == 1
    assert "unsigned" in desk.bus.log()[-1].body


def test_the_users_stash_is_left_alone(desk):
    desk.sh("git config merge.autoStash true; git config rebase.autoStash true")
    job = desk.job("echo ours > first.txt; touch a")
    desk.do("echo theirs > first.txt"), job.again(), job.catch_up()
    assert desk.sh("git stash list") == ""


@pytest.mark.parametrize(
    "setting",
    [
        "core.safecrlf true; echo '* text=auto' > .gitattributes; commit",
        "core.splitIndex true; git config splitIndex.sharedIndexExpire now",
        "core.ignoreStat true",
        "core.autocrlf true",
    ],
)
def test_work_lands_and_its_worktree_stays_usable_whatever_the_settings(desk, setting):
    desk.sh(f"git config {setting}"), desk.set(check="grep edit first.txt")
    job = desk.job("printf 'x\\r\\n' | tee a b c d e; echo edit > first.txt")
    desk.do("touch other; echo edit > first.txt"), job.again()
    assert job.state == "done" and job.sh("git status --short")


def test_line_ends_that_git_would_change_are_left_in_a_file_that_the_job_left(desk):
    desk.sh("printf 'a\\r\\nb\\r\\n' > w.bat; commit; echo '*.bat text eol=crlf' > .gitattributes")
    desk.sh("git add .gitattributes; git commit -qm x")
    editor = desk.job("printf 'c\\r\\n' >> w.bat")
    desk.do("touch b w.bat")
    assert desk.sh("git diff --name-only main night") == "b" and editor.again().state == "done"


@pytest.mark.linux_only("file names that are not UTF-8")
def test_a_name_that_is_not_utf_8_lands_or_is_named(desk):
    desk.sh("echo '*.log' > .gitignore; commit")
    job = desk.do("n=$(printf 'caf\\351'); touch $n $n.log; ln -s /etc $n.link")
    assert "caf?.link" in job.faults
    assert job.again("rm *.link").state == "done"
    assert job.report["ignored"] == ["caf?.log"] and len(desk.files()) == 3
