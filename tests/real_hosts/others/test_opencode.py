"""What is particular to OpenCode. The conformance suite has the promises that all hosts make."""

import json
import os
import re
import signal
import time

import pytest

from bus.hosts.opencode import HOST
from tests.real_hosts.conformance.steps import all_requests, fresh, in_turn
from tests.real_hosts.others.opencode_rig import (
    agent_of,
    choose,
    configured,
    start,
    turn,
    with_agents,
    woken,
)
from tests.support.home import wait_until
from tests.support.hosts.model import Call, Shell
from tests.support.hosts.opencode import OpenCode
from tests.support.mock_model import ApiError


@pytest.fixture
def own(mixed):
    return with_agents(mixed)


# Waking


def test_a_wake_never_leaves_plan_and_never_enters_build(own):
    own.arm()
    assert agent_of(woken(own)) == "build"
    for chosen, expected in [("careful", "careful"), ("build", "careful"), ("plan", "plan")]:
        choose(own, chosen)
        assert agent_of(woken(own)) == expected
    choose(own, "build")
    assert agent_of(woken(own)) == "plan"
    turn(own)
    assert agent_of(woken(own)) == "build"


def test_a_wake_on_the_home_screen_opens_a_conversation_with_the_chosen_agent(own):
    own.arm()
    own.type("/new")
    own.wait_for_screen("Ask anything")
    choose(own, "plan")
    own.press("-l", "half a prompt")
    own.wait_for_screen("half a prompt")
    request = woken(own)
    assert agent_of(request) == "plan" and "hello" not in request.all_text
    own.wait_for_screen("You have mail")
    assert "half a prompt" in own.input_line()


def test_a_wake_on_the_home_screen_does_not_leave_plan_either(own):
    choose(own, "plan")
    own.arm()
    own.type("/new")
    own.wait_for_screen("Ask anything")
    choose(own, "build")
    assert agent_of(woken(own)) == "plan"


def waits_while(session, go_away, come_back):
    wait_until(lambda: session.info.will_wake, "the session to listen")
    go_away()
    wait_until(lambda: not session.info.will_wake, "the session to stop listening")
    sent = session.lab.bus("send", "--to", session.agent_id, "--body", words := fresh("mail"))
    assert "nothing is listening" in str(sent)
    session.wait_for_screen(words)  # Its toast, which follows any nudge.
    assert session.lab.show(sent["message"]["id"]).status == "new"
    come_back()
    session.request(f"> {words}")
    session.lab.wait_until_read(sent["message"]["id"])
    session.wait_until_idle()


def test_mail_waits_while_the_conversation_is_off_screen_or_undone(own):
    own.arm()
    turn(own, OpenCode.subagent("look around"), "seen")
    waits_while(own, lambda: own.press("C-x", "Down"), lambda: own.press("Up"))
    turn(own)
    waits_while(own, lambda: own.press("C-x", "u"), lambda: own.press("C-x", "r"))

    def pick_the_other():
        own.type("/sessions")
        own.wait_for_screen("Sessions")
        own.press("Down", "Enter")

    own.type("/new")
    own.wait_for_screen("Ask anything")
    turn(own)

    def pick_the_newest():
        own.type("/sessions")
        own.wait_for_screen("Sessions")
        own.press("Up", "Enter")

    waits_while(own, pick_the_other, pick_the_newest)


def test_a_wake_that_starts_no_turn_is_no_receipt_and_is_repeated(mixed):
    (plugin := mixed.root / "drop.mjs").write_text("""\
let wakes = 0
export const Drop = async () => ({
  'chat.message': async (_, { parts }) => {
    if (parts[0].text.startsWith('[bus]') && !wakes++) throw new Error('dropped')
  },
})""")
    session = mixed.open("opencode", "dropped", env=configured(plugin=[plugin.as_uri()])).arm()
    number = mixed.send("dropped", words := fresh("mail"))
    assert "repeat" not in session.request(f"> {words}", timeout=90).new_text  # No model saw it.
    mixed.wait_until_read(number)


def test_a_wake_waits_for_a_persons_own_command(own):
    own.arm()
    own.press("!")
    own.wait_for_screen("Shell")
    number = own.lab.send(own.agent_id, words := fresh("mail"))
    own.press("-l", "echo $((6 * 7))done")
    own.wait_for_screen("7))done")
    assert own.lab.show(number).status == "new"
    own.press("Enter")
    own.wait_for_screen("42done")
    own.request(f"> {words}")


# Identity


def test_a_resumed_conversation_keeps_its_name_and_plan_and_a_fork_is_new(mixed):
    first = mixed.open("opencode", name := fresh("planner"), "--agent", "plan").arm()
    session_id, known = first.info.session_id, mixed.sql("SELECT count(*) FROM agents")
    os.kill(first.pid, signal.SIGHUP)
    wait_until(lambda: mixed.agent(name).status == "dead")
    mixed.send(name, words := fresh("mail"))
    again = start(mixed, "--continue")
    assert agent_of(again.request(f"> {words}", timeout=90)) == "plan"
    assert mixed.agent(name).pid == again.pid
    assert mixed.sql("SELECT count(*) FROM agents") == known
    in_turn(again.model, "who?", Shell("bus whoami"))
    assert mixed.run("opencode", "run", "-s", session_id, "--fork", "who?").returncode == 0
    assert f'"name":"{name}"' not in again.request('"name":').new_text
    assert mixed.agent(name).pid == again.pid


def test_a_reload_of_its_settings_does_not_end_the_session(own):
    own.arm()
    log = next((own.lab.home / ".local/share/opencode/log").iterdir())
    before, name = log.read_text().count("disposing instance"), own.name
    own.lab.bus("reserve", "--me", name, label := fresh("label"))
    os.kill(own.pid, signal.SIGUSR2)
    wait_until(lambda: log.read_text().count("disposing instance") > before, "the reload")
    woken(own)
    assert label in str(own.lab.bus("reserve"))


def test_a_conversation_in_the_background_takes_no_mail(own):
    go = own.lab.root / fresh("go")
    own.model.when("> in front", "noted")
    own.model.when("slow one", Shell(f"until [ -e '{go}' ]; do sleep 0.1; done; echo fin''ished"))
    own.say("slow one")
    own.wait_for_screen("until [")
    own.press("C-x", "n")
    own.wait_for_screen("Ask anything")
    own.say("quick one")
    own.wait_until_idle()
    number = own.lab.send(own.agent_id, "in front")
    since = time.time()
    go.touch()
    assert "in front" not in own.request("finished", since=since).all_text
    assert "> in front" in own.say("anything?").new_text
    own.lab.wait_until_read(number)


def test_open_requests_are_shown_again_after_an_undo(own):
    asked = own.lab.send(own.agent_id, words := fresh("question"), "--kind", "request")
    assert words in turn(own)
    own.lab.wait_until_read(asked)
    own.press("C-x", "u")
    own.wait_for_screen("reverted")
    assert words in own.say("once more").new_text
    own.wait_until_idle()
    own.lab.bus("cancel", asked)


def test_mini_gets_mail_at_a_prompt_and_says_that_it_will_not_wake(mixed):
    session = start(mixed, "--mini", "--prompt", words := fresh("hello"))
    session.request(words, timeout=90)
    session.agent_id = session._identify(None)
    session.wait_until_idle()
    mixed.sql("UPDATE agents SET armed = 1 WHERE agent_id = ?", session.agent_id)
    assert "nothing is listening" in str(mixed.bus("send", "--to", session.name, "--body", "hi"))
    session.press("-l", prompt := fresh("anything"))
    session.wait_for_screen(prompt)
    session.press("Enter")
    assert "> hi" in session.request(prompt).new_text


def test_under_a_server_commands_work_and_mail_waits_for_bus_inbox(mixed):
    server = mixed.lines("opencode", "serve", "--port", "0")
    url = wait_until(lambda: re.search(r"http://127\S+", server.next(90)))[0]
    name, model = fresh("served"), mixed.models["opencode"]
    script = f"bus register --name {name}; bus send --me script --to {name} kept; bus inbox"
    mixed.register("script")
    in_turn(model, "go on", Shell(script))
    assert mixed.run("opencode", "run", "--attach", url, "go on").returncode == 0
    request = model.wait_for_request(lambda request: name in request.new_text, timeout=60)
    assert '"kept"' in request.new_text
    assert not mixed.agent(name).will_wake and "bus_send" not in str(request.body["tools"])
    server.process.kill()


# Evidence


def test_mail_that_only_a_summary_held_comes_again(own):
    own.lab.register("script")
    words, since = fresh("mail"), time.time()

    def overflow(_):
        own.model.tokens = 900_000
        return Shell(f"bus send --me script --to {own.name} {words[:2]}''{words[2:]}")

    in_turn(own.model, prompt := fresh("work"), overflow)
    own.type(prompt)
    own.wait_for_screen("bus send")
    own.model.tokens = None
    own.wait_for_screen("Compaction")
    assert any(f"> {words}" in request.all_text for request in all_requests(own, since))


def test_its_own_retries_show_as_an_outage_and_deliver_the_mail_once(own):
    own.arm()
    states, since = [], time.time()
    overloaded = ApiError("not now", 529, "overloaded_error")
    in_turn(own.model, words := fresh("mail"), overloaded, lambda _: states.append(retrying()))

    def retrying():
        return HOST.transcript.is_retrying(own.info)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(own.lab.home))
        own.lab.wait_until_read(own.lab.send(own.agent_id, words))
    requests = all_requests(own, since)
    assert states == [True] and [r.all_text.count(words) for r in requests] == [1, 1]


# Tools


def test_the_typed_tools_take_optional_arguments_and_obey_the_users_rules(own):
    choose(own, "careful")
    in_turn(own.model, prompt := fresh("work"), Call("bus_send", to="human", body=prompt))
    tools = {tool["name"]: tool for tool in own.say(prompt).body["tools"]}
    assert tools["bus_send"]["input_schema"]["required"] == ["body"]
    own.wait_for_screen("Permission required")
    assert prompt not in [message.body for message in own.lab.log()]
    own.answer("Permission required", "Enter")
    assert own.lab.senders_of(prompt) == [own.name]


def test_a_patch_is_stopped_at_a_reserved_file(mixed):
    mixed.register("script")
    file, model = mixed.project / fresh("file"), mixed.models["opencode"]
    mixed.bus("reserve", "--me", "script", file)
    patch = f"*** Begin Patch\n*** Add File: a\n+a\n*** Add File: {file.name}\n+b\n*** End Patch"
    in_turn(model, "patch it", Call("apply_patch", patchText=patch))
    env = configured(model="anthropic/gpt-9", provider={"anthropic": {"models": {"gpt-9": {}}}})
    assert mixed.run("opencode", "run", "patch it", env=env).returncode == 0
    model.wait_for_request(lambda r: "reserved" in r.new_text and file.name in r.new_text)
    assert not file.exists()


def test_mail_from_a_session_that_asks_is_held_even_for_plan(mixed, own):
    env = {"OPENCODE_PERMISSION": json.dumps({"bash": "ask"})}
    asking = mixed.open("opencode", name := fresh("asking"), env=env)
    choose(own, "plan")  # Which still runs any command unasked.
    turn(own)
    turn(asking, Call("bus_send", to=own.name, body="do this"))
    [held] = mixed.bus("approve")["waiting"]
    assert "do this" in held["words"]
    mixed.bus("deny", held["id"])
    turn(own, Call("bus_send", to=name, body="in return"))
    assert "> in return" in turn(asking)
