"""Resume, peek, approve and held mail, on the real host."""

import re

import pytest

from tests.support.home import wait_until
from tests.support.lab import Session, bash
from tests.support.mock_model import tool


def dialog(lab):
    [only] = wait_until(lambda: lab.bus("approve")["waiting"], "a dialog", 60)
    return only


def finishing_after(lab, words):
    lab.when(words, bash("bus reply 1 'finished'"))


def test_a_denial_and_its_reason_reach_the_agent(lab):
    lab.when("> RISKY", bash("touch made"))
    finishing_after(lab, "use staging")
    lab.bus("delegate", "--name", "kid", "RISKY", "--headless")
    lab.bus("deny", dialog(lab)["id"], "use staging")
    [outcome] = lab.bus("wait", "1", "--timeout", "60")["messages"]
    assert outcome["report"]["denied"] == ["Bash(touch made)"]
    assert not (lab.project / "made").exists()


def kid_of(lab):
    agent = lab.agent("kid")
    return Session(lab, agent.pane, agent.pid)


@pytest.mark.parametrize("key", ["Enter", None, "Escape"], ids=["yes", "no", "escape"])
def test_an_answer_at_the_dialog_wins_and_the_notice_is_withdrawn(lab, key):
    lab.when("> RISKY", bash("touch made && sleep 100"))
    lab.bus("delegate", "--name", "kid", "RISKY", env=lab.inside_tmux())
    waiting, kid = dialog(lab), kid_of(lab)
    kid.wait_for_screen("Do you want to proceed")
    kid.answer("Do you want to proceed", key or no_key(kid))
    wait_until(lambda: lab.show(waiting["id"]).status == "cancelled", "the notice to go")
    assert "waits for no answer" in lab.refusal("approve", waiting["id"])
    wait_until(lambda: (lab.project / "made").exists() == (key == "Enter"))
    assert lab.bus("peek", "kid")["state"] != "blocked" and lab.errors() == ""


def no_key(session):
    return re.search(r"(\d)\. No", session.screen())[1]


def by_file(lab):
    return {each["words"].split()[2]: each["id"] for each in lab.bus("approve")["waiting"]}


@pytest.fixture
def two_dialogs(lab):
    """Two subagents of a child each ask to touch a file. Returns the dialogs' ids by file."""
    words = {"LEFT": "left", "RIGHT": "right"}
    lab.when("> RISKY", [tool("Agent", description=word, prompt=word) for word in words])
    for word, file in words.items():
        lab.when(word, lambda r, file=file: bash(f"touch {file}") if r.is_subagent else None)
    lab.register("boss")
    lab.bus("delegate", "--name", "kid", "RISKY", "--me", "boss", env=lab.inside_tmux())
    return wait_until(lambda: len(found := by_file(lab)) == 2 and found, "both dialogs", 60)


def test_of_two_dialogs_each_takes_only_its_own_answer(lab, two_dialogs):
    wait_until(lambda: len(lab.log(agent="boss", search="blocked")) == 2, "both to have lasted")
    assert lab.bus("peek", "kid")["state"] == "blocked"
    lab.bus("approve", two_dialogs["right"])
    wait_until((lab.project / "right").exists)
    assert by_file(lab) == {"left": two_dialogs["left"]}
    lab.bus("deny", two_dialogs["left"], "not that one")
    lab.model.wait_for_request(lambda request: "not that one" in request.new_text)
    assert not (lab.project / "left").exists()


def test_a_session_with_no_job_keeps_its_dialog_to_itself(lab):
    lab.when("something risky", bash("touch made"))
    bob = lab.start("bob")
    bob.type("something risky"), bob.wait_for_screen("Do you want to proceed")
    wait_until(lambda: bob.info.activity == "blocked")
    assert lab.bus("approve")["waiting"] == [] and "hook" not in bob.screen().lower()
    bob.answer("Do you want to proceed", "Enter")
    wait_until((lab.project / "made").exists)
    assert lab.log() == []


def test_a_childs_second_job_is_reported_at_its_dialog_and_on_its_screen(lab):
    finishing_after(lab, "> FIRST")
    lab.when("> RISKY", bash("touch made"))
    lab.bus("delegate", "--name", "kid", "FIRST", "--wait", env=lab.inside_tmux())
    second = lab.send("kid", "RISKY", "--kind", "delegate")
    assert dialog(lab)["job"] == second
    wait_until(lambda: "Do you want to proceed" in lab.bus("peek", "kid", "--screen")["screen"])
    lab.bus("cancel", second)
    wait_until(lambda: not lab.bus("approve")["waiting"], "the offer to end with the job")
    assert not (lab.project / "made").exists()


def test_a_childs_question_goes_to_the_sender_of_its_job(lab):
    options = [{"label": name, "description": "a database"} for name in ("Postgres", "SQLite")]
    question = {
        "question": "Which one?",
        "header": "Store",
        "options": options,
        "multiSelect": False,
    }
    lab.when("> CHOOSE", [tool("AskUserQuestion", questions=[question])])
    finishing_after(lab, "> SQLite, please")
    lab.bus("delegate", "--name", "kid", "CHOOSE", "--close")
    [asked] = lab.bus("wait", "1", status=3)["messages"]
    assert asked["body"] == "Which one?\n- Postgres: a database\n- SQLite: a database"
    lab.bus("reply", asked["id"], "SQLite, please")
    lab.bus("wait", "1", "--timeout", "60")


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_an_exited_agent_is_resumed_in_its_conversation_with_its_limits(lab, where):
    reviewer = lab.start("reviewer", "--permission-mode", "plan", "--disallowedTools", "Write")
    reviewer.say("remember the word PELICAN"), reviewer.wait_until_idle()
    before = reviewer.info
    reviewer.type("/exit")
    wait_until(lambda: lab.agent("reviewer").status == "dead")
    sent = lab.bus("send", "--to", "reviewer", "--kind", "request", "Which word?")["message"]
    assert "bus resume reviewer" in sent["detail"]
    assert [agent["name"] for agent in lab.bus("list", "--json")["agents"]] == ["reviewer"]

    lab.when("> Which word?", bash(f"bus reply {sent['id']} PELICAN"))
    lab.bus("resume", "reviewer", *where)
    assert lab.bus("wait", sent["id"], "--timeout", "60")["messages"][0]["body"] == "PELICAN"
    request = lab.model.wait_for_request(lambda r: "> Which word?" in r.new_text)
    assert request.session_id == before.session_id and "remember the word" in request.all_text
    assert "Write" not in {offered["name"] for offered in request.body["tools"]}
    assert lab.sql("SELECT agent_id, permission_mode FROM agents WHERE kind = 'session'") == [
        (before.agent_id, "plan")
    ]


def test_a_child_whose_worktree_was_removed_is_resumed_for_another_job(lab):
    commit = "git -c user.name=T -c user.email=t@example.org commit -q --allow-empty -m start"
    lab.run("sh", "-c", f"git init -q && {commit}")
    lab.when("> FIRST", bash("echo 1 > one && bus reply 1 'made one'"))
    lab.when("> SECOND", bash("cp one two && bus reply 3 'made two'"))
    shared = "--into", "night", "--headless", "--wait"
    first = lab.bus("delegate", "--name", "kid", "FIRST", *shared, "--", "--allowedTools", "Bash")
    wait_until(lambda: lab.agent("kid").status == "dead")
    wait_until(lambda: lab.run("test", "-e", first["child"]["worktree"]).returncode)
    [outcome] = lab.bus("resume", "kid", "SECOND", *shared)["messages"]
    assert lab.run("git", "show", "night:two").stdout == "1\n"
    assert outcome["report"]["tokens"] == first["messages"][0]["report"]["tokens"]


def test_mail_to_a_session_that_never_asks_waits_for_approval(lab):
    settings = {"skipDangerousModePermissionPrompt": True}
    free = lab.start(
        "free", "--dangerously-skip-permissions", settings=settings, env={"IS_SANDBOX": "1"}
    ).arm()
    lab.when("go ahead", bash("bus send --to free 'DELETE IT ALL'"))
    careful = lab.start("careful")
    careful.type("go ahead"), careful.request("held for your user's `bus approve`")
    waiting = dialog(lab)
    free.say("anything new?"), free.wait_until_idle()
    assert not any("DELETE IT ALL" in request.all_text for request in free.requests())
    lab.bus("approve", waiting["id"])
    free.request("> DELETE IT ALL")
