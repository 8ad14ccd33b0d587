"""Which bus has a name, as machines are replaced, renamed, cloned, restored and given up."""

import shutil

from tests.support.home import wait_until

# What nats-server 2.9 does when another machine announces itself just as a watcher starts: the
# replay seems complete without that machine. Here its entry is not merely late, but never comes.
SHORT_REPLAY = """
from nats.js.kv import KeyValue
watch = KeyValue.watch
KeyValue.watchall = lambda bucket, **options: watch(bucket, {!r}, **options)
"""


def back_up(machine):
    backup = machine.root / "backup.db"
    machine.sql("VACUUM INTO ?", str(backup))
    return backup


def restore(machine, backup):
    shutil.rmtree(machine.db.parent)
    machine.db.parent.mkdir()
    backup.rename(machine.db)
    machine.sql("PRAGMA journal_mode = WAL")


def test_two_machines_cannot_claim_one_name_until_one_is_declared_gone(fleet, pair):
    laptop, box = pair
    rival = fleet.machine("box", "bob")
    assert "another machine is linked as box" in rival.refused("--afresh")
    box.kill()
    assert "belongs to another machine's bus" in rival.refused()
    assert "is known as box" in box.refused(name="other")

    lost = laptop.send("bob@box", "for the old one")
    wait_until(fleet.server.packets)
    rival.start("--afresh")
    assert "box has a new database" in laptop.until(lost, "failed").note
    laptop.send("bob@box", "for the new one")
    assert rival.receive("bob").body == "for the new one"


def test_a_rename_that_is_refused_changes_nothing_and_one_that_is_not_leaves_no_ghost(fleet, pair):
    laptop, box = pair
    box.kill()
    kept, orphaned = box.send("alice@laptop", "kept"), laptop.send("bob@box", "orphaned")
    assert "another machine is linked as laptop" in box.refused("--afresh", name="laptop")
    assert (box.status.name, box.show(kept).status) == ("box", "new")

    wait_until(fleet.server.packets)
    box.name = "tower"
    box.start("--afresh")
    assert "box has given up its name" in laptop.until(orphaned, "failed").note
    assert laptop.receive("human").reply_to == orphaned
    assert box.until_connected() and laptop.until_listed("bob@tower")
    assert [[m.name for m in end.status.machines] for end in pair] == [["tower"], ["laptop"]]
    wait_until(lambda: fleet.server.packets() == 0, "the old name's packets to be dropped")
    newcomer = fleet.machine("box").start().until_connected()
    laptop.until_knows(newcomer)


def test_a_clone_that_takes_a_name_of_its_own_leaves_the_original_alone(fleet, pair):
    laptop, box = pair
    clone = fleet.machine("clone")
    restore(clone, back_up(box))
    sent = laptop.send("bob@box", "hello")
    box.arrival("bob")
    laptop.until_knows(clone.start("--afresh"))
    assert laptop.show(sent).status == "new"


def test_a_forgotten_machine_takes_no_room_on_the_server_and_may_still_return(fleet, pair):
    laptop, box = pair
    box.kill()
    laptop.send("bob@box", "given up")
    wait_until(fleet.server.packets)
    laptop.bus("link", "forget", "box")
    wait_until(lambda: fleet.server.packets() == 0, "its packets to be dropped")
    box.start()
    laptop.until_knows(box)
    laptop.send("bob@box", "welcome back")
    box.arrival("bob")
    assert [m.body for m in box.log()] == ["welcome back"]


def test_a_restored_backup_does_not_have_its_mail_taken_for_repeats(pair):
    laptop, box = pair
    backup = back_up(laptop)
    laptop.send("bob@box", "before")
    assert box.receive("bob").body == "before"
    laptop.until_drained()
    laptop.kill()
    restore(laptop, backup)

    laptop.send("bob@box", "after")
    laptop.start(prelude=SHORT_REPLAY.format("laptop"))  # With a new id, it must hear box again.
    assert box.receive("bob").body == "after"
    assert "restored from an earlier copy" in laptop.remarks.read_text()


def test_mail_flows_again_after_a_bus_is_restored_and_the_server_is_lost_with_it(fleet, pair):
    laptop, box = pair
    backup = back_up(box)
    lost = laptop.send("bob@box", "before")
    laptop.until_drained()
    box.kill()
    restore(box, backup)
    fleet.server.wipe()
    box.start()
    assert "box has a new database" in laptop.until(lost, "failed").note
    laptop.send("bob@box", "after")
    assert box.receive("bob").body == "after"


def test_mail_from_a_machine_that_came_and_went_unseen_lands_whatever_the_replay_omits(fleet):
    (box,) = fleet.link(fleet.machine("box", "bob"))
    box.kill()
    visitor = fleet.machine("visitor").start()
    visitor.until_knows(box)
    visitor.send("bob@box", "hello")
    wait_until(fleet.server.packets)
    visitor.kill()
    box.start(prelude=SHORT_REPLAY.format("box"))
    assert box.receive("bob").body == "hello"


def test_a_link_stops_when_its_database_is_deleted(fleet):
    (laptop,) = fleet.link(fleet.machine("laptop"))
    laptop.db.parent.rename(laptop.root / "trash")
    assert laptop.process.wait(30) == 1
    assert "was replaced while the link ran" in laptop.remarks.read_text()


def test_a_link_stops_when_its_database_is_restored(fleet):
    (laptop,) = fleet.link(fleet.machine("laptop"))
    laptop.bus("backup", "mail.db"), laptop.bus("restore", "mail.db")
    assert laptop.process.wait(30) == 1
    assert "was replaced while the link ran" in laptop.remarks.read_text()
