"""Who an agent is, and what reaches it."""

import os

import pytest

from tests.support import tools


def names(result):
    return sorted(m["to_name"] for m in result.get("messages", [result["message"]]))


def test_a4_a_misspelt_name_is_refused_with_the_nearest(home):
    home.session("reviewer")
    assert "did you mean reviewer?" in home.refusal("send", "--to", "reveiwer", "hi")
    assert "no agent 'nobody'" in home.refusal("send", "--to", "reviewer", "--to", "nobody", "hi")
    assert home.log() == []


def test_every_id_of_an_agent_reaches_it(home):
    bob = home.session("Bob The Builder")
    first_id, agent_id = bob.id, bob.info["agent_id"]
    bob.clear()
    ids = [agent_id, first_id, bob.id, f"claude-{bob.id}"]
    for target in [*ids, "bob-the-builder", "BOB THE BUILDER", "project"]:
        assert home.show(home.send(target, "hi")).to_agent == agent_id


def test_c3_names_match_whole_and_a_shared_folder_pairs_nobody(home):
    api, tests = home.session("api"), home.session("api-tests")
    home.send("api", "for api")
    assert tests.prompt().context == ""
    assert "> for api" in api.prompt().context
    assert "no agent 'api-t'" in home.refusal("send", "--to", "api-t", "hi")
    assert "matches api, api-tests" in home.refusal("send", "--to", "project", "hi")


def test_a_default_name_is_never_reused_so_a_stranger_inherits_nothing(home):
    first = home.session()
    name = first.info["name"]
    first.exit()
    home.bus("gc", "--keep", "0")
    assert name.startswith("project-") and home.session().info["name"] != name


@pytest.mark.parametrize("leave", ["exit", "crash"])
@pytest.mark.parametrize("comeback", ["title", "resume", "register", "rename"])
def test_a5_f8_mail_and_open_requests_wait_for_an_agent_that_returns(home, leave, comeback):
    old = home.session("reviewer")
    agent_id = old.info["agent_id"]
    home.send("reviewer", "please review", "--kind", "request")
    old.prompt(), old.stop()
    getattr(old, leave)()
    assert home.bus("send", "--to", "reviewer", "while away")["message"]["next"] == "return"
    home.sql("UPDATE messages SET ts = ts - 86400000")

    if comeback == "resume":
        new = home.session(id=old.id, source="resume")
    else:
        new = home.session("reviewer" if comeback == "title" else None)
    if comeback == "register":
        new.bus("register", "--name", "reviewer")
    new.title = "reviewer" if comeback == "rename" else new.title
    context = new.started.context + new.prompt().context
    assert "(still open), 1d ago\n> please review" in context
    assert "1d ago\n> while away" in context
    assert new.info["agent_id"] == agent_id
    assert new.bus("reply", "1", "fine")["message"]["from_name"] == "reviewer"


def test_a_takeover_keeps_the_newcomers_own_mail_and_groups(home):
    home.register("reviewer")
    new = home.session()
    own = new.info
    new.bus("join", "team")
    home.send("reviewer", "old box", "--key", "k"), home.send(own["name"], "new box", "--key", "k")
    new.bus("register", "--name", "reviewer")
    home.send(own["agent_id"], "by the old id")
    assert (new.info["unread"], new.info["groups"]) == (3, ["team"])
    assert [agent["name"] for agent in home.bus("list", "--all", "--json")["agents"]] == [
        "reviewer"
    ]


def test_a_live_agent_keeps_its_name_and_the_newcomer_is_told(home):
    first, second = home.session("bob"), home.session("bob")
    assert "a live agent is already named bob" in second.started["systemMessage"]
    assert second.info["name"] in second.started.context
    assert "already named bob" in home.refusal("register", "--name", "BOB", env=second.env)
    assert "already named bob" in home.refusal("register", "--name", "bob")
    assert first.info["name"] == "bob"


def test_a_registered_name_outlasts_the_sessions_title(home):
    bob = home.session("bob")
    bob.bus("register", "--name", "robert")
    bob.prompt()
    assert bob.info["name"] == "robert"


def test_c4_a_fork_and_a_second_resume_are_new_agents(home):
    bob = home.session("bob")
    twin = home.session("bob", id=bob.id, source="resume")
    home.send("bob", "only for the first")
    assert twin.tools().context == twin.prompt().context == ""
    assert "> only for the first" in bob.tools().context
    bob.exit()
    fork = home.session("bob", source="fork")
    assert "bob" not in (twin.info["name"], fork.info["name"])


def test_c4_mail_that_was_printed_before_a_clear_comes_again(home):
    bob = home.session("bob", armed=True)
    home.send("bob", "hello")
    bob.prompt(), bob.clear()
    assert "> hello" in bob.prompt().context
    assert (bob.info["name"], bob.info["armed"]) == ("bob", True)


def test_c4_a_command_that_runs_before_the_hook_of_a_clear_is_the_same_agent(home):
    bob = home.session("bob")
    bob.hook("SessionEnd", reason="clear")
    bob.id = "after-the-clear"
    assert bob.info["name"] == "bob"
    bob.hook("SessionStart", source="clear")
    assert bob.info["name"] == "bob"


def test_switching_conversation_inside_a_host_switches_agent(home):
    other = home.session("other")
    other.exit()
    host = home.session("first")
    host.id, host.title = other.id, "other"
    host.hook("SessionStart", source="resume")
    assert (host.info["name"], home.agent("first").status) == ("other", "dead")


def test_c2_a_session_never_acts_as_another_or_as_the_person(home):
    parent, nested = home.session("parent"), home.session()
    home.register("script")
    inherited = nested.env | {"BUS_AGENT_ID": parent.info["agent_id"]}
    assert "cannot act as parent" in home.refusal("inbox", env=inherited)
    assert "cannot act as human" in home.refusal("inbox", "--me", "human", env=nested.env)
    assert "nobody can act as bus" in home.refusal("inbox", "--me", "bus")
    assert nested.bus("whoami", "--me", "script")["name"] == "script"


def test_a_session_without_hooks_gets_a_mailbox_of_its_own(home):
    env = {"CLAUDE_CODE_SESSION_ID": "unhooked", "CLAUDE_PID": str(os.getpid())}
    assert home.bus("whoami", env=env)["agent_id"] == "claude-unhooked"
    sent = home.bus("send", "--to", "unhooked", "hi")["message"]
    assert "will not be woken" in sent["detail"]
    home.bus("inbox", env=env)
    assert home.show(sent["id"]).status == "done"


def test_a_command_that_outlives_its_session_does_not_revive_it(home):
    bob = home.session("bob")
    bob.exit()
    assert home.show(bob.send("human", "from the background")).from_name == "bob"
    assert home.agent("bob").status == "dead"


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit", "Stop"])
def test_a_hook_that_outlives_its_session_does_not_keep_it_alive(home, event):
    session = home.session("ann")
    session.crash()
    session.hook(event)
    assert home.bus("list", "--json")["agents"] == []


def test_c5_a_reused_pid_and_a_reboot_are_deaths(home):
    home.session("reused"), home.session("rebooted"), home.session("alive")
    home.sql("UPDATE agents SET process = process || '0' WHERE name = 'reused'")
    home.sql("UPDATE agents SET process = 'x' || process WHERE name = 'rebooted'")
    assert [agent["name"] for agent in home.bus("list", "--json")["agents"]] == ["alive"]


@pytest.mark.linux_only("pid namespaces")
def test_c5_a_sandbox_that_hides_pids_declares_nobody_dead(home):
    home.session("bob")
    sandbox = [tools.need("unshare"), "-rpf", "--mount-proc"]
    if home.run(*sandbox, "true").returncode:
        pytest.skip("pid namespaces are not allowed here")
    assert '"dead":0' in home.run(*sandbox, "bus", "gc").stdout
    assert '"next":"prompt"' in home.run(*sandbox, "bus", "send", "--to", "bob", "hi").stdout


def test_groups_and_broadcast_reach_live_members_but_not_the_sender(home):
    alice, bob, gone, _outsider = (home.session(name) for name in ("alice", "bob", "gone", "zed"))
    for member in (alice, bob, gone):
        member.bus("join", "Team")
    gone.crash()
    assert names(alice.bus("send", "--to", "@team", "--to", "bob", "hi")) == ["bob"]
    assert names(alice.bus("send", "--to", "@all", "hi")) == ["bob", "zed"]
    assert "did you mean @team?" in home.refusal("send", "--to", "@teem", "hi")
    bob.bus("leave", "team")
    assert "reaches no other" in home.refusal("send", "--to", "@team", "hi", env=alice.env)
    assert "is not in group" in home.refusal("leave", "team", env=bob.env)


def test_project_reaches_worktrees_and_clones_of_one_origin(home):
    tools.need("git")
    script = """
        git init -q .
        git -c user.name=t -c user.email=t@example.org commit -qm start --allow-empty
        git remote add origin git@example.org:team/app.git && git worktree add -q ../tree
        mkdir sub && git init -q ../clone && git init -q ../stranger
        git -C ../clone remote add origin https://example.org/team/app
        git -C ../stranger remote add origin https://example.org/team/other
    """
    assert home.run("sh", "-ec", script).returncode == 0
    for folder in ("project/sub", "tree", "clone", "stranger"):
        home.session(os.path.basename(folder), cwd=home.root / folder)
    assert names(home.bus("send", "--to", "@project", "hi")) == ["clone", "sub", "tree"]


@pytest.fixture
def panes(home):
    """Two tmux sessions, each with a window named `build`. Returns each window's environment."""
    tools.need("tmux")
    show = ["-dP", "-F", "#{socket_path},#{pid},0 #{pane_id}"]
    made = {
        "one:main": home.tmux("new-session", *show, "-s", "one", "-n", "main", "cat"),
        "one:build": home.tmux("new-window", *show, "-t", "one:", "-n", "build", "cat"),
        "two:build": home.tmux("new-session", *show, "-s", "two", "-n", "build", "cat"),
    }
    return {
        w: dict(zip(["TMUX", "TMUX_PANE"], ids.split(), strict=True)) for w, ids in made.items()
    }


def test_tmux_windows_address_agents_where_they_are_now(home, panes):
    home.session("near", env=panes["one:build"]), home.session("far", env=panes["two:build"])

    def reached(target):
        return home.show(home.send(target, "hi", env=panes["one:main"])).to_name

    assert [*map(reached, ["build", "1", "two:build", "two:0"])] == ["near", "near", "far", "far"]
    assert "no agent 'build'" in home.refusal("send", "--to", "build", "hi")
    home.tmux("move-window", "-s", "one:build", "-t", "two:7")
    assert reached("two:7") == "near"
    assert "no agent" in home.refusal("send", "--to", "build", "hi", env=panes["one:main"])
    assert "matches far, near" in home.refusal("send", "--to", "two:build", "hi")


def test_a_script_that_registered_its_pane_is_known_by_it_until_another_does(home, panes):
    pane = panes["one:main"]
    home.bus("register", "--name", "later", env=pane)
    assert home.bus("whoami", env=pane)["name"] == "human"
    first = home.bus("register", "--me", "job-1", "--name", "ci", "--kind", "shell", env=pane)
    again = home.bus("register", "--me", "job-1", "--instance", "run-9", env=pane)
    assert again["agent"]["started_at"] == first["agent"]["started_at"]
    assert home.bus("whoami", env=pane)["agent_id"] == "job-1"
    assert home.bus("whoami", env={"BUS_AGENT_ID": "run-9"})["name"] == "ci"
    home.bus("register", env=pane | {"BUS_AGENT_ID": "job-2"})
    assert home.bus("whoami", env=pane)["agent_id"] == "job-2"


def test_a_script_registered_with_a_pid_exits_with_it(home):
    process = home.spawn("sleep", "60")
    home.bus("register", "--name", "ci", "--pid", process.pid)
    home.send("ci", "hi"), home.bus("claim", "--me", "ci")
    process.kill(), process.wait()
    assert home.bus("gc")["dead"] == 1
    assert home.show(1).status == "new"
