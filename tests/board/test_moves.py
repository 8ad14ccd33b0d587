"""What each move means for each kind of card."""

import re

import pytest

from bus.errors import LimitError, NotFoundError, RefusedError, UsageError
from bus.messages import pools
from tests.board.scene import work, write_task


def places(bus, **filters):
    return {card.subject: name for name, cards in bus.cards(**filters).items() for card in cards}


def job_from_alice(home, to="bob"):
    home.register("alice")
    with home.api("alice") as alice:
        return alice.send(to, "All of it.", kind="delegate", subject="Port the parser").id


def outcomes(home, job):
    return [message.outcome for message in home.log(thread=job) if message.outcome]


@pytest.mark.parametrize("assignee", [None, "bob", "queue:tests"])
def test_a_new_card_rings_nobody_and_is_not_delivered(home, person, assignee):
    bob = home.session("bob", armed=True)
    bob.bus("join", "tests")
    with person.store.signals.listen(home.agent("bob").agent_id) as listener:
        person.add_card("Port the parser", agent=assignee)
        assert not listener.wait(0)
    assert person.claim("tests") == []
    assert places(person) == {"Port the parser": "pending"}
    assert (bob.prompt().context, bob.stop().context, person.unread()) == ("", "", 0)


def test_a_started_card_wakes_its_agent_and_moves_by_itself_when_it_replies(home, person):
    bob = home.session("bob", armed=True)
    monitor = bob.monitor()
    card = person.add_card("Port the parser", "All of it.", agent="bob")
    assert person.move_card(card.key, "in_progress").detail == "bob is being woken"
    assert (person.card(card.key).column, person.card(card.key).state) == ("in_progress", "started")
    context = bob.wake(monitor.next()).context
    assert re.search(r"job from human, .+: Port the parser\n> All of it.\nWhen finished", context)
    bob.bus("reply", card.key, "Ported.")
    assert (person.card(card.key).column, person.card(card.key).note) == ("completed", "Ported.")


@pytest.mark.parametrize(
    ("column", "words", "outcome"),
    [
        ("pending", "Stop work on job #1 and park it", []),
        ("completed", "Consider job #1 done", ["done"]),
        ("cancelled", "Abandon job #1", ["cancelled"]),
    ],
)
def test_moving_a_job_in_progress_tells_its_holder_and_its_sender(
    home, person, column, words, outcome
):
    bob = home.session("bob")
    job = job_from_alice(home)
    work(bob)
    person.move_card(job, column)
    context = bob.tools().context
    assert words in context and "Port the parser" in context and "> > All of it." in context
    assert places(person) == {"Port the parser": column}
    assert outcomes(home, job) == outcome
    assert bob.stop().context == ""  # It is not reminded of the job.


def test_a_parked_job_outlives_its_agent_and_can_go_to_another(home, person):
    bob, carol = home.session("bob"), home.session("carol")
    job = job_from_alice(home)
    work(bob)
    person.move_card(job, "pending")
    assert "parked on the board" in home.refusal("reply", job, "Done.", env=bob.env)
    bob.crash()
    with pytest.raises(RefusedError, match="bob has exited"):
        person.move_card(job, "in_progress")
    person.move_card(job, "in_progress", agent="carol")
    assert "job from alice" in work(carol)
    carol.bus("reply", job, "Ported.")
    assert outcomes(home, job) == ["done"]


def test_a_parked_job_is_no_work_of_the_person_or_of_a_script_that_runs_as_them(home, person):
    job = person.enqueue("tests", "Run the slow suite.")
    person.claim("tests")
    person.move_card(job.id, "pending")
    for command in (["ack", job.id], ["reply", job.id, "Green."], ["renew", job.id]):
        assert "parked on the board" in home.refusal(*command)
    assert home.bus("inbox", "--open")["messages"] == []
    assert person.wait(job, timeout=0).timed_out and person.card(job.id).state == "parked"


def test_a_sender_can_cancel_its_parked_job_without_mail_to_the_person(home, person):
    bob = home.session("bob")
    job = job_from_alice(home)
    work(bob)
    person.move_card(job, "pending")
    home.bus("cancel", job, "--me", "alice")
    assert (places(person), person.unread()) == ({"Port the parser": "cancelled"}, 0)


def test_starting_a_quiet_job_makes_it_wake(home, person):
    bob = home.session("bob", armed=True)
    monitor = bob.monitor()
    job = person.send("bob", "Tidy up.", kind="delegate", urgency="quiet", ttl="1h")
    person.move_card(job.id, "in_progress")
    assert "Tidy up." in monitor.next()
    assert person.show(job).expires_at is None


def test_a_queued_job_is_started_by_the_readiest_session_and_stays_the_queues(home, person):
    busy, free = home.session("busy"), home.session("free", armed=True)
    for session in (busy, free):
        session.bus("join", "tests")
    busy.prompt()
    free.monitor()
    person.enqueue("tests", "First in line.")
    job = person.enqueue("tests", "Run the slow suite.", subject="Slow suite")
    person.move_card(job.id, "in_progress")
    assert person.card(job.id).agent == "free"
    context = work(free)
    assert f"Start job #{job.id} now" in context and "Run the slow suite." in context
    assert person.jobs().queues["tests"]["claimed"] == 1
    free.bus("reply", job.id, "Green.")
    assert person.card(job.id).column == "completed"


def test_a_queue_of_scripts_gets_a_started_job_first_and_never_a_parked_one(home, person):
    home.register("worker")
    first, second = person.enqueue("tests", "One."), person.enqueue("tests", "Two.")
    assert "first in line" in person.move_card(second.id, "in_progress").detail
    with home.api("worker") as worker:
        [claimed] = worker.claim("tests")
        assert claimed.id == second.id
        person.move_card(second.id, "pending")
        with pytest.raises(RefusedError, match="parked"):
            worker.ack(claimed)
        assert [job.id for job in worker.claim("tests", limit=5)] == [first.id]
        assert worker.unread() == 0


def test_of_several_unread_moves_only_the_newest_is_delivered(home, person):
    bob = home.session("bob")
    job = job_from_alice(home)
    work(bob)
    for column in ("pending", "in_progress", "pending", "completed"):
        person.move_card(job, column)
    assert home.agent("bob").unread == 1
    context = bob.tools().context
    assert "Done: Port the parser" in context and "park it" not in context


def test_a_move_that_was_printed_but_not_seen_does_not_come_back_after_a_newer_one(home, person):
    bob = home.session("bob")
    job = job_from_alice(home)
    work(bob)
    person.move_card(job, "pending")
    assert "park it" in bob.tools().context
    person.move_card(job, "in_progress")
    context = bob.clear().context + bob.prompt().context  # So nothing confirmed the first.
    assert "Start job #1" in context and "park it" not in context


def test_an_agent_that_never_heard_of_the_parking_still_holds_its_job(home, person):
    bob = home.session("bob")
    job = job_from_alice(home)
    work(bob)
    person.move_card(job, "pending")
    person.move_card(job, "in_progress")
    assert person.show(job).holder_name == "bob"
    home.bus("cancel", job, "--me", "alice")
    assert "Stop work on #1" in bob.tools().context


def test_a_queued_job_goes_on_with_the_session_that_was_told_to_park_it(home, person):
    bob, carol = home.session("bob"), home.session("carol", armed=True)
    for session in (bob, carol):
        session.bus("join", "tests")
    carol.monitor()
    job = person.enqueue("tests", "Run the slow suite.")
    person.move_card(job.id, "in_progress", agent="bob")
    work(bob)
    person.move_card(job.id, "pending")
    person.move_card(job.id, "in_progress")
    assert (person.card(job.id).agent, person.show(job).priority) == ("bob", 0)


def test_an_agents_job_is_not_put_in_a_queue_which_would_owe_it_no_outcome(home, person):
    home.register("bob")
    with pytest.raises(RefusedError, match="alice awaits the outcome"):
        person.move_card(job_from_alice(home), "in_progress", agent="queue:tests")
    own = person.add_card("The person's own")
    person.move_card(own.key, "in_progress", agent="queue:tests")
    assert [job.subject for job in person.claim("tests")] == [own.subject]


def test_a_new_card_stands_first_and_a_longer_column_only_adds_to_its_end(home, person):
    write_task(home.session("bob"), 1, "Task")
    person.enqueue("tests", "Queued")
    for subject in ("Old", "New"):
        person.add_card(subject)
    for limit in range(1, 5):
        assert list(places(person, limit=limit)) == ["New", "Old", "Task", "Queued"][:limit]


def test_moves_that_cancel_out_before_the_agent_knew_of_the_card_tell_it_nothing(home, person):
    bob = home.session("bob")
    card = person.add_card("Port the parser", agent="bob")
    for column in ("in_progress", "pending", "in_progress", "cancelled"):
        person.move_card(card.key, column)
    assert work(bob) == ""


@pytest.mark.parametrize("arrival", ["resumes", "takes the name"])
@pytest.mark.parametrize("leaving", ["exit", "crash"])
def test_a_move_is_not_replayed_to_a_session_that_arrives_later(home, person, leaving, arrival):
    bob = home.session("bob")
    bob.bus("join", "tests")
    held = person.send("bob", "Held job.", kind="delegate")
    work(bob)
    write_task(bob, 1, "A task")
    shown = person.add_card("Shown, but never confirmed", agent="bob")
    person.move_card(shown.key, "in_progress")
    assert "never confirmed" in bob.tools().context
    person.move_card(held.id, "cancelled")
    person.move_card(person.add_card("A card", agent="bob").key, "in_progress")
    person.move_card(person.enqueue("tests", "Queued job.").id, "in_progress")
    person.move_card(f"task:{bob.id}:1", "in_progress")
    person.send("bob", "Ordinary mail.")
    getattr(bob, leaving)()

    if arrival == "resumes":
        later = home.session("bob", id=bob.id, source="resume")
    else:
        later = home.session("bob")
    context = later.started.context + work(later)
    assert "Ordinary mail." in context and context.count("\n#") == 1
    now = places(person)
    assert now["A card"] == now["Queued job."] == now["Shown, but never confirmed"] == "pending"


def test_a_move_for_a_script_is_not_replayed_to_a_session_that_takes_its_mailbox(home, person):
    home.register("bob")
    person.move_card(person.add_card("A card", agent="bob").key, "in_progress")
    assert work(home.session("bob")) == ""
    assert places(person) == {"A card": "pending"}


def test_a_failed_job_is_marked_and_a_drag_takes_it_up_again_as_one_card(home, person):
    bob = home.session("bob")
    job = job_from_alice(home)
    work(bob)
    bob.bus("reply", job, "--fail", "No grammar.")
    [failed] = person.cards()["cancelled"]
    assert (failed.state, failed.note) == ("failed", "No grammar.")
    with pytest.raises(RefusedError, match="retry it"):
        person.move_card(job, "completed")
    again = person.move_card(job, "in_progress").key
    assert [card.key for cards in person.cards().values() for card in cards] == [again]
    assert f"#{again} job from alice" in bob.tools().context


def test_a_move_that_cannot_be_made_says_why_and_changes_nothing(home, person):
    home.register("bob")
    nobodys, done = person.add_card("Nobody's"), person.add_card("Finished")
    person.move_card(done.key, "completed")
    mail, before = person.send("bob", "Hello."), home.log()
    for error, words, arguments in [
        (RefusedError, "no agent yet", (nobodys.key, "in_progress")),
        (RefusedError, "already", (nobodys.key, "pending")),
        (RefusedError, "final", (done.key, "in_progress")),
        (UsageError, "unknown column", (nobodys.key, "later")),
        (NotFoundError, "no card", (mail.id, "completed")),
        (NotFoundError, "no card", ("task:../..:1", "completed")),
        (NotFoundError, "no card", ("9" * 5000, "completed")),
    ]:
        with pytest.raises(error, match=words):
            person.move_card(*arguments)
    with pytest.raises(UsageError, match="subject is empty"):
        person.add_card("  ")
    with pytest.raises(LimitError, match="200"):
        person.add_card("x" * 201)
    with home.api("bob") as bob, pytest.raises(RefusedError, match="the person's"):
        bob.move_card(nobodys.key, "cancelled")
    assert home.log() == before


def test_a_move_of_the_largest_card_fits_a_message(home, person):
    bob = home.session("bob")
    card = person.add_card("s" * 200, "\n" * ((1 << 20) - 1) + "x", agent="bob")
    person.move_card(card.key, "in_progress")
    work(bob)
    person.move_card(card.key, "pending")
    move = home.log()[-1]
    assert len(move.subject) == 200 and move.body.endswith("(cut; `bus show 1` prints it all)")


def test_cards_are_filtered_by_agent_and_project_before_the_limit(home, person):
    for name, project in {"bob": "shop", "carol": "guide"}.items():
        person.register(name, cwd=str(home.root / project))
    home.bus("join", "tests", "--me", "bob")
    person.add_card("For bob", agent="bob")
    person.enqueue("tests", "For bob's queue")
    for number in range(5):
        person.add_card(f"For carol {number}", agent="carol")
    assert set(places(person, agent="bob", limit=2)) == {"For bob", "For bob's queue"}
    assert set(places(person, project="guide", limit=1)) == {"For carol 4"}
    assert places(person, project="guide", agent="bob") == {}


def test_a_parked_job_goes_back_to_the_pool_that_checks_its_queue(home, person):
    bob = home.session("bob")
    bob.bus("join", "night")
    card = person.add_card("Port the parser", agent="queue:night")
    with person.store.signals.listen("queue:night", pools.role(None, "checked")):
        with pytest.raises(RefusedError, match="leave them to it"):
            person.move_card(card.key, "in_progress", agent="bob")
        assert "for the pool" in person.move_card(card.key, "in_progress").detail
    assert person.show(int(card.key)).status == "new"


def test_jobs_that_wait_for_others_crowd_out_none_in_progress(person):
    first = person.enqueue("night", "First")
    for number in range(3):
        person.enqueue("night", f"Later {number}", after=[first])
    person.claim("night")
    assert places(person, limit=1) == {"Later 0": "pending", "First": "in_progress"}
    assert list(person.card_counts().values()) == [3, 1, 0, 0]


def test_a_retry_of_many_is_refused_whole_if_one_has_changed(person):
    jobs = [person.enqueue("tests", body).id for body in ("One", "Two")]
    person.ack(*person.claim("tests", limit=2), fail=True)
    seen = {job: person.card(job).version for job in jobs}
    person.retry(jobs[1])
    with pytest.raises(RefusedError, match="#2 has changed"):
        person.retry_cards(seen)
    assert person.show(jobs[0]).retried_as is None


def test_a_start_says_how_to_report_in_the_words_of_a_jobs_own_frame(home, person):
    bob = home.session("bob")
    job = person.send("bob", "Port it.", kind="delegate")
    how = [line for line in work(bob).splitlines() if line.startswith(("When fin", "(Add <<"))]
    person.move_card(job.id, "pending")
    person.move_card(job.id, "in_progress")
    move = work(bob)
    assert f"Start job #{job.id} now" in move and len(how) == 2
    assert all(line in move for line in how) and "RESULT" not in move
