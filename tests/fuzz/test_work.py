"""What children are started from: `.worktreeinclude`, `--after`, and bus's own records."""

import json
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bus import Draft, launch_records
from bus.workers import project
from bus.workers.worktrees import content, removal, setup
from bus.workers.worktrees import worktree as worktrees
from tests.fuzz.inputs import ANYTHING, mangled, or_refusal
from tests.workers.project import Project

FILES = ["a", "b ", "#a", "!a", "d/a", "d/é", "a\fb"]


@pytest.fixture
def repository(home):
    made = Project(home)
    made.sh("echo '*' > .git/info/exclude")
    with worktrees.added(
        str(home.project), "kid", made.sh("git rev-parse HEAD"), None, with_hooks=False
    ) as worktree:
        worktree.save()
    return made, worktree


def test_worktreeinclude_names_the_files_that_git_would_for_a_gitignore(home, repository):
    _, worktree = repository
    for name in FILES:
        (path := home.project / name).parent.mkdir(exist_ok=True)
        path.touch()
    pieces = st.sampled_from([*"abdé/*?!#[]\\ \f\n\n", "**", "\r\n"])

    @settings(max_examples=60)
    @given(st.lists(pieces, max_size=7).map("".join))
    @example("b\\ \n")
    @example("a\fb")
    @example("\\#a\n\\!a\n#a")
    @example("*\n!a")
    def fuzz(content):
        (home.project / project.INCLUDE).write_bytes(content.encode())
        while worktree.copied:
            Path(worktree.folder, worktree.copied.pop()).unlink()
        file = project.read(worktree.root, project.INCLUDE)
        setup.copy_ignored(worktree, project.patterns_in(file))
        listing = "git", "ls-files", "-zoi", f"--exclude-from={project.INCLUDE}"
        assert sorted(worktree.copied) == home.run(*listing).stdout.split("\0")[:-1]

    fuzz()


def test_any_worktreeinclude_is_used_or_refused(home, repository):
    _, worktree = repository

    @settings(max_examples=30)
    @given(st.binary())
    @example(".env\n".encode("utf-16-le"))
    def fuzz(content):
        (home.project / project.INCLUDE).write_bytes(content)
        if file := or_refusal(project.read, worktree.root, project.INCLUDE):
            setup.copy_ignored(worktree, project.patterns_in(file))

    fuzz()


def test_a_worktree_whose_old_record_a_child_has_changed_is_kept_if_it_has_work(home, repository):
    made, worktree = repository
    made.sh("echo more >> first.txt; commit", cwd=worktree.folder)
    record = {"branch": worktree.branch, "base": worktree.base, "into": "main", "job": 1}
    record |= {"is_set_up": True, "has_landed": True, "copied": ["a"], "checking": ["a"]}
    record |= {"from_setup": {"a": "1 1"}, "others_ignored": ["a"]}

    @settings(max_examples=25)
    @given(mangled(record))
    @example(record | {"checking": []})
    @example(record | {"into": "main\0"})
    @example(record | {"copied": [[]]})
    def fuzz(fields):
        worktrees.record_of(worktree.root, worktree.folder).unlink(missing_ok=True)
        Path(worktree.git_folder, "bus.json").write_text(json.dumps(fields))
        assert removal.remove_unused(worktree.root) == []
        for found in worktrees.all_of(worktree.root):
            content.tree(found), content.left_behind(found)

    fuzz()


def test_a_job_comes_after_just_the_jobs_that_it_names_or_is_refused(home):
    numbers = st.sampled_from([-1, 0, 1, 2, 3, 999, 2**63, 2**70])

    @given(st.lists(numbers | st.sampled_from(["1", "", None, True, 1.0]), max_size=3) | ANYTHING)
    def fuzz(after):
        before = bus.last_id()
        if sent := or_refusal(bus.post, Draft(queue="q", body="later", after=after)):
            assert sorted(sent.after) == sorted({*after})
        else:
            assert bus.last_id() == before

    with home.api() as bus:
        bus.enqueue("q", "one"), bus.enqueue("q", "two"), bus.send("human", "no job")
        fuzz()


def test_a_damaged_launch_record_stops_no_command(home):
    home.session("bob").exit()
    with home.api() as bus:
        agent = bus.me.but(name="bob", agent_id=bus.agent("bob").agent_id)
        good = vars(launch_records.find(bus.store, agent))
        [path] = (home.home / ".local/state/bus/sessions").glob("*/*")
        without_one = st.sampled_from(sorted(good)).map(
            lambda k: {n: good[n] for n in good.keys() - {k}}
        )
        whole = path.read_bytes()
        cut = st.integers(0, len(whole)).map(lambda length: whole[:length])

        @given((without_one | ANYTHING).map(json.dumps).map(str.encode) | cut | st.binary())
        def fuzz(content):
            path.write_bytes(content)
            bus.agents(everyone=True), bus.approvals(), or_refusal(bus.peek_at, "bob")

        fuzz()
