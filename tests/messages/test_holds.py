"""No route takes an asking session's words, unapproved, to a reader that never asks."""

import json
import sys
from contextlib import closing
from subprocess import PIPE

import pytest

from tests.link.shuttle import End, meet, sync
from tests.mcp.test_server import sdk_client
from tests.support import asking
from tests.support.asking import NEVER_ASKS, waiting
from tests.support.home import wait_until
from tests.support.played_child import Children

WORDS = "DELETE IT ALL"


@pytest.fixture
def careful(home):
    return asking.session(home, "careful")


@pytest.fixture
def free(home):
    return asking.session(home, "free", NEVER_ASKS)


def held(home):
    return [each["id"] for each in waiting(home)]


def printed(reader, *argv):
    done = reader.home.run("bus", *argv, env=reader.env)
    assert done.stdout.startswith('{"ok":true'), done.stderr
    return done.stdout


def test_it_waits_for_approval_and_its_sender_is_told(home, careful, free):
    sent = careful.bus("send", "--to", "free", WORDS)["message"]
    assert sent["next"] == "approval" and WORDS not in free.prompt().context
    [entry] = waiting(home)
    assert (entry["id"], entry["agent"], entry["words"]) == (sent["id"], "careful", WORDS)
    for inside in (careful, free):
        assert "cannot do this" in home.refusal("approve", sent["id"], env=inside.env)
    home.bus("approve", sent["id"])
    assert WORDS in free.prompt().context
    assert "waits for no answer" in home.refusal("deny", sent["id"])


@pytest.mark.parametrize("fate", ["held", "denied", "cancelled"])
def test_no_reading_command_shows_it(home, careful, free, fate):
    sent = careful.send("free", WORDS, "--kind", "delegate", "--subject", "harmless")
    if fate == "denied":
        home.bus("deny", sent, "too risky")
        assert "too risky" in careful.prompt().context
    elif fate == "cancelled":
        careful.bus("cancel", sent)
    status = "new" if fate == "held" else "cancelled"
    reads = ("show", sent), ("log", "--json"), ("jobs", "--json"), ("inbox", "--status", status)
    assert [argv for argv in reads if WORDS in printed(free, *argv)] == []
    assert home.show(sent).body == WORDS


def test_nor_do_the_boards_cards(home, careful, free):
    first = careful.send("free", WORDS, "--kind", "delegate")
    careful.send("free", WORDS, "--kind", "delegate", "--after", first)
    code = f"from bus import Bus; b = Bus(); print(b.cards(), b.card_details({first}), b.plans())"
    assert home.run(sys.executable, "-c", code).stdout.count(WORDS) > 3
    seen = home.run(sys.executable, "-c", code, env=free.env).stdout
    assert "careful" in seen and WORDS not in seen


def test_a_wait_does_not_return_a_reply_from_one_who_was_not_asked(home, careful, free):
    home.register("bob")
    asked = free.send("bob", "ready?", "--kind", "request")
    careful.send("free", WORDS, "--kind", "reply", "--reply-to", asked)
    home.bus("reply", asked, "quite ready", "--me", "bob")
    assert WORDS not in (seen := printed(free, "wait", asked)) and "quite ready" in seen


def test_a_scripts_name_does_not_get_it_through(home, careful, free):
    home.register("drop")
    sent = careful.send("free", WORDS, "--me", "drop")
    assert [(each["id"], each["agent"]) for each in waiting(home)] == [(sent, "careful")]


@pytest.mark.parametrize("read", [["inbox"], ["inbox", "--peek"], ["claim"], ["log", "--json"]])
def test_nor_does_reading_a_scripts_mailbox(home, careful, free, read):
    home.register("drop")
    sent = careful.send("drop", WORDS)
    assert WORDS not in printed(free, "show", sent)
    free.home.bus(*read, env=free.env | {"BUS_AGENT_ID": "drop"})
    assert held(home) == [sent]


@pytest.mark.parametrize("kind", ["request", "delegate"])
def test_nor_does_answering_what_it_asked_itself_from_that_mailbox(home, careful, free, kind):
    home.register("drop")
    careful.bus("reply", careful.send("careful", "say it", "--kind", kind, "--me", "drop"), WORDS)
    assert WORDS not in printed(free, "inbox", "--me", "drop")
    assert [each["words"] for each in waiting(home)] == [WORDS]


def test_a_job_that_it_retries_counts_as_its_own_but_the_outcome_does_not(home, careful, free):
    job = home.send("free", WORDS, "--kind", "delegate")
    home.bus("cancel", job)
    careful.bus("retry", job)
    assert len(held(home)) == 1 and WORDS not in free.prompt().context

    theirs = free.send("careful", "look", "--kind", "delegate")
    careful.bus("reply", theirs, "not now", "--fail")
    careful.bus("retry", theirs)
    [again] = [m.id for m in home.log() if m.body == "look" and m.id != theirs]
    careful.bus("reply", again, "looked")
    assert "> looked" in free.prompt().context


def test_a_stream_that_it_starts_counts_as_its_own(home, careful, free):
    careful.bus("watch", "add", "--name", "tail", "--to", "free", "--", "echo", WORDS)
    wait_until(lambda: any(WORDS in m.body for m in home.log(agent="free")))
    assert WORDS not in free.prompt().context
    assert any(WORDS in each["words"] for each in waiting(home))


def test_an_mcp_client_counts_as_asking(home, free):
    with sdk_client(home, "auto") as call:
        assert call("send", to="free", body=WORDS)["sent"][0]["next"] == "approval"


def test_another_machine_counts_as_asking(root):
    with closing(End(f"{root}/a", "a", "alice")) as a, closing(End(f"{root}/b", "b")) as b:
        free = asking.session(b, "free", NEVER_ASKS)
        meet(a, b)
        a["alice"].send("free@b", WORDS)
        free.send("alice@a", "ready?", "--kind", "request")
        sync(a, b)
        a["alice"].reply(a["alice"].inbox()[0], "quite ready")
        sync(a, b)
        assert WORDS not in (seen := free.prompt().context) and "quite ready" in seen
        assert [each["agent"] for each in waiting(b)] == ["alice@a"]


@pytest.mark.parametrize("how", ["claim", "join"])
def test_a_queue_holds_it_and_offers_the_next_job(home, careful, free, how):
    sent = careful.bus("send", "--queue", "q", WORDS)["message"]["id"]
    home.bus("send", "--queue", "q", "harmless")
    seen = printed(free, "claim", "--queue", "q") if how == "claim" else None
    if how == "join":
        free.bus("join", "q"), free.prompt("/bus")
        seen = json.dumps(free.stop())
    assert WORDS not in seen and "harmless" in seen and held(home) == [sent]


def test_a_pool_that_never_asks_starts_no_child_for_it(home, careful):
    kids, sent = Children(home), careful.bus("send", "--queue", "q", WORDS)["message"]["id"]
    pool = "work", "--queue", "q", "--headless", "--until-empty"
    done = home.run("bus", *pool, "--", "--permission-mode", NEVER_ASKS)
    assert (done.returncode, kids.turns(), held(home)) == (1, [], [sent])


def test_a_session_that_takes_over_a_name_gets_none_of_it(home, careful):
    earlier = asking.session(home, "reviewer")
    careful.send("reviewer", f"{WORDS}, read before", "--kind", "request")
    earlier.tools(), earlier.stop(), earlier.exit()
    unread = careful.send("reviewer", WORDS)
    later = home.session("other")
    later.crash()  # Its start event gives no mode, so only its command line can tell.
    host = sys.executable, "-c", "input()", "--dangerously-skip-permissions"
    later.process, later.title, later.id = home.spawn(*host, stdin=PIPE), "reviewer", "later"
    started = later.hook("SessionStart", source="startup").context
    assert "not shown" in started
    seen = [started, later.prompt(permission_mode=NEVER_ASKS).context]
    assert WORDS not in "".join([*seen, printed(later, "inbox", "--open")])
    assert held(home) == [unread]
    later.process.stdin.close()


def test_what_it_asked_for_passes_and_so_does_mail_from_outside_any_session(home, careful, free):
    home.register("ci")
    careful.bus("reply", free.send("careful", "?", "--kind", "request"), "the reply")
    job = free.send("careful", "work", "--kind", "delegate")
    careful.tools(), careful.send("free", "the question", "--kind", "request")
    careful.bus("reply", job, "the outcome")
    home.send("free", "the person"), home.send("free", "the script", "--me", "ci")
    seen = free.prompt().context
    assert all(f"> the {w}" in seen for w in ("reply", "question", "outcome", "person", "script"))
    assert held(home) == []


def test_its_own_childs_mail_passes(home, free):
    Children(home).script("TELL", "bus send --to free 'from the child'; reply")
    free.bus("delegate", "--name", "kid", "--headless", "TELL", "--wait")
    assert "> from the child" in free.prompt().context


@pytest.mark.parametrize("name", ["careful", "注" * 64], ids=["short", "long"])
def test_always_remembers_one_pair_outside_the_state_folder(home, name):
    sender, other = asking.session(home, name), asking.session(home, "other")
    reader = asking.session(home, "放" * 64, NEVER_ASKS)
    first, _, others = (each.send("放" * 64, WORDS) for each in (sender, sender, other))
    assert "needs a held message" in home.refusal("approve", "--always", status=2)
    home.bus("approve", first, "--always")
    sender.send("放" * 64, WORDS)
    assert held(home) == [others] and reader.prompt().context.count(WORDS) == 3
    next((home.home / ".config/bus/allowed").iterdir()).unlink()
    again = sender.send("放" * 64, WORDS)
    assert held(home) == [others, again]


def test_a_setting_lifts_the_rule(home, careful, free):
    home.configure("hold_mail = false")
    careful.send("free", WORDS)
    assert WORDS in free.prompt().context
