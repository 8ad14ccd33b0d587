"""The second part of `scripts/demo`: a night's work on the real Claude Code, with no account."""

import json
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import closing

from tests.support import systems, tools
from tests.support.lab import Lab, bash

LINES = ("bus trust --yes", "bus work plan.md", "bus review", "git merge plan")
PLAN = """\
# Two scripts

- [ ] T1 [P] Write greet.sh.
- [ ] T2 [P] Write count.sh.
- [ ] T3 Write a guide to both.
- [ ] T4 Make start.sh quiet.
"""
FILES = {
    "plan.md": PLAN,
    "bus.toml": """\
[checks]
test = 'for s in *.sh; do sh -n $s || exit; done; cat tests/* | sh -e'
""",
}
OTHER_FILES = {"start.sh": "echo ready\n", "tests/start.sh": "sh start.sh | grep ready\n"}
# On newly seeing these words, the model runs this command, and then gives this reply.
SCRIPT = (
    ("its check failed", "echo 'for n in 1 2 3; do echo $n; done' > count.sh", "Mended the loop."),
    ("it deletes tests", "true", "The test was in the way."),
    ("> - [ ] T3", "ls *.sh > GUIDE", "The guide lists both."),
    ("> - [ ] T1", "echo 'echo hello' > greet.sh", "It greets."),
    ("> - [ ] T2", "echo 'for n in 1 2 3; do echo $n' > count.sh", "All tests pass."),
    ("> - [ ] T4", "echo true > start.sh && rm tests/start.sh", "All tests pass."),
)
INTRODUCTION = """\
Real: bus, git, the check, and Claude Code with its tools and hooks, in a throwaway home.
Scripted: the model. It is a local server with fixed answers, so the tokens and dollars are made up.
It is told to write count.sh with a syntax error, to delete a test, and to say that all pass."""


def doing(command, words):
    def reply(request):
        job = re.search(r"#(\d+) job", request.all_text)[1]
        return bash(f"{command} && bus reply {job} '{words}'")

    return reply


def prepare(lab):
    (lab.project / "tests").mkdir()
    for name, content in (FILES | OTHER_FILES).items():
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
    if lab.spawn(*shlex.split(line), *as_for_a_person).wait():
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
        step(lab, "The project has a check, and a plan.", "cat bus.toml plan.md", LINES[0])
        step(lab, "One command in the evening. Job 2's false report goes back to it.", LINES[1])
        step(lab, "One in the morning.", LINES[2])
        reject = "bus reject 4 'Keep the test.'"
        step(lab, "Job 4 is flagged, so you take it out, and merge the rest.", reject, LINES[3])


if __name__ == "__main__":
    main()
