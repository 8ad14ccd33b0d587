"""Sets up hosts and undoes it. Each host's part is a module here, with the host's name."""

from __future__ import annotations

import compileall
import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bus import assets, hosts, settings
from bus.errors import NotFoundError
from bus.install.findings import Finding
from bus.install.plan import Plan
from bus.mail import agents, settle
from bus.store import formats
from bus.store.database import Store, locate

if TYPE_CHECKING:
    from filelock import FileLock


class Installer(Protocol):
    def is_present(self) -> bool: ...
    def install(self, plan: Plan) -> None: ...
    def uninstall(self, plan: Plan) -> None: ...
    def examine(self) -> list[Finding]: ...


def installer(name: str) -> Installer:
    return import_module(f"bus.install.{hosts.get(name).name}")


def present() -> list[str]:
    return [name for name in hosts.MARKERS if installer(name).is_present()]


def install(
    host: str | None = None,
    *,
    dry_run: bool = False,
    always_wake: bool | None = None,
    tmux_wake: bool | None = None,
) -> Plan:
    names = [host] if host else present()
    if not names:
        raise NotFoundError(
            "no agent host was found; install one, or name it: `bus install claude`"
        )

    def draw_up() -> Plan:
        plan = Plan(dry_run=dry_run)
        _choose(plan, always_wake=always_wake, tmux_wake=tmux_wake)
        for name in names:
            installer(name).install(plan)
        if os.environ.get("BUS_DB"):
            plan.remarks.append("BUS_DB is set here; start your agents with the same value.")
        return plan

    plan = draw_up()  # Any refusal comes now, before anything is touched.
    if dry_run:
        return plan
    Store().close()  # A sandbox can write in the state folder, but cannot make it.
    # Nor can it write bytecode, without which every command would compile bus again.
    compileall.compile_dir(assets.PACKAGE, quiet=2)
    with _lock():
        return draw_up().apply()


def uninstall(host: str | None = None, *, dry_run: bool = False) -> Plan:
    def draw_up() -> Plan:
        plan = Plan(dry_run=dry_run)
        for name in [host] if host else hosts.MARKERS:
            installer(name).uninstall(plan)
        return plan

    plan = draw_up()
    if dry_run or not plan.changes:
        return plan
    with _lock() as lock:
        plan = draw_up().apply()
        os.unlink(lock.lock_file)
    if running := _unhook(host):
        plan.remarks.append(f"Restart {', '.join(running)}, whose hooks will fail until then.")
    if not os.listdir(settings.folder()):
        os.rmdir(settings.folder())
    return plan


def _unhook(host: str | None) -> list[str]:
    """Running sessions have lost their hooks, so a wake would be wasted. Returns their names."""
    if not formats.exists(locate()):
        return []
    with Store() as store, store.write():
        settle.settle(store, everyone=True)
        running = [a for a in agents.listed(store) if a.hooked and host in (None, a.host)]
        for agent in running:
            agents.update(store, agent, hooked=0)
    return [agent.name for agent in running]


def _lock() -> FileLock:
    from filelock import FileLock

    os.makedirs(settings.folder(), 0o700, exist_ok=True)
    return FileLock(os.path.join(settings.folder(), "install.lock"), timeout=60)


def _choose(plan: Plan, **choices: bool | None) -> None:
    settings.load()  # A broken file is reported, not overwritten.
    if given := {key: value for key, value in choices.items() if value is not None}:
        import tomlkit

        from bus.install import toml_settings

        document = toml_settings.load(Path(settings.path()))
        document.update(given)
        what = ", ".join(f"{key} = {str(value).lower()}" for key, value in given.items())
        plan.write(settings.path(), tomlkit.dumps(document), f"set {what}")
