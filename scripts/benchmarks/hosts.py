"""The hooks of Codex and Gemini, each given to a shell as its host does, beside bare Python."""

import shutil
import subprocess
import sys
import time
from collections import defaultdict

from scripts.benchmarks.figures import Figure, median, percentile
from tests.rig.codex_gemini_played import PlayedSession

ROUNDS = 40
GATE = "per-tool hook, no mail"
RESULT = {"tool_response": {"llmContent": "a line of a tool's output\n" * 400}}


def measure(home):
    # With a `codex` to run, its session has a monitor, as in real use. Unarmed, it never runs it.
    (home.root / "codex").symlink_to(shutil.which("true"))
    home.env["PATH"] += f":{home.root}"
    for host, title in (("codex", "Codex"), ("gemini", "Gemini")):
        home.bus("install", host)
        times = _times(home, PlayedSession(home, host))
        bare, shell = median(times.pop("python")), median(times.pop("shell"))
        claudes = median(times.pop("Claude Code's gate"))
        for what, samples in times.items():
            # The shell is the host's own cost, the same for any hook.
            own = median(samples) - shell
            detail = (
                f"{median(samples):.1f} ms, p99 {percentile(samples, 99):.1f}; the host's shell "
                f"{shell:.1f} ms of that; bare Python {bare:.1f} ms"
            )
            if what == GATE:
                yield Figure(
                    f"{title}: {what}", own, "ms", f"{detail}; Claude Code's {claudes:.1f}"
                )
            else:
                yield Figure(f"{title}: {what}", own / bare, "x bare Python", detail, at_most=2)


def _times(home, session):
    times = defaultdict(list)
    claude = home.session()
    claude.prompt()
    claudes_gate = claude.command("PostToolBatch")
    environment = home.env | session.hook_env | claude.env

    def timed(what, command, payload="", shows=""):
        start = time.perf_counter()
        # With a timeout, subprocess would poll for the exit, and round short times up.
        done = subprocess.run(
            command, input=payload, env=environment, capture_output=True, text=True, check=True
        )
        times[what].append((time.perf_counter() - start) * 1000)
        if shows not in done.stdout or (done.stdout and not shows) or home.errors():
            raise RuntimeError(f"{what} printed {done.stdout!r}; the log has {home.errors()!r}")

    def hook(what, event, shows="", **fields):
        timed(what, session.command(event), session.payload(event, **fields), shows)

    with home.api() as bus:
        for _ in range(ROUNDS):
            timed("python", [sys.executable, "-c", "pass"])
            timed("shell", ["bash", "-c", ":"])
            timed("Claude Code's gate", claudes_gate)
            hook("prompt hook, no mail", "prompt", prompt="go")
            hook(GATE, "tools", **RESULT)
            sent = bus.send(session.id, "main is red")
            hook("per-tool hook that delivers", "tools", "main is red", **RESULT)
            hook("stop hook that confirms", "stop")
            if bus.show(sent).status != "done":
                raise RuntimeError("the stop hook did not confirm the delivery")
    return times
