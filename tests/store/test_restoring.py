"""Backups, and what a restored, moved or lost database must never be mistaken for."""

import json
import os
import shutil
import stat
import subprocess

import apsw
import pytest

import bus as package
from bus import backups
from bus.messages import children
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


@pytest.mark.parametrize(
    ("what", "words"),
    [
        ("missing", "there is no file"),
        ("itself", "is the database itself"),
        *((what, "is not a sound backup") for what in ("empty", "text", "cut")),
    ],
)
def test_a_bad_backup_changes_nothing(home, what, words):
    home.send("human", "keep me")
    file = home.db if what == "itself" else home.project / "mail.db"
    contents = {"empty": b"", "text": b"notes\n" * 999, "cut": home.db.read_bytes()[:9000]}
    if what in contents:
        file.write_bytes(contents[what])
    assert words in home.refusal("restore", file, status=1 if what in contents else 2)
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
    os.mkfifo(home.project / "pipe")
    assert "not a backup" in home.refusal("backup", "pipe")
    for name in ("-", "folder/"):
        assert "a backup is a file" in home.refusal("backup", name, status=2)
    assert sorted(os.listdir(home.project)) == ["mail.db", "notes", "pipe"]
    assert (home.project / "pipe").is_fifo()


@pytest.mark.parametrize("how", ["damaged", "deleted", "folder deleted"])
def test_the_last_good_backup_outlives_the_database(home, how):
    home.send("human", "precious"), home.bus("backup", "mail.db")
    if how == "damaged":
        [(page,)] = home.sql("SELECT rootpage FROM sqlite_schema WHERE name = 'messages'")
        with home.db.open("r+b") as file:
            file.seek((page - 1) * 1024), file.write(b"\xff" * 1024)
    else:
        GOING_BACK[how](home)
        home.send("human", "one"), home.send("human", "two")
    assert "bus restore" in home.refusal("backup", "mail.db")
    home.bus("restore", "mail.db")
    assert bodies(home) == ["precious"]
    home.bus("inbox"), home.bus("gc", "--keep", "0"), home.bus("backup", "mail.db")


def test_an_id_that_only_the_replaced_database_knows_is_not_given_again(backed_up):
    home = backed_up
    staging = home.send("human", "Delete staging?")
    os.unlink(f"{home.db}-ids")  # As 0.1.0 leaves it.
    home.bus("restore", "mail.db")
    assert home.send("human", "Delete prod?") == staging + 1


def test_a_restore_keeps_every_writer_out_and_can_be_interrupted(backed_up, monkeypatch):
    def interrupt(*_):
        with pytest.raises(apsw.BusyError):
            apsw.Connection(str(home.db)).execute("BEGIN IMMEDIATE")
        raise KeyboardInterrupt

    home = backed_up
    with home.api() as bus:
        bus.send("human", "only in the log")
        monkeypatch.setattr(backups.os, "rename", interrupt)
        with pytest.raises(KeyboardInterrupt):
            package.restore(home.project / "mail.db", home.db)
        home.send("human", "after")
        assert bodies(home) == ["old job", "only in the log", "after"]


def test_the_sender_of_a_childs_job_is_told_when_a_restore_drops_it(home):
    def delegate(name):
        with home.api("boss") as bus:
            job = bus.send(name, "work", kind="delegate")
            with bus.store.write() as store:
                children.add(store, job.id, job.to_agent, job.from_agent, 1, "report")
        return job.id

    home.register("boss", "early", "late")
    delegate("early"), home.bus("backup", "mail.db")
    dropped = delegate("late")
    home.bus("restore", "mail.db")
    [notice] = home.bus("inbox", "--me", "boss")["messages"]
    assert notice["body"].startswith(f"Job #{dropped} was dropped") and notice["id"] > dropped


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_database_that_was_moved_while_open_is_not_restored_without_its_log(home, is_made_again):
    with home.api() as bus:
        bus.send("human", "only in the log")
        home.run("mv", home.db, "aside.db")
    if is_made_again:
        home.bus("init")
    [log] = home.db.parent.glob("*-wal")
    assert str(log) in home.refusal("restore", "aside.db")
    assert (str(log) in home.errors()) == is_made_again
    log.rename(home.project / "aside.db-wal")
    home.bus("restore", "aside.db")
    assert bodies(home) == ["only in the log"]


def test_running_agents_keep_their_reservations_as_they_are_now(home):
    ann = home.session("ann")
    ann.bus("reserve", "old.py"), home.bus("backup", "mail.db"), ann.bus("release")
    ann.bus("reserve", "new.py"), home.session("bob").bus("reserve", "label", "--ttl", "1h")
    before = home.bus("reserve")
    home.bus("restore", "mail.db")
    assert home.bus("reserve") == before


def test_a_backup_with_another_page_size_is_restored(backed_up):
    resize = "PRAGMA journal_mode = delete; PRAGMA page_size = 4096; VACUUM"
    assert backed_up.run(tools.need("sqlite3"), "mail.db", resize).returncode == 0
    assert backed_up.bus("restore", "mail.db")["last_id"] == 1
