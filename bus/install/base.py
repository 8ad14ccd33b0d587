"""What setting up any host takes: a folder of bus's own, and a few entries in its settings."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path

from bus.errors import RefusedError
from bus.hosts.base import Host
from bus.install import entries, files, findings, trial
from bus.install.findings import Finding
from bus.install.plan import Plan


class Installer:
    host: Host
    kind: str
    """The host's word for what bus's folder is."""
    contents: str
    advice: str
    """What the user does next."""
    gate = "gate.sh"
    """Where it is in the folder, which it marks as bus's."""

    def __init__(self, config: str, shelf: str) -> None:
        self.config = Path(config)
        self.folder = self.config / shelf / "bus"

    def files(self) -> dict[str, str]:
        """What goes in the folder."""
        raise NotImplementedError

    def configure(self, plan: Plan) -> None:
        """Makes the changes outside the folder."""
        raise NotImplementedError

    def unconfigure(self, plan: Plan) -> None:
        raise NotImplementedError

    def traces(self, plan: Plan) -> dict[Path, entries.Entries]:
        """What an install would have added to each file, for when no receipt says."""
        raise NotImplementedError

    def prompt_hook(self) -> tuple[str, list[str]]:
        """Its event, and its command as the host would run it."""
        raise NotImplementedError

    def conflicts(self, plan: Plan) -> Iterator[Finding]:
        """The user's own settings that would keep mail from the host."""
        raise NotImplementedError

    def is_present(self) -> bool:
        return bool(shutil.which(self.host.name)) or self.config.is_dir()

    def is_installed(self) -> bool:
        return (self.folder / self.gate).exists()

    def install(self, plan: Plan) -> None:
        if not (self.is_installed() or files.is_vacant(self.folder)):
            raise RefusedError(f"{self.folder} is not bus's own; move it away, and install again")
        self._make_up_for_a_lost_receipt(plan)
        # The mark goes first, so that an install that is cut short can be repeated.
        contents = {self.gate: ""} | self.files()
        plan.write_folder(self.folder, contents, f"the {self.kind}, with {self.contents}")
        plan.undone.clear()  # Those of the last host have been told.
        self.configure(plan)
        warnings = [*plan.undone, *self.conflicts(plan)]
        plan.remarks += [f"Warning: {found.words}; {found.fix}." for found in warnings]
        plan.remarks.append(self.advice)

    def uninstall(self, plan: Plan) -> None:
        self._make_up_for_a_lost_receipt(plan)
        self.unconfigure(plan)
        is_begun = self.folder.is_dir() and str(self.folder) in plan.receipt["folders"]
        if self.is_installed() or (is_begun and files.is_vacant(self.folder)):
            plan.remove_folder(self.folder, self.gate, f"remove the {self.kind}")

    def _make_up_for_a_lost_receipt(self, plan: Plan) -> None:
        if self.is_installed() and str(self.folder) not in plan.receipt["folders"]:
            for path, found in self.traces(plan).items():
                entries.adopt(plan, path, found)

    def examine(self) -> Iterator[Finding]:
        title = self.host.title
        if not self.is_installed():
            yield findings.fail(f"{title} does not have the {self.kind}", "run `bus install`")
            return
        self.install(plan := Plan())
        for change in plan.changes:
            yield findings.warn(f"out of date: {change}", "run `bus install`")
        if not plan.changes:
            yield findings.ok(f"{title} has the {self.kind}, in {self.folder}")
        yield trial.of_hook(*self.prompt_hook())
        yield from plan.undone
        yield from self.conflicts(plan)
