"""Pi and OpenCode."""

import re

import pytest

from tests.support.codex_gemini_model import Call, Shell
from tests.support.home import wait_until

HOSTS = pytest.mark.parametrize("host", ["pi", "opencode"])


def replying(words):
    def reply(request):
        number = re.findall(r"with: bus_reply, id (\d+)", request.all_text)[-1]
        return Call("bus_reply", id=int(number), body=words)

    return reply


@HOSTS
def test_mail_comes_at_a_prompt_mid_turn_and_by_a_wake(mixed, host):
    agent = mixed.session_of(host)
    first = mixed.send(host, "at the prompt")
    assert "> at the prompt" in agent.say("anything?").new_text
    mixed.wait_until_read(first)
    agent.wait_until_idle()
    mixed.register("script")
    agent.model.when("run it", Shell(f"bus whoami; bus send --me script --to {host} mid-turn"))
    agent.type("run it")
    assert f'"name":"{host}"' in agent.request("> mid-turn").new_text
    agent.arm()
    agent.model.when("> well?", replying("yes"))
    asked = mixed.send(host, "well?", "--kind", "request")
    assert mixed.bus("wait", asked, "--timeout", "20")["messages"][0]["body"] == "yes"
    assert mixed.bus("peek", host)["calls"]


@HOSTS
@pytest.mark.parametrize("where", [["--headless"], ["--close"]], ids=["headless", "tmux"])
def test_a_child_does_its_job_and_is_resumed(mixed, host, where):
    name = f"{host}-kid"
    mixed.models[host].when("> first job", replying("one"))
    mixed.models[host].when("> second job", replying("two"))
    order = ["delegate", "--host", host, "--name", name, "first job", *where]
    job = mixed.bus(*order, env=mixed.in_a_pane())["message"]["id"]
    [outcome] = mixed.bus("wait", job, "--timeout", "40")["messages"]
    assert outcome["body"].startswith("one") and outcome["report"]["cost_usd"] > 0
    wait_until(lambda: mixed.agent(name).status == "dead")
    job = mixed.bus("resume", name, "second job", *where, env=mixed.in_a_pane())["message"]["id"]
    [outcome] = mixed.bus("wait", job, "--timeout", "40")["messages"]
    assert outcome["body"].startswith("two")
    assert "first job" in mixed.models[host].requests[-1].all_text


def test_a_child_runs_over_acp(mixed):
    def reply(request):
        number = re.findall(r"with: bus reply (\d+)", request.all_text)[-1]
        return Shell(f"bus reply {number} finished")

    mixed.models["opencode"].when("> acp job", reply)
    job = mixed.bus("delegate", "--acp", "opencode acp", "--name", "kid", "acp job")["message"][
        "id"
    ]
    [outcome] = mixed.bus("wait", job, "--timeout", "40")["messages"]
    assert outcome["body"].startswith("finished") and outcome["report"]["cost_usd"] > 0
