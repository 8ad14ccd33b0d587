"""Works out what an agent spends, from its messages as they came.

The protocol has settled only on a running cost. Agents give tokens in four ways, some in fields
that the library drops. Each way can fall short and none can exceed, so a turn counts the largest.
"""

from typing import Any

from bus.hosts.acp.conversations import Conversation

Json = dict[str, Any]


class Tally:
    def __init__(self, totals: Conversation) -> None:
        self._totals = totals
        self._has_prompted = False  # Until then, the agent only replays what has been counted.
        self._ways: dict[str, int] = {}
        self._is_a_new_request = False

    def start_turn(self) -> None:
        self._has_prompted = self._is_a_new_request = True
        self._ways = dict.fromkeys(("turn", "requests", "contexts", "running"), 0)

    def read(self, message: Json) -> Json:
        """Returns the `tokens` and `cost_usd` that this message adds, if it tells of any."""
        update = _inside(message, "params", "update")
        before = max(self._ways.values(), default=0)
        spent = self._read_totals(update) if update.get("sessionUpdate") == "usage_update" else {}
        if not self._has_prompted:
            return {}
        self._ways["turn"] += _tokens(_inside(message, "result"))
        self._ways["requests"] += _tokens(_inside(update, "_meta", "usage"))
        if update.get("status") in ("completed", "failed"):
            self._is_a_new_request = True
        elif self._is_a_new_request and (size := _count(update.get("used"))):
            # The context went to the model at least once since the last tool's result.
            self._ways["contexts"] += size
            self._is_a_new_request = False
        tokens = max(self._ways.values()) - before
        return spent | ({"tokens": tokens} if tokens else {})

    def _read_totals(self, update: Json) -> Json:
        totals, cost = self._totals, _inside(update, "cost")
        if tokens := _tokens(_inside(update, "cumulativeUsage")):
            growth = int(_growth(totals.tokens, tokens))
            self._ways["running"] = self._ways.get("running", 0) + growth
            totals.tokens = tokens
        amount = cost.get("amount")
        if not (cost.get("currency") == "USD" and isinstance(amount, int | float)):
            return {}
        if not 0 <= amount < 1e15:
            return {}
        before, totals.cost_usd = totals.cost_usd or 0, amount
        return {"cost_usd": _growth(before, amount)}


def _growth(before: float, now: float) -> float:
    """A total that has fallen was started afresh, as some agents do in each process."""
    return now - before if now >= before else now


def _inside(found: Any, *names: str) -> Json:
    for name in names:
        found = found.get(name) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def _count(found: object) -> int:
    return found if type(found) is int and 0 < found < 1e15 else 0


def _tokens(found: object) -> int:
    """Returns the first count of tokens in a value, however it is spelled and nested."""
    if not isinstance(found, dict):
        return 0
    counts = {name.replace("_", "").lower(): _count(n) for name, n in found.items()}
    own = counts.get("totaltokens") or counts.get("inputtokens", 0) + counts.get("outputtokens", 0)
    return own or next(filter(None, map(_tokens, found.values())), 0)
