"""`bus peek` and `bus attach`, and what is said of an agent that has exited."""

import json
import os

import pytest

from tests.support.home import Transcript, wait_until
from tests.support.played_child import Children


def watched(home, name, **options):
    session = home.session(name, **options)
    transcript = Transcript(session)
    session.stop()
    return session, transcript


def say(transcript, words, *commands):
    calls = [{"type": "tool_use", "name": "Bash", "input": {"command": c}} for c in commands]
    content = [{"type": "text", "text": words}, *calls]
    transcript.add("assistant", message={"role": "assistant", "content": content})


@pytest.mark.parametrize("sign", ["x", "x\n", '"', "\x1b", "🎉"])
def test_it_fits_2000_characters_as_text_and_as_json(home, sign):
    bob, transcript = watched(home, "b" * 64)
    home.send("b" * 64, sign * 500 + ".", "--kind", "delegate"), bob.prompt()
    say(transcript, sign * 5000 + "THE END", *(f"{n} {sign * 500}" for n in range(9)))
    for form in ("--json", "--text"):
        shown = home.run("bus", "peek", "b" * 64, form).stdout
        assert len(shown) <= 2000 and "THE END" in shown and "Bash(8 " in shown


def test_it_looks_past_an_odd_row_and_a_large_result_but_not_through_the_whole_file(home):
    _, transcript = watched(home, "bob")
    os.truncate(transcript.path, 1 << 36)  # A hole, far too long to be read.
    for _ in range(3000):
        transcript.add("user", text="x" * 200)
    say(transcript, "Taking a picture.", "shoot")
    transcript.add("assistant", message={"role": "assistant", "content": [None]})
    transcript.add("user", text="x" * 5_000_000)
    seen = home.bus("peek", "bob")
    assert (seen["last_words"], seen["calls"]) == ("Taking a picture.", ["Bash(shoot)"])


def test_a_forged_row_leads_to_no_other_transcript(home):
    (_, own), (eve, other) = watched(home, "bob"), watched(home, "eve")
    say(own, "bob's words"), say(other, "SECRET")
    home.sql("UPDATE agents SET session_id = ?, cwd = '/' WHERE name = 'bob'", eve.id)
    assert home.bus("peek", "bob")["last_words"] == "bob's words"
    home.sql("UPDATE agents SET name_key = 'gone' WHERE name = 'bob'")
    for change in ("name_key = 'bob'", "name = 'bob'"):
        home.sql(f"UPDATE agents SET {change} WHERE agent_id = ?", f"claude-{eve.id}")
        assert "SECRET" not in home.refusal("peek", "bob")


def test_an_agent_peeks_only_at_its_own_children_whatever_the_rows_say(home):
    Children(home)
    parent, other = home.session("parent"), home.session("other")
    parent.bus("delegate", "--name", "kid", "--headless", "work")
    assert parent.bus("peek", "kid")["name"] == "kid"  # Even while it starts.
    parent.bus("wait", "1")
    home.sql("UPDATE children SET parent = ?", other.info["agent_id"])
    assert parent.bus("peek", "kid")["name"] == "kid"
    for name in ("kid", "parent"):
        assert "not your child" in home.refusal("peek", name, env=other.env)


def in_tmux(home):
    home.tmux("new-session", "-d", "-s", "work", "cat")
    window = "new-window", "-dP", "-F", "#{socket_path},#{pid},0 #{pane_id}"
    where = home.tmux(*window, "echo ON ITS SCREEN; cat").split()
    return watched(home, "bob", env=dict(zip(["TMUX", "TMUX_PANE"], where, strict=True)))


def test_follow_prints_each_change_with_the_screen_until_it_exits(home):
    bob, transcript = in_tmux(home)
    wait_until(lambda: home.bus("peek", "bob", "--screen").get("screen") == "ON ITS SCREEN")
    lines = home.lines("bus", "peek", "bob", "--follow", "--screen")
    assert json.loads(lines.next())["state"] == "idle"
    say(transcript, "news")
    assert json.loads(lines.next())["last_words"] == "news"
    bob.crash()
    assert json.loads(lines.next())["state"] == "exited" and lines.process.wait(20) == 0


def test_attach_takes_a_terminal_to_its_window(home):
    bob, _ = in_tmux(home)
    assert "cannot do this" in home.refusal("attach", "bob", env=bob.env)
    home.tmux("new-session", "-d", "bus attach bob", server="terminal.sock")
    pane = bob.env["TMUX_PANE"]
    wait_until(lambda: home.tmux("list-clients", "-F", "#{pane_id}").split() == [pane])
    watched(home, "bare"), bob.exit()
    assert "not known to be in tmux" in home.refusal("attach", "bare")
    assert "bus resume bob" in home.refusal("attach", "bob")


def test_an_exited_agent_shows_while_a_request_waits_and_its_successor_is_told(home):
    home.session("reviewer").exit()
    assert home.bus("list", "--json")["agents"] == []
    sent = home.bus("send", "--to", "reviewer", "--kind", "request", "safe?")["message"]
    assert "`bus resume reviewer`" in sent["detail"]
    assert "reviewer" in home.run("bus", "list").stdout
    assert "reviewer has exited, with 1 request waiting" in home.run("bus", "doctor").stdout
    told = home.session("reviewer").started["systemMessage"]
    assert "1 unanswered request" in told and "until you type /bus" in told
