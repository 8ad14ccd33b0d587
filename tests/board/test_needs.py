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
        ("failed", "bob", job.id),
        ("budget", "carol", None),
        ("mail", "bob", note),
    ]
    person.dismiss(job, note, question)
    bob.tools()
    assert [need.kind for need in person.needs()] == ["question", "budget"]
    person.reply(question, "Yes.")
    assert [need.kind for need in person.needs()] == ["budget"]


def test_dismissing_leaves_other_agents_mail_unread(home, person):
    home.register("bob")
    sent = person.send("bob", "Hello.")
    person.dismiss(sent)
    assert person.show(sent).status == "new"
