"""Delivery and its evidence, through the real gate and hook."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from bus import Draft
from bus.store import error_log
from tests.support.home import Transcript

NOT_FOUND = (126, 127)  # macOS's sh gives the first for a program that `exec` cannot find.


@pytest.fixture
def bob(home):
    return home.session("bob")


def is_flagged(home):
    return any(Path(f"{home.db}-signals/flags").iterdir())


def test_a3_printing_is_not_evidence_but_a_later_hook_is(home, bob):
    sent = home.bus("send", "--to", "bob", "hello")["message"]
    assert (sent["status"], sent["detail"][:7]) == ("new", "stored;")
    assert "> hello" in bob.prompt().context
    assert home.show(sent["id"]).status == "claimed"
    assert bob.stop() == {}
    assert home.show(sent["id"]).status == "done"


def test_a2_mail_claimed_by_a_hook_that_could_not_print_is_delivered_again(home, bob):
    sent = home.send("bob", "hello")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hook = home.spawn(*bob.command("PostToolBatch"), env=bob.env, **pipes)
    hook.stdout.close()
    hook.stdin.write(bob.payload("PostToolBatch"))
    hook.stdin.close()
    assert hook.wait() == 0
    assert home.show(sent).status == "claimed"
    assert "from human (repeat)" in bob.tools().context


def test_a8_the_transcript_disproves_a_delivery_that_is_off_the_conversation(home, bob):
    transcript = Transcript(bob)
    sent = home.send("bob", "hello")
    transcript.attach(bob.prompt().context)
    transcript.add("user", parent=1)  # The prompt was taken back, and another typed.
    transcript.add("assistant")
    again = bob.stop().context
    assert "(repeat)" in again
    transcript.attach(again)
    transcript.add("assistant", padding="x" * 500_000)
    assert bob.stop() == {}
    assert home.show(sent).status == "done"


@pytest.mark.parametrize("content", ["", "not json\n", '{"parentUuid": 1}\n', '["parentUuid"]\n'])
def test_a_transcript_that_is_not_understood_disproves_nothing(home, bob, content):
    bob.transcript = home.root / "transcript.jsonl"
    bob.transcript.write_text(content)
    sent = home.send("bob", "hello")
    bob.prompt()
    assert bob.stop() == {}
    assert home.show(sent).status == "done"


def test_a_busy_agent_is_not_given_a_repeat_because_time_passed(home, bob):
    home.send("bob", "hello")
    bob.prompt()
    home.lapse()
    home.bus("gc")
    assert bob.tools() == {}


def test_a_prompt_typed_mid_turn_leaves_mail_to_the_running_turn(home, bob):
    bob.prompt(prompt_id="turn-1")
    home.send("bob", "hello")
    assert bob.prompt("and another thing", prompt_id="turn-1") == {}
    assert "> hello" in bob.tools().context


def test_after_three_fruitless_deliveries_mail_stops_waking_and_the_person_is_told(home):
    bob = home.session("bob", armed=True)
    home.send("bob", "hello")
    for _ in range(3):
        assert "> hello" in bob.wake().context
        home.lapse()
    assert bob.wake().is_blocked
    assert "no longer wakes" in home.bus("inbox")["messages"][0]["body"]
    assert "> hello" in bob.prompt().context


def test_a6_every_drain_fits_and_the_rest_follows_in_order(home, bob):
    with home.api() as bus:
        bus.post_many(Draft(to="bob", body=f"<{n}>" + "🎉\n" * 200) for n in range(40))
    seen = [bob.prompt().context]
    while context := bob.tools().context:
        seen.append(context)
    assert max(len(context.encode("utf-16-le")) // 2 for context in seen) <= 10_000
    places = ["".join(seen).index(f"> <{n}>") for n in range(40)]
    assert places == sorted(places)
    assert {message.status for message in home.log()} == {"done"}


def test_a6_a_long_body_arrives_as_its_start_and_the_command_for_the_rest(home, bob):
    body = "".join(f"line {n}\n" for n in range(20_000))
    home.bus("send", "--to", "bob", input=body)
    context = bob.prompt().context
    assert len(context) <= 10_000
    assert "> line 0\n" in context and "`bus show 1`" in context
    assert bob.bus("show", "1")["message"]["body"] == body


def test_a7_no_mail_slips_between_the_flag_and_a_running_drain(home, bob):
    def send_all():
        with home.api() as bus:
            for n in range(150):
                bus.send("bob", f"<{n}>")
                time.sleep(0.005)  # Spreads the sends over many drains.

    bob.prompt()
    sender = threading.Thread(target=send_all)
    sender.start()
    seen = ""
    while sender.is_alive():
        seen += bob.tools().context
    while context := bob.tools().context:
        seen += context
    assert [seen.count(f"> <{n}>\n") for n in range(150)] == [1] * 150
    assert not is_flagged(home)


def test_stop_hands_over_mail_only_while_the_host_allows_a_continuation(home, bob):
    bob.prompt()
    for n in range(8):
        home.send("bob", f"more {n}")
        assert f"> more {n}" in bob.stop(stop_hook_active=n > 0).context
    last = home.send("bob", "one too many")
    assert bob.stop(stop_hook_active=True) == {}
    assert (home.show(last).status, bob.info["activity"]) == ("new", "idle")


@pytest.mark.parametrize("form", [[], ["--text"]])
def test_a9_what_a_tool_result_does_not_show_is_delivered_again(home, bob, form):
    bob.prompt()
    home.send("bob", "first\nmessage"), home.send("bob", "second\nmessage")
    output = home.run("bus", "inbox", *form, env=bob.env).stdout
    context = bob.tools(output[: output.index("second")]).context
    assert "> second" in context and "> first" not in context


def test_a9_what_an_agent_sees_by_looking_is_no_evidence_for_its_subagent(home, bob):
    bob.prompt()
    home.send("bob", "hello")
    bob.bus("inbox")
    assert "> hello" in bob.tools(json.dumps(bob.bus("show", "1"))).context


def test_c1_a_subagents_hook_takes_and_confirms_nothing(home, bob):
    first = home.send("bob", "first")
    bob.prompt()
    second = home.send("bob", "second")
    assert bob.tools(agent_id="sub") == {}
    assert [home.show(first).status, home.show(second).status] == ["claimed", "new"]


def test_urgency_decides_when_mail_arrives(home, bob):
    bob.prompt()
    for urgency in ("quiet", "low", "normal", "high"):
        home.send("bob", f"is {urgency}", "--urgency", urgency)
    mid_turn, at_stop = bob.tools().context, bob.stop().context
    assert "> is high" in mid_turn and mid_turn.count("\n> ") == 1
    assert at_stop.index("> is quiet") < at_stop.index("> is low") < at_stop.index("> is normal")


def test_with_no_mail_the_tool_hook_starts_no_python(home, bob):
    home.send("bob", "hello")
    bob.prompt(), bob.tools()
    command = [word.replace("python", "missing") for word in bob.command("PostToolBatch")]
    assert home.run(*command, env=bob.env).returncode == 0
    home.send("bob", "again")
    assert home.run(*command, env=bob.env).returncode in NOT_FOUND


@pytest.mark.parametrize("database", ["~/other/mail.db", "relative.db"])
def test_the_gate_finds_the_same_database_as_python(home, database):
    home.env["BUS_DB"] = database
    bob = home.session("bob")
    home.send("bob", "hello")
    assert "> hello" in bob.tools().context
    assert not home.db.exists()


@pytest.mark.parametrize("payload", ["[]", "{", '{"hook_event_name": "Unheard"}', "\x00"])
def test_a_hook_never_breaks_the_session_and_doctor_shows_why(home, bob, payload):
    done = home.run(*bob.command("UserPromptSubmit"), input=payload, env=bob.env)
    assert (done.returncode, done.stdout) == (0, "")
    assert "1 logged error" in home.run("bus", "doctor").stdout


def test_a_hook_whose_host_dies_before_giving_it_an_event_logs_no_error(home, bob):
    done = home.run(*bob.command("UserPromptSubmit"), input="", env=bob.env)
    assert (done.returncode, done.stdout, done.stderr, home.errors()) == (0, "", "", "")


def test_a_missing_script_or_python_does_not_block_the_prompt(home, bob):
    for part in ("gate.sh", "python"):
        command = [word.replace(part, "missing") for word in bob.command("UserPromptSubmit")]
        assert home.run(*command, env=bob.env).returncode in (1, *NOT_FOUND)


def test_half_an_emoji_in_a_tool_result_does_not_stop_delivery(home, bob):
    home.send("bob", "hello")
    assert "> hello" in bob.tools("cut here: \ud83d").context


def test_a_projects_own_bus_folder_is_never_imported(home, bob):
    (home.project / "bus").mkdir()
    (home.project / "bus" / "__init__.py").write_text("raise SystemExit(2)")
    home.send("bob", "hello")
    assert "> hello" in bob.prompt().context


def test_the_error_log_is_bounded(home):
    home.bus("init")
    for _ in range(1000):
        error_log.write(str(home.db), "x" * 5000)
    assert sum(path.stat().st_size for path in home.db.parent.glob("*.log*")) < 140_000


def test_hooks_and_hot_commands_import_nothing_slow(home, bob):
    slow = {"typer", "rich", "psutil", "filelock", "json", "re", "typing", "subprocess"}
    home.send("bob", "hello", "--kind", "request")
    Transcript(bob)
    hook = "import bus.drain; bus.drain.main('claude')"
    command = "from bus.cli import main; main()"
    monitor = "import bus.wake.monitor"
    runs = [(hook, [], bob.payload(event, prompt="hi")) for event in ("UserPromptSubmit", "Stop")]
    lines = ("send --to bob hi", "reply 1 hi", "inbox", "claim", "ack 1")
    runs += [(command, line.split(), "") for line in lines] + [(monitor, [], "")]
    for code, words, payload in runs:
        python = [sys.executable, "-I", "-X", "importtime", "-c", code]
        done = home.run(*python, *words, input=payload, env=bob.env)
        assert done.returncode == 0, done.stderr
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "apsw" in imported and not imported & slow, (code, words)


def test_the_tmux_servers_death_kills_no_agent(home):
    pane = home.tmux(
        "new-session", "-dP", "-F", "#{socket_path},#{pid},0 #{pane_id}", "cat"
    ).split()
    home.session("bob", env={"TMUX": pane[0], "TMUX_PANE": pane[1]})
    home.tmux("kill-server")
    assert home.bus("gc")["dead"] == 0
    assert home.bus("send", "--to", "bob", "hi")["message"]["next"] == "prompt"


def test_a_message_that_fits_the_next_drain_is_not_cut_to_fit_this_one(home, bob):
    home.send("bob", "a" * 5000), home.send("bob", "b" * 5000)
    assert "bbb" not in bob.prompt().context
    assert "b" * 5000 in bob.tools().context


def test_mail_that_the_model_acted_on_does_not_come_again_after_an_exit(home, bob):
    transcript, sent = Transcript(bob), home.send("bob", "deploy now")
    transcript.attach(bob.prompt().context), transcript.add("assistant")
    bob.exit()
    assert home.show(sent).status == "done"


def test_a_woken_turn_that_its_user_stopped_is_not_started_again(home):
    bob = home.session("bob", armed=True)
    transcript, sent = Transcript(bob), home.send("bob", "drop the table")
    transcript.attach(bob.wake().context), home.lapse()
    assert bob.wake().is_blocked
    assert bob.prompt().context == ""
    transcript.add("assistant"), bob.stop()
    assert (home.show(sent).status, home.show(sent).deliveries) == ("done", 1)


def test_a_hook_that_its_host_stops_reading_logs_no_error_and_loses_nothing(home):
    bob = home.session("bob")
    home.send("bob", "hello")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hook = home.spawn(*bob.command("UserPromptSubmit"), env=bob.env, **pipes)
    hook.stdout.close()
    with hook.stdin:
        hook.stdin.write(bob.payload("UserPromptSubmit", prompt="go"))
    assert (hook.wait(), home.errors()) == (0, "")
    assert "> hello" in bob.prompt().context
