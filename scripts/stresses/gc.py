"""`bus gc` is killed while it settles what is overdue and deletes what is finished.

Nothing that is open goes, an expired job is reported once, and a last run finishes the work.
"""

from collections import Counter

from bus import Draft

SIZE = 100
FINISHED = 2500  # More than one of its batches.
STEPS = 12


def run(herd, count):
    home, kept, expired = herd.home, set(), []
    home.register("boss", "reader", "absent")
    with home.api("boss") as boss, home.api("reader") as reader:
        for _ in range(count):
            boss.post_many([Draft(to="reader", body="finished")] * FINISHED)
            kept.add(boss.send("reader", "read, but not answered", kind="request").id)
            while reader.inbox():
                pass
            kept.add(boss.send("absent", "unread").id)
            kept.add(boss.enqueue("work", "in progress").id)
            reader.claim("work", lease="1d")
            job = Draft(to="absent", kind="delegate", body="too late", ttl=0.001)
            expired += boss.post_many([job] * 3)
            herd.run_on_a_fuse(STEPS, "gc", "--keep", "0")
            assert len(boss.stored(kept)) == len(kept), "open mail was deleted"
    home.bus("gc", "--keep", "0")
    left = [message for message in home.log() if message.id not in kept]
    assert all(message.outcome == "expired" for message in left), "finished mail is left"
    assert Counter(m.reply_to for m in left) == Counter(expired), "not one outcome for each job"
    return f"{count * FINISHED:,} messages deleted, {len(kept)} open ones kept"
