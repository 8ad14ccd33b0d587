"""Nothing typed is lost or sent twice."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from bus import Draft
from tests.board.rig import ServedQuickly, button, need, reply_box
from tests.support.home import wait_until


def test_the_draft_thread_search_and_filter_outlast_a_reload_back_and_restart(
    home, team, board, page
):
    def expect_all_kept():
        expect(reply_box(page)).to_have_value("Only after the backup")
        expect(page.locator("#reply-quote")).to_have_text("Deploy now?")
        expect(page.locator("#search")).to_have_value("deploy")
        expect(page.locator("#agent-filter option:checked")).to_have_text("web")

    team[0].send("human", "Deploy now?", kind="request")
    page.goto(board.url)
    page.get_by_label("Filter by agent").select_option(label="web")
    page.get_by_role("searchbox").fill("deploy")
    button(need(page, "Deploy"), "Answer").click()
    reply_box(page).fill("Only after the backup")
    page.reload()
    expect_all_kept()
    page.go_back()
    expect(page.locator(".thread mark")).to_have_text("Deploy")
    page.go_forward()
    expect_all_kept()

    wait_until(lambda: "after the backup" in board.ask("GET", "kept").text)
    wait_until(lambda: "answer=" in board.ask("GET", "kept").text)
    with closing(ServedQuickly(home)) as again:
        assert again.port != board.port
        page.goto(again.url)
        expect_all_kept()
        page.goto(board.url)
    assert not any(b"the backup" in f.read_bytes() for f in home.db.parent.iterdir() if f.is_file())


def test_text_typed_during_a_slow_send_stays(person, team, board, page):
    held = []
    page.route("**/send", lambda route: held.append(route))
    page.goto(f"{board.url}#thread={team[0].send('human', 'Hello.').id}")
    reply_box(page).fill("First.")
    with page.expect_request("**/send"):
        page.keyboard.press("Control+Enter")
    page.keyboard.press("Control+Enter")
    page.keyboard.type(" Second.")
    [route] = held
    route.continue_()
    expect(reply_box(page)).to_have_value("Second.")
    assert [message.body for message in person.log()] == ["Hello.", "First."]


def lose_the_next_response(page, path):
    """Call it before the page loads, since a loaded page is slow to heed a new route."""
    page.route(f"**/{path}", lambda route: (route.fetch(), route.abort()), times=1)


@pytest.mark.parametrize(("key", "path"), [("w", "send"), ("n", "cards")])
def test_a_send_that_is_repeated_after_a_lost_response_is_stored_once(
    person, team, board, page, key, path
):
    lose_the_next_response(page, path)
    page.goto(board.url)
    expect(page.locator(".agent")).to_have_count(2)
    page.keyboard.press(key)
    form = page.get_by_role("dialog")
    form.locator("select").first.select_option(label="api")
    for field in form.get_by_role("textbox").all():
        field.fill("Once only")
    page.keyboard.press("Control+Enter")
    expect(form.locator(".error")).to_contain_text("does not answer")
    page.reload()
    expect(form.locator("textarea")).to_have_value("Once only")
    form.locator(".primary").click()
    expect(form).to_have_count(0)
    assert [message.body for message in person.log()] == ["Once only"]


def test_a_draft_that_is_changed_after_a_lost_response_says_that_it_had_arrived(
    person, team, board, page
):
    lose_the_next_response(page, "send")
    page.goto(f"{board.url}#thread={team[0].send('human', 'Hello.').id}")
    reply_box(page).fill("Yes")
    button(page, "Send note").click()
    expect(page.locator("#reply .error")).to_contain_text("does not answer")
    reply_box(page).fill("No")
    button(page, "Send note").click()
    expect(page.locator("#reply .error")).to_contain_text("did arrive")
    button(page, "Send note").click()
    expect(page.locator(".message .prose")).to_have_text(["Hello.", "Yes", "No"])


def test_an_answer_that_is_repeated_is_stored_once_and_not_refused(person, team, board):
    asked = team[0].send("human", "Ship?", kind="request")
    form = {"id": asked.id, "body": "Yes", "key": "one"}
    assert [board.ask("POST", "answer", json=form).status_code for _ in range(2)] == [200, 200]
    assert board.ask("POST", "answer", json=form | {"key": "two"}).status_code == 409
    assert len(person.replies(asked)) == 1


def test_text_that_is_typed_after_the_board_has_stopped_says_that_it_is_not_saved(
    team, board, page
):
    page.goto(f"{board.url}#thread={team[0].send('human', 'Hello.').id}")
    reply_box(page).fill("Saved")
    wait_until(lambda: "Saved" in board.ask("GET", "kept").text)
    board.close()
    expect(page.locator("#connection")).to_have_text("Reconnecting")
    expect(page.locator("#reply .error")).to_be_empty()
    reply_box(page).press_sequentially(" and not")
    expect(page.locator("#reply .error")).to_contain_text("only in this tab")
    assert page.evaluate("[localStorage.length, sessionStorage.length]") == [0, 0]
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        page.evaluate("void setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    reply_box(page).fill("")


def test_a_draft_that_release_0_2_left_in_the_browser_moves_to_the_server(team, board, page):
    page.goto(f"{board.url}#dialog=card")
    name = f"{board.ask('GET', 'kept').json()['database']} draft card"
    entry = json.dumps({"at": 1, "value": {"subject": "Left over"}})
    page.evaluate("([name, entry]) => localStorage.setItem(name, entry)", [name, entry])
    page.reload()
    expect(page.locator("#add-dialog [name=subject]")).to_have_value("Left over")
    wait_until(lambda: "Left over" in board.ask("GET", "kept").text)
    assert page.evaluate("localStorage.length") == 0


@pytest.mark.parametrize("words", ["", "For web"])
def test_write_on_an_agents_row_is_to_that_agent_though_a_draft_was_readdressed(
    team, board, page, words
):
    page.goto(board.url)
    to, body = page.locator("#write-dialog [name=to]"), page.get_by_label("Message", exact=True)
    button(page, "Write to api").click()
    body.fill(words), to.select_option(label="web"), page.keyboard.press("Escape")
    for name, draft in {"api": "", "web": words}.items():
        button(page, f"Write to {name}").click()
        expect(to.locator("option:checked")).to_have_text(name)
        expect(body).to_have_value(draft)
        page.keyboard.press("Escape")


@pytest.mark.parametrize("later", [1, 130])
def test_a_thread_with_an_open_question_opens_ready_to_answer_it(person, team, board, page, later):
    asked = team[0].send("human", "Ship?", kind="request")
    team[0].post_many(
        [Draft(to="human", body="By the way.", reply_to=asked.id, kind="notify")] * later
    )
    page.goto(board.url)
    page.locator(".thread").click()
    expect(page.locator("#reply-quote")).to_have_text("Ship?")
    button(page, "Write a note instead").click()
    reply_box(page).fill("yes")
    button(page.locator("#reply-owed"), "Answer it").click()
    button(page, "Send answer").click()
    wait_until(lambda: person.show(asked).answered_at)
    assert person.replies(asked)[-1].body == "yes"


def test_a_draft_that_a_running_board_cannot_save_says_so(board, page):
    page.route("**/keep", lambda route: route.fulfill(status=500))
    page.goto(f"{board.url}#dialog=card")
    expect(page.locator("#connection")).to_have_text("Live")
    page.locator("#add-dialog [name=subject]").fill("Precious")
    expect(page.locator("#add-dialog .error")).to_contain_text("only in this tab")
