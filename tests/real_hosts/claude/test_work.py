"""Unattended work on the real host: pools, checks, landing, outages and caps."""

import json
import re
import time

import pytest

from bus.system import processes
from tests.support.home import ROOT, wait_until
from tests.support.lab import bash
from tests.support.mock_model import ApiError, tool

MAY_RUN_ANYTHING = ("--", "--allowedTools", "Bash")


def job_in(request):
    return re.findall(r"#(\d+) job", request.all_text)[0]


def doing(command, words="finished"):
    return lambda request: bash(f"{command} && bus reply {job_in(request)} '{words}'")


@pytest.fixture
def repo(lab):
    """A project whose check fails while any file says BROKEN."""
    (lab.project / "bus.toml").write_text('[checks]\ntest = "! grep -l BROKEN *.txt"\n')
    (lab.project / "first.txt").write_text("fine\n")
    identity = "git config user.name T && git config user.email t@example.org"
    script = f"git init -q -b main && {identity} && git add . && git commit -qm start"
    assert lab.run("sh", "-c", script).returncode == 0
    lab.bus("trust", "--yes")
    lab.model.usage = {"input_tokens": 1000, "output_tokens": 100}
    return lab


def work(lab, *argv, status=0, env=None):
    done = lab.run("bus", "work", "--queue", "night", "--until-empty", *argv, env=env, timeout=90)
    assert done.returncode == status, (done.stdout, done.stderr, lab.errors())
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_readmes_night_works_as_written_on_a_new_project(lab):
    section = (ROOT / "README.md").read_text().partition("## A plan for the night")[2]
    settings, plan, commands = re.findall(r"```\w+\n(.*?)```", section, re.S)[:3]
    (lab.project / "bus.toml").write_text(settings)
    (lab.project / "plan.md").write_text(plan)
    files = {"greet.sh": "greet.sh", "count.sh": "count.sh", "a guide": "GUIDE"}
    for words, name in reversed(files.items()):
        write = tool("Write", file_path=name, content="echo fine\n")
        lab.when(f"] Write {words}", [write])
    lab.when("File created", lambda request: bash(f"bus reply {job_in(request)} written"))

    start = "git init -q; git -c user.name=T -c user.email=t@t.org commit -qm Start --allow-empty"
    answered = commands.replace("bus trust", "bus trust --yes")  # There is no terminal to ask on.
    done = lab.run("sh", "-ec", f"{start}\n{answered}", timeout=90)

    assert done.returncode == 0, (done.stdout, done.stderr, lab.errors())
    assert sorted(lab.run("git", "ls-files").stdout.split()) == sorted(files.values())


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_a_plan_loaded_in_the_evening_has_landed_checked_by_the_morning(repo, where):
    plan = [
        {"key": "docs", "body": "DOCS", "after": ["api", "lie"]},
        {"key": "api", "body": "API"},
        {"key": "lie", "body": "LIE"},
    ]
    (repo.project / "plan.jsonl").write_text("\n".join(map(json.dumps, plan)))
    repo.when("its check failed", doing("echo mended > lie.txt"))
    repo.when("> DOCS", doing("cat api.txt lie.txt > docs.txt"))
    repo.when("> API", doing("echo api > api.txt && git add . && git commit -qm api", "API is in"))
    repo.when("> LIE", doing("echo BROKEN > lie.txt", "all pass"))

    docs, api, lie = repo.bus("send", "--queue", "night", "--envelope", "plan.jsonl")["ids"]
    gate = "--max", "3", "--check", "test", "--into", "night", "--max-cost", "20"
    events = work(repo, *gate, *where, *MAY_RUN_ANYTHING)
    reports = {
        job["id"]: job["report"] for job in repo.bus("jobs", "--since", "12h", "--json")["jobs"]
    }
    assert repo.run("git", "merge", "night").returncode == 0

    assert (repo.project / "docs.txt").read_text() == "api\nmended\n"
    assert (events[0]["mode"], sorted(events[-1]["done"])) == ("default", sorted(reports))
    assert [reports[job]["check"]["rounds"] for job in (api, lie, docs)] == [1, 2, 1]
    assert (reports[api]["tokens"], reports[api]["commits"]) == (2200, 1)
    assert reports[api]["cost_usd"] > 0
    landed = repo.run("git", "rev-list", "--first-parent", "night").stdout.split()[:-1]
    assert sorted(landed) == sorted(report["landed"] for report in reports.values())
    assert "API is in" in repo.model.wait_for_request(lambda r: "> DOCS" in r.new_text).new_text
    assert len(repo.turns()) == 8  # Two for each job, and two for the repair.
    assert "[bus/" not in repo.run("git", "worktree", "list").stdout
    assert repo.errors() == ""


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_an_outage_spends_no_try_and_the_same_conversation_goes_on(repo, where):
    ends = []

    def overloaded_at_first(request):
        ends[:] = ends or [time.monotonic() + 4]
        if time.monotonic() < ends[0]:
            raise ApiError("Overloaded", 529, "overloaded_error")
        return doing("true")(request)

    repo.when("> FLAKY", overloaded_at_first)
    job = repo.bus("send", "--queue", "night", "--tries", "1", "FLAKY")["message"]["id"]
    events = work(repo, *where, *MAY_RUN_ANYTHING, env={"CLAUDE_CODE_MAX_RETRIES": "1"})
    assert {"limited", "done"} <= {event["event"] for event in events}
    assert repo.show(job).deliveries == 1 and len({r.session_id for r in repo.turns()}) == 1
    assert repo.turns()[-1].all_text.count("> FLAKY") == 1
    assert "Your turn ended with job" not in repo.turns()[-1].all_text


@pytest.mark.parametrize("cap", [("--max-cost", "0.03"), ("--max-tokens", "5000")])
def test_a_cap_stops_each_child_within_one_request_and_spends_no_try(repo, cap):
    repo.when("", lambda _: bash("true"))
    for _ in range(3):
        repo.bus("send", "--queue", "night", "LOOP")
    events = work(repo, "--headless", "--max", "2", *cap, *MAY_RUN_ANYTHING, status=1)
    assert "cap" in events[-1]["stopped"]
    assert 4 <= len(repo.turns()) <= 5 + 2
    assert [(job.status, job.deliveries) for job in repo.log()] == [("new", 0)] * 3


def test_an_agent_whose_host_is_retrying_is_listed_as_limited(lab):
    def limited(_):
        raise ApiError("slow down", 429, "rate_limit_error")

    lab.when("> BUSY", limited)
    lab.bus("delegate", "--name", "kid", "BUSY")
    wait_until(lambda: lab.agent("kid").activity == "limited", "the outage to show", 60)


@pytest.mark.parametrize(
    ("status", "words", "event"),
    [
        (400, "You have reached your specified API usage limits.", "limited"),
        (400, "You're out of extra usage. Add more and keep going.", "limited"),
        (400, "This organization has been disabled.", "limited"),
        (402, "Payment required.", "limited"),
        (408, "Request timeout.", "limited"),
        (405, "<html><body><h1>Blocked by your network</h1></body></html>", "stopping"),
        (404, "model: not-a-model", "stopping"),
        (400, "prompt is too long: 250000 tokens > 200000 maximum", "failed"),
    ],
)
def test_only_an_error_that_is_the_jobs_own_fails_it(lab, status, words, event):
    def refuse(request):
        raise ApiError(words, status)

    lab.model.script = refuse
    lab.bus("send", "--queue", "night", "--tries", "1", "work")
    env = {"CLAUDE_CODE_MAX_RETRIES": "0"}
    pool = lab.lines("bus", "work", "--queue", "night", "--headless", env=env)
    events = (json.loads(pool.next(60)) for _ in range(20))
    found = next(each for each in events if each["event"] in ("limited", "stopping", "failed"))
    assert found["event"] == event, found
    pool.process.terminate(), pool.process.wait()


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_the_mornings_answer_reaches_the_conversation_that_asked(repo, where):
    repo.when("Use 8080", doing("echo 8080 > port.txt"))
    repo.when("> ASK", bash("bus send --to human --kind request 'Which port?'"))
    repo.bus("send", "--queue", "night", "ASK")
    options = "--into", "night", *where, "--", "--allowedTools", "Bash"
    [waits] = work(repo, *options, status=1)[-1]["waits"]
    repo.bus(*waits["command"].split()[1:3], "Use 8080."), work(repo, *options)
    assert repo.run("git", "show", "night:port.txt").stdout == "8080\n"
    assert len({request.session_id for request in repo.turns()}) == 1


def test_a_child_that_waits_for_its_dev_server_is_reminded_and_then_ended_with_it(repo):
    repo.configure('remind_after = "9s"')
    serve = tool("Bash", command="echo $$ > ../pid; exec sleep 983", run_in_background=True)
    repo.when("> SERVE", [serve])
    repo.bus("send", "--queue", "night", "--tries", "1", "SERVE")
    work(repo, "--into", "night", "--", "--allowedTools", "Bash", status=1)
    assert "no sign of work" in repo.show(1).note and "no sign of work" in repo.turns()[-1].new_text
    assert not processes.stamp(int((repo.root / "pid").read_text()))


def test_a_reviewer_gives_its_verdict_with_the_reply_tool(repo):
    def approves(request):
        return [tool("mcp__bus__reply", id=int(job_in(request)), body="fine")]

    repo.when("review another agent's work", approves)
    repo.when("> WORK", doing("touch a"))
    repo.bus("send", "--queue", "night", "WORK")
    work(repo, "--into", "night", "--review", "claude", *MAY_RUN_ANYTHING)
    assert repo.show(1).report["reviews"] == [{"verdict": "approved", "words": "fine"}]
