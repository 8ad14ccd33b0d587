"""Codex: entries in its hook table, the skill, and a writable root for its sandbox.

Nothing is pre-approved: it runs sandboxed commands unasked, and its rules lift the sandbox.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from bus.hosts.codex import HOST, config_folder
from bus.install import documents, entries, findings, shipped, state
from bus.install.base import Installer
from bus.install.documents import lookup
from bus.install.findings import Finding
from bus.install.plan import Plan

_NOTE = "In Codex, only your user can let mail other than answers wake you, by typing `$bus`."


class Codex(Installer):
    host = HOST
    kind = "skill"
    contents = "the scripts that it and the hooks run"
    advice = (
        "Start Codex, and trust the hooks when it asks. Type $bus in a session to let mail wake it."
    )

    def __init__(self) -> None:
        super().__init__(config_folder(), "skills")
        self._table, self._settings = self.config / "hooks.json", self.config / "config.toml"

    def files(self) -> dict[str, str]:
        return shipped.scripts() | {"SKILL.md": shipped.skill(HOST, "what follows `$bus`", _NOTE)}

    def _hooks(self) -> entries.Entries:
        table = json.loads(shipped.hook_table(HOST, self.folder / self.gate))
        return {f"hooks.{event}": groups for event, groups in table["hooks"].items()}

    def configure(self, plan: Plan) -> None:
        entries.add(plan, self._table, self._hooks(), "add the hooks")
        roots = {"sandbox_workspace_write.writable_roots": [state.folder()]}
        entries.add(plan, self._settings, roots, f"let the sandbox write {state.folder()}")

    def unconfigure(self, plan: Plan) -> None:
        if self.is_installed():
            self._forget_reviews(plan)
        entries.withdraw(plan, self._table, "remove the hooks")
        entries.withdraw(plan, self._settings, "remove what install added")

    def _review_keys(self, plan: Plan) -> Iterator[str]:
        """Codex runs a hook only once its user has reviewed it, and records that by its place."""
        table = plan.load(self._table)
        for dotted, (ours,) in self._hooks().items():
            if ours in (groups := lookup(table, dotted) or []):
                event = re.sub(r"\B(?=[A-Z])", "_", dotted.removeprefix("hooks.")).lower()
                yield f"{self._table}:{event}:{groups.index(ours)}:0"

    def _forget_reviews(self, plan: Plan) -> None:
        document = documents.parse(self._settings, plan.read(self._settings) or "")
        reviews = lookup(document.data, "hooks.state") or {}
        if keys := [key for key in self._review_keys(plan) if key in reviews]:
            for key in keys:
                document.remove(["hooks", "state", key])
            for emptied in ("hooks.state", "hooks"):
                if lookup(document.data, emptied) == {}:
                    document.remove(emptied.split("."))
            plan.write(self._settings, document.text(), "forget that you trusted the hooks")

    def prompt_hook(self) -> tuple[str, list[str]]:
        (group,) = self._hooks()["hooks.UserPromptSubmit"]
        return "UserPromptSubmit", ["/bin/sh", "-c", group["hooks"][0]["command"]]

    def examine(self) -> Iterator[Finding]:
        yield from super().examine()
        plan = Plan()
        reviews = lookup(plan.load(self._settings), "hooks.state") or {}
        ours = (reviews.get(key, {}) for key in self._review_keys(plan))
        if not all("trusted_hash" in review and review.get("enabled", True) for review in ours):
            words = "Codex has not been told to trust and run the hooks"
            yield findings.warn(words, "start Codex and accept them, or type /hooks there")

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        chosen = plan.load(self._settings)
        if lookup(chosen, "features.hooks") is False:
            yield findings.fail(f"{self._settings} turns all hooks off", "remove features.hooks")
        profile = chosen.get("default_permissions")
        if chosen.get("sandbox_mode") == "read-only":
            words = "in Codex's read-only sandbox, each `bus` command needs your approval"
            yield findings.warn(words, "use the workspace-write sandbox to spare that")
        elif profile and state.folder() not in str(chosen.get("permissions")):
            words = f"Codex's permission profile {profile} takes the place of its writable roots"
            yield findings.warn(words, f'add "{state.folder()}" = "write" to that profile')


INSTALLER = Codex
