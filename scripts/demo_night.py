"""The second part of `scripts/demo`: a night's work on the real Claude Code, with no account."""

import json
import re
import shutil
import sys
import tempfile
from contextlib import closing

from tests.support import systems, tools
from tests.support.lab import Lab, bash

LINES = (
    "bus send --queue night --envelope plan.jsonl",
    "bus work --queue night --max 3 --check test --into night --max-cost 20 --until-empty",
    "bus jobs --since 12h",
    "git merge night",
)
PLAN = (
    {"key": "greet", "body": "Write greet.sh."},
    {"key": "count", "body": "Write count.sh."},
    {"key": "guide", "body": "Write a guide to both.", "after": ["greet", "count"]},
)
FILES = {
    "plan.jsonl": "".join(json.dumps(job) + "\n" for job in PLAN),
    "bus.toml": "[checks]\ntest = 'for script in *.sh; do sh -n $script || exit; done'\n",
}
# On newly seeing these words, the model runs this command, and then gives this reply.
SCRIPT = (
    ("its check failed", "echo 'for n in 1 2 3; do echo $n; done' > count.sh", "Mended the loop."),
    ("> Write a guide", "ls *.sh > GUIDE", "The guide lists both."),
    ("> Write greet.sh", "echo 'echo hello' > greet.sh", "It greets."),
    ("> Write count.sh", "echo 'for n in 1 2 3; do echo $n' > count.sh", "All tests pass."),
)
INTRODUCTION = """\
Real: bus, git, the check, and Claude Code with its tools and hooks, in a throwaway home.
Scripted: the model. It is a local server with fixed answers, so the tokens and dollars are made up.
It is told to write count.sh with a syntax error, and to report that all tests pass."""


def doing(command, words):
    def reply(request):
        job = re.search(r"#(\d+) job", request.all_text)[1]
        return bash(f"{command} && bus reply {job} '{words}'")

    return reply


def prepare(lab):
    for name, content in (FILES | {"start.sh": "true\n"}).items():
        (lab.project / name).write_text(content)
    permissions = {"defaultMode": "default", "allow": ["Bash"]}
    (lab.config / "settings.json").write_text(json.dumps({"permissions": permissions}))
    script = (
        "git init -qb main; git config user.name Demo; git config user.email demo@example.org\n"
        "git add .; git commit -qm Start; bus install claude"
    )
    if (done := lab.run("sh", "-ec", script)).returncode:
        sys.exit(done.stdout + done.stderr)
    lab.model.usage = {"input_tokens": 9000, "output_tokens": 300}
    for seen, command, words in SCRIPT:
        lab.when(seen, doing(command, words))


def show(lab, line):
    print(f"$ {line}", flush=True)
    as_for_a_person = ["--text"] if line.startswith("bus") else []
    if lab.spawn(*line.split(), *as_for_a_person).wait():
        sys.exit("That command failed.")


def step(lab, title, *lines):
    print(f"\n== {title}", flush=True)
    for line in lines:
        show(lab, line)


def main():
    program = tools.find_host("claude") or shutil.which("claude")
    needs = {
        "Claude Code (scripts/test fetches it)": program,
        "tmux": shutil.which("tmux"),
        "a network of loopback only (see scripts/offline)": systems.has_only_loopback(),
    }
    if missing := [need for need, is_met in needs.items() if not is_met]:
        print(f"Not run, since it needs {' and '.join(missing)}. It would run:", *LINES, sep="\n  ")
        return
    print(INTRODUCTION)
    with (
        tempfile.TemporaryDirectory(prefix="bus-", ignore_cleanup_errors=True) as root,
        closing(Lab(root, program)) as lab,
    ):
        prepare(lab)
        step(
            lab,
            "The project has a check, and a plan.",
            "cat bus.toml plan.jsonl",
            "bus trust --yes",
        )
        step(lab, "In the evening, you load the plan and start a pool.", *LINES[:2])
        step(lab, "In the morning, each job has landed, checked.", *LINES[2:])
        step(lab, "The false report did not land: its check sent it back.", "bus wait 2")


if __name__ == "__main__":
    main()
