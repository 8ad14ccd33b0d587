"""From a drag in real Chromium to the real Claude Code, and back."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.board.rig import card, drag
from tests.support.lab import bash
from tests.support.mock_model import tool


@pytest.fixture
def home(lab):
    """So that `board` serves it."""
    return lab


def finishing(request):
    job = re.search(r"When finished: bus reply (\d+)", request.new_text)[1]
    return bash(f"bus reply {job} 'Ported, with tests.'")


def test_a_drag_wakes_an_idle_agent_which_finishes_the_job_and_the_card_moves(lab, board, page):
    seen_in_progress = threading.Event()
    lab.when("Keep its errors.", lambda request: seen_in_progress.wait(60) and finishing(request))
    bob = lab.start("bob").arm()
    turns = len(bob.requests())
    page.goto(board.url)
    expect(page.get_by_title("Write to bob")).to_contain_text("Wakes on mail")
    page.get_by_role("button", name="New card").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Subject").fill("Port the parser")
    form.get_by_label("Description").fill("Keep its errors.")
    form.get_by_label("For").select_option("bob")
    form.get_by_role("button", name="Add card").click()
    expect(card(page, "Port the parser", "pending")).to_be_visible()

    drag(page, "Port the parser", "in_progress")
    assert "Port the parser" in bob.request("> Keep its errors.").new_text
    expect(card(page, "Port the parser", "in_progress")).to_be_visible()
    expect(page.get_by_title("Write to bob")).to_contain_text("busy")
    seen_in_progress.set()
    expect(card(page, "Port the parser", "completed")).to_contain_text("Ported, with tests.")
    bob.wait_until_idle()
    assert (len(bob.requests()) - turns, lab.errors()) == (2, "")


def test_the_hosts_own_tasks_are_cards_that_it_moves_when_one_is_dragged(lab, board, page):
    plan = [
        tool("TaskCreate", subject=name, description=f"The {name}.") for name in ("lexer", "docs")
    ]
    lab.when("make a plan", plan)
    lab.when("Start task 1 ", [tool("TaskUpdate", taskId="1", status="completed")])
    lab.when("Abandon task 2 ", [tool("TaskUpdate", taskId="2", status="deleted")])
    lab.when("share a plan", [tool("TaskCreate", subject="shared", description="For all.")])
    tasks = {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}
    bob = lab.start("bob", env=tasks).arm()
    carol = lab.start("carol", env=tasks | {"CLAUDE_CODE_TASK_LIST_ID": "our list"})
    page.goto(board.url)
    bob.say("make a plan"), carol.say("share a plan")
    expect(card(page, "shared", "pending")).to_contain_text("carol")
    expect(card(page, "docs", "pending")).to_be_visible()
    bob.wait_until_idle()
    drag(page, "lexer", "in_progress")
    assert "The lexer." in bob.request("Start: lexer").new_text
    expect(card(page, "lexer", "completed")).to_be_visible()
    drag(page, "docs", "cancelled")
    expect(card(page, "docs")).to_have_count(0)


def test_a_childs_job_is_parked_and_started_again_without_failing(lab):
    parked = threading.Event()
    lab.when("(keep going)", lambda _: parked.wait(60) and None)
    job = lab.bus("delegate", "--name", "kid", "Port the parser (keep going)")["message"]["id"]
    lab.model.wait_for_request(lambda request: "(keep going)" in request.new_text, timeout=90)
    with lab.api() as person:
        assert person.card(job).kind == "delegated"
        person.move_card(job, "pending")
        parked.set()
        lab.model.wait_for_request(lambda request: "and park it" in request.new_text, timeout=60)
        assert person.card(job).state == "parked"
        lab.rules[:] = [("When finished", finishing)]
        person.move_card(job, "in_progress")
        [outcome] = person.wait(job, timeout=60).messages
    assert (outcome.outcome, outcome.body) == ("done", "Ported, with tests.")
