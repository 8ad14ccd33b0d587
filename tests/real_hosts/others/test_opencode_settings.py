"""OpenCode's settings: the rules that a child gets, and what `install` writes."""

import json

import pytest

from bus.hosts.opencode import ASKS, KEEPS, narrowing
from bus.hosts.opencode.rules import Agent, Rule

SCREEN = "./plugins/bus/screen.js"


def rules(*triples):
    return [Rule("*", "*", "allow"), *(Rule(*triple) for triple in triples)]


def child_of(parent, permission, agents=None, *, servers=(), asks=""):
    """Returns what each of a child's agents does with a call, given its own settings."""
    its_asks, kept = Agent("build", parent, False).for_a_child()
    asks = ",".join([asks, *its_asks])
    settings = {"permission": permission, "agents": agents or {}, "servers": servers}
    result = narrowing.narrowed(settings, {ASKS: asks, KEEPS: json.dumps(kept)})

    def action(name, pattern="x", agent="build"):
        built_in = {"plan": [("edit", "*", "deny")], "explore": [("*", "*", "deny")]}.get(agent, [])
        given = [*result["permission"].items(), *result["agents"][agent].items()]
        own = [(key, *each) for key, patterns in given for each in patterns.items()]
        call = Rule(name, pattern, "ask")
        return [rule for rule in rules(*built_in, *own) if rule.covers(call)][-1].action

    return action


@pytest.mark.parametrize(
    "permission",
    [
        *({}, "allow", {"bash": "allow"}, {"bash": "ask", "*": "allow"}, {"b*": "allow"}),
        *({"bash*": {"git *": "allow"}}, {"bash *": {"git *": "allow"}}),
    ],
)
def test_a_child_asks_however_its_settings_allow_everything(permission):
    action = child_of(rules(), permission, {"own": permission}, servers=["my.db"], asks="bash")
    for agent in ("build", "general", "own"):
        assert [action(name, agent=agent) for name in ("bash", "my_db_drop")] == ["ask", "ask"]
        assert action("read", agent=agent) == action("bus_reply", agent=agent) == "allow"


def test_asking_lifts_no_denial_and_keeps_what_the_user_allows_by_name():
    permission = {"bash": {"*": "allow", "git *": "allow", "git push *": "deny"}, "web*": "deny"}
    action = child_of(rules(), permission, asks="bash,edit,webfetch")
    assert [action("bash", c) for c in ("ls", "git log", "git push")] == ["ask", "allow", "deny"]
    assert action("webfetch") == action("edit", agent="plan") == "deny"
    assert (action("edit"), action("edit", agent="explore")) == ("ask", "deny")


def test_a_child_asks_about_a_named_call_unless_its_opencode_parent_may_make_it_too():
    parent = rules(("bash", "git *", "allow"), ("bash", "*", "ask"), ("bash", "ls *", "allow"))
    permission = {"bash": {"git *": "allow", "ls *": "allow", "rm *": "deny"}, "*": {"?*": "allow"}}
    action = child_of(parent, {"bash": permission["bash"]})
    assert [action("bash", c) for c in ("git push", "ls -l", "rm x")] == ["ask", "allow", "deny"]
    action = child_of(parent, permission, {"own": permission})
    assert action("bash", "git push") == action("bash", "touch x", "own") == "ask"


def test_a_parents_rule_holds_where_the_childs_settings_lack_it_or_lift_it():
    parent = rules(("bash", "*", "deny"), ("bash", "git *", "allow"))
    same = {"bash": {"*": "deny", "git *": "allow"}}
    action = child_of(parent, same, {"own": {"bash": {"rm *": "allow"}}})
    assert (action("bash", "git log"), action("bash", "rm x")) == ("allow", "deny")
    assert action("bash", "rm x", "own") == child_of(parent, {})("bash", "rm x") == "deny"


@pytest.mark.parametrize(
    ("name", "given", "is_auto", "mode"),
    [
        ("build", [], False, "bypassPermissions"),
        ("build", [("bash", "*", "ask")], False, "acceptEdits"),
        ("build", [("edit", "*", "ask")], False, "default"),
        ("build", [("*", "*", "ask")], True, "bypassPermissions"),
        ("reader", [("e*", "*", "deny")], True, "plan"),
        ("plan", [("edit", "*", "deny"), ("edit", "*", "allow")], False, "plan"),
    ],
)
def test_an_agents_rules_come_to_a_mode(name, given, is_auto, mode):
    assert Agent(name, rules(*given), is_auto).mode == mode


# Installing


def files_in(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("before", "edited"),
    [
        ({}, "tui.jsonc"),
        ({"tui.json": '{"plugin": ["mine"]}'}, "tui.json"),
        ({"tui.json": '{\n  // mine\n  "theme": "nord",\n}'}, "tui.jsonc"),
        ({"tui.jsonc": '{"theme": "nord" /* mine */}'}, "tui.json"),
    ],
)
def test_install_leaves_comments_alone_and_uninstall_undoes_it(home, before, edited):
    (folder := home.root / "xdg/opencode").mkdir(parents=True)
    env = {"XDG_CONFIG_HOME": str(folder.parent)}
    for name, text in before.items():
        (folder / name).write_text(text)
    original = files_in(folder)
    home.bus("install", "opencode", env=env)
    installed = files_in(folder)
    assert SCREEN in json.loads(installed[folder / edited])["plugin"]
    home.bus("install", "opencode", env=env)
    assert files_in(folder) == installed
    home.bus("uninstall", "opencode", env=env)
    assert files_in(folder) == original


def test_if_both_files_have_comments_the_user_is_told_what_to_add_and_remove(home):
    (folder := home.home / ".config/opencode").mkdir(parents=True)
    for name in ("tui.json", "tui.jsonc"):
        (folder / name).write_text("// mine\n{}")
    assert SCREEN in str(home.bus("install", "opencode"))
    assert "mail cannot wake OpenCode" in home.run("bus", "doctor").stdout
    (folder / "tui.jsonc").write_text(f'// mine\n{{"plugin": ["{SCREEN}"]}}')
    assert "mail cannot wake OpenCode" not in home.run("bus", "doctor").stdout
    assert "OPENCODE_PURE" in home.run("bus", "doctor", env={"OPENCODE_PURE": "1"}).stdout
    assert SCREEN in str(home.bus("uninstall", "opencode"))
