"""From a drag in real Chromium to the real Claude Code, and back."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.board.rig import agent, button, card, drag, need, reply_box
from tests.support.lab import bash
from tests.support.mock_model import text, tool

pytestmark = pytest.mark.long


@pytest.fixture
def home(lab):
    """So that `board` serves it."""
    return lab


def finishing(request):
    job = re.search(r"When finished\D*(\d+)", request.new_text)[1]
    return bash(f"bus reply {job} 'Ported, with tests.'")


def test_a_drag_wakes_an_idle_agent_which_finishes_the_job_and_the_card_moves(lab, board, page):
    seen_in_progress = threading.Event()
    lab.when("Keep its errors.", lambda request: seen_in_progress.wait(60) and finishing(request))
    bob = lab.start("bob").arm()
    turns = len(bob.requests())
    page.goto(board.url)
    expect(agent(page, "bob")).to_contain_text("Wakes on mail")
    page.get_by_role("button", name="New card").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Subject").fill("Port the parser")
    form.get_by_label("Description").fill("Keep its errors.")
    form.get_by_label("For").select_option(label="bob")
    form.get_by_role("button", name="Add card").click()
    expect(card(page, "Port the parser", "pending")).to_be_visible()

    drag(page, "Port the parser", "in_progress")
    assert "Port the parser" in bob.request("> Keep its errors.").new_text
    expect(card(page, "Port the parser", "in_progress")).to_be_visible()
    expect(agent(page, "bob")).to_contain_text("busy")
    seen_in_progress.set()
    expect(card(page, "Port the parser", "completed")).to_contain_text("Ported, with tests.")
    bob.wait_until_idle()
    assert (len(bob.requests()) - turns, lab.errors()) == (2, "")


def test_a_drag_reaches_a_busy_agent_after_its_tool_call_and_in_the_same_turn(lab, board, page):
    lab.when("keep busy", bash("until [ -e go ]; do sleep 0.05; done; echo WAITED"))
    bob = lab.start("bob", "--allowedTools", "Bash")
    with lab.api() as person:
        person.add_card("Port the parser", agent="bob")
    page.goto(board.url)
    bob.type("keep busy"), bob.request("keep busy")
    drag(page, "Port the parser", "in_progress")
    expect(page.locator(".toast")).to_contain_text("after its current tool call")
    (lab.project / "go").touch()
    assert "> Port the parser" in bob.request("WAITED").new_text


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
    assert outcome.outcome == "done" and outcome.body.startswith("Ported, with tests.")


def test_a_message_and_an_answer_from_the_page_each_wake_an_idle_agent(lab, board, page):
    lab.when("Ship it soon.", bash("bus send --to human --kind request --body 'To staging?'"))
    bob = lab.start("bob").arm()
    page.goto(board.url)
    button(page, "Write to bob").click()
    page.keyboard.type("Ship it soon.")
    page.keyboard.press("Control+Enter")
    button(need(page, "To staging?"), "Answer").click()
    expect(page.locator("#reply-quote")).to_have_text("To staging?")
    bob.wait_until_idle()
    reply_box(page).fill("Yes, to staging.")
    button(page, "Send answer").click()
    assert "human" in bob.request("Yes, to staging.").new_text


def test_a_landed_job_shows_its_report_its_checks_output_and_its_diff(lab, board, page):
    start = "git init -q -b main && git config user.name T && git config user.email t@example.org"
    assert lab.run("sh", "-c", f"{start} && git commit -qm start --allow-empty").returncode == 0
    lab.model.usage = {"input_tokens": 1000, "output_tokens": 100}
    job = lab.bus("send", "--queue", "night", "Write the lexer")["message"]["id"]
    lab.when("> Write the lexer", bash(f"echo 'def lex(): ...' > lexer.py; bus reply {job} OK"))
    gate = "--check", "echo 3 passed", "--into", "night", "--", "--allowedTools", "Bash"
    done = lab.run("bus", "work", "--queue", "night", "--until-empty", "--headless", *gate)
    assert done.returncode == 0, done.stderr
    page.goto(board.url)
    expect(page.get_by_label("Landed", exact=True)).to_contain_text("Write the lexer")
    button(page, "Cards").click()
    expect(page.locator("#work")).to_contain_text("2.2K tokens")
    card(page, "Write the lexer", "completed").click()
    for words in ("check passed", "1 commit, 1 file +1", "on night as"):
        expect(page.locator("dl")).to_contain_text(words)
    expect(page.get_by_label("The end of the check's output")).to_contain_text("3 passed")
    expect(page.locator(".file summary")).to_have_text("lexer.pynew")
    expect(page.locator("[data-change=added]")).to_have_text("+def lex(): ...")
    for printed in (lab.run("bus", "jobs", "--json").stdout, lab.log()[-1].body):
        assert "landed" in printed and "def lex" not in printed


def test_a_child_at_a_dialog_is_peeked_at_and_goes_on_once_the_page_approves(lab, board, page):
    lab.when("> Make it", [text("About to touch it."), *bash("touch made && echo TOUCHED-$?")])
    lab.when("TOUCHED-0", bash("bus reply 1 'It is made.'"))
    lab.bus("delegate", "--name", "kid", "Make it", "--close")
    page.goto(board.url)
    button(need(page, "touch made"), "Peek").click(timeout=90_000)
    seen = page.get_by_role("dialog", name="kid is blocked")
    expect(seen.get_by_label("Last words")).to_contain_text("About to touch it.")
    button(seen, "Screen").click()
    expect(seen.get_by_label("Screen")).to_contain_text("Do you want to proceed")
    button(seen, "Close").click()
    button(need(page, "touch made"), "Review").click()
    expect(page.locator("#approval pre")).to_contain_text("touch made && echo TOUCHED-$?")
    assert not (lab.project / "made").exists()
    button(page, "Approve").click()
    expect(card(page, "Make it", "completed")).to_contain_text("It is made.")
    assert (lab.project / "made").exists() and lab.errors() == ""
