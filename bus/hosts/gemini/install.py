"""Installs into Gemini CLI: an extension, a policy file, and a path that its sandbox may write."""

import json
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomlkit

from bus.config_files import entries, findings
from bus.config_files.findings import Finding
from bus.config_files.json_toml import lookup, prevailing, with_comments
from bus.config_files.plan import Plan
from bus.errors import RefusedError
from bus.hosts import shipped
from bus.hosts.gemini import HOST, config_folder, folder_trust, rules
from bus.hosts.installer import Installer

_NOTE = "In Gemini CLI a heredoc needs permission, so put several lines in quotes too."
_POLICY_HEAD = "# Written by `bus install`, and removed by `bus uninstall`.\n"
_COMMAND_LINE = "/bus {{args}}\n\n"  # Hooks see only what a command expands to, so that names it.
# The sandbox looks a command up by its first word, which is that of Gemini's own wrapper.
_SANDBOXED_AS = ("bus", "trap")


def _open_paths() -> entries.Entries:
    return {f"commands.{word}.allowed_paths": [shipped.state_folder()] for word in _SANDBOXED_AS}


class Gemini(Installer):
    host = HOST
    package = "@google/gemini-cli"
    oldest = "0.39.0"
    kind = "extension"
    prompt_event = "BeforeAgent"
    contents = "its hooks, skill and /bus"
    advice = (
        "Start Gemini CLI as usual. Mail wakes it in tmux, given --tmux-wake and /bus in a session."
    )

    def __init__(self) -> None:
        super().__init__(config_folder(), "extensions")
        self._settings = self.config / "settings.json"
        # An extension's own policies may not allow anything.
        self._policy = self.config / "policies" / "bus.toml"
        # Gemini reads this one there, whatever GEMINI_CLI_HOME is.
        self._sandbox = Path.home() / ".gemini/policies/sandbox.toml"

    def is_present(self) -> bool:
        # The folder alone is not enough, since Google's other tools make it too.
        return bool(shutil.which("gemini")) or self._settings.exists()

    def files(self) -> dict[str, str]:
        description, body = shipped.instructions(HOST, '"{{args}}"', _NOTE)
        manifest = {"name": "bus", "version": version("bus-for-agents"), "description": description}
        command = {"description": description, "prompt": _COMMAND_LINE + body}
        return shipped.scripts(self.host) | {
            "gemini-extension.json": json.dumps(manifest, indent=2) + "\n",
            "hooks/hooks.json": shipped.hook_table(HOST, self.folder / self.gate),
            "commands/bus.toml": tomlkit.dumps(command),
            "skills/bus/SKILL.md": shipped.skill(HOST, shipped.AFTER_ITS_NAME, _NOTE),
        }

    def configure(self, plan: Plan) -> None:
        if not self._is_our_policy(plan):
            raise RefusedError(
                f"{self._policy} holds your own rules", fix="rename it, and install again"
            )
        programs = ("bus", HOST.bus_command())
        prefixes = [f"{bus} {command}" for bus in programs for command in shipped.MAIL_COMMANDS]
        rule = {"toolName": "run_shell_command", "commandPrefix": prefixes, "decision": "allow"}
        # At the lowest priority, any rule of the user's own comes first.
        rules = tomlkit.dumps({"rule": [rule | {"priority": 0}]})
        plan.write(self._policy, _POLICY_HEAD + rules, "allow the mail commands")
        if self._is_sandboxed() and (modes := self._sandbox_modes(plan)):
            what = f"let the sandbox write {shipped.state_folder()}"
            entries.add(plan, self._sandbox, _open_paths(), what, seed=modes)

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        return {self._sandbox: _open_paths()}

    def unconfigure(self, plan: Plan) -> None:
        if self._is_our_policy(plan):
            plan.write(self._policy, None, "remove the rule for the mail commands")
        entries.withdraw(plan, self._sandbox, "remove what install added")

    def _is_our_policy(self, plan: Plan) -> bool:
        return (plan.read(self._policy) or _POLICY_HEAD).startswith(_POLICY_HEAD)

    def _is_sandboxed(self) -> bool:
        layers = rules.layers(str(self.config), None)
        return bool(prevailing(layers, "security.toolSandboxing")[1])

    def _sandbox_modes(self, plan: Plan) -> str | None:
        """Returns the user's sandbox policy, or else the defaults, which a new file must copy."""
        program = Path(shutil.which("gemini") or "/").resolve()
        defaults = program.parent / "policies" / "sandbox-default.toml"
        return plan.read(self._sandbox) or plan.read(defaults)

    def obstacles(self, folder: str) -> list[Finding]:
        found = super().obstacles(folder)
        if not folder_trust.is_trusted(str(self.config), folder):
            found.append(findings.fail(*folder_trust.complaint(folder)))
        return found

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        layers = rules.layers(str(self.config), folder := self.project)
        path, is_on = prevailing(layers, "hooksConfig.enabled")
        if is_on is False:
            fix = "have hooksConfig.enabled set to true there"
            yield findings.fail(f"{path} turns the hooks off", fix)
        for path, chosen in layers.items():
            disabled = lookup(chosen, "hooksConfig.disabled")  # These lists add up.
            if isinstance(disabled, list) and "bus" in disabled:
                fix = "have bus taken out of hooksConfig.disabled there"
                yield findings.fail(f"{path} turns the hooks off", fix)
        path, allowed = prevailing(layers, key := "security.allowedExtensions")
        if allowed:  # Its patterns match where Gemini fetched an extension from, so never this one.
            yield findings.fail(f"{path} stops the extension", f"have {key} removed there")
        path = self.folder.parent / "extension-enablement.json"
        if _is_disabled(with_comments(path), folder or str(Path.home())):
            fix = "run `gemini extensions enable bus`"
            yield findings.fail(f"{path} disables the extension", fix)
        if self._is_sandboxed() and not self._sandbox_modes(plan):
            words = "in Gemini's sandbox, each `bus` command needs your approval"
            yield findings.warn(words, "run `bus install` with npm's `gemini` on your PATH")


def _is_disabled(enablement: dict[str, Any], folder: str) -> bool:
    """Whether the last rule that matches the folder starts with `!`, which disables."""
    rules = lookup(enablement, "bus.overrides")
    for rule in map(str, reversed(rules)) if isinstance(rules, list) else ():
        pattern, place = rule.removeprefix("!"), folder.rstrip("/") + "/"
        if place == pattern or (pattern.endswith("*") and place.startswith(pattern[:-1])):
            return rule.startswith("!")
    return False


INSTALLER = Gemini
