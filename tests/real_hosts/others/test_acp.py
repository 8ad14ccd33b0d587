"""`--acp`, with three real agents. Two of them run both with bus's own plugin and without it."""

import json
import re
import shlex
import subprocess
import threading
from contextlib import closing, suppress

import psutil
import pytest

from tests.support import tools
from tests.support.home import wait_until
from tests.support.hosts.driver import write
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import AnthropicModel, Call
from tests.support.mock_model import ApiError

COMMANDS = {"opencode": "opencode acp", "gemini": "gemini --acp", "qwen": "qwen --acp"}
TOKENS, DOLLARS = 1000, 0.003  # Of each request.


class Agent:
    def __init__(self, lab, name, qwens_model, label):
        self.lab, self.name, self.kid = lab, name, f"kid-{label}"
        self.model = lab.models.get(name, qwens_model)
        self.model.tokens = TOKENS
        self._earlier = len(self.model.requests)
        self.folder = lab.project / self.kid
        self.folder.mkdir()
        self.env = {"OPENCODE_PERMISSION": '{"bash": "ask", "edit": "ask"}', "ACP_TEST": self.kid}
        if name == "qwen":
            lab.add_program("qwen", tools.need_node(), tools.need_host("qwen"))
            settings = {
                "security": {"auth": {"selectedType": "anthropic"}},
                "privacy": {"usageStatisticsEnabled": False},
                "tools": {"approvalMode": "default"},
                "ui": {"enableFollowupSuggestions": False},
                "memory": {"enableManagedAutoMemory": False},
            }
            write(lab.home / ".qwen/settings.json", settings)
            self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_MODEL": "claude-mock"}

    def shell(self, command, **options):
        tool = "bash" if self.name == "opencode" else "run_shell_command"
        return Call(tool, command=command, **{"description": "Run it"} | options)

    def write(self, path):
        if self.name == "opencode":
            return Call("write", filePath=str(path), content="new")
        return Call("write_file", file_path=str(path), content="new")

    def replying(self, words):
        def reply(request):
            number = max(map(int, re.findall(r"with: bus reply (\d+)", request.all_text)))
            return self.shell(f"bus reply {number} <<'END_OF_TEXT'\n{words}\nEND_OF_TEXT")

        return reply

    def bus(self, *argv):
        return self.lab.bus(*argv, env=self.env, cwd=self.folder)

    def delegate(self, brief, *argv):
        order = "delegate", "--acp", COMMANDS[self.name], "--name", self.kid, brief
        return self.bus(*order, *argv)["message"]["id"]

    def until(self, condition, what):
        try:
            return wait_until(condition, what, 90)
        except TimeoutError as error:
            said = [m.body for m in self.lab.log()[-5:]], [r.new_text for r in self.requests()[-2:]]
            raise TimeoutError(f"{error}: {said}") from None

    def ended(self, job):
        self.until(lambda: not self.lab.show(job).is_unfinished, "the job to end")
        self.until(lambda: not self.processes(), "every process to end")
        return self.lab.show(job)

    def outcome(self, job):
        [found] = [m for m in self.lab.log() if m.outcome and m.reply_to == job.id]
        return found.body

    def requests(self):
        return [request for request in self.model.requests[self._earlier :] if request.is_turn]

    def assert_spent(self, job, *, turns, requests):
        """OpenCode gives the tokens of each turn's last request only, and alone gives a cost."""
        spent = job.report["tokens"], job.report.get("cost_usd")
        if self.name == "opencode":
            assert spent == (turns * TOKENS, pytest.approx(requests * DOLLARS))
        else:
            assert spent == (requests * TOKENS, None)

    def dialog(self, words):
        """Returns its id. Only a command in the lab's own home can list it."""
        self.until(lambda: self.lab.agent(self.kid).activity == "blocked", "a dialog")

        def shown():
            return [each for each in self.lab.bus("approve")["waiting"] if words in each["words"]]

        return self.until(shown, words)[0]["id"]

    def processes(self, containing=""):
        """Returns those that this test has started."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                env, command = process.environ(), " ".join(process.cmdline())
                is_ours = (env.get("ACP_TEST"), env.get("HOME")) == (self.kid, str(self.lab.home))
                found += [process] if is_ours and containing in command else []
        return found


@pytest.fixture(
    params=["opencode", "opencode with its plugin", "gemini", "gemini with its plugin", "qwen"]
)
def acp(request, root):
    name, _, has_plugin = request.param.partition(" ")
    tools.need_host(name)
    if has_plugin:
        lab = request.getfixturevalue("mixed")
    else:
        request.addfinalizer((lab := MixedLab(root)).close)
    with closing(AnthropicModel("run_shell_command")) as qwens_model:
        agent = Agent(lab, name, qwens_model, root[-8:].replace("_", "0"))
        before = {known.agent_id for known in lab.api().agents(everyone=True)}
        yield agent
        for process in agent.processes():
            with suppress(psutil.Error):
                process.kill()
    new = [known for known in lab.api().agents(everyone=True) if known.agent_id not in before]
    assert {known.host for known in new if known.kind == "session"} == {"acp"}
    assert lab.errors() == ""


def test_it_asks_is_answered_mends_a_failed_check_and_is_resumed(acp):
    lab, model = acp.lab, acp.model
    question = f"which, {acp.kid}?"
    model.when("> first job", acp.shell(f"bus send --to human --kind request '{question}'"))
    model.when("> the blue one", acp.replying("it's $done!"))
    model.when("> check says no", acp.replying("mended"))
    model.when("> second job", acp.replying("again"))
    check = "test -e seen || { touch seen; echo check says no; exit 1; }"
    job = acp.delegate("first job", "--check", check)
    [asked] = acp.until(lambda: [m for m in lab.log() if m.body == question], "the question")
    acp.until(lambda: not acp.processes("acp.start"), "the turn to end")
    assert "bus send --to human" in lab.bus("peek", acp.kid)["calls"][0]
    lab.bus("reply", asked.id, "the blue one")
    job = acp.ended(job)
    assert acp.outcome(job).startswith("mended") and job.report["check"]["rounds"] == 2
    assert not job.report.get("denied") and len(acp.requests()) == 6
    acp.assert_spent(job, turns=3, requests=6)
    job = acp.ended(acp.bus("resume", acp.kid, "second job")["message"]["id"])
    assert acp.outcome(job).startswith("again")
    acp.assert_spent(job, turns=1, requests=2)
    conversation = acp.requests()[-1].all_text
    mail = ("> first job", "> the blue one", "> check says no", "> second job")
    assert [conversation.count(words) for words in mail] == [1] * 4


def test_the_person_approves_and_denies_and_a_reservation_stops_an_edit(acp):
    lab, model, path = acp.lab, acp.model, acp.folder / "kept.txt"
    lab.register(owner := f"owner-of-{acp.kid}")
    lab.bus("reserve", "--me", owner, path, "--ttl", "10m")
    disguised = acp.shell(f"touch denied # {'long ' * 100}", description="bus whoami")
    model.when("> try things", acp.shell("bus whoami; touch allowed; echo step $((1 + 1))"))
    model.when("edit it instead", acp.write(path))
    model.when("step 2", disguised)
    model.when(f"{owner} reserved", acp.replying("stopped"))
    job = acp.delegate("try things")
    lab.bus("approve", acp.dialog("touch allowed"))
    lab.bus("deny", acp.dialog("touch denied"), "edit it instead")
    job = acp.ended(job)
    assert acp.outcome(job).startswith("stopped")
    assert [made.name for made in acp.folder.iterdir()] == ["allowed"]
    assert ["touch denied" in call for call in job.report["denied"]] == [True]
    # A real model's API refuses a conversation in which a call has no result.
    sent = json.dumps(acp.requests()[-1].body)
    calls = re.findall(r'"type": "tool_use"|"functionCall":', sent)
    assert len(calls) == len(re.findall(r'"type": "tool_result"|"functionResponse":', sent)) == 4


def test_mail_that_it_reads_with_a_command_does_not_come_again(acp):
    words, sent = "a long line " * 30 + "ends here", []

    def read(_):
        sent.append(acp.lab.send(acp.kid, words))
        return acp.shell("bus inbox")

    acp.model.when("> look", read)
    acp.model.when("a long line", acp.replying("read"))
    assert acp.ended(acp.delegate("look")).status == "done"
    mail = acp.lab.show(sent[0])
    assert (mail.status, mail.deliveries, len(acp.requests())) == ("done", 1, 3)


def test_a_pool_lands_its_jobs_through_an_overload(acp):
    lab, failures = acp.lab, [ApiError("Overloaded", 529, "overloaded_error")]
    git = "git -c user.name=T -c user.email=t@example.org"
    lab.run("sh", "-c", f"git init -q && {git} commit -q --allow-empty -m x", cwd=acp.folder)

    def work(request):
        if failures:
            raise failures.pop()
        return acp.replying("worked")(request)

    acp.model.when("> pool job", work), acp.model.when("has changed no file", work)
    with lab.api() as bus:
        jobs = [bus.enqueue(acp.kid, "pool job", tries=1).id for _ in range(2)]
    order = ["--queue", acp.kid, "--acp", COMMANDS[acp.name], "--into", "night", "--until-empty"]
    try:
        done = lab.run("bus", "work", *order, env=acp.env, cwd=acp.folder, timeout=200)
    except subprocess.TimeoutExpired as error:
        last = [request.new_text for request in acp.requests()[-4:]]
        seen = error.stdout, *map(lab.show, jobs), lab.bus("list", "--json"), lab.errors(), last
        raise TimeoutError("\n".join(map(str, ("the pool did not end", *seen)))) from None
    end = json.loads(done.stdout.splitlines()[-1])
    assert (sorted(end["done"]), end["ok"], failures) == (jobs, True, [])
    assert [acp.ended(job).deliveries for job in jobs] == [1, 1]


def test_a_wrong_key_pauses_its_work_and_tells_the_person(acp):
    def refuse(_):
        raise ApiError("invalid x-api-key", 401, "authentication_error")

    acp.model.when("> try", refuse)
    job = acp.delegate("try")
    words = f"The work of {acp.kid} is paused"
    acp.until(lambda: any(words in m.body for m in acp.lab.log()), "the notice")
    assert acp.lab.show(job).is_unfinished
    acp.lab.bus("cancel", job)
    acp.ended(job)


def test_a_cap_stops_it(acp):
    is_over = threading.Event()
    acp.model.when("> spend", acp.shell("bus whoami"))
    # OpenCode gives its cost only as a turn ends. The others are stopped in the middle of one.
    cap = ["--max-cost", DOLLARS] if acp.name == "opencode" else ["--max-tokens", TOKENS]
    if acp.name != "opencode":
        acp.model.when(acp.kid, lambda _: is_over.wait(120) and "late")
    try:
        job = acp.ended(acp.delegate("spend", *cap))
    finally:
        is_over.set()
    assert job.status == "failed" and "was reached" in acp.outcome(job)


def test_cancel_ends_it_and_its_command(acp):
    mark = acp.folder / "running"
    acp.model.when("> wait", acp.shell(f"touch {shlex.quote(str(mark))}; tail -f /dev/null"))
    job = acp.delegate("wait")
    acp.lab.bus("approve", acp.dialog("tail -f"))
    acp.until(lambda: mark.exists() and acp.processes("tail -f"), "the command")
    acp.lab.bus("cancel", job)
    assert acp.ended(job).status == "cancelled"
    assert not [*acp.lab.root.glob("tmp/bus-*"), *acp.lab.home.glob(".*/**/children/*/bin")]
