"""The state folder, as `install` opens it to sandboxes and as `uninstall` leaves it."""

import glob
import os
import shutil
from contextlib import suppress
from pathlib import Path

from bus.agents import registry
from bus.agents.model import HUMAN
from bus.errors import NotFoundError
from bus.messages import recovery
from bus.store import migrations
from bus.store.database import Store, locate
from bus.watch.streams import Streams


def unhook(hosts: list[str]) -> list[str]:
    """Running sessions have lost their hooks, so a wake would be wasted. Returns their names."""
    if not migrations.exists(locate()):
        return []
    with Store() as store, store.write():
        recovery.recover(store, everyone=True)
        running = [
            agent for agent in registry.listed(store) if agent.hooked and agent.host in hosts
        ]
        for agent in running:
            registry.update(store, agent, hooked=0)
    return [agent.name for agent in running]


def stop_streams() -> list[str]:
    """One that mails the person has no other end, and soon no command to stop it."""
    if not migrations.exists(locate()):
        return []
    with Store() as store:
        streams = Streams(store, registry.get(store, HUMAN))
        running = streams.running()
        for stream in running:
            with suppress(NotFoundError):  # It has just ended by itself.
                streams.stop(str(stream.id))
    return [stream.name for stream in running]


def keep_only_the_mail(timeout: float) -> bool:
    """Removes what lies beside the database. False if that is in use."""
    if not migrations.exists(locate()):
        return True
    with Store(timeout=timeout) as store:
        if not store.take_for_itself():
            return False
        shutil.rmtree(store.path + "-signals", ignore_errors=True)
        for ending in ("-errors.log*", "-*lock", "-signals.*"):
            for path in glob.glob(glob.escape(store.path) + ending):
                os.unlink(path)
    Path(store.path + "-ids").unlink(missing_ok=True)
    return True
