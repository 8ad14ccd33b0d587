"""What the killed processes do. Any error but a full or unwritable disk fails the run."""

import json
import multiprocessing
import os
import re
import shutil
import sqlite3
import threading
import time
from contextlib import closing

from bus import Bus, RefusedError, StoreError
from bus.system import clock

POISON_EVERY = 500
SLOW_EVERY = 400


def record(*entry):
    """Appends to the ledger in one write, so that a kill cannot tear it."""
    ledger = os.open(os.environ["LEDGER"], os.O_WRONLY | os.O_APPEND)
    os.write(ledger, json.dumps(entry).encode() + b"\n")
    os.close(ledger)


def _despite_the_disk(action):
    while True:
        try:
            return action()
        except StoreError as error:
            if "locked" in str(error) or "damaged" in str(error):
                raise
            record("refused")
            time.sleep(0.05)


def _send_all(name, first, end, step, send):
    """After a restart it repeats its last send, as a script that never saw the answer would."""
    with _despite_the_disk(lambda: Bus(me=name)) as bus:
        sent = [
            m
            for m in _despite_the_disk(lambda: bus.log(agent=name, limit=5000))
            if m.from_name == name
        ]
        for number in range(int(sent[-1].body if sent else first), int(end), int(step)):
            message = _despite_the_disk(lambda n=number: send(bus, n))
            record("accepted", number, message.id)


def job_sender(name, first, end, step):
    _send_all(name, first, end, step, lambda bus, n: bus.enqueue("work", str(n), key=str(n)))


def mail_sender(name, first, end, step, mailboxes):
    def send(bus, number):
        time.sleep(0.002)  # So that the run lasts long enough for much to go wrong.
        return bus.send(f"box{number % int(mailboxes)}", str(number), key=str(number))

    _send_all(name, first, end, step, send)


def careless_sender(habit):
    """Sends while it does what costs a process its locks on the database."""

    def send(bus, count):
        for _ in range(count):
            body = f"{habit} {os.urandom(6).hex()}"
            record("accepted", body, bus.send("box", body).id)
            time.sleep(0.01)

    def in_a_fork():
        with Bus() as bus:
            send(bus, 10)

    def copy(path):
        for suffix in ("", "-wal", "-shm"):
            shutil.copyfile(path + suffix, f"copy{suffix}")

    def back_up(path):
        with closing(sqlite3.connect(path)) as one, closing(sqlite3.connect(":memory:")) as other:
            one.backup(other)

    while True:
        with Bus() as bus:
            if habit == "forks":
                (other := multiprocessing.get_context("fork").Process(target=in_a_fork)).start()
            elif habit == "copies":
                (other := threading.Thread(target=copy, args=[bus.path])).start()
                send(bus, 10)
                other.join()
            else:
                back_up(bus.path)
                send(bus, 10)
        if habit == "forks":
            other.join()


def worker(name, how):
    """One kind is known by its pid, so its death frees its job. The other has a short lease."""
    with Bus(me=name) as bus:
        bus.register(pid=os.getpid() if how == "pid" else None)
        while True:
            [job] = bus.claim("work", lease="1h" if how == "pid" else 2, wait=True)
            # Not `lease_from`, which is from before the claim looked for dead holders.
            record("took", job.id, job.deliveries, os.getpid(), clock.tick(), job.lease_until)
            is_slow = how == "lease" and job.deliveries == 1 and int(job.body) % SLOW_EVERY < 4
            time.sleep(2.5 if is_slow else 0.01)  # A slow one outlives its lease.
            if int(job.body) % POISON_EVERY == 7:
                record("poisoned", os.getpid(), clock.tick())
                os.kill(os.getpid(), 9)
            try:
                bus.ack(job)
            except RefusedError:
                assert time.monotonic() * 1000 >= job.lease_until, "refused within its lease"
                record("late")
                continue
            record("acked", job.id, job.deliveries)


def reader(name):
    def read_a_page():
        with bus.read(wait=True, limit=50) as reading:
            record("seen", [int(message.body) for message in reading.messages])

    with _despite_the_disk(lambda: Bus(me=name)) as bus:
        while True:
            _despite_the_disk(read_a_page)


def host(root, _, name, *arguments):
    """Stands in for Claude Code as a delegated child: it takes its brief, reports, and stays."""
    from tests.support.home import Home

    own = {"CLAUDE_PID": str(os.getpid()), "BUS_CHILD": os.environ["BUS_CHILD"]}
    session = Home(root).session(name, env=own)
    session.crash()  # This process is the session's, so the rig's is spare.
    job = int(re.search(r"bus reply (\d+)", session.prompt(arguments[-1]).context)[1])
    session.tools()
    session.bus("reply", job, "did it")
    record("reported", job)
    session.stop()
    time.sleep(3600)
