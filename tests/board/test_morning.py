"""The morning after a real pool, whose children are played."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from bus.board import patches
from bus.messages import diffs
from bus.workers.worktrees import changes
from tests.board.rig import button, card, drag, reply_box
from tests.support.home import wait_until
from tests.workers.project import CHECK, Project


@pytest.fixture
def project(home):
    with closing(Project(home)) as made:
        yield made


def plan(project, check=CHECK, **scripts):
    """Writes a plan of jobs that need nothing of each other."""
    project.trust(f"[checks]\ntest = {json.dumps(check)}\n[work]\nheadless = true")
    for word, script in scripts.items():
        project.script(word, script if "reply" in script else f"{script}; reply")
    lines = (f"- [ ] {word} (after: none)\n" for word in scripts)
    (project.home.project / "plan.md").write_text("".join(lines))


def row(page, title, words):
    return page.get_by_role("region", name=title, exact=True).locator(".entry", has_text=words)


def test_the_page_opens_on_the_review_once_and_each_step_can_be_taken_there(project, board, page):
    scripts = {"GOOD": "touch good", "POOR": "touch poor", "BAD": "reply --fail 'No way.'"}
    plan(project, **scripts, ASKS="ask Which? # no reply", RIGHTS="echo {} > .mcp.json")
    project.events("work", "plan.md", status=1)
    page.goto(board.url)
    headline = project.home.run("bus", "review").stdout.splitlines()[-2].removesuffix(".")
    expect(page.locator(".night h3")).to_contain_text(headline)
    expect(page.locator(".night h4")).to_have_text(["Waits for you", "Failed", "Landed"])

    button(row(page, "Landed", "GOOD"), "Open").click()
    expect(page.locator(".file summary bdi")).to_have_text("good")
    page.keyboard.press("Escape")
    button(row(page, "Waits for you", "RIGHTS"), "Review").click()
    expect(page.locator("#approval-words")).to_contain_text("+{}")
    button(page, "Approve").click()
    expect(row(page, "Landed", "RIGHTS")).to_be_visible()
    button(row(page, "Landed", "POOR"), "Reject").click()
    page.get_by_label("Reason", exact=True).fill("Too poor.")
    button(page, "Reject and redo").click()
    expect(page.locator(".toast")).to_contain_text("Queued for bus work")
    assert project.files("plan") == [".mcp.json", "first.txt", "good"]
    assert any("taken out: Too poor." in job.body for job in project.home.log() if job.queue)
    button(row(page, "Waits for you", "Which?"), "Answer").click()
    reply_box(page).fill("The left."), button(page, "Send answer").click()
    expect(page.get_by_role("region", name="Waits for you")).to_have_count(0)

    button(page, "Cards").click()
    expect(card(page, "GOOD").locator(".tag", has_text="landed")).to_have_text("landed")
    expect(card(page, "BAD")).to_contain_text("not landed")
    expect(card(page, "ASKS")).to_contain_text("Nobody takes this queue's jobs")
    expect(page.locator("#project-filter option")).to_have_text(["All projects", "project"])
    page.get_by_label("Filter by project").select_option("project")
    expect(page.locator(".card")).to_have_count(5)
    wait_until(lambda: "project=" in board.ask("GET", "kept").text)
    page.goto("about:blank"), page.goto(board.url)
    expect(page.locator("#project-filter")).to_have_value("project")
    expect(page.locator("#columns")).to_be_visible()


def test_a_failed_checks_output_stands_once_as_plain_text_and_open_at_its_end(project, board, page):
    plan(project, f"{CHECK} || ! seq -f '*%g*' 300", BAD="echo BROKEN > a.txt")
    project.events("work", "plan.md", status=1)
    page.goto(f"{board.url}#card=1")
    output = page.locator(".output")
    expect(output).to_contain_text("*299*\n*300*")
    assert page.locator("#card-dialog").text_content().count("*299*") == 1
    assert output.evaluate(
        "(n) => n.scrollTop > 0 && n.scrollHeight - n.scrollTop < n.clientHeight + 2"
    )


def test_a_job_that_must_land_cannot_be_marked_done_and_says_why_it_waits(project, board, page):
    gate = project.gate("child")
    plan(project, SLOW=f"{gate}; touch a")
    project.home.lines("bus", "work", "plan.md"), gate.await_arrival()
    page.goto(f"{board.url}#tab=cards")
    drag(page, "SLOW", "completed")
    expect(page.locator(".toast")).to_contain_text("done only once its work has landed")
    project.sh("git checkout -q plan"), gate.open()
    expect(card(page, "SLOW")).to_contain_text(f"is checked out in {project.home.project}")
    assert "is checked out in" in project.home.run("bus", "review").stdout
    project.sh("git checkout -q main")
    expect(card(page, "SLOW", "completed")).to_contain_text("landed")


def test_a_rejected_job_is_not_counted_or_shown_as_done(project, board, page):
    plan(project, ONE="touch a", TWO="touch b"), project.events("work", "plan.md")
    page.goto(f"{board.url}#tab=cards")
    card(page, "ONE").click(), button(page, "Reject").click()
    button(page.get_by_role("dialog", name="Take #1 out"), "Reject").click()
    expect(page.locator("#card-status")).to_contain_text("rejected")
    expect(page.locator("#work")).to_contain_text("1 done0 failed1 rejected")


def test_git_is_not_run_in_a_folder_that_only_a_row_names(project, home):
    row = "INSERT INTO landing_branches VALUES (?, 'main', 'queue:q', 'HEAD', 1, NULL)"
    home.bus("init"), home.sql(row, str(home.project))
    with home.api() as bus:
        assert bus.last_night() and bus.reviews() == []


def test_a_diff_shows_renames_modes_deletions_any_name_and_what_follows_a_large_file(project):
    project.sh("seq 50 > old; touch run; echo a > gone; ln -s a moved; commit")
    project.sh("""seq 99000 > a-large; mv old 'новый файл'; chmod +x run; rm gone; ln -s run link
        ln -sfn b moved
        printf '\\0' > 図.bin; echo z > 'z"q'; printf 'fine\\r\\n' > first.txt; commit""")
    patch = changes.patch(str(project.home.project), "main~", "main", diffs.MOST_BYTES)
    files = {file["name"]: file for file in patches.files(patch.decode())}
    assert {name: file["facts"] for name, file in files.items()} == {
        "a-large": ["new"],
        "first.txt": [],
        "gone": ["deleted"],
        "link": ["new, a link"],
        "moved": ["a link"],
        "run": ["was a plain file, now executable"],
        'z"q': ["new"],
        "новый файл": ["renamed from old"],
        "図.bin": ["new", "binary"],
    }
    assert changes.size(str(project.home.project), "main~", "main")["deletions"] == 3
    assert len(patch) <= diffs.MOST_BYTES and files["a-large"]["lines"].endswith("is cut here.")
    assert files['z"q']["lines"].endswith("+z") and files["first.txt"]["lines"].endswith("+fine␍")


def test_a_name_that_an_earlier_release_stored_in_gits_quotes_is_read():
    [file] = patches.files(
        'diff --git "a/\\303\\251" "b/\\303\\251"\nold mode 100644\nnew mode 100755\n'
    )
    assert file["name"] == "é"


def test_what_the_person_denies_or_marks_done_is_not_said_to_have_failed_or_landed(
    project, board, page
):
    plan(project, RIGHTS="echo {} > .mcp.json", BAD="reply --fail No.")
    project.events("work", "plan.md", status=1), project.home.bus("deny", 1)
    with project.home.api() as person:
        person.move_card(person.retry(2)[0], "completed")
    page.goto(board.url)
    expect(page.locator(".night h4")).to_have_text(["Done, but nothing landed", "Rejected"])
    button(page, "Cards").click()
    expect(page.locator("#work")).to_contain_text("1 done0 failed1 rejected")
    expect(card(page, "BAD")).to_contain_text("not landed")
    expect(page.locator(".need[data-kind=failed]")).to_have_count(0)
