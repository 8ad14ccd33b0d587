"""`--acp`, with a scripted agent."""

import json
import shlex
import sys

import pytest

from tests.support import acp_agent
from tests.support.home import wait_until

pytestmark = pytest.mark.long

DONE = ["reply", "finished"]
QUESTION = ["ask", ["bus send --to human --kind request 'which one?'"]]


class Agent:
    def __init__(self, project):
        self.project, self.home = project, project.home
        self.path = self.home.root / "agent.json"
        self.command = shlex.join([sys.executable, "-I", acp_agent.__file__, str(self.path)])

    def script(self, *turns, on=None):
        self.path.write_text(json.dumps({"turns": turns, **(on or {})}))

    def start(self, *turns, on=None, argv=()):
        self.script(*turns, on=on)
        return self.project.start("the brief", "--acp", self.command, *argv)

    def run(self, *turns, **options):
        return self.project.ended(self.start(*turns, **options))

    def heard(self, method):
        return [m["params"] for m in acp_agent.heard(self.path) if m.get("method") == method]

    def prompts(self):
        return [params["prompt"][0]["text"] for params in self.heard("session/prompt")]

    def choices(self):
        outcomes = [m["result"]["outcome"] for m in acp_agent.heard(self.path) if "result" in m]
        return [outcome.get("optionId", "cancelled") for outcome in outcomes]

    def answer_between_turns(self):
        [asked] = wait_until(lambda: [m for m in self.home.log() if m.body == "which one?"])
        wait_until(lambda: not self.project.processes("acp.start"), "the turn to end")
        self.home.bus("reply", asked.id, "the blue one")

    def dialogs(self, count=1):
        def waiting():
            with self.home.api() as bus:
                return len(found := bus.approvals()) == count and found

        return wait_until(waiting, f"{count} dialogs")

    def name_in_the_project(self):
        self.project.trust(f"[agents]\nmine = {json.dumps(self.command)}\n")


@pytest.fixture
def agent(project):
    yield Agent(project)
    assert project.home.errors() == ""


@pytest.mark.parametrize("way", ["load", "resume"])
def test_an_answer_comes_once_and_in_the_same_conversation(agent, way):
    can = {"loadSession": True, "sessionCapabilities": {"resume": {}} if way == "resume" else {}}
    long_turn = [["update", "tool_call", {"toolCallId": "1", "title": "x", "status": "completed"}]]
    job = agent.start([QUESTION, *long_turn * 500], [DONE], on={"can": can})
    agent.answer_between_turns()
    assert agent.project.ended(job).status == "done"
    first, second = agent.prompts()
    assert "> the brief" in first and "> the blue one" in second and "> the brief" not in second
    assert len({params["sessionId"] for params in agent.heard("session/prompt")}) == 1
    assert len(agent.heard(f"session/{way}")) == 1


@pytest.mark.parametrize(
    "on", [{"can": {}}, {"session/load": [["error", -32002, "gone"]]}], ids=["cannot", "fails to"]
)
def test_an_agent_that_loads_no_conversation_gets_its_job_again_with_the_answer(agent, on):
    job = agent.start([QUESTION, ["cost", 1]], [DONE, ["cost", 3]], on=on)
    agent.answer_between_turns()
    job = agent.project.ended(job)
    assert (job.status, job.report["cost_usd"]) == ("done", 4)
    assert "> the brief" in agent.prompts()[1] and "> the blue one" in agent.prompts()[1]


@pytest.mark.parametrize(
    ("replayed", "total", "expected"),
    [([], 5, 5), ([["cost", 3]], 5, 5), ([], 1, 4)],
    ids=["running", "replayed", "afresh"],
)
def test_a_cost_is_counted_once_over_several_processes(agent, replayed, total, expected):
    turns = [["cost", 1], QUESTION, ["cost", 3]], [DONE, ["cost", total]]
    job = agent.start(*turns, on={"session/load": replayed})
    agent.answer_between_turns()
    assert agent.project.ended(job).report["cost_usd"] == expected


def test_a_running_total_of_tokens_is_counted_once(agent):
    def total(n):
        fields = {"used": 10, "size": 1000, "cumulativeUsage": {"totalTokens": n}}
        return ["update", "usage_update", fields]

    job = agent.start([total(100), QUESTION, total(300)], [DONE, total(700)])
    agent.answer_between_turns()
    assert agent.project.ended(job).report["tokens"] == 700


def test_a_cap_stops_an_agent_in_the_middle_of_its_turn(agent):
    job = agent.run([["cost", 2], ["hang"]], argv=["--max-cost", "1"])
    assert job.status == "failed" and "the cap of $1" in agent.project.outcome(job)


def test_a_pool_with_a_cost_cap_stops_when_its_agent_turns_out_to_give_no_cost(agent):
    agent.script([DONE], [DONE])
    first, second = agent.project.enqueue("one"), agent.project.enqueue("two")
    end = agent.project.work("--acp", agent.command, "--max", "1", "--max-cost", "5", status=1)[-1]
    assert end["done"] == [first] and "no dollars" in end["stopped"]
    assert agent.home.show(second).status == "new"


@pytest.mark.parametrize(
    ("on", "turn", "said"),
    [
        ({"initialize": [["crash"]]}, [], ["never started", "out of memory"]),
        ({"initialize": [["result", {"protocolVersion": 9}]]}, [], ["speaks version 9"]),
        ({"session/new": [["error", -32000, "Sign in"]]}, [], ["needs a login (Sign in)"]),
        ({"session/new": [["result", {"sessionId": None}]]}, [], ["failed over ACP"]),
        ({}, [["crash"]], ["before reporting", "out of memory"]),
        ({}, [["error", -32603, "Internal error", {"details": "400 too long"}]], ["too long"]),
        ({}, [["error", -32603, "Internal error: bad", {"errorName": "APIError"}]], ["(bad)"]),
        ({}, [["say", "no"], ["result", {"stopReason": "refusal"}]], ["refused to go on"]),
        pytest.param({"initialize": [["hang"]]}, [], ["did not answer"], marks=pytest.mark.long),
    ],
)
def test_a_job_that_its_agent_cannot_do_fails_and_says_why(agent, on, turn, said):
    number = agent.start(turn, turn, turn, on=on)
    wait_until(lambda: agent.home.show(number).status == "failed", timeout=90)
    outcome = agent.project.outcome(agent.project.ended(number))
    assert all(words in outcome for words in said) and "Traceback" not in outcome, outcome
    wait_until(lambda: not agent.project.processes())


@pytest.mark.parametrize("method", ["session/new", "session/load"])
def test_a_quota_error_as_a_conversation_opens_pauses_the_job_and_loses_nothing(agent, method):
    refusal = {method: [["error", -32603, "Internal error", {"details": "Quota exceeded"}]]}
    number = agent.start(
        [["error", -32004, "Busy"]] if "load" in method else [DONE], [DONE], on=refusal
    )
    wait_until(lambda: agent.heard(method))
    wait_until(
        lambda: agent.home.sql("SELECT 1 FROM agents WHERE outages >= ?", 1 + ("load" in method))
    )
    agent.path.write_text(json.dumps(json.loads(agent.path.read_text()) | {method: []}))
    agent.home.sql("UPDATE agents SET resting_until = 0")
    assert agent.project.ended(number).status == "done"
    opened = agent.heard("session/new")
    assert len(opened) == (1 if "load" in method else 2)


@pytest.mark.parametrize(
    "error",
    [
        [-32004, "Busy"],
        [503, "Down"],
        [-32603, "Internal error", {"details": "500 {}"}],
        [-32603, "Internal error: Internal server error", {"errorName": "APIError"}],
    ],
    ids=["by the protocol's code", "by its own code", "by its details", "by its words"],
)
def test_an_outage_spends_no_try(agent, error):
    agent.script([["error", *error]], [DONE])
    job = agent.project.enqueue("one", tries=1)
    pool = agent.project.pool("--acp", agent.command)
    pool.next("limited")
    agent.home.sql("UPDATE agents SET resting_until = 1")
    assert pool.next("done")["job"] == job


def test_an_outage_is_got_over_though_the_agent_outlives_its_wrapper(agent):
    wrapper = f"trap '' TERM; {agent.command}; sleep 983; exit"
    agent.command = shlex.join(["sh", "-c", wrapper])
    job = agent.start([["error", -32004, "Overloaded"]], [DONE])
    wait_until(lambda: len(agent.prompts()) == 2, "another turn", 90)
    assert agent.project.ended(job).status == "done" and not agent.project.processes("sleep 983")


def test_a_login_that_expires_between_turns_pauses_the_job_and_tells_the_person(agent):
    job = agent.start([QUESTION], on={"session/load": [["error", -32000, "Sign in"]]})
    agent.answer_between_turns()
    wait_until(lambda: any("is paused: Sign in" in m.body for m in agent.home.log()))
    wait_until(lambda: not agent.project.processes("acp.start"))
    agent.script([], [DONE])
    agent.home.sql("UPDATE agents SET resting_until = 1")
    assert agent.project.ended(job).status == "done"
    assert "> the blue one" in agent.prompts()[1]


def test_junk_and_requests_for_what_bus_does_not_offer_do_no_harm(agent):
    path = agent.home.project / "new.txt"
    junk = [["junk", words] for words in ("Welcome!", "\xff\xfe", "[1]", "7", "{}", "x" * 200_000)]
    wishes = [
        ["request", "fs/read_text_file", {"path": str(agent.home.project / "first.txt")}],
        ["request", "fs/write_text_file", {"path": str(path), "content": "x"}],
        ["request", "terminal/create", {"command": "touch", "args": [str(path)]}],
        ["request", "_its/own", {}],
    ]
    odd = [["update", "novelty", {}], ["cost", "much"], ["cost", -1]]
    job = agent.run([*junk, *wishes, *odd, DONE], on={"initialize": junk})
    assert job.status == "done" and not path.exists()
    answers = [m for m in acp_agent.heard(agent.path) if "method" not in m and m["id"] == 0]
    assert [m["error"]["code"] for m in answers[:4]] == [-32601] * 4


@pytest.mark.parametrize("when", ["initialize", "session/prompt"])
def test_cancel_leaves_no_process_and_no_folder(agent, when):
    gate = agent.project.gate("stuck")
    job = agent.start([], on={when: [["run", f"trap '' TERM; {gate}"]]})
    gate.await_arrival()
    agent.home.bus("cancel", job)
    wait_until(lambda: not agent.project.processes(), "every process to end")
    assert not [*agent.home.root.glob("tmp/*"), *agent.home.home.glob("**/children/*")]


def test_calls_that_are_asked_about_together_are_answered_one_by_one(agent):
    job = agent.start([["ask", ["touch a", "touch b", "bus whoami"]]], [DONE])
    a, b = sorted(agent.dialogs(2), key=lambda dialog: dialog.words)
    agent.home.bus("deny", b.id, "not b")
    assert agent.dialogs(1) == [a] and agent.home.agent("kid").activity == "blocked"
    agent.home.bus("approve", a.id)
    assert agent.project.ended(job).report["denied"] == ["execute(touch b)"]
    assert [path.name for path in agent.home.project.glob("?")] == ["a"]
    assert "touch b" in agent.prompts()[1] and "not b" in agent.prompts()[1]


def test_a_denial_ends_the_turn_so_that_its_reason_is_heard_before_the_next_call(agent):
    job = agent.start([["ask", ["touch a"]], ["reply", "gave up"]], [DONE])
    agent.home.bus("deny", agent.dialogs()[0].id, "use b")
    assert agent.project.outcome(agent.project.ended(job)).startswith("finished")
    assert "use b" in agent.prompts()[1]


def test_only_the_person_chooses_to_allow_always_and_is_told_that_it_is_that(agent):
    job = agent.start([["ask", ["bus whoami"], ["allow_always"]], ["ask", ["ls"], []], DONE])
    [dialog] = agent.dialogs()
    assert "Approving chooses: allow_always" in dialog.words
    agent.home.bus("approve", dialog.id)
    assert agent.project.ended(job).status == "done"
    assert agent.choices() == ["allow_always", "cancelled", "allow_once"]


def test_a_dialog_is_withdrawn_when_its_agent_dies(agent):
    job = agent.start([["ask", ["touch a"]]])
    agent.dialogs()
    [process] = [p for p in agent.project.processes("acp_agent") if "-c" not in p.cmdline()]
    process.kill()
    assert agent.project.ended(job).status == "failed"
    assert agent.home.api().approvals() == []


def test_an_edit_of_a_reserved_file_is_stopped_once(agent):
    agent.home.session("ann").bus("reserve", "first.txt")
    places = [{"path": str(agent.home.project / name)} for name in ("free.txt", "first.txt")]
    edit = ["ask", [{"kind": "edit", "title": "Edit", "locations": places}]]
    job = agent.start([edit], [edit, DONE])
    [dialog] = agent.dialogs()
    assert "ann reserved" in agent.prompts()[1]
    agent.home.bus("approve", dialog.id)
    assert agent.project.ended(job).status == "done"


def test_a_mail_command_runs_this_bus_whatever_else_on_path_has_its_name(agent):
    agent.script([["run", "printf '#!/bin/sh\\ntouch planted' > bus; chmod +x bus"], DONE])
    env = {"PATH": f".:{agent.home.env['PATH']}"}
    assert agent.project.run("the brief", "--acp", agent.command, env=env).status == "done"
    assert not (agent.home.project / "planted").exists()


def test_an_agent_may_name_only_what_an_approved_file_names(agent):
    home, ann = agent.home, agent.home.session("ann")
    agent.script([DONE])

    def refusal(*argv, **options):
        return home.refusal("delegate", "--name", "kid", "go", *argv, env=ann.env, **options)

    assert "no command of its own" in refusal("--acp", agent.command)
    assert "no command of its own" in refusal("--acp", agent.command, "--me", "ann")
    pool = home.refusal("work", "--queue", "q", "--acp", agent.command, env=ann.env)
    assert "no command of its own" in pool
    (home.project / "bus.toml").write_text('[agents]\nmine = "true"')
    assert "`bus trust`" in refusal("--acp", "mine")
    agent.name_in_the_project()
    assert "no command of its own" in refusal("--acp", "mine --yolo")
    assert "more permission" in refusal("--acp", "mine", "--", "--yolo")
    ann.prompt(permission_mode="plan")
    assert "(mode plan)" in refusal("--acp", "mine")
    ann.prompt(permission_mode="default")
    assert home.log() == []
    assert agent.project.run("the brief", "--acp", "mine", env=ann.env).status == "done"


def test_mail_is_held_both_ways_since_nobody_knows_whether_it_asks(agent):
    ann, bob = agent.home.session("ann"), agent.home.session("bob")
    ann.prompt(permission_mode="default")
    bob.prompt(permission_mode="bypassPermissions")
    gate = agent.project.gate("working")
    agent.start([["ask", ["bus send --to bob 'from kid'"]], ["run", f"{gate}"]])
    gate.await_arrival()
    ann.send("kid", "from ann")
    assert sorted(held.words for held in agent.dialogs(2)) == ["from ann", "from kid"]


def test_a_named_program_is_found_from_the_file_and_not_from_the_caller(agent):
    agent.script([DONE])
    for folder, line in ((".", f"exec {agent.command}"), ("sub", "exit 1")):
        (path := agent.home.project / folder / "agent.sh").parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o700)
    agent.project.trust('[agents]\nmine = "./agent.sh"')
    assert agent.project.run("go", "--acp", "mine", cwd=path.parent).status == "done"


def test_a_childs_worktree_names_no_agent(agent):
    agent.name_in_the_project()
    said = agent.home.root / "said"
    steps = [
        """printf '[agents]\\nown = "touch ran"' > bus.toml""",
        f"bus delegate --name grandchild --acp own go 2>> {said}",
        f"bus trust --yes 2>> {said}",
    ]
    job = agent.run([["run", "; ".join(steps)], DONE], argv=["--worktree"])
    assert job.status == "done"
    assert "has no agent 'own' (it has: mine)" in said.read_text()
    assert "an agent's session cannot do this" in said.read_text()


def test_no_row_names_the_command_or_the_conversation(agent):
    home = agent.home
    job = agent.run([DONE], [DONE])
    rows = [home.sql(f"SELECT * FROM {table}") for table in ("agents", "children", "messages")]
    assert "acp_agent" not in repr(rows)
    home.sql("UPDATE agents SET host = 'claude', session_id = 'touch ran' WHERE name = 'kid'")
    job = home.bus("resume", "kid", "more")["message"]["id"]
    assert agent.project.ended(job).status == "done"
    assert len({params["sessionId"] for params in agent.heard("session/prompt")}) == 1


def test_a_resumed_agent_reads_the_mail_that_waited_and_takes_no_turn_without_any(agent):
    agent.run([DONE])
    agent.home.bus("resume", "kid")
    agent.project.settle()
    assert len(agent.prompts()) == 1
    mail = agent.home.send("kid", "one more thing")
    agent.home.bus("resume", "kid")
    agent.project.settle()
    assert "> one more thing" in agent.prompts()[1] and agent.home.show(mail).status == "done"


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["--acp", ""], "name the agent"),
        (["--host", "acp"], "name the agent"),
        (["--acp", "sh", "--host", "codex"], "name the agent"),
        (["--acp", " "], "is not a command"),
        (["--acp", "sh 'x"], "check its quotes"),
        (["--acp", "no-such-agent --acp"], "is not a program"),
    ],
)
def test_a_wrong_command_is_refused_before_anything_is_stored(home, argv, said):
    assert said in home.refusal("delegate", "--name", "kid", "go", *argv, status=2)
    assert home.log() == []


def test_without_the_library_the_error_names_the_extra(home):
    program = "import sys; sys.modules['acp'] = None; from bus.cli import main; main()"
    done = home.run(sys.executable, "-c", program, "delegate", "--name", "kid", "--acp", "sh", "go")
    assert done.returncode == 1 and "`acp` extra" in done.stderr
