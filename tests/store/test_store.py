"""The database: making it, refusing it, migrating it."""

import os
import stat
import subprocess
import sys

import apsw
import pytest

from bus import Bus, StoreError
from bus.store import locks, migrations
from tests.support import tools


def test_it_is_private_durable_and_marked(home):
    assert home.bus("init") == home.bus("init") == {"ok": True, "path": str(home.db)}
    bob = home.session("bob")
    bob.monitor(), home.send("bob", "hi")
    for path in (home.db.parent, *home.db.parent.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    with home.api() as bus:
        pragmas = ("journal_mode", "synchronous", "fullfsync", "application_id", "user_version")
        assert [*map(bus.store.connection.pragma, pragmas)] == ["wal", 2, 1, 0x42555321, 3]


def test_a_send_waits_for_the_disk_even_after_a_handover_that_does_not(home):
    def flushes():
        return bus.store.connection.pragma("synchronous") == 2

    with home.api() as bus:
        bus.send("human", "one")
        with bus.read():
            assert not flushes()
        assert flushes()
        bus.read(), bus.send("human", "two")
        assert flushes()


def test_h2_many_processes_make_it_at_once(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    senders = [
        home.spawn("sh", "-c", "read _; exec bus send --to human hi", **pipes) for _ in range(32)
    ]
    for sender in senders:
        sender.stdin.close()
    assert [sender.wait() for sender in senders] == [0] * 32
    assert [message.id for message in home.log()] == list(range(1, 33))


def test_a_maker_that_has_stopped_is_not_waited_for_without_end(home, monkeypatch):
    monkeypatch.setattr(locks, "TIMEOUT", 0.05)
    home.db.parent.mkdir()
    with (
        open(locks.lock_file(f"{home.db}-lock", 0)),
        pytest.raises(StoreError, match="stayed locked"),
    ):
        home.api()


def test_h3_sqlite_is_past_the_wal_reset_bug():
    assert apsw.SQLITE_VERSION_NUMBER >= 3_051_003


def in_mount_namespace(home, script):
    shell = [tools.need("unshare"), "-rm", "sh", "-c"]
    if home.run(*shell, "true").returncode:
        pytest.skip("mount namespaces are not allowed here")
    return home.run(*shell, script)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.linux_only("mount namespaces")
def test_h1_an_unwritable_folder_names_the_setting_and_makes_no_other_database(home, exists):
    if exists:
        home.bus("init")
    before = set(home.root.rglob("*"))
    done = in_mount_namespace(home, "mount --bind -o ro ~ ~ && bus send --to human hi")
    assert done.returncode == 1 and "sandbox.filesystem.allowWrite" in done.stderr
    assert set(home.root.rglob("*")) == before


@pytest.mark.linux_only("mount namespaces")
def test_h1_a_full_disk_is_named_and_loses_nothing_accepted(home):
    script = """
        mkdir ~/.bus && mount -t tmpfs -o size=1m none ~/.bus && bus send --to human kept >/dev/null
        head -c 1000000 /dev/zero | tr '\\0' x | bus send --to human
        mount --options-mode ignore -o remount,size=9m ~/.bus && bus inbox
    """
    done = in_mount_namespace(home, script)
    assert "is full; free some space" in done.stderr
    assert done.stdout.count('"body":') == 1 and '"body":"kept"' in done.stdout


def test_h1_a_hook_that_cannot_reach_the_database_tells_the_person_and_goes_on(home):
    home.env["BUS_DB"] = "/dev/null/bus.db"
    bob = home.session("bob")
    assert "bus cannot deliver mail" in bob.started["systemMessage"]
    assert bob.prompt() == bob.stop() == {}


@pytest.mark.parametrize("what", ["newer", "text", "foreign"])
def test_h5_a_file_that_is_not_ours_to_open_is_refused_untouched(home, what):
    if what == "newer":
        home.bus("init"), home.sql("PRAGMA user_version = 99")
    else:
        home.db.parent.mkdir()
        home.db.write_text("my notes\n" * 100 if what == "text" else "")
    if what == "foreign":
        home.sql("CREATE TABLE messages (id)")
    before = home.db.read_bytes()
    error = home.refusal("send", "--to", "human", "hi")
    assert ("upgrade bus" if what == "newer" else "is not a bus database") in error
    assert home.db.read_bytes() == before


def test_h5_a_long_lived_connection_never_writes_to_a_deleted_file(home):
    with home.api() as bus:
        bus.send("human", "old")
        home.db.unlink()
        bus.send("human", "new")
    assert [message.body for message in home.log()] == ["new"]


def test_the_file_alone_is_the_whole_database_once_nothing_has_it_open(home):
    bob = home.session("bob")
    monitor = bob.monitor()
    home.send("human", "keep me")
    bob.exit(), monitor.process.wait()
    copy = home.root / "backup.db"
    copy.write_bytes(home.db.read_bytes())
    with Bus(copy) as bus:
        assert [message.body for message in bus.log()] == ["keep me"]


def test_a_backup_is_restored_under_a_running_session(home):
    def sqlite(command):
        assert home.run(tools.need("sqlite3"), home.db, command).returncode == 0

    monitor = home.session("bob", armed=True).monitor()
    home.send("human", "before")
    sqlite(".backup mail.db")
    home.send("human", "after")
    sqlite(".restore mail.db")
    home.send("bob", "restored")
    assert "restored" in monitor.next()
    assert [message.body for message in home.log()] == ["before", "restored"]
    assert home.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_migration_keeps_the_mail_or_changes_nothing(home, monkeypatch):
    home.send("human", "keep me")
    released, good, bad = migrations.MIGRATIONS, home.root / "good.sql", home.root / "bad.sql"
    good.write_text("CREATE TABLE added (x)"), bad.write_text("not sql")
    with home.api() as running:
        monkeypatch.setattr(migrations, "MIGRATIONS", [*released, good, bad])
        with pytest.raises(apsw.SQLError):
            home.api()
        assert (
            home.sql("SELECT * FROM pragma_user_version, sqlite_schema WHERE name = 'added'") == []
        )
        monkeypatch.setattr(migrations, "MIGRATIONS", [*released, good])
        assert [message.body for message in home.log()] == ["keep me"]
        assert home.sql("PRAGMA user_version") == [(len(released) + 2,)]
        monkeypatch.setattr(migrations, "MIGRATIONS", released)
        with pytest.raises(StoreError, match="newer release"):
            running.send("human", "from the old release")


def test_no_link_in_the_state_folder_is_followed(home):
    bob = home.session("bob")
    victim = home.root / "victim"
    victim.mkdir(), (victim / "file").write_text("untouched")
    signals = home.db.with_name("bus.db-signals")
    bells = signals / f"to-{bob.info['agent_id']}"
    bells.mkdir()
    (bells / "monitor.1").symlink_to(victim / "file")
    os.link(victim / "file", bells / "monitor.2")
    (signals / "flags" / f"claude.{bob.id}.{bob.process.pid}").symlink_to(victim / "made")
    home.db.with_name("bus.db-errors.log").symlink_to(victim / "file")
    home.send("bob", "hi")
    home.run(*bob.command("Stop"), input="broken")
    assert [(path.name, path.read_text()) for path in victim.iterdir()] == [("file", "untouched")]
    home.db.rename(victim / "moved.db"), home.db.symlink_to(victim / "moved.db")
    assert "is a link" in home.refusal("inbox")


def test_the_schema_refuses_impossible_states(home):
    home.register("worker")
    job = home.send("worker", "work", "--kind", "delegate")
    for change in ("status = 'claimed'", "status = 'lost'", "lease_until = 5", "kind = 'gossip'"):
        with pytest.raises(apsw.ConstraintError):
            home.sql(f"UPDATE messages SET {change}")
    home.bus("reply", job, "done", "--me", "worker")
    with pytest.raises(apsw.ConstraintError):
        home.sql("UPDATE messages SET outcome = 'failed', reply_to = ?", job)


def test_gc_prunes_only_finished_mail_and_ids_never_repeat(home):
    home.register("bob")
    for kind in ("request", "delegate", "notify"):
        home.send("bob", kind, "--kind", kind)
    home.bus("inbox", "--me", "bob")
    assert home.bus("gc")["pruned"] == 0
    home.sql("UPDATE messages SET ts = 1, ended_at = min(ended_at, 1)")
    assert home.bus("gc")["pruned"] == 1
    assert home.send("bob", "unread") == 4
    home.bus("gc", "--keep", "0")
    assert [message.body for message in home.log()] == ["request", "delegate", "unread"]


def test_importing_bus_loads_nothing(home):
    code = (
        "import sys, bus; print([name for name in sys.modules if 'bus' in name or 'apsw' in name])"
    )
    assert home.run(sys.executable, "-c", code).stdout == "['bus']\n"
