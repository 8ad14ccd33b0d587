"""A person at a child's keyboard always wins: bus neither prompts it, fails it nor closes it."""

import threading

import pytest

from tests.real_hosts.claude.test_delegation import outcome, outcomes, own_words, session_of
from tests.support.home import wait_until
from tests.support.lab import bash
from tests.support.mock_model import text


@pytest.fixture
def start(lab):
    """Starts a child that bus is to close, and whose model thinks about SLOW for ever."""
    release = threading.Event()
    lab.when("now report", bash("bus reply 1 'as you asked'"))
    lab.when("do it my way", [text("Like this?")])
    lab.when("> SLOW", lambda _: release.wait(120) and None)
    where = lab.tmux("display-message", "-p", "#{socket_path},#{pid},0 #{pane_id}").split()
    inside = dict(zip(["TMUX", "TMUX_PANE"], where, strict=True))

    def run(brief):
        lab.bus("delegate", "--name", "kid", "--close", brief, env=inside)
        lab.model.wait_for_request(lambda request: f"> {brief}" in request.new_text, timeout=60)
        return session_of(lab, "kid")

    yield run
    release.set()


def age(lab, seconds):
    lab.sql(
        "UPDATE agents SET last_seen = last_seen - ?1, activity_at = activity_at - ?1",
        seconds * 1000,
    )


def is_left_alone(lab, kid):
    """Absence has no condition to poll for, so this waits for two of the monitor's looks."""
    turns = len(lab.turns())
    age(lab, 120), lab.lapse(), lab.send("kid", "by the way", "--urgency", "low")
    with pytest.raises(TimeoutError):
        wait_until(lambda: lab.turns()[turns:] or outcomes(lab), timeout=6)
    return lab.show(1).is_unfinished and kid.info


def redirect_and_finish(lab, kid):
    for _ in range(2):  # A silent child's job would fail at the end of its second turn.
        kid.say("do it my way"), kid.wait_until_idle()
    assert is_left_alone(lab, kid)
    kid.say("now report")
    assert (outcome(lab).outcome, own_words(outcome(lab).body)) == ("done", "as you asked")
    assert lab.show(1).deliveries == 1 and lab.turns()[-1].all_text.count("#1 job from") == 1
    kid.wait_until_idle()
    assert "thank you" in kid.say("thank you").new_text
    assert lab.errors() == ""


def stop_the_turn(kid):
    kid.answer("esc to interrupt", "Escape")


@pytest.mark.parametrize("answer", ["No", "Esc"])
def test_a_refusal_at_a_dialog_that_has_long_been_open(lab, start, answer):
    lab.when("> RISKY", bash("touch made-by-child"))
    kid = start("RISKY")
    wait_until(lambda: lab.log(search="blocked"), "the dialog to be reported", 60)
    age(lab, 25)
    if answer == "No":
        kid.press("Up")
    kid.answer("Do you want to proceed", "Enter" if answer == "No" else "Escape")
    assert is_left_alone(lab, kid) and not (lab.project / "made-by-child").exists()
    redirect_and_finish(lab, kid)


@pytest.mark.parametrize("restored_prompt", ["cleared", "added to"])
def test_esc_during_the_first_request(lab, start, restored_prompt):
    stop_the_turn(kid := start("SLOW"))
    assert is_left_alone(lab, kid)
    kid.wait_for_screen("You were started by bus")
    if restored_prompt == "cleared":
        kid.answer("the answer wakes you", "C-c")
    redirect_and_finish(lab, kid)


def test_esc_during_a_later_request(lab, start):
    lab.when("> BEGIN", bash("echo '> SLOW'"))
    kid = start("BEGIN")
    kid.request("SLOW"), stop_the_turn(kid)
    assert is_left_alone(lab, kid)
    redirect_and_finish(lab, kid)


def test_a_redirection_typed_while_the_child_works(lab, start):
    typed = threading.Event()
    lab.when("> BEGIN", lambda _: typed.wait(60) and bash("echo begun"))
    kid = start("BEGIN")
    kid.wait_for_screen("esc to interrupt"), kid.type("do it my way"), typed.set()
    kid.request("do it my way"), kid.wait_until_idle()
    assert is_left_alone(lab, kid)
    redirect_and_finish(lab, kid)
