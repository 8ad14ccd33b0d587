"""`bus mcp`, driven by the SDK's own client, by raw JSON-RPC, and by the real Claude Code."""

import json
import select
import subprocess
import sys
from contextlib import contextmanager

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from bus import Draft
from bus.mcp.stdout import Stdout
from bus.mcp.tools import Tools
from bus.messages.model import PEER_DATA, USERS_MAIL
from tests.support.home import BIN, Lines, wait_until
from tests.support.mock_model import tool


@contextmanager
def sdk_client(home, mode):
    """Yields a function that calls a tool, and returns its JSON or else its error's words."""
    server = StdioServerParameters(
        command=str(BIN / "bus"), args=["mcp", "--name", "desk"], env=home.env, cwd=home.project
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, mode=mode)) as client,
    ):

        def call(name, **arguments):
            result = portal.call(client.call_tool, name, arguments)
            words = result.content[0].text
            return words if result.is_error else json.loads(words)

        yield call


class RawClient:
    """Speaks the handshake that Claude Code's channels reference describes."""

    def __init__(self, home, *options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = home.spawn("bus", "mcp", "--name", "desk", *options, **pipes)
        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.say("initialize", 0, protocolVersion="2025-06-18", **client)
        self.server = json.loads(self.process.stdout.readline())["result"]
        self.say("notifications/initialized")

    def say(self, method, id=None, **params):
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        print(json.dumps(message | ({} if id is None else {"id": id})), file=self.process.stdin)
        self.process.stdin.flush()

    def fill_the_pipe(self):
        """With a reply that is longer than a pipe holds, and that nobody reads."""
        self.say("ping", "x" * 200_000)
        assert select.select([self.process.stdout], [], [], 30)[0]


def test_a_client_sends_reads_and_replies_as_its_mailbox(home):
    home.register("ci")
    with sdk_client(home, "auto") as call:
        listed = call("list_agents")
        assert (listed["you"], [a["name"] for a in listed["agents"]]) == ("desk", ["ci", "desk"])
        for body in ('{"looks": "like JSON"}', "null", "12"):
            (sent,) = call("send", to="ci", body=body, subject=body)["sent"]
            stored = home.show(sent["id"])
            assert (stored.from_name, stored.body, stored.subject) == ("desk", body, body)

        asked = home.send("desk", "green? 語", "--kind", "request", "--me", "ci")
        page = call("inbox")
        assert (page["trust"], [m["body"] for m in page["messages"]]) == (PEER_DATA, ["green? 語"])
        wait_until(lambda: home.show(asked).status == "done")
        assert call("inbox") == {"messages": []}
        assert [m["id"] for m in call("inbox", still_open=True)["messages"]] == [asked]
        (answer,) = call("reply", id=asked, body="yes")["sent"]
        assert call("show", id=asked)["replies"] == [answer["id"]]
        assert home.bus("wait", asked, "--me", "ci")["messages"][0]["body"] == "yes"


def test_a_client_of_the_older_protocol_works_a_queue_pages_mail_and_is_told_its_mistakes(home):
    with sdk_client(home, "legacy") as call:
        job = call("send", queue="tests", body="run them")["sent"][0]["id"]
        (claimed,) = call("claim", queue="tests", lease="1h")["messages"]
        assert (claimed["id"], call("claim", queue="tests", wait=0.1)["messages"]) == (job, [])
        assert call("ack", ids=[job], token=claimed["token"]) == {"acked": [job]}
        assert home.show(job).status == "done"

        long, short = home.send("desk", "x" * 8000 + "the end"), home.send("desk", "next")
        page = call("inbox")
        assert (page["more"], [m["continues_at"] for m in page["messages"]]) == (1, [8000])
        assert call("show", id=long, start=8000)["message"]["body"] == "the end"
        assert [m["id"] for m in call("inbox")["messages"]] == [short]
        for body in ('"' * 6000, "\n." * 2400, "x" * 1200):
            home.send("desk", body)
        assert [m["continues_at"] for m in call("inbox")["messages"]] == [4000]
        assert call("inbox")["more"] == 1

        assert "desk" in call("send", to="dusk", body="hello")
        assert "either `to` or `queue`" in call("send", body="hello")
        assert "999" in call("reply", id=999, body="hello")
        assert "no argument 'failed'" in call("reply", id=short, body="no", failed=True)
        assert "less than" in call("show", id=2**70)


def test_a_client_sends_a_job_after_others_and_claims_it_with_their_outcomes(home):
    with sdk_client(home, "auto") as call:
        needs = [call("send", queue="q", body="first")["sent"][0]["id"] for _ in range(12)]
        (sent,) = call("send", queue="q", body="語" * 9000, after=needs)["sent"]
        assert call("show", id=sent["id"])["message"]["after"] == needs
        for job in needs:
            call("claim", queue="q"), call("reply", id=job, body="\x01語" * 3000)
        page = call("claim", queue="q")
        (job,) = page["messages"]
        assert ([one["job"] for one in job["inputs"]], job["further_inputs"]) == (needs[2:], 2)
        assert job["body"] and len(json.dumps(page, ensure_ascii=False).encode()) < 10_000
        assert "give `queue`" in call("send", to="human", body="hi", after=needs)
        assert "no message #999" in call("send", queue="q", body="work", after=[999])


def test_no_page_is_over_ten_thousand_bytes_and_every_body_can_be_put_together(home):
    bodies = ["語" * 18_000, "😀\x01" * 3000, *(f"short {number}" for number in range(30))]
    read, client = [], RawClient(home)

    def call(name, **arguments):
        client.say("tools/call", 1, name=name, arguments=arguments)
        words = json.loads(client.process.stdout.readline())["result"]["content"][0]["text"]
        assert len(words.encode()) < 10_000
        return json.loads(words)

    with home.api() as bus:
        bus.post_many(Draft(to="desk", body=body, subject="😀" * 200) for body in bodies)
    while page := call("inbox")["messages"]:
        for piece in page:
            read.append(piece["body"])
            while start := piece.get("continues_at"):
                assert f"`show` with id={piece['id']}, start={start}" in piece["body_is_cut"]
                piece = call("show", id=piece["id"], start=start)["message"]
                read[-1] += piece["body"]
    assert read == bodies


def test_mail_is_offered_again_if_the_reply_cannot_be_written(home):
    client = RawClient(home)
    sent = home.send("desk", "keep me")
    client.process.stdout.close()
    client.say("tools/call", 1, name="inbox")
    wait_until(lambda: home.show(sent).deliveries == 1)
    client.process.stdin.close()
    assert (client.process.wait(30), client.process.stderr.read()) == (0, "")
    assert home.show(sent).status == "new"


def test_mail_is_offered_again_if_the_server_is_killed_before_its_reply_is_out(home):
    client = RawClient(home)
    client.fill_the_pipe()
    sent = [home.send("desk", "😀" * 19_000)]
    client.say("tools/call", 1, name="inbox")
    wait_until(lambda: home.show(sent[0]).status == "claimed")
    client.process.kill()
    client.process.wait()
    home.lapse()
    assert [m["id"] for m in home.bus("inbox", "--me", "desk")["messages"]] == sent


def test_a_server_that_its_client_stops_gives_back_at_once_what_it_has_not_written(home):
    client = RawClient(home)
    client.fill_the_pipe()
    sent = home.send("desk", "😀" * 19_000)
    client.say("tools/call", 1, name="inbox")
    wait_until(lambda: home.show(sent).status == "claimed")
    client.process.terminate()
    assert (client.process.wait(30), home.show(sent).status) == (0, "new")


def test_mail_is_read_by_the_time_that_anything_can_run_after_its_reply_is_out(home, capfd):
    """Such as the handler of the signal with which a client stops the server."""
    home.register("desk")
    sent, stdout = home.send("desk", "once only"), Stdout()

    async def reply_and_be_stopped(bus):
        result = await Tools(bus, stdout).call("inbox", {})
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stdout.write, result.model_dump_json())
            await anyio.lowlevel.checkpoint()
            wait_until(lambda: "once only" in capfd.readouterr().out)
            stdout.give_back()

    with home.api("desk") as bus:
        anyio.run(reply_and_be_stopped, bus)
    assert home.show(sent).status == "done"


def test_a_job_from_inbox_is_kept_while_the_server_runs(home, monkeypatch):
    home.register("desk")
    job = home.send("desk", "a long one", "--kind", "delegate")
    monkeypatch.setattr("bus.mcp.tools._RENEWAL", 0.01)

    async def work(bus):
        tools = Tools(bus, Stdout())
        await tools.call("inbox", {})
        first = bus.show(job).lease_until
        with anyio.fail_after(30):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(tools.renew_jobs)
                while bus.show(job).lease_until == first:
                    await anyio.sleep(0.01)
                bus.reply(
                    job, "done"
                )  # To renew it is now an error, which the server must outlive.
                while tools._jobs:
                    await anyio.sleep(0.01)
                tasks.cancel_scope.cancel()

    with home.api("desk") as bus:
        anyio.run(work, bus)


def test_a_wait_ends_when_mail_comes_and_a_cancelled_one_takes_none(home):
    client = RawClient(home)
    replies = Lines(client.process)
    client.say("tools/call", 1, name="inbox", arguments={"wait": 60})
    client.say("notifications/cancelled", requestId=1)
    client.say("tools/call", 2, name="inbox", arguments={"wait": 60})
    client.say("ping", 3)
    while json.loads(replies.next())["id"] != 3:
        pass
    home.send("desk", "at last")
    reply = json.loads(replies.next())
    assert reply["id"] == 2 and "at last" in reply["result"]["content"][0]["text"]


def test_a_channel_pushes_nudges_within_the_budget_and_takes_no_mail(home):
    home.configure('[budget]\nturns = 1\nrefill = "1h"\n')
    client = RawClient(home, "--channel")
    assert client.server["capabilities"]["experimental"] == {"claude/channel": {}}
    lines = Lines(client.process)
    client.say("tools/list", 1)
    assert len(json.loads(lines.next())["result"]["tools"]) == 7
    sent = home.send("desk", "main is red")
    pushed = json.loads(lines.next())
    assert pushed["method"] == "notifications/claude/channel" and "id" not in pushed
    assert pushed["params"]["content"].startswith(f"[bus] #{sent} notify from human: main is red")
    assert pushed["params"]["meta"] == {"bus": "nudge"} and home.show(sent).status == "new"
    home.send("desk", "and again")  # Were this pushed, it would be the next line.
    assert (
        "its wake budget is spent" in wait_until(lambda: home.log(search="Mail for desk"))[0].body
    )
    assert not home.agent("desk").will_wake
    job = home.send("desk", "work is not held up", "--kind", "delegate")
    assert f"#{job} " in lines.next()
    client.process.stdin.close()
    assert (client.process.wait(30), client.process.stderr.read()) == (0, "")
    with home.api("desk") as bus:
        wait_until(lambda: not bus.store.signals.listeners(bus.me.agent_id), "the monitor to end")


def test_a_channels_nudge_brings_a_session_its_mail_and_spends_its_budget(home):
    bob = home.session("bob", armed=True)
    home.send("bob", "main is red")
    woken = bob.prompt(
        '<channel source="any name" bus="nudge">\n[bus] #1 notify from human\n</channel>'
    )
    assert "> main is red" in woken.context
    assert bob.info["budget"] == 29


def test_a_prompt_typed_before_the_tools_result_is_in_does_not_repeat_its_mail(home):
    bob = home.session("bob")
    bob.prompt(prompt_id="this turn")
    sent = home.send("bob", "once only")
    result = home.run("bus", "inbox", env=bob.env).stdout  # The same claim as the tool makes.
    bob.prompt("and another thing", prompt_id="this turn")
    assert bob.tools(result) == {}
    assert (home.show(sent).status, home.show(sent).deliveries) == ("done", 1)


def test_a_client_never_speaks_as_the_person_or_as_a_live_session(home):
    assert "--name" in home.refusal("mcp", status=2)
    assert "reserved" in home.refusal("mcp", "--name", "human", status=2)
    assert "the person" in home.refusal("mcp", env={"BUS_AGENT_ID": "human"}, status=2)
    home.session("bob")
    assert "already named bob" in home.refusal("mcp", "--name", "bob")


def test_without_the_sdk_the_error_names_the_extra(home):
    program = "import sys; sys.modules['mcp'] = None; from bus.cli import main; main()"
    done = home.run(sys.executable, "-c", program, "mcp", "--name", "desk")
    assert done.returncode == 1 and "uv tool install '.[acp,link,mcp]'" in done.stderr


def test_started_by_the_real_claude_code_it_speaks_for_that_session(lab):
    servers = {"mcpServers": {"bus": {"command": str(BIN / "bus"), "args": ["mcp"]}}}
    sent = []
    lab.when(
        "read it",
        lambda _: sent.append(lab.send("bob", 'a "quoted"\nline')) or [tool("mcp__bus__inbox")],
    )
    bob = lab.start("bob", "--mcp-config", json.dumps(servers), "--allowedTools", "mcp__bus")

    def has_the_tools():
        request = bob.say("ready?")
        bob.wait_until_idle()
        return "mcp__bus__inbox" in json.dumps(request.body)

    wait_until(has_the_tools, timeout=90)
    bob.type("read it")
    assert USERS_MAIL in bob.request("quoted").new_text
    wait_until(lambda: lab.show(sent[0]).status == "done")
    assert lab.show(sent[0]).deliveries == 1
