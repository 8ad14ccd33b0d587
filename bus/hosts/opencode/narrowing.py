"""Rewrites a child's permission settings, as OpenCode loads them, to hold it within its parent's.

A setting is an object whose order counts. To add a rule at some place without moving the user's,
this spells the permission's name in another way that still matches it.
"""

import itertools
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from bus.hosts.opencode import ASKS, KEEPS
from bus.hosts.opencode.rules import Rule, matches

Setting = dict[str, dict[str, str]]
"""Actions by pattern, by permission."""

_BUILT_IN = ("build", "plan", "general", "explore")


def narrowed(settings: dict[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """`settings` has the top `permission`, that of each of the `agents`, and the MCP `servers`."""
    asks = [name for name in env.get(ASKS, "").split(",") if name]
    servers = [re.sub(r"[^\w-]", "_", name, flags=re.ASCII) + "_*" for name in settings["servers"]]
    asks += servers if "bash" in asks else []
    kept = [[Rule(*rule) for rule in rules] for rules in json.loads(env.get(KEEPS, "[]"))]
    bounds = [rules for rules in kept if rules[0].always_asks]
    kept = [rules for rules in kept if rules not in bounds]
    users = _as_objects(settings["permission"])
    top = _asking(users, asks, bounds)
    top = {_spelled_anew(name, top): {"*": "ask"} for name in asks} | top
    agents = {}
    for name, given in ({name: {} for name in _BUILT_IN} | settings["agents"]).items():
        own = _as_objects(given)
        # The top setting comes after what these two deny by themselves, and would lift that.
        closed = {"plan": ["edit"], "explore": ["edit", *servers]}.get(name, [])
        lifted = [each for each in closed if each in asks and not _names(users | own, each)]
        own = _denying(_asking(own, asks, bounds), (Rule(each, "*", "deny") for each in lifted))
        rules = [*_rules(top), *_rules(own)]
        lost = [rule for rule, *exceptions in kept if not _holds(rules, rule, exceptions)]
        agents[name] = _denying(own, lost)
    return {"permission": top, "agents": agents}


def _as_objects(setting: Any) -> Setting:
    def by_pattern(value: Any) -> Any:
        return {"*": value} if isinstance(value, str) else value

    return {name: by_pattern(rules) for name, rules in by_pattern(setting).items()}


def _rules(setting: Setting) -> list[Rule]:
    return [Rule(name, *each) for name, rules in setting.items() for each in rules.items()]


def _names(setting: Setting, permission: str) -> bool:
    return any(matches(permission, name) and "*" in rules for name, rules in setting.items())


def _asking(setting: Setting, asks: list[str], bounds: list[list[Rule]]) -> Setting:
    """Asks where all of a permission was allowed.

    What the user allows by name stays allowed, unless an OpenCode parent would ask about it.
    """

    def must_ask(rule: Rule) -> bool:
        excepted = (more for bound, *more in bounds if bound.covers(rule))
        is_allowed = all(any(each.covers(rule) for each in more) for more in excepted)
        return rule.action == "allow" and (rule.pattern == "*" or not is_allowed)

    result: Setting = {}
    for name, rules in setting.items():
        result[name] = rules
        for asked in (each for each in asks if matches(each, name)):
            if changed := {p: "ask" for p in rules if must_ask(Rule(asked, p, rules[p]))}:
                result[_spelled_anew(asked, setting | result)] = rules | changed
    return result


def _spelled_anew(permission: str, setting: Setting) -> str:
    """Returns a name that matches the permission, and is not yet in the setting."""
    names = (f"{permission}{'*' * stars} *" for stars in itertools.count())
    return next(name for name in names if name not in setting)


def _holds(rules: list[Rule], rule: Rule, exceptions: list[Rule]) -> bool:
    """Whether these rules restrict as much as that one does, with no further exception."""
    for each in reversed(rules):
        if each.covers(rule):
            return not each.is_weaker_than(rule)
        is_excepted = any(e.covers(each) and not each.is_weaker_than(e) for e in exceptions)
        if each.may_lift(rule) and not is_excepted:
            return False
    return False


def _denying(setting: Setting, denied: Iterable[Rule]) -> Setting:
    """Denies these calls last. Merely to ask about one could lift a denial that comes before."""
    result = dict(setting)
    for rule in denied:
        result[_spelled_anew(rule.name, result)] = {rule.pattern: "deny"}
    return result


def main() -> None:
    json.dump(narrowed(json.load(sys.stdin), os.environ), sys.stdout)
