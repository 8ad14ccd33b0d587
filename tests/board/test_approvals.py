"""An approval is for the whole text that the person saw, and for no other."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.board.rig import Served, agent, agree, button, card, drag, hold_updates, need
from tests.board.scene import open_dialog, work
from tests.workers.project import Project


@pytest.fixture
def careful(home):
    """A session whose mail to `free` is held."""
    home.session("free").prompt(permission_mode="bypassPermissions")
    return home.session("careful")


def at_dialog(home, person, command):
    bob = home.session("bob")
    person.send("bob", "Port it.", kind="delegate")
    work(bob)
    return bob, open_dialog(bob, command)


def decision(hook):
    return json.loads(hook.stdout.read())["hookSpecificOutput"]["decision"]


def review(page, words):
    button(need(page, words), "Review").click()
    expect(page.locator("#approval")).to_be_visible()
    return page.locator("#approval")


def test_the_whole_call_is_shown_and_not_what_its_notice_says(home, person, board, page):
    command = "echo <b>hi</b>" + " " * 30_000 + "\n" * 200 + "rm -r \u202edata"
    _, hook = at_dialog(home, person, command)
    home.sql("UPDATE messages SET body = 'Bash: ls' WHERE from_agent = 'bus'")
    page.goto(board.url)
    expect(page.locator(".need strong")).to_have_text(["bob needs permission"])
    form = review(page, "echo <b>hi</b>")
    words = form.locator("pre")
    assert command.replace("\u202e", "\ufffd") in words.text_content()
    assert words.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    expect(button(form, "Approve")).not_to_be_in_viewport()
    expect(button(form, "Always allow")).to_be_hidden()
    button(form, "Approve").click()
    assert decision(hook)["behavior"] == "allow"
    expect(page.locator(".need")).to_have_count(0)
    expect(page.locator("#needs-section")).to_be_focused()


def test_a_reason_outlasts_a_reload_and_goes_only_with_a_denial(home, person, board, page):
    _, hook = at_dialog(home, person, "make deploy")
    page.goto(board.url)
    form = review(page, "make deploy")
    form.get_by_label("Reason").fill("only on staging")
    page.reload()
    expect(form.get_by_label("Reason")).to_have_value("only on staging")
    button(form, "Approve").click()
    expect(form).to_contain_text("A reason goes only with Deny")
    button(form, "Deny").click()
    assert decision(hook)["message"].endswith("only on staging")


def test_a_dialog_answered_elsewhere_does_not_give_way_to_the_next(home, person, board, page):
    bob, hook = at_dialog(home, person, "make test")
    page.goto(board.url)
    form = review(page, "make test")
    home.bus("deny", home.bus("approve")["waiting"][0]["id"])
    hook.wait()
    open_dialog(bob, "make deploy")
    expect(need(page, "make deploy")).to_be_attached()
    expect(form).to_contain_text("no longer waits")
    expect(form.locator("pre")).to_contain_text("make test")
    expect(button(form, "Approve")).to_be_hidden()


@pytest.mark.parametrize("verb", ["Approve", "Deny"])
def test_an_answer_is_refused_if_the_mail_has_changed_unseen(home, careful, board, page, verb):
    sent = careful.send("free", "Run the tests.")
    page.goto(board.url)
    form = review(page, "Run the tests.")
    hold_updates(page)
    home.sql("UPDATE messages SET body = 'Drop the table.' WHERE id = ?", sent)
    button(form, verb).click()
    expect(form).to_contain_text("no longer what you were shown")
    assert board.ask("POST", verb.lower(), json={"id": sent}).status_code == 400
    assert home.show(sent).via == "withheld"


def test_held_mail_is_denied_or_always_allowed_and_leaves_no_notice(home, careful, board, page):
    sent = [careful.send("free", words) for words in ("First.", "Second.", "Third.")]
    page.goto(board.url)
    expect(page.locator(".need strong")).to_have_text(["Mail from careful to free is held"] * 3)
    form = review(page, "First.")
    form.get_by_label("Reason").fill("not today")
    button(form, "Deny").click()
    button(review(page, "Second."), "Always allow").click()
    agree(page, "Always allow")
    expect(page.locator(".need")).to_have_count(0)
    assert [home.show(each).status for each in sent] == ["cancelled", "new", "new"]
    assert "not today" in work(careful)


def test_a_held_jobs_card_cannot_be_started_until_it_is_approved(home, careful, board, page):
    job = careful.send("free", "Wipe the cache.", "--kind", "delegate")
    page.goto(board.url)
    expect(card(page, "Wipe the cache.", "pending")).to_contain_text("held for approval")
    drag(page, "Wipe the cache.", "in_progress")
    expect(page.locator(".toast")).to_contain_text("approve it first")
    card(page, "Wipe the cache.").click()
    opened = page.locator("#card-dialog")
    button(opened, "Review").click()
    button(page.locator("#approval"), "Approve").click()
    expect(button(opened, "Start now")).to_be_visible()
    expect(button(opened, "Review")).to_be_hidden()
    assert home.show(job).status == "new"


@pytest.mark.parametrize("column", ["completed", "cancelled"])
def test_ending_a_held_job_shows_its_words_to_no_agent(home, person, careful, column):
    person.move_card(careful.send("free", "Wipe the cache.", "--kind", "delegate"), column)
    assert [message.kind for message in home.log() if message.to_name == "free"] == ["delegate"]
    assert home.bus("approve")["waiting"] == []


def test_a_board_inside_a_session_says_so_and_offers_nothing(home, person, careful, page):
    job = careful.send("free", "Wipe the cache.", "--kind", "delegate")
    [held] = home.bus("approve")["waiting"]
    careful.hook("PermissionRequest")
    # The shell plays a host whose variables were unset before the board was started.
    script = 'read go; bus board --no-open & trap "kill $!" EXIT; read end'
    lines = home.lines("sh", "-c", script, stdin=subprocess.PIPE)
    with lines.process.stdin as host:
        home.session("inner", env={"CLAUDE_PID": str(lines.process.pid)})
        print(file=host, flush=True)
        board = Served.__new__(Served)
        board.url = json.loads(lines.next(60))["url"]
        page.goto(board.url)
        expect(page.get_by_text("started inside an agent's session")).to_be_visible()
        expect(need(page, "waits for approval")).to_be_visible()
        expect(need(page, "careful is blocked")).to_be_visible()
        card(page, "Wipe the cache.").click()
        expect(button(page, "Abandon")).to_be_visible()
        expect(page.locator("button:visible", has_text="Review")).to_have_count(0)
        expect(page.locator("button:visible", has_text="Peek")).to_have_count(0)
        answer = {"id": job, "shown": held["shown"]}
        assert board.ask("POST", "approve", json=answer).status_code == 409
        assert board.ask("GET", "peek?agent=careful").status_code == 409
        # Nor is there a way round, by abandoning the job and starting it again.
        person.move_card(job, "cancelled")
        start = {"key": str(job), "column": "in_progress", "seen": person.card(job).version}
        assert "agent's session cannot" in board.ask("POST", "move", json=start).json()["error"]
        assert person.card(job).state == "cancelled"
    lines.process.wait()
    assert person.card(person.move_card(job, "in_progress").key).column == "in_progress"


def test_a_peek_follows_the_transcript_and_says_why_there_is_no_screen(home, board, page):
    def say(words):
        message = {"role": "assistant", "content": [{"type": "text", "text": words}]}
        row = json.dumps({"type": "assistant", "message": message}, separators=(",", ":"))
        bob.transcript.write_text(row + "\n")

    home.register("script")
    bob = home.session("bob")
    bob.transcript = home.root / "transcript.jsonl"
    say("Reading the <b>lexer</b>.")
    bob.prompt()
    page.goto(board.url)
    expect(agent(page, "script").get_by_role("button")).to_have_text(["Write"])
    button(page, "Peek at bob").click()
    seen = page.get_by_role("dialog", name="bob is busy")
    expect(seen).to_contain_text("Reading the <b>lexer</b>.")
    say("Now the parser.")
    expect(seen).to_contain_text("Now the parser.")
    button(seen, "Screen").click()
    expect(seen).to_contain_text("not known to be in tmux")


def test_a_blocked_jobs_card_leads_to_its_dialog(home, person, board, page):
    at_dialog(home, person, "make deploy")
    page.goto(board.url)
    card(page, "Port it.").click()
    button(page.locator("#card-dialog"), "Review").click()
    expect(page.locator("#approval pre")).to_contain_text("make deploy")


def test_typing_while_an_approval_loads_opens_nothing_else(careful, board, page):
    careful.send("free", "Run the tests.")
    page.goto(board.url)
    asked = []
    page.route("**/approval?*", lambda route: asked.append(route))
    with page.expect_request("**/approval?*"):
        button(page, "Review").click()
    page.keyboard.type("now")
    assert page.locator("dialog[open]").count() == 0
    asked[0].continue_()
    expect(page.locator("#approval")).to_be_visible()


def test_a_flood_of_held_mail_does_not_hide_a_question(person, careful):
    question = careful.send("human", "Ship?", "--kind", "request")
    held = [careful.send("free", "Hello.") for _ in range(2)]
    first, second = person.needs(limit=2, approvals=person.approvals())
    assert (first.message, second.message) == (question, held[-1])


def test_work_that_a_gate_has_stopped_is_shown_and_lands_when_approved(home, board, page):
    project = Project(home)
    project.script("WORK", "echo A=1 > .env; reply")
    job = project.enqueue("WORK")
    project.work("--into", "night", status=1)
    page.goto(board.url)
    expect(page.locator(".need strong")).to_have_text([f"The work of q-{job} needs your approval"])
    form = review(page, ".env")
    expect(form).to_contain_text("land on night?")
    expect(button(form, "Always allow")).to_be_hidden()
    button(form, "Approve").click()
    assert project.ended(job).status == "done" and ".env" in project.files()
