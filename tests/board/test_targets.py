"""An action applies to exactly what the person saw."""

import pytest
from playwright.sync_api import expect

from tests.board.rig import agree, button, card, column, drag, hold_updates, need, reply_box
from tests.board.scene import work

TESTS, DROP = "May I run the unit tests?", "May I drop the production users table?"


def answers(person):
    return [(m.reply_to, m.to_name, m.body) for m in person.log() if m.from_name == "human"]


@pytest.mark.parametrize("other", ["another agent's", "its own", "one that arrives meanwhile"])
def test_an_answer_goes_to_the_question_that_was_clicked(person, team, board, page, other):
    api, web = team
    asked = api.send("human", TESTS, kind="request")

    def ask_again():
        asker = web if other == "another agent's" else api
        return asker.send("human", DROP, kind="request", reply_to=asked)

    if "meanwhile" not in other:
        ask_again()
    page.goto(board.url)
    button(need(page, TESTS), "Answer").click()
    page.keyboard.type("Yes")
    if "meanwhile" in other:
        ask_again()
    expect(page.locator("#thread")).to_contain_text(DROP)
    expect(page.locator("#reply-target")).to_have_text(f"Answer to #{asked.id} from api{TESTS}")
    button(page, "Send answer").click()
    expect(page.locator(".need p")).to_have_text([DROP])
    assert answers(person) == [(asked.id, "api", "Yes")]


def test_an_answer_to_a_withdrawn_question_is_refused_and_kept(person, team, board, page):
    asked = team[0].send("human", TESTS, kind="request")
    page.goto(board.url)
    button(need(page, TESTS), "Answer").click()
    expect(page.locator("#thread .tag")).to_have_text("open")
    hold_updates(page)
    team[0].cancel(asked)
    reply_box(page).fill("Yes")
    button(page, "Send answer").click()
    expect(page.locator("#reply .error")).to_contain_text("is cancelled")
    expect(reply_box(page)).to_have_value("Yes")
    assert answers(person) == []


def test_answer_takes_the_cursor_at_once_so_no_letter_is_a_shortcut(person, team, board, page):
    team[0].send("human", "Deploy to production?", kind="request")
    page.goto(board.url)
    expect(need(page, "Deploy")).to_be_visible()
    hold_updates(page)
    button(page, "Answer").click()
    page.keyboard.type("no, use staging\n")
    expect(reply_box(page)).to_have_value("no, use staging\n")
    assert person.cards()["pending"] == []


@pytest.mark.parametrize("change", ["exits", "is renamed"])
def test_a_draft_keeps_its_recipient_whatever_becomes_of_it(home, person, board, page, change):
    home.register("api")
    bob = home.session("bob")
    page.goto(board.url)
    button(page, "Write to bob").click()
    page.keyboard.type("For bob only.")
    if change == "exits":
        bob.exit()
    else:
        bob.bus("register", "--name", "robert")
        home.register("bob")
    shown = page.locator("#write-dialog [name=to] option:checked")
    expect(shown).to_have_text("bob (exited)" if change == "exits" else "robert")
    button(page, "Send").click()
    expect(page.locator(".toast")).to_be_visible()
    assert answers(person) == [(None, "bob" if change == "exits" else "robert", "For bob only.")]


def test_a_note_keeps_its_recipient_over_a_visit_to_another_thread(person, team, board, page):
    api, web = team
    first = api.send("web", "First thread")
    web.send("api", "Other thread")
    page.goto(board.url)
    page.locator(".thread", has_text="First thread").click()
    reply_box(page).fill("For api.")
    button(page, "← All").click()
    page.locator(".thread", has_text="Other thread").click()
    expect(page.locator("#thread")).to_contain_text("Other thread")
    expect(reply_box(page)).to_have_value("")
    web.send("api", "Now web has the last word.", reply_to=first)
    button(page, "← All").click()
    page.locator(".thread", has_text="last word").click()
    button(page, "Send note").click()
    expect(page.locator(".message")).to_have_count(3)
    assert answers(person) == [(first.id, "api", "For api.")]


def test_an_open_card_follows_its_job(person, team, board, page):
    job = person.send("api", "Migrate", kind="delegate")
    team[0].inbox()
    page.goto(board.url)
    card(page, "Migrate").click()
    expect(button(page, "Park")).to_be_visible()
    team[0].reply(job.id, "Half applied; do not rerun.", fail=True)
    expect(page.get_by_label("Result")).to_contain_text("do not rerun")
    expect(page.locator("#card-changed")).to_contain_text("now: failed")
    expect(button(page, "Park")).to_have_count(0)


def test_a_move_of_a_card_that_has_failed_unseen_is_refused(person, team, board, page):
    job = person.send("api", "Migrate", kind="delegate")
    team[0].inbox()
    page.goto(board.url)
    card(page, "Migrate").click()
    expect(button(page, "Park")).to_be_visible()
    hold_updates(page)
    team[0].reply(job.id, "Half applied; do not rerun.", fail=True)
    button(page, "Park").click()
    expect(page.locator("#card-error")).to_contain_text("has changed, so nothing was done")
    assert [(need.kind, need.message) for need in person.needs()] == [("failed", job.id)]


def test_an_agent_is_told_to_abandon_its_job_though_the_card_is_reopened(home, person, board, page):
    bob = home.session("bob")
    job = person.send("bob", "Migrate", kind="delegate")
    work(bob)
    page.goto(board.url)
    drag(page, "Migrate", "cancelled")
    agree(page, "Abandon")
    card(page, "Migrate", "cancelled").press("1")
    expect(card(page, "Migrate", "pending")).to_contain_text("parked")
    context = bob.tools().context
    assert f"Abandon job #{job.id}." in context and "park it" not in context


@pytest.mark.parametrize("gesture", ["click", "drag"])
def test_a_card_that_changes_under_a_pressed_button_still_takes_the_gesture(
    person, team, board, page, gesture
):
    person.send("api", "Migrate", kind="delegate")
    page.goto(board.url)
    card(page, "Migrate", "pending").hover()
    page.mouse.down()
    team[0].inbox()
    expect(card(page, "Migrate", "in_progress")).to_be_visible()
    if gesture == "click":
        page.mouse.up()
        expect(page.locator("#card-dialog")).to_contain_text("Migrate")
    else:
        for _ in range(2):  # The first move lifts the card, and the second is over its target.
            column(page, "cancelled").hover()
        page.mouse.up()
        agree(page, "Abandon")
        expect(page.locator(".toast")).to_contain_text("has changed, so nothing was done")
    expect(card(page, "Migrate", "pending")).to_have_count(0)


def test_a_double_click_dismisses_one_item(person, team, board, page):
    for words in ("First", "Second"):
        team[0].send("human", words)
    page.goto(board.url)
    button(need(page, "Second"), "Dismiss").hover()
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(need(page, "Second")).to_have_count(0)
    team[0].send("human", "Third")
    expect(page.locator(".need p")).to_have_text(["Third", "First"])


def test_a_final_step_is_asked_about_first(person, team, board, page):
    job = person.add_card("Migrate")
    asked = team[0].send("human", TESTS, kind="request")
    page.goto(board.url)
    card(page, "Migrate").press("3")
    expect(page.get_by_role("alertdialog")).to_contain_text("This is final")
    page.keyboard.press("Enter")  # The safe choice has the focus.
    expect(card(page, "Migrate", "pending")).to_be_focused()
    button(need(page, TESTS), "Answer").click()
    expect(page.locator("#thread .tag")).to_have_text("open")
    button(page, "Decline").click()
    expect(page.get_by_role("alertdialog")).to_contain_text(TESTS)
    assert (person.card(job.key).state, person.show(asked).is_open) == ("parked", True)
    agree(page, "Decline")
    expect(page.locator("#needs")).to_have_text("Nothing needs you")
    assert answers(person) == [
        (None, "bus", "Migrate"),
        (asked.id, "api", "The person has declined to answer."),
    ]


def test_mail_that_was_read_meanwhile_is_not_withdrawn_as_unread(person, team, board, page):
    asked = person.send("api", "Deploy?", kind="request")
    page.goto(f"{board.url}#thread={asked.id}")
    button(page, "Withdraw").click()
    team[0].inbox()
    agree(page, "Withdraw")
    expect(page.locator(".toast")).to_contain_text("is now open, so nothing was done")
    assert person.show(asked).is_open


def test_a_job_for_the_person_ends_only_by_the_button_that_says_so(person, team, board, page):
    job = team[0].send("human", "Rotate the key.", kind="delegate")
    page.goto(board.url)
    button(need(page, "Rotate"), "Answer").click()
    expect(button(page, "Finish job")).to_be_visible()
    page.keyboard.type("Which key do you mean?")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".message")).to_have_count(2)
    assert person.show(job).is_open
    expect(reply_box(page)).to_have_value("")
    reply_box(page).fill("Rotated.")
    button(page, "Finish job").click()
    expect(card(page, "Rotate", "completed")).to_contain_text("Rotated.")
