"""Two machines ask and answer each other while their links and the server are killed.

Each request and each answer lands once and in order, and every sender learns that it was read.
"""

import signal

from bus import Draft
from scripts.stresses.herd import check_integrity
from tests.link.rig import Fleet
from tests.support.home import wait_until

SIZE = 10_000
BURST = 50


def run(herd, count):
    rng, fleet = herd.rng, Fleet(herd.home)
    herd.at_exit.callback(fleet.close)
    herd.home.register()
    fleet.server.start()
    machines = fleet.link(*(fleet.machine(name, "asker", "answerer") for name in "ab"))
    asked, heard, answered = ({machine: [] for machine in machines} for _ in range(3))

    def is_all_answered():
        for machine, other in (machines, machines[::-1]):
            with machine.api("answerer") as answerer, machine.api("asker") as asker:
                for request in answerer.inbox():
                    heard[other].append(request.body)
                    assert request.kind == "request", request.body
                    answerer.reply(request, request.body)
                answered[machine] += [answer.body for answer in asker.inbox()]
        return all(len(answered[machine]) >= len(asked[machine]) for machine in machines)

    for first in range(0, count, BURST):
        source, target = rng.sample(machines, 2)
        # A few span several frames.
        sizes = {n: 300_000 if rng.random() < 0.005 else 20 for n in range(first, first + BURST)}
        bodies = [str(number).ljust(size, ".") for number, size in sizes.items()]
        is_all_answered()
        with source.api("asker") as asker:
            to = f"answerer@{target.name}"
            asker.post_many(Draft(to=to, kind="request", body=body) for body in bodies)
        asked[source] += bodies
        victim = rng.choice([*machines, *machines, fleet.server])
        herd.pause(0.1, victim if victim in machines else target)
        assert herd.kill_one([victim.process]).wait() == -signal.SIGKILL
        victim.start()
        for machine in machines:  # A link that is still starting has nothing to lose.
            machine.until_connected()

    wait_until(is_all_answered, "every answer", 120)
    for machine in machines:
        machine.until_drained()
        unread = "SELECT 1 FROM messages WHERE status != 'done' LIMIT 1"
        wait_until(lambda m=machine, unread=unread: not m.sql(unread), "every receipt", 60)
        check_integrity(machine)
    is_all_answered()
    assert asked == heard == answered, "mail was lost, doubled or reordered"
    return f"{count:,} requests and their answers, each once and in order, with every receipt"
