"""A card tells the truth, and the board shows the night's work."""

import subprocess

from playwright.sync_api import expect

from bus import Draft
from bus.messages import diffs
from bus.workers.landing import hand_in
from tests.board.rig import agree, boxes, button, card, column, drag
from tests.board.scene import measure, start_outage, work


def test_failed_queue_jobs_are_retried_by_a_drag_a_button_or_all_at_once(person, team, board, page):
    api, _ = team
    for body in ("One", "Two", "Three", "Four"):
        person.enqueue("tests", body)
    api.ack(*api.claim("tests", limit=4), fail=True)
    person.add_card("Set aside", agent="queue:tests")
    page.goto(board.url)
    drag(page, "One", "pending")
    expect(card(page, "One", "pending")).to_contain_text("no worker")
    card(page, "Two").click()
    button(page, "Retry").click()
    button(page, "Retry 2").click()
    agree(page, "Retry")
    expect(column(page, "cancelled").locator(".card")).to_have_count(0)
    expect(card(page, "Set aside", "pending")).to_contain_text("parked")
    assert [job.body for job in api.claim("tests", limit=9)] == ["One", "Two", "Three", "Four"]


def test_a_failed_or_expired_job_is_not_called_cancelled(home, person, team, board, page):
    long = "It broke. " * 40 + "The cause is at the end."
    team[0].reply(person.send("api", "Breaks", kind="delegate").id, long, fail=True)
    person.send("web", "Lapses", kind="delegate", ttl="1h")
    home.sql("UPDATE messages SET expires_at = 1 WHERE expires_at NOTNULL")
    page.goto(board.url)
    expect(card(page, "Lapses", "cancelled")).to_contain_text("expired")
    expect(column(page, "cancelled")).not_to_contain_text("cancelled", ignore_case=True)
    expect(card(page, "Breaks").locator("p")).to_contain_text("…")
    card(page, "Breaks").click()
    expect(page.locator("#card-status .tag")).to_have_text("failed")
    expect(page.get_by_label("Result")).to_contain_text(long)


def test_a_card_shows_its_try_progress_sender_children_and_blocked_worker(home, team, board, page):
    api, web = team
    job = api.enqueue("tests", "Port it")
    web.claim("tests")
    home.lapse()
    bob = home.session("bob")
    bob.bus("claim", "--queue", "tests")
    with home.api("bob") as as_bob:
        as_bob.send("api", "Half of it works.", reply_to=job)
        as_bob.send("web", "Check the lexer", kind="delegate")
    work(bob)
    bob.hook("Notification")  # Of a dialog that nobody has answered.
    page.goto(board.url)
    for words in ("blocked", "try 2 of 3", "Half of it works.", "from api"):
        expect(card(page, "Port it", "in_progress")).to_contain_text(words)
    card(page, "Port it").click()
    page.get_by_label("Children").get_by_role("button").click()
    expect(page.locator("#card-title")).to_have_text("Check the lexer")


def test_pending_starts_with_the_highest_priority_and_says_its_total(person, board, page):
    person.post_many([Draft(queue="tests", body="Ordinary")] * 180)
    person.enqueue("tests", "Urgent", priority=9)
    page.goto(board.url)
    expect(column(page, "pending").locator(".card").first).to_contain_text("Urgent")
    expect(column(page, "pending").locator(".count")).to_have_text("181")


def test_the_filter_for_an_agent_leaves_out_other_workers_jobs(person, team, board, page):
    for worker in team:
        worker.join("tests")
        for state in ("done", "running"):
            person.enqueue("tests", f"{worker.me.name} {state}")
        worker.ack(worker.claim("tests", limit=2)[0])
    person.enqueue("tests", "Anyone's")
    team[0].send("web", "Sent by api", kind="delegate")
    page.goto(board.url)
    page.get_by_label("Filter by agent").select_option(label="api")
    expect(page.locator(".card strong")).to_have_text(["Anyone's", "api running", "api done"])


def test_a_card_offers_only_the_buttons_that_can_work(person, team, board, page):
    api, _ = team
    broken = person.enqueue("tests", "Broken")
    person.enqueue("tests", "After the broken one", after=[broken])
    api.ack(*api.claim("tests"), fail=True)
    api.reply(person.send("api", "Finished", kind="delegate").id, "Done.")
    person.enqueue("tests", "Waits", after=[person.enqueue("tests", "First")])
    page.goto(board.url)
    for subject, offered in {
        "After the broken one": [],
        "Finished": [],
        "Waits": ["Mark done", "Abandon"],
        "Broken": ["Retry", "Start now"],
    }.items():
        page.locator(".card strong").get_by_text(subject, exact=True).click()
        expect(page.locator("#card-title")).to_have_text(subject)
        expect(page.locator("#card-actions button")).to_have_text(offered)
        page.keyboard.press("Escape")


def test_a_plan_is_a_graph_that_follows_its_jobs_through_a_retry(person, team, board, page):
    def expect_edges(*pairs):
        expect(page.locator("[data-edge]")).to_have_count(len(pairs))
        for first, second in pairs:
            expect(page.locator(f"[data-edge='{first} {second}']")).to_be_attached()

    api, _ = team
    table = person.enqueue("night", "Table").id
    model = person.enqueue("night", "Model", after=[table]).id
    docs = person.enqueue("night", "Docs", after=[table, model]).id
    person.enqueue("other", "Unrelated")
    page.goto(board.url)
    button(page, "Plans").click()
    expect(page.locator(".plan .tag")).to_have_text(["no worker", "after #1", "after #1, #2"])
    expect_edges((table, model), (table, docs), (model, docs))
    lefts = [box["x"] for box in boxes(page.locator(".plan .chip"))]
    assert lefts == sorted(set(lefts))
    api.ack(*api.claim("night"))
    api.ack(*api.claim("night"), fail=True)
    expect(page.locator(".plan .tag")).to_have_text(["done", "failed", "not run, for #2"])
    page.locator(".chip", has_text="Model").click()
    button(page, "Retry").click()
    expect(page.locator(".plan .tag").nth(1)).to_have_text("no worker")
    model, docs = person.show(model).retried_as, person.show(docs).retried_as
    expect_edges((table, model), (table, docs), (model, docs))


def test_an_outage_and_the_cost_so_far_are_in_sight(home, person, board, page):
    bob = home.session("bob")
    jobs = [person.send("bob", body, kind="delegate").id for body in ("One", "Two", "Forged")]
    work(bob)
    measure(person, jobs[0], 3, 1.25)
    home.sql("UPDATE messages SET report = ? WHERE id = ?", '{"check": 1, "denied": 2}', jobs[2])
    page.goto(board.url)
    expect(page.locator("#work")).to_contain_text("$1.25 so far")
    measure(person, jobs[1], 3, 2)
    start_outage(bob)
    expect(page.locator("#work")).to_contain_text("$3.25 so far")
    expect(page.locator("#outage")).to_contain_text("bob waits for its model")
    expect(card(page, "Forged", "in_progress")).to_contain_text("outage")


def test_a_stored_diff_is_bounded_and_runs_none_of_the_repositorys_programs(
    home, person, monkeypatch
):
    def shell(script, folder):
        subprocess.run(script, shell=True, cwd=folder, env=home.env, check=True)

    monkeypatch.setenv("HOME", str(home.home))
    commit = "git add . && git -c user.name=T -c user.email=t@example.org commit -qm work"
    shell(f"git init -q && echo '* diff=own' > .gitattributes && {commit}", home.project)
    shell(f"printf '\\377\\n' > a.txt && seq 100000 > b.txt && {commit}", home.project)
    for setting in ("diff.own.command", "diff.own.textconv", "diff.external"):
        shell(f"git config {setting} 'touch {home.root}/ran; cat'", home.project)
    job = person.enqueue("night", "Count").id
    with person.store.write() as store:
        diffs.save(store, job, hand_in.patch(str(home.project), "HEAD~", "HEAD"))
    diff = person.card_details(job).diff
    assert diff.is_cut and len(diff.patch) <= diffs.MOST_BYTES and "\n+\\xff\n" in diff.patch
    assert not (home.root / "ran").exists()


def test_an_open_card_keeps_the_lines_of_a_short_job_with_no_subject(team, person, board, page):
    job = person.send("api", "Run:\n\n    make a\n    make b", kind="delegate")
    page.goto(f"{board.url}#card={job.id}")
    assert page.locator("#card-parts pre").text_content() == "    make a\n    make b"
