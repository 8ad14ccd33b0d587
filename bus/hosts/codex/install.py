"""Codex: entries in its hook table, the skill, and a writable root for its sandbox.

Nothing is pre-approved: it runs sandboxed commands unasked, and its rules lift the sandbox.
"""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bus.config_files import entries, findings, json_toml
from bus.config_files.findings import Finding
from bus.config_files.json_toml import lookup, prevailing
from bus.config_files.plan import Plan
from bus.errors import BusError
from bus.hosts import shipped
from bus.hosts.codex import HOST, config_folder, rules
from bus.hosts.installer import Installer

_NOTE = "In Codex, only your user can let mail other than answers wake you, by typing `$bus`."
_UNTRUSTED = (
    "Codex has not been told to trust and run the hooks",
    "start Codex and accept them, or type /hooks there",
)


def _is_trusted(review: dict[str, Any]) -> bool:
    return "trusted_hash" in review and bool(review.get("enabled", True))


def _roots() -> entries.Entries:
    return {"sandbox_workspace_write.writable_roots": [shipped.state_folder()]}


class Codex(Installer):
    host = HOST
    package = "@openai/codex"
    oldest = "0.156.0"
    kind = "skill"
    contents = "the scripts that it and the hooks run"
    advice = (
        "Start Codex, and trust the hooks when it asks. Type $bus in a session to let mail wake it."
    )

    def __init__(self) -> None:
        super().__init__(config_folder(), "skills")
        self._table, self._settings = self.config / "hooks.json", self.config / "config.toml"

    def files(self) -> dict[str, str]:
        return shipped.scripts(self.host) | {
            "SKILL.md": shipped.skill(HOST, "what follows `$bus`", _NOTE)
        }

    def _hooks(self) -> entries.Entries:
        table = json.loads(shipped.hook_table(HOST, self.folder / self.gate))
        return {f"hooks.{event}": groups for event, groups in table["hooks"].items()}

    def _installed_hooks(self, plan: Plan) -> entries.Entries:
        """Returns all hooks, the user's too, on the events that bus uses."""
        table = plan.load(self._table)
        found = {dotted: lookup(table, dotted) for dotted in self._hooks()}
        return {dotted: each if isinstance(each, list) else [] for dotted, each in found.items()}

    def configure(self, plan: Plan) -> None:
        before = self._installed_hooks(plan)
        entries.add(plan, self._table, self._hooks(), "add the hooks")
        self._update_reviews(plan, before)
        entries.add(
            plan, self._settings, _roots(), f"let the sandbox write {shipped.state_folder()}"
        )

    def unconfigure(self, plan: Plan) -> None:
        before = self._installed_hooks(plan) if self.is_installed() else {}
        entries.withdraw(plan, self._table, "remove the hooks")
        if before:
            self._update_reviews(plan, before)
        entries.withdraw(plan, self._settings, "remove what install added")

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        gate = json.dumps(shlex.quote(str(self.folder / self.gate)))[1:-1]
        hooks = {
            dotted: [group for group in groups if gate in json.dumps(group)]
            for dotted, groups in self._installed_hooks(plan).items()
        }
        return {self._table: hooks, self._settings: _roots()}

    def _place(self, dotted: str, group: int) -> str:
        """Returns the start of the key under which Codex records that a hook was reviewed."""
        event = re.sub(r"\B(?=[A-Z])", "_", dotted.removeprefix("hooks.")).lower()
        return f"{self._table}:{event}:{group}:"

    def _update_reviews(self, plan: Plan, before: entries.Entries) -> None:
        """Removes the reviews of removed hooks, and renumbers those of the hooks that moved."""
        gone: list[str] = []
        moved: dict[str, str] = {}
        for dotted, after in self._installed_hooks(plan).items():
            stays = [number for number, group in enumerate(before[dotted]) if group in after]
            gone += [self._place(dotted, n) for n in range(len(before[dotted])) if n not in stays]
            moved |= {self._place(dotted, n): self._place(dotted, stays.index(n)) for n in stays}
        document = json_toml.parse(self._settings, plan.read(self._settings) or "")
        untouched = document.text()
        reviews = lookup(document.data, "hooks.state") or {}
        for key in (keys := [place + "0" for place in gone if place + "0" in reviews]):
            document.remove(["hooks", "state", key])
        for emptied in ("hooks.state", "hooks") if keys else ():
            if lookup(document.data, emptied) == {}:
                document.remove(emptied.split("."))
        updated = document.text()
        for old, new in moved.items():
            updated = updated.replace(old, new)
        if updated != untouched:
            plan.write(self._settings, updated, "forget that you trusted the hooks")

    def examine(self) -> Iterator[Finding]:
        yield from super().examine()
        if not all(map(_is_trusted, self._reviews())):
            yield findings.warn(*_UNTRUSTED)

    def obstacles(self, folder: str) -> list[Finding]:
        found = super().obstacles(folder)
        if found:
            return found
        if len(reviews := self._reviews()) < len(self._hooks()):
            return [findings.fail(f"{self._table} lacks bus's hooks", "run `bus install codex`")]
        return [] if all(map(_is_trusted, reviews)) else [findings.fail(*_UNTRUSTED)]

    def _reviews(self) -> list[dict[str, Any]]:
        """Returns what Codex has recorded of each of bus's hooks that is installed."""
        plan = Plan()
        reviews = lookup(plan.load(self._settings), "hooks.state") or {}
        installed = self._installed_hooks(plan)
        return [
            reviews.get(self._place(dotted, installed[dotted].index(group)) + "0", {})
            for dotted, (group,) in self._hooks().items()
            if group in installed[dotted]
        ]

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        try:
            required = rules.requirements()
            layers = rules.settings(str(self.config), self.project)
        except BusError as error:
            yield findings.of_error(error)
            return
        path, is_set = prevailing(required, key := "allow_managed_hooks_only")
        if is_set:
            yield findings.fail(
                f"{path} turns your hooks off", f"ask your administrator to remove {key}"
            )
        path, is_on = prevailing(required | layers, "features.hooks", "features.codex_hooks")
        if is_on is False:
            yield findings.fail(
                f"{path} turns all hooks off", "have features.hooks set to true there"
            )
        _, profile = prevailing(layers, "default_permissions")
        profiles = [each.get("permissions") for each in layers.values()]
        if prevailing(layers, "sandbox_mode")[1] == "read-only":
            words = "in Codex's read-only sandbox, each `bus` command needs your approval"
            yield findings.warn(words, "use the workspace-write sandbox to spare that")
        elif profile and shipped.state_folder() not in str(profiles):
            words = f"Codex's permission profile {profile} takes the place of its writable roots"
            yield findings.warn(words, f'add "{shipped.state_folder()}" = "write" to that profile')


INSTALLER = Codex
