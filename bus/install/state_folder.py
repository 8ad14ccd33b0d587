"""The state folder, as `install` opens it to sandboxes and as `uninstall` leaves it."""

import glob
import os
import shutil
from contextlib import suppress
from pathlib import Path

from bus.agents import registry
from bus.agents.model import HUMAN
from bus.errors import NotFoundError, UsageError
from bus.messages import recovery
from bus.store import migrations
from bus.store.database import Store, locate
from bus.watch.streams import Streams


def state_folder() -> str:
    """Sandboxes are allowed to write all of it, so it must hold nothing else."""
    parent, name = os.path.split(locate())
    chosen = os.environ.get("BUS_DB")
    if chosen and not os.path.isabs(os.path.expanduser(chosen)):
        raise UsageError("BUS_DB is relative, so each project would have its own; make it absolute")
    ours = (name, ".DS_Store")  # Finder leaves that in any folder that it shows.
    others = [path for path in Path(parent).glob("*") if not path.name.startswith(ours)]
    if chosen and (others or Path.home().resolve().is_relative_to(parent)):
        raise UsageError(
            f"sandboxed commands would be allowed to write all of {parent}; "
            "give BUS_DB a folder of its own"
        )
    return parent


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


def keep_only_the_mail(patience: float) -> bool:
    """Removes what lies beside the database. False if that is in use."""
    if not migrations.exists(locate()):
        return True
    with Store(patience=patience) as store:
        if not store.take_for_itself():
            return False
        shutil.rmtree(store.path + "-signals", ignore_errors=True)
        for ending in ("-errors.log*", "-*lock", "-signals.*"):
            for path in glob.glob(glob.escape(store.path) + ending):
                os.unlink(path)
    Path(store.path + "-ids").unlink(missing_ok=True)
    return True
