"""`bus link` as a process, with a real server."""

import json
import subprocess
import sys

from nats.js import api

from bus import Draft
from bus.messages.model import MAX_BODY
from tests.support.home import wait_until


def doctors_words(machine):
    checks = json.loads(machine.run("bus", "doctor", "--json").stdout)["checks"]
    return "\n".join(f"{check['state']} {check['words']}" for check in checks)


def test_a_question_and_its_answer_cross_and_every_view_shows_the_other_machine(pair):
    laptop, box = pair
    asking = laptop.spawn(
        "bus", "send", "--to", "bob@box", "--wait", "ready?", stdout=subprocess.PIPE
    )
    box.bus("reply", box.receive("bob").id, "yes", "--me", "bob")
    waited = json.loads(asking.communicate(timeout=30)[0])
    assert waited["message"]["next"] == "link"
    assert [(m["from_name"], m["body"]) for m in waited["messages"]] == [("bob@box", "yes")]

    box.register("newcomer")
    assert laptop.until_listed("newcomer@box").kind == "remote"
    assert "remote, heard" in laptop.run("bus", "list").stdout
    laptop.until_drained()
    status = laptop.bus("link", "status")
    assert (status["state"], status["name"]) == ("connected", "laptop")
    assert [(m["name"], m["agents"]) for m in status["machines"]] == [("box", 2)]
    assert "2 agents, 0 unsent" in laptop.run("bus", "link", "status", "--text").stdout
    assert f"ok linked as laptop through {laptop.server.url}" in doctors_words(laptop)

    body = "\x01" * MAX_BODY  # Six times as long in JSON.
    with laptop.api() as bus:
        bus.send("bob@box", body)
    assert box.receive("bob").body == body
    assert "link running already" in laptop.refused()


def test_mail_for_the_person_is_announced_without_its_words(pair):
    laptop, box = pair
    notified = box.root / "notified"
    box.configure(f"""notify = ["sh", "-c", 'echo "$0" > {notified}']""")
    laptop.send("human@box", "hello")
    told = wait_until(lambda: notified.exists() and notified.read_text(), "the notify command")
    assert told == "bus: mail for you from laptop, 1 unread in all\n"


def test_a_machine_that_was_away_catches_up_though_the_sender_has_left(fleet, pair):
    laptop, box = pair
    box.kill()
    laptop.kill()
    assert "is not running" in laptop.bus("send", "--to", "bob@box", "0")["message"]["detail"]
    with laptop.api() as bus:
        bus.post_many(Draft(to="bob@box", body=str(n)) for n in range(1, 700))
    assert laptop.status.machines[0].unsent == 700
    assert "warn the link of laptop is not running" in doctors_words(laptop)

    laptop.start()
    wait_until(lambda: fleet.server.packets() == 2, "both packets to be on the server")
    assert laptop.status.machines[0].in_transit == 700
    laptop.kill()
    fleet.server.kill()
    box.start()
    assert wait_until(lambda: box.status.trouble) == "no server listens there"
    assert box.status.state == "connecting"
    fleet.server.start()
    wait_until(lambda: box.agent("bob").unread == 700, "the backlog")
    assert [m.body for m in box.log()] == [str(n) for n in range(700)]
    wait_until(lambda: fleet.server.packets() == 0, "the acknowledgements")


def test_a_machine_that_has_left_keeps_its_mail_on_the_server_but_no_consumer(fleet):
    (laptop,) = fleet.link(fleet.machine("laptop"))
    box = fleet.machine("box", "bob")
    box.start(
        prelude="from bus.link import nats_client; nats_client._CONSUMER_KEPT = 0.5"
    ).until_connected()
    box.kill()
    laptop.until_knows(box)
    laptop.send("bob@box", "hello")
    wait_until(fleet.server.packets)
    laptop.kill()
    wait_until(lambda: fleet.server.stream().consumer_count == 1, "box's consumer to go")
    assert box.start().receive("bob").body == "hello"


def test_a_packet_is_acknowledged_only_after_its_commit(fleet, pair):
    laptop, box = pair
    with box.api() as blocker, blocker.store.write():
        laptop.send("bob@box", "hello")

        def consumer():
            return fleet.server.call(lambda jetstream: jetstream.consumer_info("BUS", "box"))

        wait_until(lambda: consumer().num_ack_pending, "the delivery")
        box.kill()
    assert fleet.server.packets() == 1
    box.start()
    assert box.receive("bob").body == "hello"


def test_packets_that_vanish_from_the_server_are_sent_again_in_order(fleet, pair):
    laptop, box = pair
    box.kill()
    laptop.send("bob@box", "one")
    wait_until(fleet.server.packets)
    fleet.server.call(lambda jetstream: jetstream.purge_stream("BUS"))
    laptop.send("bob@box", "two")
    box.start()
    assert [box.receive("bob").body for _ in range(2)] == ["one", "two"]


def test_junk_on_the_server_holds_nothing_up(fleet, pair):
    laptop, box = pair

    async def litter(jetstream):
        await jetstream.publish("bus.frames.box.laptop", b"\xff not a packet")
        await (await jetstream.key_value("BUS_MACHINES")).put("odd", b"{}")

    fleet.server.call(litter)
    for subject in (b"bus.frames.box.laptop", b"bus.frames.box.\xff", b"$KV.BUS_MACHINES.odd"):
        for headers in (b"x", b"NATS/1.0 \xff\r\n\r\n", b"NATS/1.0\r\n\xff: \xfe\r\n\r\n"):
            fleet.server.publish_raw(subject, headers)
    laptop.send("bob@box", "hello")
    assert box.receive("bob").body == "hello"
    wait_until(lambda: fleet.server.packets() == 0, "the junk to be cleared")
    wait_until(lambda: "not a packet" in box.errors() and "what odd says" in box.errors())


def test_junk_after_its_own_packets_does_not_keep_a_link_from_starting(fleet, pair):
    laptop, box = pair
    box.kill()
    laptop.send("bob@box", "hello")
    wait_until(fleet.server.packets)
    laptop.kill()
    fleet.server.publish_raw(b"bus.frames.box.laptop", b"NATS/1.0\r\n\xff: \xfe\r\n\r\n")
    laptop.start()
    wait_until(lambda: fleet.server.packets() == 3, "the packet to be published again")
    box.start()
    assert box.receive("bob").body == "hello"


def test_a_session_that_was_renamed_while_idle_is_reached_by_its_new_name(pair):
    laptop, box = pair
    session = box.session("dave")
    status = box.home.home / ".claude" / "sessions" / f"{session.process.pid}.json"
    status.parent.mkdir(parents=True)
    status.write_text('{"name": "reviewer", "nameSource": "user"}')
    laptop.until_listed("reviewer@box")
    laptop.send("reviewer@box", "hello")
    assert box.arrival("reviewer").body == "hello"


def test_a_full_server_is_reported_and_mail_waits_for_room(fleet):
    fleet.server.call(
        lambda jetstream: jetstream.add_stream(
            name="BUS",
            subjects=["bus.frames.*.*"],
            retention=api.RetentionPolicy.WORK_QUEUE,
            discard=api.DiscardPolicy.NEW,
            max_bytes=300_000,
        )
    )
    laptop, box = fleet.link(fleet.machine("laptop"), fleet.machine("box", "bob"))
    box.kill()
    with laptop.api() as bus:
        bus.send("bob@box", "x" * 450_000)
    assert "takes no more" in wait_until(lambda: laptop.status.trouble)
    box.start()
    assert len(box.receive("bob").body) == 450_000
    wait_until(lambda: laptop.status.trouble is None)


def test_a_server_without_jetstream_is_named_as_the_trouble(idle_fleet):
    idle_fleet.server.start(jetstream=False)
    laptop = idle_fleet.machine("laptop").start()
    assert "start the server with -js" in wait_until(lambda: laptop.status.trouble)


def test_without_the_extra_only_run_is_refused_and_it_names_the_fix(idle_fleet):
    hidden = "import sys; sys.modules['nats'] = None; from bus.cli import main; main()"
    bus = [sys.executable, "-c", hidden, "link"]
    refused = idle_fleet.home.run(*bus, "run", idle_fleet.server.url, "--as", "laptop")
    assert refused.returncode == 1 and "`link` extra" in refused.stderr
    assert json.loads(idle_fleet.home.run(*bus, "status").stdout)["state"] == "unlinked"
