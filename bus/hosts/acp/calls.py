"""What is known of one of an agent's tool calls."""

import os
from pathlib import Path
from typing import Any

from bus.hosts.acp import mail_commands
from bus.hosts.calls import words_in

_HARMLESS = ("command", "description", "timeout", "is_background")
_FOLDERS = ("cwd", "workdir", "directory")


class Call:
    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}
        self._arguments: dict[str, Any] = {}

    def learn(self, update: dict[str, Any]) -> None:
        """Takes what has changed. Arguments add up: a request for permission may omit some."""
        self._fields |= update
        if given := update.get("raw_input"):
            self._arguments |= given if isinstance(given, dict) else {"input": given}

    @property
    def kind(self) -> str:
        return f"{self._fields.get('kind', 'tool')}"

    @property
    def has_ended(self) -> bool:
        return self._fields.get("status") in ("completed", "failed")

    @property
    def result(self) -> str:
        return words_in([self._texts(), self._fields.get("raw_output", "")])

    @property
    def edited_paths(self) -> list[str]:
        places = self._diffs()
        if self.kind in ("edit", "delete", "move"):
            places += self._fields.get("locations", ())
        return [*dict.fromkeys(os.path.abspath(place["path"]) for place in places)]

    def shown(self) -> dict[str, Any]:
        """Returns its arguments, and all else that the agent says it will do."""
        said: dict[str, Any] = {} if self._arguments else {"path": ", ".join(self.edited_paths)}
        for diff in self._diffs():
            said[f"{diff['path']} was"] = diff.get("old_text")
            said[f"{diff['path']} becomes"] = diff["new_text"] or "(nothing)"
        if not (self._arguments or self.has_ended):
            said["details"] = "\n".join(self._texts())
        is_named = self._arguments and self.kind in ("execute", "read", "edit")
        shown = ({} if is_named else self._named()) | self._arguments
        return shown | {name: value for name, value in said.items() if value}

    def is_a_mail_command(self, folder: str) -> bool:
        """Whether it runs one of bus's mail commands in that folder, and asks for nothing else."""
        arguments = self._arguments or self._arguments_in_the_title(folder)
        command = arguments.get("command")
        is_plain = all(
            name in _HARMLESS or (name in _FOLDERS and _is_within(value, folder))
            for name, value in arguments.items()
        )
        is_one = isinstance(command, str) and mail_commands.is_one(command)
        return self.kind == "execute" and is_plain and is_one

    def _arguments_in_the_title(self, folder: str) -> dict[str, Any]:
        """Reads the one form of shell call whose title is known to be its whole command.

        Any other title may be the model's own description of something else.
        """
        is_shell = self._fields["tool_call_id"].startswith("run_shell_command")
        title, details = self._fields.get("title", ""), "".join(self._texts())
        is_here = details.startswith(f"[current working directory {folder}]")
        is_described = "".join(title.split()) in "".join(details.split())
        return {"command": title} if is_shell and is_here and not is_described else {}

    def _named(self) -> dict[str, Any]:
        return {"title": self._fields["title"]} if self._fields.get("title") else {}

    def _diffs(self) -> list[dict[str, Any]]:
        return [part for part in self._fields.get("content", ()) if part["type"] == "diff"]

    def _texts(self) -> list[str]:
        blocks = (part.get("content", {}) for part in self._fields.get("content", ()))
        return [block["text"] for block in blocks if "text" in block]


def _is_within(path: object, folder: str) -> bool:
    if not isinstance(path, str) or "\0" in path or path.startswith("~"):
        return False
    return Path(os.path.realpath(os.path.join(folder, path))).is_relative_to(folder)
