"""Three buses trade mail while their links and the server are killed at random.

LINK_CHAOS_MESSAGES=10000 runs it at full size, and LINK_CHAOS_SEED varies it.
"""

import os
import random
import time
from collections import defaultdict

from bus import Draft
from tests.support.home import wait_until

MESSAGES = int(os.environ.get("LINK_CHAOS_MESSAGES", 1500))
SEED = int(os.environ.get("LINK_CHAOS_SEED", 8))
SENDERS = ("ann", "ben")
BURST = 25
BURSTS_PER_KILL = 6


def test_no_message_is_lost_doubled_or_reordered_while_links_and_the_server_are_killed(fleet):
    chance, fleet.prelude = random.Random(SEED), ""  # The links keep their own pace.
    machines = fleet.link(*(fleet.machine(name, *SENDERS, "reader") for name in "abc"))
    sent, received = defaultdict(list), defaultdict(list)

    def read_all():
        for machine in machines:
            with machine.api("reader") as bus:
                for message in bus.inbox():
                    received[message.from_name, machine.name].append(message.body)
        return sum(map(len, received.values())) >= MESSAGES

    def restart_server():
        fleet.server.kill()
        fleet.server.start()

    def restart_link():
        victim = chance.choice(machines)
        victim.kill()
        victim.start()

    blows = []
    for burst in range(MESSAGES // BURST):
        source, sender = chance.choice(machines), chance.choice(SENDERS)
        drafts = []
        for number in range(burst * BURST, (burst + 1) * BURST):
            target = chance.choice([machine for machine in machines if machine is not source])
            padding = 300_000 if chance.random() < 0.005 else chance.randrange(200)
            drafts.append(Draft(to=f"reader@{target.name}", body=f"{number}" + "." * padding))
            sent[f"{sender}@{source.name}", target.name].append(drafts[-1].body)
        with source.api(sender) as bus:
            bus.post_many(drafts)
        if burst % BURSTS_PER_KILL == BURSTS_PER_KILL - 1:
            time.sleep(chance.uniform(0, 0.02))  # So that the blow falls at any step of the way.
            if not blows:
                blows = [restart_link] * 3 + [restart_server, fleet.server.wipe]
                chance.shuffle(blows)
            blows.pop()()
        elif burst % BURSTS_PER_KILL == 2:
            for machine in machines:  # A link that is still starting has nothing to lose.
                machine.until_connected()
        read_all()

    wait_until(read_all, "all of the mail", 120)
    for machine in machines:
        machine.until_drained()
        unread = "SELECT 1 FROM messages WHERE status != 'done' LIMIT 1"
        wait_until(lambda m=machine, unread=unread: not m.sql(unread), "every receipt", 60)
    read_all()
    assert received == sent
    assert [machine.errors() for machine in machines] == ["", "", ""]
    wait_until(lambda: not any(m.sql("SELECT 1 FROM frames") for m in machines), "confirmations")
