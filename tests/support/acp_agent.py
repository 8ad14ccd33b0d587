"""A scripted agent that speaks the Agent Client Protocol, without the library.

Its one argument is a JSON file. `turns` there has a list of steps for each prompt, counted across
processes. What it hears goes to that file's `.log`, a line each.
"""

import json
import os
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

OPTIONS = ("allow_always", "allow_once", "reject_once")


def heard(script):
    log = Path(script).with_suffix(".log")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [json.loads(line) for line in lines]


class Agent:
    def __init__(self, path):
        self.path, self.script = Path(path), json.loads(Path(path).read_text())
        self.session, self.is_cancelled = None, False

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def receive(self):
        line = sys.stdin.readline() or sys.exit()
        with self.path.with_suffix(".log").open("a") as log:
            log.write(line)
        message = json.loads(line)
        self.is_cancelled |= message.get("method") == "session/cancel"
        return message

    def serve(self):
        while True:
            message = self.receive()
            if "method" in message and "id" in message:
                self.send(id=message["id"], **self.answer(message["method"], message["params"]))

    def answer(self, method, params):
        if method == "initialize":
            steps, result = [], {"protocolVersion": 1}
            result["agentCapabilities"] = self.script.get("can", {"loadSession": True})
        elif method == "session/prompt":
            prompts = [m["params"] for m in heard(self.path) if m.get("method") == method]
            self.jobs = re.findall(r"with: bus reply (\d+)", json.dumps(prompts))
            steps = [*self.script["turns"][len(prompts) - 1 :], []][0]
            result, self.is_cancelled = {"stopReason": "end_turn"}, False
        else:
            self.session = params.get("sessionId") or str(uuid.uuid4())
            steps, result = [], {"sessionId": self.session}
        for name, *arguments in self.script.get(method, []) + steps:
            if name == "error":
                return {"error": dict(zip(("code", "message", "data"), arguments, strict=False))}
            result |= getattr(self, name)(*arguments) or {}
            if self.is_cancelled:
                return {"result": {"stopReason": "cancelled"}}
        return {"result": result}

    def requests(self, method, *each):
        """Makes them all at once, and returns their answers in order."""
        for number, params in enumerate(each):
            self.send(id=number, method=method, params={"sessionId": self.session, **params})
        answers = {}
        while len(answers) < len(each):
            if "method" not in (message := self.receive()) and message["id"] is not None:
                answers[message["id"]] = message
        return [answers[number] for number in range(len(each))]

    # The steps.

    def result(self, fields):
        return fields

    def update(self, kind, fields):
        update = {"sessionUpdate": kind, **fields}
        self.send(method="session/update", params={"sessionId": self.session, "update": update})

    def say(self, words):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": words}})

    def cost(self, amount):
        cost = {"amount": amount, "currency": "USD"}
        self.update("usage_update", {"used": 0, "size": 1000, "cost": cost})

    def request(self, method, params):
        self.requests(method, params)

    def ask(self, calls, kinds=OPTIONS):
        """Asks about all the calls at once, and runs the commands that are allowed."""
        calls = [
            {"kind": "execute", "rawInput": {"command": call}} if isinstance(call, str) else call
            for call in calls
        ]
        calls = [{"toolCallId": uuid.uuid4().hex, **call} for call in calls]
        options = [{"optionId": kind, "kind": kind, "name": kind} for kind in kinds]
        each = [{"toolCall": call, "options": options} for call in calls]
        answers = self.requests("session/request_permission", *each)
        for call, answer in zip(calls, answers, strict=True):
            ended = {"toolCallId": call["toolCallId"], "status": "failed"}
            if answer["result"]["outcome"].get("optionId", "").startswith("allow"):
                command = call.get("rawInput", {}).get("command", ":")
                ended |= {"status": "completed", "rawOutput": subprocess.getoutput(command)}
            self.update("tool_call_update", ended)

    def reply(self, words):
        self.ask([f"bus reply {self.jobs[-1]} <<'END_OF_TEXT'\n{words}\nEND_OF_TEXT"])

    def run(self, command):
        """Runs it unasked, in a session of its own, as real agents do."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
        subprocess.run(command, shell=True, start_new_session=True, check=False, **streams)

    def junk(self, words):
        os.write(1, words.encode("latin-1") + b"\n")

    def crash(self):
        print("out of memory", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

    def hang(self):
        signal.pause()


if __name__ == "__main__":
    Agent(sys.argv[1]).serve()
