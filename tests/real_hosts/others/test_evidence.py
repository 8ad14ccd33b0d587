"""On the real Codex and Gemini, mail is read only if the model got it."""

import json
import re
import tempfile
import time

import pytest

from bus import Draft
from bus.wake import nudge
from tests.support.home import BIN, wait_until
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import Call, Shell


@pytest.fixture
def own(root):
    """A lab that no other test shares, since these change the user's own files."""
    with tempfile.TemporaryDirectory(prefix="bus ", ignore_cleanup_errors=True) as folder:
        lab = MixedLab(folder)
        try:
            lab.bus("install")
            lab.env["BASH_ENV"] = str(lab.home / "start-up")
            yield lab
            assert lab.errors() == ""
        finally:
            lab.close()


def make_the_shell_print(lab, words):
    for name in ("start-up", ".bashrc", ".zshenv"):
        (lab.home / name).write_text(f"echo '{words}'\n")


def send_during_a_call(lab, agent, body, call):
    """Returns the message's id, and the request that holds the call's result."""
    prompt, sent, since = f"work {time.time_ns()}", [], time.time()
    agent.model.when(prompt, lambda _: sent.append(lab.send(agent.host, body)) or call)
    agent.type(prompt)
    wait_until(lambda: len(agent.requests(since)) > 1, "the call's result", 60)
    return sent[0], agent.requests(since)[1]


def notices(lab):
    return [message.body for message in lab.log(search="held up")]


def test_mail_reaches_codex_through_a_shell_that_prints_and_the_person_is_told_why_it_is_late(own):
    codex = own.session_of("codex")
    make_the_shell_print(own, "welcome back")
    sent, _ = send_during_a_call(own, codex, "mind the gap", Shell("true"))
    own.wait_until_read(sent)
    assert sum("mind the gap" in request.new_text for request in codex.requests()) == 1
    assert own.show(sent).deliveries == 1
    (notice,) = notices(own)
    assert "prints 'welcome back'" in notice and "$BASH_ENV" in notice

    codex.wait_until_idle()
    sent = own.send("codex", "with the prompt")
    assert "\n> with the prompt\n" in codex.say("any news").new_text
    own.wait_until_read(sent)

    # Codex drops a prompt hook's output if it looks like broken JSON, and cuts a long one.
    for number, words in enumerate(("[ok] loaded", "x" * 6000)):
        codex.wait_until_idle()
        make_the_shell_print(own, words)
        sent = own.send("codex", body := f"{number}:" + "y" * 7000)
        codex.type(f"any more {number}")
        own.wait_until_read(sent)
        seen = [request.new_text for request in codex.requests()]
        assert any(body in each or f"`bus show {sent}`" in each for each in seen)


def test_through_a_shell_that_prints_codex_is_woken_and_a_stale_nudge_costs_no_turn(own):
    codex = own.session_of("codex").arm()
    make_the_shell_print(own, "welcome back")
    sent = own.send("codex", "wake up")
    codex.request("\n> wake up\n")
    own.wait_until_read(sent)
    codex.wait_until_idle()
    since = time.time()
    codex.type(nudge.WORDS)
    codex.wait_for_screen(nudge.STALE[:30])
    assert codex.requests(since) == []


def test_mail_that_a_printing_shell_keeps_from_gemini_stays_unread_until_that_is_put_right(own):
    gemini = own.session_of("gemini")
    make_the_shell_print(own, "welcome back")
    sent, request = send_during_a_call(own, gemini, "mind the gap", Shell("true"))
    assert "mind the gap" not in request.new_text
    wait_until(lambda: own.show(sent).status in ("new", "done"))
    assert own.show(sent).status == "new"
    assert "prints 'welcome back'" in own.show(sent).note and "~/.bashrc" in notices(own)[0]
    make_the_shell_print(own, "")
    gemini.type("any news")
    gemini.request("mind the gap")
    own.wait_until_read(sent)


def test_mail_that_gemini_cuts_from_a_result_after_its_hook_has_seen_it_comes_again(own):
    path = own.home / ".gemini/settings.json"
    limit = {"tools": {"truncateToolOutputThreshold": 2000}}
    path.write_text(json.dumps(json.loads(path.read_text()) | limit))
    gemini = own.session_of("gemini")
    for call, word in ((Shell("bus inbox"), "printed"), (Shell("true"), "added")):
        body = "\n".join(f"{word} {number:050}" for number in range(100))
        sent, request = send_during_a_call(own, gemini, body, call)
        middle = f"{word} {30:050}"
        assert middle not in request.new_text
        own.wait_until_read(sent)
        assert any(middle in request.new_text for request in gemini.requests())
        gemini.wait_until_idle()


@pytest.mark.parametrize("tokens", [200, 100_000])
def test_mail_that_codex_cuts_from_a_result_comes_again_whatever_limit_its_model_asks_for(
    mixed, tokens
):
    codex = mixed.session_of("codex")
    call = Shell("bus inbox", max_output_tokens=tokens)
    sent, request = send_during_a_call(mixed, codex, "語" * 6000, call)
    assert "truncated" in request.new_text
    mixed.wait_until_read(sent)
    assert mixed.show(sent).deliveries == 2


def test_a_page_of_bus_inbox_fits_a_result_of_codex(mixed):
    codex, ids, since = mixed.session_of("codex"), [], time.time()

    def flood(_):
        with mixed.api() as bus:
            ids.extend(bus.post_many(Draft(to="codex", body="語" * 500) for _ in range(10)))
        return Shell("bus inbox")

    codex.model.when("read a page", flood)
    codex.type("read a page")
    assert "truncated" not in codex.request("語", since=since).new_text
    for each in ids:
        mixed.wait_until_read(each)
    assert {mixed.show(each).deliveries for each in ids} == {1}


def test_codex_gets_the_whole_of_a_long_chinese_body_from_bus_mcp(own):
    with (own.home / ".codex/config.toml").open("a") as config:
        config.write(
            f'[mcp_servers.bus]\ncommand = "{BIN}/bus"\nargs = ["mcp", "--name", "desk"]\n'
            'default_tools_approval_mode = "approve"\nrequired = true\n'
        )
    codex, pieces = own.session_of("codex"), []
    body = "".join(chr(0x4E00 + number) for number in range(18_000))
    sent = own.send("desk", body)

    def read_on(request):
        pieces.append(re.search(r'"body":"(.*?)"', request.new_text)[1])
        start = re.search(r'"continues_at":(\d+)', request.new_text)
        return start and Call("mcp__bus.show", id=sent, start=int(start[1]))

    codex.model.when('"body":', read_on)
    codex.model.when("read the desk's mail", Call("mcp__bus.inbox"))
    codex.type("read the desk's mail")
    codex.request(body[-20:])
    codex.wait_until_idle()
    assert "".join(pieces) == body and own.show(sent).status == "done"
