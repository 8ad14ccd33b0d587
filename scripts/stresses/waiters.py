"""`bus inbox --wait` and `bus wait` are killed, asleep and at work.

Whatever they took is printed whole or comes again, and nothing that one got through comes again.
"""

import json
import subprocess
from collections import Counter

from tests.support.home import wait_until

SIZE = 300
STEPS = 16


def run(herd, count):
    home, printed, finished = herd.home, Counter(), set()
    home.register("asker", "peer")

    def check_off(bodies, is_finished):
        assert not finished & bodies, f"came again: {finished & bodies}"
        printed.update(bodies)
        finished.update(bodies if is_finished else ())

    with home.api("asker") as asker, home.api("peer") as peer:
        for number in range(count):
            question = asker.send("peer", "well?", kind="request")
            command = ["wait", question.id] if number % 2 else ["inbox", "--wait"]
            if not asker.unread() and herd.rng.random() < 0.3:
                _kill_asleep(herd, command)
            peer.reply(question, str(number))
            done = herd.run_on_a_fuse(STEPS, *command, "--me", "asker")
            if done.stdout.endswith("\n"):
                messages = json.loads(done.stdout)["messages"]
                check_off({int(message["body"]) for message in messages}, done.returncode == 0)
            home.lapse()
        check_off({int(message.body) for message in asker.inbox()}, True)
    assert not (lost := set(range(count)) - set(printed)), f"lost: {lost}"
    home.send("asker", "the end")
    assert not _bells(home), "dead waiters' FIFOs pile up"
    return f"{count:,} replies, none lost, {sum(n > 1 for n in printed.values())} printed again"


def _bells(home):
    return set(home.db.parent.glob("*-signals/to-*/[ra]*"))


def _kill_asleep(herd, command):
    """Its FIFO stays behind, and must not hold up the next sender."""
    before = _bells(herd.home)
    waiter = herd.home.spawn("bus", *command, "--me", "asker", stdout=subprocess.DEVNULL)
    wait_until(lambda: _bells(herd.home) - before, "the waiter to listen")
    herd.kill_one([waiter]).wait()
