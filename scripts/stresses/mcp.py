"""`bus mcp` is killed while its client sends and reads.

Mail counts as read only if the client got it, and a send that is retried with its key lands once.
"""

import json

from bus import Draft
from tests.mcp.test_server import RawClient

SIZE = 60
CALLS = 8


def run(herd, count):
    home, got, confirmed, sent = herd.home, set(), set(), 0
    home.register("desk", "peer")
    for life in range(count + 1):
        is_last, client = life == count, RawClient(home)
        sent += 0 if is_last else CALLS
        with home.api("peer") as peer:  # Each is long enough to fill a page.
            numbers = range(life * CALLS, sent)
            peer.post_many(Draft(to="desk", body=str(n).ljust(10_000)) for n in numbers)
        owed = sorted(set(range(sent)) - confirmed)
        calls = [(f"inbox{n}", "inbox", {}) for n in range(CALLS)]
        calls += [(n, "send", {"to": "peer", "body": str(n), "key": str(n)}) for n in owed]
        for call, tool, arguments in herd.rng.sample(calls, len(calls)):
            client.say("tools/call", call, name=tool, arguments=arguments)
        if is_last:
            lines = [client.process.stdout.readline() for _ in calls]
            client.process.communicate()
        else:
            herd.pause(0.3)
            lines = herd.kill_one([client.process]).stdout.readlines()
            client.process.wait()
        for answer in [json.loads(line) for line in lines if line.endswith("\n")]:
            result = json.loads(answer["result"]["content"][0]["text"])
            got |= {int(message["body"]) for message in result.get("messages", ())}
            confirmed |= {answer["id"]} if "sent" in result else set()
        home.lapse()

    with home.api("desk") as desk:
        while page := desk.inbox():
            got |= {int(message.body) for message in page}
    assert got == set(range(sent)), f"lost: {set(range(sent)) - got}"
    stored = sorted(int(message.body) for message in home.log() if message.to_name == "peer")
    assert stored == list(range(sent)), "a send was lost, or stored twice"
    return f"{sent:,} messages each way, none lost and none stored twice"
