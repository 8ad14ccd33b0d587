"""Search, Markdown, and a page that can be used by anyone."""

import random
import re

import pytest
from playwright.sync_api import expect

from bus import Draft
from bus.board import markdown
from tests.board.rig import boxes, button, need

RICH = """\
**Ready** in `__init__.py` and __main__.py: [the log](/log), [docs](https://docs.invalid/a)
![pixel](/pixel.png) <img src=/pixel.png> [run](javascript:window.ran=1) &#x202E;

[hidden]: /words

```diff
-old
+new
```
"""


def test_a_search_lands_on_its_hit_however_far_back_and_marks_it(person, team, board, page):
    api, _ = team
    first = api.send("web", "Start")
    api.send("web", "Filler\n\n" * 1500 + "The needle is here.", reply_to=first)
    api.post_many([Draft(to="web", body="Later", reply_to=first.id)] * 120)
    page.goto(board.url)
    page.get_by_role("searchbox").fill("NEEDLE")
    page.locator(".thread", has=page.locator("mark", has_text="needle")).click()
    expect(page.locator("#thread mark")).to_have_text("needle")
    expect(page.locator("#thread mark")).to_be_in_viewport()


def test_a_search_finds_names_and_numbers(person, team, board, page):
    first = person.send("api", "Alpha")
    person.send("web", "Beta")
    person.send("web", "Gamma")
    page.goto(board.url)
    for words, found in {
        "web": ["Gamma", "Beta"],
        f"#{first.id}": ["Alpha"],
        "WEB beta": ["Beta"],
    }.items():
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".thread strong")).to_have_text(found)


def test_markdown_is_drawn_and_hides_fetches_and_runs_nothing(team, board, page):
    asked = []
    page.route("**/*", lambda route: (asked.append(route.request.url), route.continue_()))
    page.goto(f"{board.url}#thread={team[0].send('human', RICH).id}")
    body = page.locator("#thread .prose")
    expect(body.locator("strong")).to_have_text("**Ready**")
    assert body.text_content() == RICH
    expect(body.locator("a")).to_have_text(["https://docs.invalid/a"])
    page.get_by_role("button", name="Wide view").click()
    added = page.locator("#reader [data-change=added]")
    expect(added).to_have_text("+new")
    assert boxes(added)[0]["width"] > 900
    expect(added).to_have_css("font-family", re.compile("monospace"))
    assert page.locator("main img, dialog img").count() == 0
    assert all(url.startswith(board.url) and "pixel" not in url for url in asked)


REPORTED = [
    "May I run rm -rf build/*/cache/*",
    "2*3*4 in src/**/*.py and tests/**/*.py",
    "3. a\n7. b\n12. c",
    "- allow = False\n+ allow = True",
    "if a:\n  if b:\n    c()\n\td()",
    "echo `date` \\* &amp; <b>",
    "| a |\n|---|\n| b | extra |",
    "```sh and more\nls\n```",
]
PIECES = [
    *"*_`~#>|-+[]()<>&\\!.:/ \t\n",
    *("**", "```", "\n\n", "    ", "\n| ", "\n# ", "7. ", "a", "é", "https://a.invalid/b", "diff"),
]


def flat(tree):
    return "".join(node if isinstance(node, str) else node["text"] for node in tree)


def samples(count):
    rng = random.Random(0)
    return ["".join(rng.choices(PIECES, k=rng.randrange(1, 60))) for _ in range(count)]


def test_marking_up_drops_and_changes_no_character():
    trees = {source: markdown.tree(source) for source in [*REPORTED, *samples(5000)]}
    assert [source for source, tree in trees.items() if flat(tree) != source] == []
    tags = {node["tag"] for tree in trees.values() for node in tree if isinstance(node, dict)}
    assert tags >= {"code", "strong", "link", "fenced", "indented", "table", "heading"}


@pytest.mark.parametrize(
    ("form", "address"),
    [
        ("See {}.", "https://bücher.invalid/München"),
        ("({})", "https://a.invalid/Foo_(bar)"),
        ("[{0}]({0}),", "https://a.invalid/x_"),
        ("访问{}。", "https://a.invalid/a?b=c"),
    ],
)
def test_a_link_leads_to_the_whole_address_and_no_more(form, address):
    nodes = (node for node in markdown.tree(form.format(address)) if isinstance(node, dict))
    assert {node["text"] for node in nodes} == {address}


def test_the_screen_has_every_sign_number_and_indent_that_was_sent(team, board, page):
    sources = [*REPORTED, *(f"a{source}a" for source in samples(80))]
    first = team[0].send("human", "Start")
    team[0].post_many([Draft(to="human", body=source, reply_to=first.id) for source in sources])
    page.goto(f"{board.url}#thread={first.id}")
    bodies = page.locator("#thread .prose")
    expect(bodies).to_have_count(1 + len(sources))
    assert bodies.all_text_contents()[1:] == sources
    # This is the text as it is laid out, in which a block may add or take a line break.
    for shown, source in zip(bodies.all_inner_texts()[1:], sources, strict=True):
        assert [*filter(None, shown.split("\n"))] == [*filter(None, source.split("\n"))]


@pytest.mark.parametrize("start", ["", "```\n", "    ", "diff --git ", "| a\n| "], ids=repr)
@pytest.mark.parametrize("length", [500, 110_000])
def test_a_long_line_wraps(team, board, page, start, length):
    sent = team[0].send("human", f"{start}{'x' * length} && rm -rf ~")
    page.goto(f"{board.url}#thread={sent.id}")
    too_wide = "(node) => [node, ...node.children].some((n) => n.scrollWidth > n.clientWidth + 1)"
    assert not page.locator("#thread .prose").evaluate(too_wide)


def test_a_hidden_sign_is_marked_and_no_word_moves_in_code(team, board, page):
    sent = team[0].send("human", "a\u200bb `mv \u05d0 \u05d1 1 2`")
    page.goto(f"{board.url}#thread={sent.id}")
    assert boxes(page.locator("#thread .unseen"))[0]["width"] > 10
    first, second = (box["x"] for box in boxes(page.locator("#thread bdi")))
    assert first < second


def test_a_hit_far_back_in_a_thread_is_shown_with_its_neighbours(team, board, page):
    first = team[0].send("web", "Start")
    bodies = [f"Word {number}." for number in range(200)]
    team[0].post_many([Draft(to="web", body=body, reply_to=first.id) for body in bodies])
    page.goto(f"{board.url}#thread={first.id + 41}")
    for number in (39, 40, 41):
        expect(page.locator(".message", has_text=f"Word {number}.")).to_have_count(1)


def test_needs_stay_in_sight_below_thirty_agents(home, team, board, page):
    home.register(*(f"worker-{number}" for number in range(30)))
    team[0].send("human", "Ship?", kind="request")
    page.goto(board.url)
    button(page, "Write to worker-29").focus()
    expect(button(page, "Write to worker-29")).to_be_in_viewport()
    expect(need(page, "Ship?")).to_be_in_viewport(ratio=1)


def test_an_exited_agent_is_written_to_and_a_group_send_tells_of_each(home, team, board, page):
    home.session("bob").exit()
    page.goto(board.url)
    page.get_by_text("1 exited").click()
    button(page, "Write to bob").click()
    page.keyboard.type("For later.")
    button(page, "Send").click()
    expect(page.locator(".toast")).to_contain_text("bob has exited, and gets it when it returns")
    button(page, "Write").click()
    page.locator("#write-dialog [name=to]").select_option("@all")
    page.get_by_label("Message", exact=True).fill("Freeze.")
    button(page, "Send").click()
    for name in ("api", "web"):
        expect(page.locator(".toast")).to_contain_text(f"{name}: stored; {name} will not be woken")


def test_the_focus_is_never_lost_and_shortcuts_can_be_turned_off(team, board, page):
    team[0].send("human", "Hello.")
    page.goto(board.url)
    button(page, "Dismiss").press("Enter")
    expect(page.locator("#needs-section")).to_be_focused()
    page.locator(".thread").press("Enter")
    expect(page.locator("#thread")).to_be_focused()
    expect(page.locator(".message")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".thread")).to_be_focused()
    page.get_by_label("Shortcuts").uncheck()
    page.locator(".thread").press("n")
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.parametrize(("has_touch", "least"), [(False, 24), (True, 44)])
def test_every_target_on_a_phone_is_large_enough(person, team, board, page, has_touch, least):
    too_small = """(least) =>
        [...document.querySelectorAll("button, select, input, summary, .card")]
        .filter((node) => node.checkVisibility())
        .filter((node) => Math.min(node.offsetWidth, node.offsetHeight) < least)
        .map((node) => node.outerHTML)"""
    person.add_card("A card")
    team[0].send("human", "Ship?", kind="request")
    size = {"width": 320, "height": 640}
    with page.context.browser.new_page(viewport=size, has_touch=has_touch) as phone:
        phone.goto(board.url)
        for step, shown in [("Jobs", ".card"), ("Needs you 1", ".need"), ("Answer", ".message")]:
            button(phone, step).click()
            expect(phone.locator(shown)).to_be_visible()
            assert phone.evaluate(too_small, least) == []
            assert phone.evaluate("document.documentElement.scrollWidth") == 320
