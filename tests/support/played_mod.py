"""Plays the mod's part: this process is the host, and holds a real resident."""

import json
import os
import subprocess

from bus.hosts import shipped
from tests.support.home import wait_until


class PlayedMod:
    def __init__(self, home, name):
        self.session = home.session(name, env={"CLAUDE_PID": str(os.getpid())})
        argv = "sh", "-c", shipped.filled("plugin/resident.sh"), "resident.sh", "mod"
        self.lines = home.lines(*argv, env=self.session.env, stdin=subprocess.PIPE)
        wait_until(lambda: self.session.info.get("wake"), "the resident to listen")

    def ask(self, **request):
        print(json.dumps({"id": 1, **request}), file=self.lines.process.stdin, flush=True)
        while "id" not in (said := json.loads(self.lines.next())):
            pass
        return said

    def event(self, name, **fields):
        return self.ask(event=json.loads(self.session.payload(name, **fields)))
