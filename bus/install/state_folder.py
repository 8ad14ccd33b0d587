"""Stops what uses bus's folders, and tidies them, for `bus uninstall`."""

import glob
import os
import shutil
from contextlib import suppress
from pathlib import Path

from bus import settings
from bus.agents import registry
from bus.agents.model import HUMAN, Agent
from bus.errors import NotFoundError
from bus.messages import recovery
from bus.store.database import Store
from bus.system import locked_folders
from bus.watch.running_streams import RunningStreams


def hooked(store: Store, hosts: list[str]) -> list[Agent]:
    """Returns these hosts' running sessions that have bus's hooks. Call it in a transaction."""
    recovery.recover(store, everyone=True)
    return [agent for agent in registry.listed(store) if agent.hooked and agent.host in hosts]


def unhook(hosts: list[str]) -> list[str]:
    """Marks these hosts' sessions as having no hooks, so that none is woken. Returns names."""
    with Store() as store, store.write():
        running = hooked(store, hosts)
        for agent in running:
            registry.update(store, agent, hooked=0)
    return [agent.name for agent in running]


def stop_streams() -> list[str]:
    """Stops all streams and returns their names. One that mails the user would never end."""
    with Store() as store:
        streams = RunningStreams(store, registry.get(store, HUMAN))
        running = streams.running()
        for stream in running:
            with suppress(NotFoundError):  # It has just ended by itself.
                streams.stop(str(stream.id))
    return [stream.name for stream in running]


def remove_private_folder() -> bool:
    """Removes bus's records of children, unless one is running, on any database."""
    folder = Path(settings.private_folder())
    if is_unused := locked_folders.sweep(folder.glob("children/*")):
        shutil.rmtree(folder, ignore_errors=True)
    return is_unused


def keep_only_the_mail(timeout: float) -> bool:
    """Removes the files beside the database. Returns False if the database is in use."""
    with Store(timeout=timeout) as store:
        if not store.take_for_itself():
            return False
        shutil.rmtree(store.path + "-signals", ignore_errors=True)
        for ending in ("-errors.log*", "-*lock", "-signals.*", "-times*"):  # The last is 0.2.0's.
            for path in glob.glob(glob.escape(store.path) + ending):
                os.unlink(path)
    Path(store.path + "-ids").unlink(missing_ok=True)
    return True
