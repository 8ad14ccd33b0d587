"""Senders fork, and copy the database from other threads, while commands come and go.

Each of those costs a process its POSIX locks. Every confirmed send must still be there.
"""

import time

from scripts.stresses.herd import actor

SIZE = 200
HABITS = ("forks", "copies", "backs_up")


def run(herd, rounds):
    home = herd.home
    home.register("box")
    for habit in HABITS:
        herd.add(*actor("careless_sender"), habit)
    confirmed = []
    for number in range(rounds):
        begun = len(herd.entries("accepted"))
        while len(herd.entries("accepted")) < begun + 5:
            herd.tend()
            time.sleep(0.01)
        confirmed.append([f"command {number}", home.send("box", f"command {number}")])
        if number % 4 == 3:
            herd.kill_one()
    for member in herd.members:
        herd.kill_one([member])
    herd.until_alone()
    confirmed += herd.entries("accepted")
    stored = dict(home.sql("SELECT id, body FROM messages"))
    lost = [body for body, message_id in confirmed if stored.get(message_id) != body]
    assert not lost, f"{len(lost)} of {len(confirmed)} confirmed sends are gone: {lost[:5]}"
    return f"{len(confirmed):,} confirmed sends, all kept"
