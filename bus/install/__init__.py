"""`bus install` and `bus uninstall`: runs each host's installer, from `hosts/NAME/install.py`."""

import compileall
import os
from importlib import import_module
from pathlib import Path

from bus import assets, hosts, settings
from bus.config_files import json_toml
from bus.config_files.plan import Plan
from bus.errors import NotFoundError, UsageError
from bus.hosts import shipped
from bus.hosts.installer import Installer
from bus.install import command, state_folder
from bus.store import migrations
from bus.store.database import Store, locate

_OPTIONS = {"always_wake", "tmux_wake"}


def installer(name: str) -> Installer:
    if hosts.get(name).name not in hosts.INSTALLABLE:
        raise UsageError(f"{name} needs no install; name one of {', '.join(hosts.INSTALLABLE)}")
    made: Installer = import_module(f"bus.hosts.{name}.install").INSTALLER()
    return made


def present() -> list[Installer]:
    return [found for found in map(installer, hosts.INSTALLABLE) if found.is_present()]


def install(
    host: str | None = None,
    *,
    dry_run: bool = False,
    always_wake: bool | None = None,
    tmux_wake: bool | None = None,
) -> Plan:
    installers = [installer(host)] if host else present()
    if not installers:
        raise NotFoundError(
            f"no agent host was found; install one, or name it: `bus install {hosts.DEFAULT}`"
        )
    plan = Plan(dry_run=dry_run)
    shipped.state_folder()  # Any refusal comes now, before anything is touched.
    _set_options(plan, always_wake=always_wake, tmux_wake=tmux_wake)
    of_options = len(plan.changes)
    for each in installers:
        each.install(plan)
    plan.remarks += [found.as_warning() for found in command.examine()]
    if os.environ.get("BUS_DB"):
        plan.remarks.append("BUS_DB is set here; start your agents with the same value.")
    if not dry_run:
        Store().close()  # A sandbox can write in the state folder, but cannot make it.
        plan.apply_install()
        if len(plan.changes) > of_options:
            _name_running_sessions(plan, [each.host.name for each in installers])
        # Nor can it write bytecode, without which every command would compile bus again.
        compileall.compile_dir(assets.PACKAGE, quiet=2)
    return plan


def uninstall(host: str | None = None, *, dry_run: bool = False) -> Plan:
    plan, names = Plan(dry_run=dry_run), [host] if host else hosts.INSTALLABLE
    for name in names:
        installer(name).uninstall(plan)
    if is_last := not plan.leaves_a_host:
        _remove_options(plan)
    if dry_run:
        return plan
    plan.apply_uninstall()
    if is_last and not state_folder.remove_private_folder():
        plan.remarks.append(f"Children still run, so {settings.private_folder()} is kept.")
    if not migrations.exists(locate()):
        return plan
    if plan.changes and (running := state_folder.unhook(names)):
        plan.remarks.append(f"Restart {', '.join(running)}, whose hooks will fail until then.")
    if stopped := state_folder.stop_streams() if is_last else []:
        plan.remarks.append(f"Stopped watching {', '.join(stopped)}.")
    # Waiting helps only if the database is held by the watchers that were just stopped.
    if is_last and not state_folder.keep_only_the_mail(timeout=1 if stopped else 0.02):
        plan.remarks.append("The bus is still in use. Run this again later to tidy its folder.")
    return plan


def _name_running_sessions(plan: Plan, names: list[str]) -> None:
    """A host keeps the table of hooks that it read at its start."""
    with Store() as store, store.write():
        running = ", ".join(agent.name for agent in state_folder.hooked(store, names))
    if running:
        plan.remarks.append(f"To take up the changes in {running}, reload plugins or restart.")


def _set_options(plan: Plan, **choices: bool | None) -> None:
    settings.load()  # A broken file is reported, not overwritten.
    if given := {key: value for key, value in choices.items() if value is not None}:
        path = Path(settings.path())
        document = json_toml.parse(path, plan.read(path) or "")
        for key, value in given.items():
            document.add([], key, value)
        what = ", ".join(f"{key} = {str(value).lower()}" for key, value in given.items())
        plan.write(path, document.text(), f"set {what}")


def _remove_options(plan: Plan) -> None:
    """Removes the settings file, if `install` made it and the user has added nothing."""
    path = Path(settings.path())
    if str(path) in plan.receipt["made"]:
        keys = {line.partition(" = ")[0] for line in (plan.read(path) or "").splitlines()}
        if keys <= _OPTIONS:
            plan.write(path, None, "remove the options that install set")
