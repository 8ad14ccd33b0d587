"""What an OpenCode session may do, by the rules that its plugin reports for the agent at work.

They come from many files, from variables and from servers, so only OpenCode knows them all. They
are kept for each process, since a session's commands can change its row and its variables.
"""

import re
from typing import Any, NamedTuple

from bus.agents.model import NEVER_ASKS
from bus.hosts import journal
from bus.system import processes

ACTING = ("bash", "edit", "webfetch", "websearch")
"""The permissions that OpenCode gives by default, and that a host which asks would ask about."""

AUTO_FLAGS = ("--auto", "--yolo", "--dangerously-skip-permissions")

_ACTIONS = ("allow", "ask", "deny")
_OF_ITS_MANNER = ("question", "plan_enter", "plan_exit", "todowrite", "doom_loop")


def matches(text: str, wildcard: str) -> bool:
    """As OpenCode matches: with `*` and `?`, and a last ` *` may stand for nothing."""
    expression = re.escape(wildcard.removesuffix(" *")).replace(r"\*", ".*").replace(r"\?", ".")
    return bool(re.fullmatch(expression + "( .*)?" * wildcard.endswith(" *"), text, re.DOTALL))


class Rule(NamedTuple):
    """Of an agent's rules, the last that matches a call decides."""

    permission: str
    pattern: str
    action: str

    @property
    def name(self) -> str:
        return self.permission.removesuffix(" *")  # No permission's name has a space.

    @property
    def always_asks(self) -> bool:
        return (self.pattern, self.action) == ("*", "ask")

    def covers(self, other: "Rule") -> bool:
        return matches(other.name, self.name) and matches(other.pattern, self.pattern)

    def is_weaker_than(self, other: "Rule") -> bool:
        return _ACTIONS.index(self.action) < _ACTIONS.index(other.action)

    def may_lift(self, other: "Rule") -> bool:
        """Whether this rule, if listed after the other, could allow a call that it restricts."""
        overlaps = matches(self.name, other.name) or matches(other.name, self.name)
        return overlaps and self.is_weaker_than(other)

    def __str__(self) -> str:
        return f'permission.{self.name}: "{self.pattern}" = {self.action}'


# OpenCode's own, and what a child's mode holds by itself.
_NOT_THE_USERS = (
    *(Rule("read", "*.env", "ask"), Rule("read", "*.env.*", "ask")),
    *(Rule("task", "general", "deny"), Rule("edit", "*", "deny")),
)


class Agent(NamedTuple):
    """One of OpenCode's agents, such as build or plan."""

    name: str
    rules: list[Rule]
    is_auto: bool
    """The session approves each of its own dialogs."""

    def usual(self, permission: str) -> str:
        """Returns what happens to a call that no rule names."""
        blanket = Rule(permission, "*", "ask")
        action = next((r for r in reversed(self.rules) if r.covers(blanket)), blanket).action
        return "allow" if action == "ask" and self.is_auto else action

    def allowed_by_name(self, permission: str) -> list[Rule]:
        """Returns the rules in force that allow some calls of that permission."""
        own = (rule for rule in self.rules if matches(permission, rule.name))
        calls = [rule._replace(permission=permission) for rule in own]
        return [
            rule
            for place, rule in enumerate(calls)
            if rule.action == "allow" and not any(each.covers(rule) for each in calls[place + 1 :])
        ]

    @property
    def mode(self) -> str:
        """The permission mode that bounds its children."""
        if self.name == "plan" or self.usual("edit") == "deny":
            return "plan"
        if self.usual("edit") == "ask":
            return "default"
        return NEVER_ASKS if self.usual("bash") == "allow" else "acceptEdits"

    def restrictions(self) -> dict[Rule, list[Rule]]:
        """Returns the user's rules that deny, or ask about some calls, and their exceptions."""
        found = {}
        for place, rule in enumerate(self.rules):
            later = self.rules[place + 1 :]
            restricts = rule.action != "allow" and not rule.always_asks
            plain = rule._replace(permission=rule.name.rstrip("*"))
            is_users = plain not in _NOT_THE_USERS and rule.permission not in _OF_ITS_MANNER
            if restricts and is_users and not any(each.covers(rule) for each in later):
                found[rule] = [each for each in later if each.may_lift(rule)]
        return found

    def for_a_child(self) -> tuple[list[str], list[list[Rule]]]:
        """Returns what it asks about, and each rule that binds a child, then its exceptions."""
        asks = [name for name in ACTING if self.usual(name) == "ask"]
        kept = [[Rule(name, "*", "ask"), *self.allowed_by_name(name)] for name in asks]
        return asks, kept + [[rule, *more] for rule, more in self.restrictions().items()]


def _path(pid: int | None) -> str:
    return journal.path_of("opencode", f"process {pid} {processes.stamp(pid)}")


def keep(pid: int, note: dict[str, Any]) -> None:
    journal.add(_path(pid), note)


def of_process(pid: int | None) -> Agent | None:
    note = next(journal.recent(_path(pid)), {})
    if not note.get("rules"):
        return None
    rules = [Rule(each["permission"], each["pattern"], each["action"]) for each in note["rules"]]
    is_auto = note.get("is_auto")
    if is_auto is None:  # There is no screen to tell.
        is_auto = any(word.partition("=")[0] in AUTO_FLAGS for word in processes.command(pid))
    return Agent(note["agent"], rules, is_auto)


def of_caller() -> Agent | None:
    """Returns the agent of the nearest OpenCode above this command."""
    return next(filter(None, map(of_process, processes.ancestors())), None)
