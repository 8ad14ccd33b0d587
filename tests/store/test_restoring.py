"""Backups, and what a restored, moved or lost database must never be mistaken for."""

import json
import shutil
import stat
import subprocess

import pytest

import bus as package
from tests.support import tools
from tests.support.home import wait_until


def sqlite(home, command):
    assert home.run(tools.need("sqlite3"), home.db, command).returncode == 0


GOING_BACK = {
    "bus restore": lambda home: home.bus("restore", "mail.db"),
    "sqlite3": lambda home: sqlite(home, ".restore mail.db"),
    "moved": lambda home: home.db.rename(home.root / "moved.db"),
    "deleted": lambda home: home.db.unlink(),
    "folder deleted": lambda home: shutil.rmtree(home.db.parent),
}


@pytest.fixture
def backed_up(home):
    home.register("bob")
    home.bus("send", "--queue", "q", "old job"), home.bus("cancel", 1)
    sqlite(home, ".backup mail.db")
    return home


def bodies(home):
    return [message.body for message in home.log()]


@pytest.mark.parametrize("how", GOING_BACK)
@pytest.mark.parametrize("what", ["reply", "queue"])
def test_a_wait_fails_when_what_it_waits_for_is_gone(backed_up, how, what):
    home = backed_up
    if what == "queue":
        home.bus("send", "--queue", "q", "new job")
    command = (
        ["wait", "--queue", "q"] if what == "queue" else ["send", "--to", "bob", "--wait", "?"]
    )
    waiter = home.spawn("bus", *command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_until(lambda: any(home.db.parent.glob("*-signals/to-[*]/*")), "the wait to begin")
    GOING_BACK[how](home)
    printed, error = waiter.communicate(timeout=30)
    assert (waiter.returncode, printed) == (1, "") and "during the wait" in error


@pytest.mark.parametrize("how", [how for how in GOING_BACK if how != "folder deleted"])
def test_an_id_is_never_given_twice(backed_up, how):
    home = backed_up
    staging = home.send("human", "Delete staging?", "--kind", "request")
    GOING_BACK[how](home)
    prod = home.send("human", "Delete prod?", "--kind", "request")
    assert prod == staging + 1
    assert f"no message #{staging}" in home.refusal("reply", staging, "yes")
    assert f"#{staging} are gone" in home.errors()


@pytest.mark.parametrize("how", GOING_BACK)
def test_a_followed_log_goes_on(backed_up, how):
    home = backed_up
    log = home.lines("bus", "log", "--follow", "--json")
    log.next()
    home.send("human", "before")
    assert "before" in log.next()
    GOING_BACK[how](home)
    home.send("human", "after")
    assert json.loads(log.next())["messages"][0]["body"] == "after"


def test_a_message_from_a_lost_database_is_not_taken_for_its_namesake(home):
    with home.api() as bus:
        asked = bus.send("human", "Delete staging?", kind="request")
        shutil.rmtree(home.db.parent)
        assert home.send("human", "Delete prod?", "--kind", "request") == asked.id
        with pytest.raises(package.NotFoundError, match="another message"):
            bus.reply(asked, "yes")


def test_a_restore_keeps_running_agents_and_the_database_that_it_replaces(home):
    home.session("bob").exit()
    home.send("bob", "before")
    assert home.bus("backup", "mail.db")["path"] == str(home.project / "mail.db")
    assert stat.S_IMODE((home.project / "mail.db").stat().st_mode) == 0o600
    home.send("human", "after")
    ann = home.session("ann", armed=True)
    monitor = ann.monitor()
    ann.bus("join", "team")

    done = home.bus("restore", "mail.db")
    assert done["last_id"] == 1 and bodies(home) == ["before"]
    with package.Bus(done["kept"]) as replaced:
        assert [message.body for message in replaced.log()] == ["before", "after"]
    home.send("@team", "still there?")
    assert "still there?" in ann.wake(monitor.next()).context
    assert home.sql("PRAGMA foreign_key_check") == []
    assert [path.name for path in home.project.iterdir()] == ["mail.db"]


def test_a_restore_gives_a_running_agent_the_mail_of_its_name(home):
    home.register("bob")
    home.send("bob", "from the backup")
    home.bus("backup", "mail.db")
    shutil.rmtree(home.db.parent)
    bob = home.session("bob")
    package.restore(home.project / "mail.db", home.db)
    assert "from the backup" in bob.prompt().context


@pytest.mark.parametrize("content", [b"", b"\xff" * 5000, None])
def test_a_damaged_database_is_refused_and_can_be_restored(home, content):
    home.send("human", "keep me")
    home.bus("backup", "mail.db")
    whole = home.db.read_bytes()
    home.db.write_bytes(whole[: len(whole) // 8] if content is None else content)
    assert "bus restore FILE" in home.refusal("send", "--to", "human", "hi")
    home.bus("restore", "mail.db")
    assert bodies(home) == ["keep me"]


def test_an_open_bus_confirms_nothing_into_a_file_that_was_cut_to_nothing(home):
    with home.api() as bus:
        bus.send("human", "one")
        home.db.write_bytes(b"")
        with pytest.raises(package.StoreError, match="is empty"):
            bus.send("human", "two")


@pytest.mark.parametrize("what", ["missing", "empty", "text", "cut", "itself"])
def test_a_bad_backup_changes_nothing(home, what):
    home.send("human", "keep me")
    file = home.db if what == "itself" else home.project / "mail.db"
    contents = {"empty": b"", "text": b"notes\n" * 999, "cut": home.db.read_bytes()[:9000]}
    if what in contents:
        file.write_bytes(contents[what])
    home.refusal("restore", file, status=1 if what in contents else 2)
    assert bodies(home) == ["keep me"]
    assert not any(home.db.parent.glob("*-re*"))


def test_a_backup_replaces_only_a_backup(home):
    home.bus("backup", "mail.db"), home.send("human", "hi"), home.bus("backup", "mail.db")
    assert home.bus("restore", "mail.db")["last_id"] == 1
    (home.project / "notes").write_text("mine")
    assert "not a backup" in home.refusal("backup", "notes")
    assert "own files" in home.refusal("backup", home.db, status=2)
    assert "cannot write" in home.refusal("backup", "nowhere/mail.db")
    assert (home.project / "notes").read_text() == "mine"
