"""Confirmed mail survives whatever the sending process does to its own locks."""

import fcntl
import os
import shutil
import sys

import pytest

from bus import StoreError
from tests.store.test_store import in_mount_namespace

FORKED_WORKERS = """
import multiprocessing, subprocess, sys
from bus import Bus

def work(name, has_begun, go_on):
    if sys.argv[1] == "late":
        has_begun.release(), go_on.wait()
    with Bus() as bus:
        for number in range(20):
            if number == 10 and sys.argv[1] == "early":
                has_begun.release(), go_on.wait()
            bus.send("human", f"{name} {number}")
            if number == 15:
                subprocess.run(["bus", "send", "--to", "human", f"by {name}"], check=True)

fork = multiprocessing.get_context("fork")
has_begun, go_on = fork.Semaphore(0), fork.Event()
with Bus() as bus:
    bus.send("human", "parent")
    workers = [fork.Process(target=work, args=(name, has_begun, go_on)) for name in "ab"]
    for worker in workers:
        worker.start()
    has_begun.acquire(), has_begun.acquire()
subprocess.run(["bus", "send", "--to", "human", "command"], check=True)
go_on.set()
for worker in workers:
    worker.join()
    assert worker.exitcode == 0
"""

LOSES_ITS_LOCKS = """
import contextlib, os, shutil, sqlite3, subprocess, sys
from bus import Bus

with Bus() as bus:
    bus.send("human", "first")
    if sys.argv[1] == "backup":
        with contextlib.closing(sqlite3.connect(bus.path)) as other:
            other.backup(sqlite3.connect("copy.db"))
    else:
        shutil.copytree(os.path.dirname(bus.path), "copy")
    for number in range(5):
        subprocess.run(["bus", "send", "--to", "human", f"command {number}"], check=True)
        bus.send("human", f"api {number}")
"""

FORKS_DURING_A_TRANSACTION = """
import multiprocessing, os, threading
from bus.store.database import Store

def write():
    with Store() as store:
        with store.write():
            has_begun.set(), is_forking.wait()
        has_forked.wait()

def work():
    with Store(timeout=5) as store, store.write():
        pass

has_begun, is_forking, has_forked = (threading.Event() for _ in range(3))
os.register_at_fork(before=is_forking.set, after_in_parent=has_forked.set)
threading.Thread(target=write).start(), has_begun.wait()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start(), worker.join()
assert worker.exitcode == 0
"""


def run_python(home, code, *arguments):
    done = home.run(sys.executable, "-c", code, *arguments)
    assert done.returncode == 0, done.stderr
    assert home.sql("PRAGMA integrity_check") == [("ok",)]
    return sorted(message.body for message in home.log())


@pytest.mark.parametrize("when", ["early", "late"])
def test_forked_workers_lose_nothing_when_their_parent_closes_its_bus(home, when):
    sent = [f"{name} {number}" for name in "ab" for number in range(20)]
    expected = sorted([*sent, "by a", "by b", "command", "parent"])
    assert run_python(home, FORKED_WORKERS, when) == expected


def test_a_worker_forked_while_another_thread_writes_can_write(home):
    run_python(home, FORKS_DURING_A_TRANSACTION)


@pytest.mark.parametrize("how", ["backup", "copytree"])
def test_a_copy_made_while_a_bus_is_open_loses_nobodys_mail(home, how):
    sent = [f"{who} {number}" for who in ("api", "command") for number in range(5)]
    assert run_python(home, LOSES_ITS_LOCKS, how) == [*sent, "first"]


def test_a_writer_that_loses_sqlites_lock_still_keeps_other_writers_out(home):
    with home.api() as bus, bus.store.write():
        os.close(os.open(f"{home.db}-shm", os.O_RDONLY))
        with open(f"{home.db}-ids") as file, pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
@pytest.mark.parametrize("remove", [os.unlink, lambda path: os.rename(path, path + "-moved")])
def test_a_commit_to_a_file_that_has_been_removed_is_not_confirmed(home, suffix, remove):
    with home.api() as bus:
        with pytest.raises(StoreError, match="may not be stored"), bus.store.write():
            remove(f"{home.db}{suffix}")
        bus.send("human", "after")
        assert [message["body"] for message in home.bus("inbox")["messages"]] == ["after"]


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_a_file_that_another_has_been_put_in_place_of_is_noticed(home, suffix):
    with home.api() as bus:
        bus.send("human", "before")
        assert not bus.store.is_replaced()
        os.replace(shutil.copy(f"{home.db}{suffix}", home.root / "copy"), f"{home.db}{suffix}")
        assert bus.store.is_replaced()


def test_the_last_connection_still_folds_the_log(home):
    with home.api() as one, home.api() as two:
        one.send("human", "hi"), two.unread()
    assert not os.path.exists(f"{home.db}-wal")


@pytest.mark.linux_only("mount namespaces")
def test_a_state_folder_that_other_machines_share_is_refused(home):
    script = """
        mkdir ~/.bus && mount -t tmpfs none ~/.bus && bus register --name ci >/dev/null
        { cat /proc/mounts; echo "files:/home $HOME/.bus nfs4 rw 0 0"; } >~/mounts
        mount --bind ~/mounts /proc/$$/mounts && exec bus list
    """
    done = in_mount_namespace(home, script)
    assert done.returncode == 1
    assert "shared file system (nfs4)" in done.stderr and "set BUS_DB" in done.stderr


@pytest.mark.linux_only("mount namespaces")
def test_doctor_fails_on_a_disk_that_has_no_room_for_mail(home):
    script = """
        mkdir ~/.bus && mount -t tmpfs -o size=3m none ~/.bus && bus init >/dev/null
        head -c 2700000 /dev/zero >~/.bus/bus.db-filler; bus doctor
    """
    done = in_mount_namespace(home, script)
    assert done.returncode == 1 and "has no room for mail" in done.stdout
    assert "takes a commit" not in done.stdout
