"""`bus link` as a process, with a real server."""

import json
import shutil
import subprocess
import sys

from nats.js import api

from bus import Draft
from bus.mail.model import MAX_BODY
from tests.rig.home import wait_until


def refusal(machine, *options, name=None):
    return machine.refusal(
        "link", "run", machine.server.url, "--as", name or machine.name, *options
    )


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
    assert "link running already" in refusal(laptop)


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
    wait_until(lambda: fleet.server.frames() == 2, "both frames to be on the server")
    assert laptop.status.machines[0].in_transit == 700
    laptop.kill()
    fleet.server.kill()
    box.start()
    wait_until(lambda: box.status.trouble, "the link to say that the server is down")
    assert box.status.state == "connecting"
    fleet.server.start()
    wait_until(lambda: box.agent("bob").unread == 700, "the backlog")
    assert [m.body for m in box.log()] == [str(n) for n in range(700)]
    wait_until(lambda: fleet.server.frames() == 0, "the acknowledgements")


def test_a_frame_is_acknowledged_only_after_its_commit(fleet, pair):
    laptop, box = pair
    with box.api() as blocker, blocker.store.write():
        laptop.send("bob@box", "hello")

        def consumer():
            return fleet.server.call(lambda jetstream: jetstream.consumer_info("BUS", "box"))

        wait_until(lambda: consumer().num_ack_pending, "the delivery")
        box.kill()
    assert fleet.server.frames() == 1
    box.start()
    assert box.receive("bob").body == "hello"


def test_frames_that_vanish_from_the_server_are_sent_again_in_order(fleet, pair):
    laptop, box = pair
    box.kill()
    laptop.send("bob@box", "one")
    wait_until(fleet.server.frames)
    fleet.server.call(lambda jetstream: jetstream.purge_stream("BUS"))
    laptop.send("bob@box", "two")
    box.start()
    assert [box.receive("bob").body for _ in range(2)] == ["one", "two"]


def test_junk_on_the_server_holds_nothing_up(fleet, pair):
    laptop, box = pair

    async def litter(jetstream):
        await jetstream.publish("bus.frames.box.laptop", b"\xff not a frame")
        await (await jetstream.key_value("BUS_MACHINES")).put("odd", b"{}")

    fleet.server.call(litter)
    laptop.send("bob@box", "hello")
    assert box.receive("bob").body == "hello"
    wait_until(lambda: "not a frame" in box.errors() and "what odd says" in box.errors())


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


def test_two_machines_cannot_claim_one_name_until_one_is_declared_gone(fleet, pair):
    laptop, box = pair
    rival = fleet.machine("box", "bob")
    assert "another machine is linked as box" in refusal(rival, "--afresh")
    box.kill()
    assert "belongs to another machine's bus" in refusal(rival)
    assert "is known as box" in refusal(box, name="other")

    lost = laptop.send("bob@box", "for the old one")
    wait_until(fleet.server.frames)
    rival.start("--afresh")
    assert "box has a new database" in laptop.until(lost, "failed").note
    laptop.send("bob@box", "for the new one")
    assert rival.receive("bob").body == "for the new one"


def test_a_restored_backup_does_not_have_its_mail_taken_for_repeats(pair):
    laptop, box = pair
    backup = laptop.root / "backup.db"
    laptop.sql("VACUUM INTO ?", str(backup))
    laptop.send("bob@box", "before")
    assert box.receive("bob").body == "before"
    laptop.until_drained()
    laptop.kill()
    shutil.rmtree(laptop.db.parent)
    laptop.db.parent.mkdir()
    backup.rename(laptop.db)
    laptop.sql("PRAGMA journal_mode = WAL")

    laptop.send("bob@box", "after")
    laptop.start()
    assert box.receive("bob").body == "after"
    assert "restored from an earlier copy" in laptop.remarks.read_text()


def test_a_link_stops_when_its_database_is_deleted(fleet):
    (laptop,) = fleet.link(fleet.machine("laptop"))
    shutil.rmtree(laptop.db.parent)
    assert laptop.process.wait(30) == 1
    assert "was replaced while the link ran" in laptop.remarks.read_text()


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
