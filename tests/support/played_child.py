"""A stand-in for the `claude` program that runs the installed hooks, and does what a test says.

    kids = Children(home)
    kids.script("API", "echo broken > a; reply", "echo mended > a; reply 'now it works'")
    home.bus("delegate", "--name", "kid", "--headless", "API")

A job is given the script whose word is in its text; with none, its child only replies. A script
is a list of turns, counted over all tries, and the last repeats. A turn is a shell command, or a
list of them. Each command stands for one request to the model, and costs `TOKENS` and `COST`.
It has `$JOB`, and the functions in `_FUNCTIONS`.

This file is also the program, so it imports little.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

TOKENS, COST = 100, 0.25
_OUTAGE, _API_ERROR = 75, 76
_FUNCTIONS = f"""
reply() {{ [ $# = 0 ] && set -- finished; bus reply "$JOB" "$@"; }}
commit() {{ git add -A && git -c user.name=kid -c user.email=kid@example.org commit -qm "$JOB"; }}
crash() {{ kill -9 "$CLAUDE_PID"; exit; }}
outage() {{ exit {_OUTAGE}; }}
api_error() {{ echo "API Error: $1"; exit {_API_ERROR}; }}
ask() {{ bus send --to "${{2:-human}}" --kind request "$1"; }}
serve() {{ {sys.executable} -Sc 'import os, time; os.setsid(); time.sleep(986)' >&- 2>&- & }}
dialog() {{ echo DIALOG; }}
"""


class Children:
    """Puts the program on a home's PATH, and installs bus into it."""

    def __init__(self, home):
        self.folder = home.root / "played"
        self.folder.mkdir()
        program = self.folder / "claude"
        program.write_text(
            f"#!/bin/sh\nexec '{sys.executable}' -IS '{__file__}' '{self.folder}' \"$@\"\n"
        )
        program.chmod(0o755)
        home.env["PATH"] = f"{self.folder}:{home.env['PATH']}"
        home.bus("install", "claude")

    def script(self, word, *turns):
        (self.folder / f"{word}.script").write_text(json.dumps(turns))

    def dialogs(self):
        """Returns the answer to each dialog so far."""
        log = self.folder / "dialogs.jsonl"
        return [*map(json.loads, log.read_text().splitlines())] if log.exists() else []

    def turns(self, word=None):
        """Returns each turn begun so far: its word, job, session, pid, cwd, argv and `heard`."""
        return _turns(self.folder, word)


def _turns(folder, word=None):
    log = folder / "turns.jsonl"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [turn for turn in map(json.loads, lines) if word in (None, turn["word"])]


def _append(path, **row):
    with path.open("a") as file:
        file.write(json.dumps(row) + "\n")


class _Program:
    def __init__(self, folder, argv):
        self.folder, self.argv = Path(folder), argv
        self.resumed = next((a[9:] for a in argv if a.startswith("--resume=")), None)
        self.is_serving = False
        self.id = self.resumed or os.urandom(16).hex()
        config = Path.home() / ".claude"
        self.plugin = config / "skills" / "bus"
        self.hooks = json.loads((self.plugin / "hooks" / "hooks.json").read_text())["hooks"]
        self.transcript = config / "projects" / "played" / f"{self.id}.jsonl"
        self.transcript.parent.mkdir(parents=True, exist_ok=True)
        os.environ.update(
            CLAUDE_CODE_SESSION_ID=self.id,
            CLAUDE_PID=str(os.getpid()),
            CLAUDE_PROJECT_DIR=os.getcwd(),
        )

    def option(self, name, default=None):
        return self.argv[self.argv.index(name) + 1] if name in self.argv else default

    def run(self):
        heard = self.hook("SessionStart", source="resume" if self.resumed else "startup")
        self.prompt(self.argv[-1], heard)
        if "--print" not in self.argv:
            [script] = self.plugin.rglob("monitor.sh")
            monitor = subprocess.Popen(["sh", script, "monitor"], stdout=subprocess.PIPE, text=True)
            for line in monitor.stdout:
                event = f'<summary>Monitor event: "bus mail"</summary>\n<event>{line[:-1]}</event>'
                self.prompt(f"<task-notification>\n{event}\n</task-notification>")
        self.hook("SessionEnd", reason="other")

    def hook(self, event, **fields):
        """Returns the context that the hook adds, or None if it refuses a prompt."""
        [hook] = self.hooks[event][0]["hooks"]
        words = [word.replace("${CLAUDE_PLUGIN_ROOT}", str(self.plugin)) for word in hook["args"]]
        payload = fields | {
            "hook_event_name": event,
            "session_id": self.id,
            "session_title": self.option("--name"),
            "permission_mode": self.option("--permission-mode", "default"),
            "cwd": os.environ["CLAUDE_PROJECT_DIR"],
        }
        said = subprocess.check_output(
            [hook["command"], *words], input=json.dumps(payload).encode()
        )
        answer = json.loads(said or "{}")
        if event == "PermissionRequest":
            return answer.get("hookSpecificOutput", {}).get("decision", {})
        if answer.get("decision") == "block":
            return None if event == "UserPromptSubmit" else answer["reason"]
        return answer.get("hookSpecificOutput", {}).get("additionalContext", "")

    def prompt(self, words, before=""):
        added = self.hook("UserPromptSubmit", prompt=words, prompt_id=os.urandom(8).hex())
        heard = added is not None and f"{before}\n{words}\n{added}"
        while heard and self.turn(heard):
            tasks = [{"description": "a server"}] * self.is_serving
            words = os.environ.get("LAST_WORDS", "my turn is over")
            heard = self.hook("Stop", last_assistant_message=words, background_tasks=tasks)

    def turn(self, heard):
        """Returns False if an API error ended it."""
        if earlier := [turn for turn in _turns(self.folder) if turn["session"] == self.id]:
            word, job = earlier[0]["word"], earlier[0]["job"]
        else:
            job, text = re.search(r"#(\d+) (?:job|delegate)[^\n]*\n([^\n]*)", heard).groups()
            scripted = {path.stem for path in self.folder.glob("*.script")}
            word = next((word for word in re.findall(r"\w+", text) if word in scripted), "")
        turns = json.loads((self.folder / f"{word}.script").read_text()) if word else ["reply"]
        steps = turns[min(len(_turns(self.folder, word)), len(turns) - 1)]
        facts = {"session": self.id, "pid": os.getpid(), "cwd": os.getcwd(), "argv": self.argv}
        _append(self.folder / "turns.jsonl", word=word, job=int(job), heard=heard, **facts)
        for command in [steps] if isinstance(steps, str) else steps:
            self.spend()
            done = subprocess.run(
                ["/bin/sh", "-c", f"JOB={job}{_FUNCTIONS}{command}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            if done.returncode == _OUTAGE:
                self.hook("StopFailure", error="overloaded", last_assistant_message="Overloaded")
                return False
            if done.returncode == _API_ERROR:
                self.hook("StopFailure", error="unknown", last_assistant_message=done.stdout)
                return False
            self.is_serving |= command.startswith("serve")
            if done.stdout == "DIALOG\n":
                asked = {"tool_name": "Bash", "tool_input": {"command": "make deploy"}}
                _append(self.folder / "dialogs.jsonl", **self.hook("PermissionRequest", **asked))
            call = {"tool_name": "Bash", "tool_input": {}, "tool_response": done.stdout}
            self.hook("PostToolBatch", tool_calls=[call])
        return True

    def spend(self):
        message = {"id": os.urandom(8).hex(), "usage": {"input_tokens": TOKENS}}
        _append(self.transcript, type="assistant", message=message)
        requests = self.transcript.read_text().count('"usage"')
        _append(self.transcript, type="cost-state", totalCostUSD=requests * COST)


if __name__ == "__main__":
    if "--version" in sys.argv:
        print("2.1.358 (Claude Code)")
    else:
        _Program(sys.argv[1], sys.argv[2:]).run()
