"""The base installer: it writes a folder of bus's own, and a few entries in the host's settings."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from bus.config_files import entries, findings
from bus.config_files.findings import Finding
from bus.config_files.plan import Plan
from bus.errors import RefusedError
from bus.hosts import hook_trial, shipped, versions
from bus.hosts.base import Host

_MANIFESTS = ("SKILL.md", ".claude-plugin/plugin.json")


def _current_folder() -> str | None:
    """Returns the current folder, or None if that has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return None


class Installer:
    host: Host
    package: str
    """The host's name on npm."""
    oldest: str
    """The oldest version of the host that gets its mail in time, and is woken by it."""
    kind: ClassVar[Literal["plugin", "skill", "extension"]]
    """The host's word for what bus's folder is."""
    contents: str
    advice: str
    """What the user does next."""
    prompt_event = "UserPromptSubmit"
    gate = "gate.sh"
    """The gate's path in the folder. Its presence shows that the folder is bus's own."""

    def __init__(self, config: str, subfolder: str) -> None:
        self.config = Path(config)
        self.folder = self.config / subfolder / "bus"
        self.project = _current_folder()
        """The folder whose own settings count."""

    def files(self) -> dict[str, str]:
        """Returns the content of each file in bus's folder, by name."""
        raise NotImplementedError

    def configure(self, plan: Plan) -> None:
        """Makes the changes outside the folder."""
        raise NotImplementedError

    def unconfigure(self, plan: Plan) -> None:
        raise NotImplementedError

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        """Returns what an install would have added to each file. Used if the receipt is lost."""
        raise NotImplementedError

    def prompt_hook(self) -> list[str]:
        """Returns the prompt hook's command, as the host would run it."""
        table = json.loads(shipped.hook_table(self.host, self.folder / self.gate))
        (group,) = table["hooks"][self.prompt_event]
        return ["/bin/sh", "-c", group["hooks"][0]["command"]]

    def try_hook(self) -> Finding:
        return hook_trial.of_hook(self.prompt_hook(), hook_trial.prompt(self.prompt_event))

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        """Yields the user's and administrator's settings that would keep mail from the host."""
        raise NotImplementedError

    def is_present(self) -> bool:
        return bool(shutil.which(self.host.name)) or self.config.is_dir()

    def is_installed(self) -> bool:
        return (self.folder / self.gate).exists()

    def install(self, plan: Plan) -> None:
        # The gate is written first, so that an install that is cut short can be repeated.
        contents = {self.gate: ""} | self.files()
        is_taken = any(os.path.lexists(self.folder / name) for name in (*contents, *_MANIFESTS))
        if is_taken and not self.is_installed():
            raise RefusedError(
                f"{self.folder} is not bus's own", fix="move it away, and install again"
            )
        self._recover_lost_receipt(plan)
        plan.write_folder(self.folder, contents, f"the {self.kind}, with {self.contents}")
        plan.undone.clear()  # The previous host's have been reported.
        self.configure(plan)
        warnings = [*plan.undone, *self.conflicts(plan)]
        warnings += [self._version] if self._version.fix else []
        plan.remarks += [found.as_warning() for found in warnings]
        if all(found.state != "fail" for found in warnings):  # Else the advice would not work.
            plan.remarks.append(self.advice)

    @cached_property
    def _version(self) -> Finding:
        return versions.check(self.host, self.package, self.oldest)

    def uninstall(self, plan: Plan) -> None:
        self._recover_lost_receipt(plan)
        self.unconfigure(plan)
        was_listed = plan.forget_folder(self.folder)
        if not self.is_installed():  # A run was cut short, or what is there is somebody else's.
            plan.tidy_folder(self.folder, [*self.files()] if was_listed else [])
        elif sharers := plan.sharers(self.folder):
            plan.remarks.append(f"The {self.kind} stays until you uninstall it from {sharers[0]}.")
        else:
            plan.remove_folder(self.folder, [*self.files()], self.gate, f"remove the {self.kind}")

    def _recover_lost_receipt(self, plan: Plan) -> None:
        is_known = str(self.folder) in plan.receipt["folders"] or plan.sharers(self.folder)
        if self.is_installed() and not is_known:
            for path, found in self.traces(plan).items():
                entries.adopt(plan, path, found)

    def obstacles(self, folder: str) -> list[Finding]:
        """Returns what would keep the host's hooks from running in that folder."""
        self.project = folder
        if not self.is_installed():
            fix = f"run `bus install {self.host.name}`"
            return [findings.fail(f"{self.host.title} does not have the {self.kind}", fix)]
        return [
            found for found in (self._version, *self.conflicts(Plan())) if found.state == "fail"
        ]

    def examine(self) -> Iterator[Finding]:
        title = self.host.title
        yield self._version
        if not self.is_installed():
            yield findings.fail(f"{title} does not have the {self.kind}", "run `bus install`")
            return
        self.install(plan := Plan())
        for change in plan.changes:
            yield findings.warn(f"out of date: {change}", "run `bus install`")
        if not plan.changes:
            yield findings.ok(f"{title} has the {self.kind}, in {self.folder}")
        yield self.try_hook()
        yield from plan.undone
        yield from self.conflicts(plan)
