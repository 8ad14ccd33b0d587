"""What needs the person stands first, and once."""

from tests.board.scene import work


def test_each_kind_of_need_is_listed_once_until_it_is_dealt_with(home, person):
    home.configure("[budget]\nturns = 1\n")
    bob, carol = home.session("bob"), home.session("carol", armed=True)
    job = person.send("bob", "Port it.", kind="delegate")
    work(bob)
    bob.bus("reply", job.id, "--fail", "No grammar.")
    note, question = bob.send("human", "Hello."), bob.send("human", "Ship?", "--kind", "request")
    bob.hook("PermissionRequest")
    person.send("carol", "Spend your turn.")
    carol.wake()
    assert [(need.kind, need.agent, need.message) for need in person.needs()] == [
        ("blocked", "bob", None),
        ("question", "bob", question),
        ("budget", "carol", None),
        ("failed", "bob", job.id),
        ("mail", "bob", note),
    ]
    person.dismiss(job, note, question)
    bob.tools()
    assert [need.kind for need in person.needs()] == ["question", "budget"]
    person.reply(question, "Yes.")
    assert [need.kind for need in person.needs()] == ["budget"]


def test_a_flood_of_mail_does_not_hide_a_question(home, person):
    home.register("bob")
    with home.api("bob") as bob:
        read, unread = (bob.send("human", "Ship?", kind="request") for _ in range(2))
        person.dismiss(read)
        notes = [bob.send("human", "Hello.") for _ in range(5)]
    assert {need.message for need in person.needs(limit=3)} == {read.id, unread.id, notes[-1].id}


def test_an_agent_whose_dialog_was_escaped_no_longer_needs_the_person(home, person):
    bob = home.session("bob")
    bob.hook("PermissionRequest")
    home.sql("UPDATE agents SET activity_at = activity_at - 10000")
    assert [need.kind for need in person.needs()] == ["blocked"]
    status = home.home / ".claude" / "sessions" / f"{bob.process.pid}.json"
    status.parent.mkdir(parents=True)
    status.write_text('{"status": "idle"}')  # Esc fires no hook, so this is all that changes.
    assert person.needs() == []


def test_dismissing_leaves_other_agents_mail_unread(home, person):
    home.register("bob")
    sent = person.send("bob", "Hello.")
    person.dismiss(sent)
    assert person.show(sent).status == "new"
