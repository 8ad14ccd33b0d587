"""The page, in real Chromium."""

import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.board.rig import ServedQuickly, agent, agree, button, card, column, drag
from tests.board.scene import stage, work, write_task

MARKUP = "<img src=x onerror=window.ran=1><script>window.ran=1</script>"


def test_an_empty_board_says_what_to_do_and_loads_nothing_from_elsewhere(board, page):
    asked = []
    page.route("**/*", lambda route: (asked.append(route.request.url), route.continue_()))
    page.goto(board.url)
    expect(page.locator("#agents")).to_contain_text("bus install")
    expect(page.locator("#threads")).to_contain_text("bus send")
    expect(column(page, "pending")).to_contain_text("Add a card")
    assert len(asked) > 5 and all(url.startswith(board.url) for url in asked)


def test_markup_is_shown_and_not_run_wherever_it_appears(home, person, board, page):
    (home.root / "<b>x").mkdir()
    bob = home.session("bob", cwd=home.root / "<b>x")
    job = person.send("bob", MARKUP, kind="delegate", subject=MARKUP)
    bob.bus("reply", job.id, "--fail", MARKUP)
    write_task(bob, 1, MARKUP, description=MARKUP)
    page.goto(board.url)
    expect(page.locator("#agents")).to_contain_text("<b>x")
    for place in ("#needs", "#threads", "[data-column=pending]", "[data-column=cancelled]"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    column(page, "cancelled").locator(".card").click()
    expect(page.locator("#card-title")).to_have_text(MARKUP)
    button(page, "Conversation").click()
    expect(page.locator("#thread .prose")).to_have_text([MARKUP, MARKUP])
    assert page.evaluate("window.ran") is None
    assert page.locator("main img, main script, dialog img, dialog script").count() == 0


def test_a_page_of_another_origin_is_refused_even_with_the_secret(home, board, page):
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()

    ask = """async (url) => {
        const request = {method: "POST", body: JSON.stringify({to: "human", body: "Hello."})};
        await fetch(url + "send", {...request, mode: "no-cors"}).catch(() => {});
        const headers = {"content-type": "application/json"};
        const asked = [fetch(url + "send", {...request, headers}), fetch(url + "kept")];
        return (await Promise.allSettled(asked)).map((result) => result.status);
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as other:
        threading.Thread(target=other.serve_forever, args=[0.02], daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
    assert page.evaluate(ask, board.url) == ["rejected", "rejected"]
    assert page.goto(board.origin).status == 403
    assert home.log() == []
    page.goto(board.url)
    assert page.evaluate(ask, board.url) == ["fulfilled", "fulfilled"]
    assert len(home.log()) == 1


def test_a_card_is_made_started_and_parked_by_keyboard_alone(home, board, page):
    bob = home.session("bob")
    page.goto(board.url)
    expect(page.locator("#agents")).to_contain_text("bob")
    page.keyboard.type("nPort the parser\n")
    expect(card(page, "Port the parser", "pending")).to_contain_text("no agent yet")
    for _ in range(30):
        if not page.locator(".card:focus").count():
            page.keyboard.press("Tab")
    page.keyboard.press("2")  # It has no agent, so the page asks for one.
    expect(page.get_by_label("Start with")).to_be_visible()
    for key in ("Tab", "Tab", "Tab", "ArrowDown", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(card(page, "Port the parser", "in_progress")).to_be_focused()
    assert "Port the parser" in work(bob)
    page.keyboard.press("1")
    expect(card(page, "Port the parser", "pending")).to_be_focused()
    assert "park it" in bob.tools().context
    for key in ("4", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(card(page, "Port the parser", "cancelled")).to_be_focused()
    page.keyboard.press("1")  # It is taken up again as a new job, and the focus follows.
    expect(card(page, "Port the parser", "pending")).to_be_focused()


def test_a_drag_shows_in_a_second_tab_and_a_refused_move_says_why(person, board, page):
    person.add_card("Finished")
    page.goto(board.url)
    with page.context.new_page() as other:
        other.goto(board.url)
        drag(other, "Finished", "completed")
        agree(other, "Mark done")
        expect(card(page, "Finished", "completed")).to_be_visible()
    card(page, "Finished").press("2")
    expect(page.locator(".toast")).to_contain_text("completed, which is final")
    expect(card(page, "Finished", "completed")).to_be_visible()


def test_the_person_writes_cancels_answers_and_searches(home, person, board, page):
    home.register("bob")
    page.goto(board.url)
    button(page, "Write to bob").click()
    page.get_by_label("Message", exact=True).fill("   ")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#write-dialog .error")).to_contain_text("empty")
    page.get_by_label("Message", exact=True).fill("Wrong branch.")
    page.get_by_role("button", name="Send").click()
    page.locator(".thread", has_text="Wrong branch.").click()
    expect(page.locator(".message .tag")).to_have_text("unread")
    button(page, "Withdraw").click()
    agree(page, "Withdraw")
    expect(page.locator(".message .tag")).to_have_text("cancelled")

    asked = home.send("human", "Ship today?", "--kind", "request", "--me", "bob")
    expect(page).to_have_title("(1) bus board")
    page.get_by_role("button", name="Answer").click()
    expect(page.locator(".message .tag")).to_have_text("open")
    page.get_by_role("textbox", name="Reply").fill("Yes, ship")
    home.send("human", "The tests are green.", "--reply-to", asked, "--me", "bob")
    expect(page.locator(".message .tag")).to_have_text(["open", "read"])
    page.keyboard.press("Escape")
    page.locator(".thread", has_text="The tests are green.").click()
    button(page, "Answer (draft)").click()
    expect(page.get_by_role("textbox", name="Reply")).to_have_value("Yes, ship")  # The draft.
    page.get_by_role("textbox", name="Reply").press("Control+Enter")
    expect(page.locator(".message .tag")).to_have_text(["answered", "read", "unread"])
    expect(page.locator("#needs")).to_have_text("Nothing needs you")
    assert person.replies(asked)[-1].body == "Yes, ship"

    page.keyboard.press("Escape")
    expect(page.locator(".thread")).to_have_count(2)
    page.get_by_role("searchbox").fill("GREEN")
    expect(page.locator(".thread strong")).to_have_text(["Ship today?"])
    person.send("bob", "Main is green.")
    expect(page.locator(".thread strong")).to_have_text(["Main is green.", "Ship today?"])


def test_a_flood_of_mail_is_counted_truly_and_dismissed_at_once(home, board, page):
    home.register("bob")
    with home.api("bob") as bob:
        bob.send("human", "Ship today?", kind="request")
        for number in range(50):
            bob.send("human", f"Note {number}", urgency="quiet")
    page.goto(board.url)
    expect(page).to_have_title("(50+) bus board")
    page.get_by_role("button", name="Dismiss 49").click()
    expect(page.locator(".need strong")).to_have_text(["bob asks", "Mail from bob"])


def test_a_team_is_shown_with_its_needs_first_filtered_and_in_any_window(home, board, page):
    stage(home)
    page.goto(board.url)
    needs = ["web needs permission", "reviewer asks", "A job of api failed"]
    expect(page.locator(".need strong")).to_have_text(needs)
    expect(page.locator(".agent .doing")).to_have_text(["blocked", "busy", "idle", "idle"])
    docs = agent(page, "docs")
    for words in ("1 unread", "guide · 30 turns left", "Will not wake: it is not armed"):
        expect(docs).to_contain_text(words)
    expect(card(page, "database driver", "cancelled")).to_contain_text("failed")
    for width in (320, 800, 1260):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    page.get_by_label("Filter by project").select_option("guide")
    expect(page.locator(".card strong")).to_have_text(["Document refunds"])
    page.get_by_label("Filter by project").select_option("")
    page.get_by_label("Filter by agent").select_option(label="web")
    expect(page.locator(".card")).to_have_count(5)


def test_the_page_reconnects_by_itself_and_misses_nothing(home, person, board, page):
    page.route("**/events?*", lambda route: route.abort())
    page.goto(board.url)
    expect(page.locator("#connection")).to_have_text("Reconnecting")
    person.add_card("Made meanwhile")
    page.unroute("**/events?*")
    expect(card(page, "Made meanwhile")).to_be_visible()
    expect(page.locator("#problem")).to_be_hidden()

    port = board.port
    board.close()
    with closing(ServedQuickly(home, "--port", port)) as again:  # It has another secret.
        page.wait_for_event("response", lambda response: response.status == 403)
        expect(page.locator("#problem")).to_contain_text("this tab's address is old")
        assert page.reload().status == 403
        expect(page.get_by_role("heading")).to_have_text("This address does not open the board")
        expect(page.locator("p")).to_contain_text("missing or old")
        page.goto(again.url)
        expect(card(page, "Made meanwhile")).to_be_visible()


def test_a_tab_that_is_out_of_sight_keeps_no_connection_but_still_counts(home, board, page):
    with page.context.browser.new_page() as hidden:
        hidden.clock.install()
        hidden.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")
        with hidden.expect_event("requestfailed", lambda request: "/events" in request.url):
            hidden.goto(board.url)
        expect(hidden.locator("#connection")).to_have_text("Live")
        home.send("human", "Hello.")
        hidden.clock.fast_forward(5000)
        expect(hidden).to_have_title("(1) bus board")


def test_a_watchs_thread_offers_no_reply_and_a_card_is_sent_from_its_subject(home, board, page):
    assert home.run("bus", "watch", "pipe", "--name", "build", input="built\n").returncode == 0
    page.goto(board.url)
    page.locator(".thread").last.click()
    expect(page.locator("#thread .prose").first).to_be_visible()
    expect(page.locator("#reply")).to_be_hidden()
    page.keyboard.press("n")
    page.keyboard.type("Mine")
    page.keyboard.press("Control+Enter")
    expect(column(page, "pending")).to_contain_text("Mine")


def test_the_page_loads_one_script_and_one_style_sheet(board, page):
    page.goto(board.url)
    expect(page.locator("#connection")).to_have_text("Live")
    loaded = page.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
    assert len([name for name in loaded if name.endswith((".js", ".css"))]) == 2
