"""`bus`, forked from a process that has done its imports, which are most of a server's start."""

import multiprocessing
import os
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["bus.api.whole", "bus.cli.app", "bus.link.service", "bus.board.server", "uvicorn.loops.auto"]
)


def _main(env, cwd, argv, log, prelude):
    import bus.cli

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1), os.dup2(output, 2)
    exec(prelude, {})
    sys.argv = ["bus", *argv]
    bus.cli.main()


class Forked:
    """As much of a `Popen` as the tests use. `prelude` is Python that it runs first."""

    def __init__(self, home, *argv, log, prelude=""):
        log.touch()
        words = list(map(str, argv))
        self._process = _FORKS.Process(
            target=_main, args=(home.env, home.project, words, log, prelude), daemon=True
        )
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()
