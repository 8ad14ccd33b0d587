"""Starts a line's lander when it has none, and is that lander's process.

There is no daemon. Whoever has put a job in the line calls `ensure_lander`, and the lander ends
when the line is empty. It runs checks in the environment that it was started with.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping

from bus.errors import BusError, StoreError
from bus.messages import candidates
from bus.store import error_log
from bus.store.database import Store
from bus.store.migrations import NewerFormatError
from bus.system import processes
from bus.workers.landing.lander import Lander

_TIME_TO_START = 30  # Seconds.


def has_lander(store: Store, line: str) -> bool:
    return candidates.LANDER in store.signals.roles(candidates.topic(line))


def ensure_lander(store: Store, line: str, env: Mapping[str, str]) -> None:
    """Returns once the line has a lander, or one has been and gone."""
    if has_lander(store, line):
        return
    quiet = subprocess.DEVNULL
    # Python changes some variables as it starts, so the checks' own come through the pipe.
    process = subprocess.Popen(
        processes.calling(f"{__name__}:main", store.path, line),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=quiet,
        cwd="/",
        env=env,
        start_new_session=True,
    )
    try:
        said, _ = process.communicate(json.dumps(dict(env)).encode(), _TIME_TO_START)
    except subprocess.TimeoutExpired:
        process.kill()
        said = b""
    if said != b"ready":
        raise BusError("its lander did not start", "run `bus doctor`")


def main(database: str, line: str) -> None:
    env = json.loads(sys.stdin.read())
    if os.fork():  # So that whoever started it has no process to wait for.
        os._exit(0)
    with Store(database) as store:
        with store.write(durable=False):  # So that two never both find that there is none.
            is_first = not has_lander(store, line)
            listener = store.signals.listen(candidates.topic(line), candidates.LANDER)
        os.write(1, b"ready")
        os.dup2(2, 1)
        lander = Lander(store, line, env)
        while True:
            try:
                with store.write(durable=False):  # No job can join the line as it leaves.
                    jobs = candidates.in_line(store, line)
                    if not (jobs and is_first and listener.is_in_place()):
                        listener.close()
                        return store.signals.forget(candidates.topic(line))
                if not lander.step():
                    listener.wait(1)
            except StoreError as error:
                error_log.write_error(store.path, "lander", error)
                if isinstance(error, NewerFormatError):
                    return None
                time.sleep(5)
