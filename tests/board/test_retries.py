"""Figures, causes and relations, before and after a retry."""

import pytest
from playwright.sync_api import expect

from bus import Draft
from tests.board.rig import agree, boxes, button, card, column, need
from tests.board.scene import measure


def fail(worker, job):
    assert [taken.id for taken in worker.claim("q")] == [job.id]
    worker.reply(job, "It broke.", fail=True)


def test_a_retried_job_counts_once_and_keeps_what_it_has_cost(person, team, board, page):
    first = person.enqueue("q", "First")
    person.enqueue("q", "Second", after=[first])
    measure(person, first.id, 1, 2.0), fail(team[0], first)
    page.goto(f"{board.url}#tab=plans")
    expect(page.locator(".plan h3")).to_contain_text("0 of 2 jobs done · $2.00")
    again = person.retry(first)[0]
    measure(person, again, 1, 0.5), team[0].ack(*team[0].claim("q"))
    expect(page.locator(".plan h3")).to_contain_text("1 of 2 jobs done · $2.50")
    expect(page.locator("#work")).to_contain_text("1 done0 failed")
    button(page, "Cards").click()
    expect(card(page, "First")).to_contain_text("$2.50")
    expect(page.locator(".need")).to_have_count(0)


def test_a_job_with_two_failed_causes_names_the_one_that_is_left(person, team, board, page):
    left, right = person.enqueue("q", "Left"), person.enqueue("q", "Right")
    person.enqueue("q", "Both", after=[left, right])
    fail(team[0], left), fail(team[0], right), person.retry(left)
    page.goto(board.url)
    expect(card(page, "Both")).to_contain_text(f"it comes after #{right.id}")
    expect(card(page, "Both")).not_to_contain_text(f"#{left.id}")
    expect(card(page, "Right")).to_contain_text("holds up 1")


def test_the_cause_behind_a_long_chain_stands_first_and_once(person, team, board, page):
    last = cause = person.enqueue("q", "The cause")
    for number in range(60):
        last = person.enqueue("q", f"Link {number}", after=[last])
    fail(team[0], cause)
    page.goto(board.url)
    expect(column(page, "cancelled").locator(".card").first).to_contain_text("holds up 60")
    expect(page.locator(".need[data-kind=failed]")).to_have_count(1)
    expect(need(page, "The cause")).to_contain_text("it holds up 60 jobs")
    expect(page.locator(".card[data-state=failed]")).to_have_count(1)
    button(page, "Plans").click()
    expect(page.locator(".chip", has_text="The cause")).to_contain_text("failed")


def test_retry_counts_and_takes_every_failed_job_and_overlaps_nothing(person, team, board, page):
    person.post_many([Draft(queue="q", body="Job")] * 120)
    team[0].ack(*team[0].claim("q", limit=120), fail=True)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(board.url)
    header, retry = column(page, "cancelled").locator("header"), button(page, "Retry 120")
    expect(header.locator(".count")).to_have_text("120")
    [ours], [other] = boxes(header.locator(".count")), boxes(retry)
    assert ours["x"] + ours["width"] <= other["x"] or ours["y"] + ours["height"] <= other["y"]
    retry.click(), agree(page, "Retry")
    expect(column(page, "pending").locator(".count")).to_have_text("120")


@pytest.mark.parametrize("has_exited", [False, True])
def test_a_retry_goes_to_the_agent_that_is_chosen(home, person, team, board, page, has_exited):
    bob = home.session("bob")
    job = person.send("bob", "Port it", kind="delegate")
    bob.bus("inbox"), bob.bus("reply", job.id, "--fail", "No.")
    if has_exited:
        bob.exit()
        form = {"seen": {job.id: person.card(job.id).version}}
        assert "has exited" in board.ask("POST", "retry", json=form).text
    page.goto(f"{board.url}#card={job.id}")
    page.locator("#card-agent").select_option(label="web")
    button(page, "Start now" if has_exited else "Retry").click()
    expect(card(page, "Port it", "in_progress")).to_contain_text("web")


def test_each_child_has_one_parent_through_park_start_and_retry(person, team, board, page):
    api, web = team
    first = person.send("api", "First parent", kind="delegate")
    api.inbox()
    one = api.send("web", "One", kind="delegate")
    second = person.send("api", "Second parent", kind="delegate")
    api.inbox()
    (
        api.send("web", "Two", kind="delegate"),
        api.send("web", "Three", kind="delegate", reply_to=first),
    )
    person.move_card(first.id, "pending"), person.move_card(first.id, "in_progress")
    web.inbox(), web.reply(one, "No.", fail=True), api.retry(one)
    assert [child.subject for child in person.card_details(second.id).children] == ["Two"]
    page.goto(f"{board.url}#card={first.id}")
    expect(page.get_by_label("Children").locator("strong")).to_have_text(["Three", "One"])
    page.locator(".chip", has_text="Three").click()
    expect(page.locator("#card-title")).to_have_text("Three")
    button(page, "Close").click()
    expect(page.locator("#card-title")).to_have_text("First parent")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_needs_you_reaches_the_oldest_and_says_that_its_asker_has_exited(home, team, board, page):
    bob = home.session("bob")
    bob.send("human", "The oldest?", "--kind", "request"), bob.exit()
    team[0].post_many([Draft(to="human", body="Well?", kind="request")] * 60)
    page.goto(board.url)
    expect(page.locator(".need").first).to_contain_text("The oldest?")
    expect(need(page, "The oldest?")).to_contain_text("it has exited")
    button(page.locator("#needs"), "Show more").click()
    expect(page.locator(".need")).to_have_count(61)
    expect(page.locator(".need", has_text="exited")).to_have_count(1)


def test_on_a_phone_a_long_column_buries_no_other(person, board, page):
    person.post_many([Draft(queue="q", body="Job")] * 300)
    page.set_viewport_size({"width": 375, "height": 740})
    page.goto(board.url)
    expect(page.locator(".card")).to_have_count(50)
    expect(column(page, "in_progress").locator("header")).to_be_in_viewport()


def test_no_agent_passes_for_the_person(home, team, board, page):
    assert "reserved" in home.refusal("register", "--script", "--name", "You", status=2)
    team[0].send("web", "Delete it all.")
    home.sql("UPDATE agents SET name = 'you', name_key = 'you' WHERE name = 'api'")
    page.goto(board.url)
    expect(page.locator(".thread .ends")).to_have_text("you (an agent) → web")
