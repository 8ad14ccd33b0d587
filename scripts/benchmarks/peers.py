"""What bus is compared with: bare Python, simplebroker and hcom, each driven as its users do."""

import json
import sys
from subprocess import PIPE

from simplebroker import Queue

from scripts.benchmarks.timing import fresh_words, run
from tests.support.home import Home


def bare_python(home: Home) -> float:
    return run(home, sys.executable, "-c", "pass")[0]


_HOLDER = """
import sqlite3, sys
held = sqlite3.connect(sys.argv[1])
print(len(held.execute("SELECT name FROM sqlite_master").fetchall()), flush=True)
sys.stdin.read()
"""


def keep_open(home: Home, *databases: object) -> None:
    """Does for a peer what a session's monitor does for bus.

    The last connection to close pays for a checkpoint, and the next to open for a new log.
    """
    for path in databases:
        holder = home.spawn(sys.executable, "-I", "-c", _HOLDER, path, stdin=PIPE, stdout=PIPE)
        assert int(holder.stdout.readline()) > 0, f"{path} has no tables"


class Broker:
    def __init__(self, home: Home) -> None:
        self.home, self.path = home, str(home.root / "broker.db")
        self.command = ("broker", "--file", self.path)
        self.write()  # Makes the database.

    def queue(self, name: str = "mail") -> Queue:
        """With its defaults, which commit as durably as bus does: synchronous=FULL."""
        return Queue(name, db_path=self.path, persistent=True)

    def write(self) -> float:
        took, _ = run(self.home, *self.command, "write", "mail", words := fresh_words())
        with self.queue() as queue:
            assert queue.read_one() == words
        return took

    def read(self) -> float:
        with self.queue() as queue:
            queue.write(words := fresh_words())
        took, output = run(self.home, *self.command, "read", "mail")
        assert words in output
        return took


def keep_hcom_from_updating(home: Home) -> None:
    checked = home.home / ".hcom" / ".tmp" / "flags" / "update_check"
    checked.parent.mkdir(parents=True)
    checked.touch()


class Hcom:
    """Two plain agents, alice and bobby, and carol, whose Claude Code hooks are run by hand."""

    _SESSION = {  # noqa: RUF012
        "HCOM_PROCESS_ID": "p1",
        "HCOM_LAUNCHED": "1",
        "HCOM_PTY_MODE": "1",
        "HCOM_TOOL": "claude",
        "HCOM_CLAUDE_DELIVERY": "native",
        "CLAUDECODE": "1",
    }

    def __init__(self, home: Home) -> None:
        self.home, self.path = home, home.home / ".hcom" / "hcom.db"
        keep_hcom_from_updating(home)
        for name in ("alice", "bobby"):
            run(home, "hcom", "start", "--as", name)
        run(home, "hcom", "start", "--as", "carol", env=self._SESSION)
        self._hook("sessionstart", source="startup")

    @staticmethod
    def sending(to: str, words: str) -> tuple[str, ...]:
        return "hcom", "send", "--name", "alice", f"@{to}", "--", words

    def _send_and_read(self) -> tuple[float, float]:
        sent, _ = run(self.home, *self.sending("bobby", words := fresh_words()))
        read, output = run(self.home, "hcom", "listen", "--name", "bobby", 1)
        assert words in output
        return sent, read

    def send(self) -> float:
        return self._send_and_read()[0]

    def read(self) -> float:
        return self._send_and_read()[1]

    def _hook(self, name: str, **fields: object) -> tuple[float, str]:
        payload = json.dumps({"session_id": "s1", "transcript_path": ""} | fields)
        return run(self.home, "hcom", name, stdin=payload, env=self._SESSION)

    def tool_hook(self, *, with_mail: bool = False) -> float:
        words = fresh_words()
        if with_mail:
            run(self.home, *self.sending("carol", words))
        took, output = self._hook("post", tool_name="Read", tool_input={}, tool_response={})
        assert words in output if with_mail else output == "", output
        return took
