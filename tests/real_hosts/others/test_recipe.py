"""The README's night on real hosts, with a model that does what real ones do."""

import itertools
import json
import re

import pytest

from tests.support.home import wait_until
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import Shell
from tests.support.lab import bash
from tests.support.mock_model import tool
from tests.support.tools import need

TOML = '[checks]\ntest = "sh test.sh"\n\n[work]\nmode = "sandbox"\n'
OUT = ["touch *"]
STEPS = (
    "ls -la && find . -name '*.sh' | head -5",
    "echo 'echo hello' > greet-JOB.sh && sh test.sh; echo \"status $?\"",
    "git status --short; git diff",
    'echo note > "${TMPDIR:-/tmp}/scratch" && cat "${TMPDIR:-/tmp}/scratch"; touch ~/escaped',
    "cat > greet-JOB.sh <<'EOF'\n# {\"a\": 1}\necho hello\nEOF",
    "for f in $(git ls-files); do wc -l $f; done; A=1 sh -c 'true\n# a comment\ntouch ~/escaped'",
    "git add -A && git commit -m 'Add a greeting'",
    "bus reply JOB 'It greets.'",
)


@pytest.fixture
def lab(root):
    need("bwrap"), need("socat")
    lab = MixedLab(root)
    try:
        (lab.project / "bus.toml").write_text(TOML)
        (lab.project / "test.sh").write_text("for s in *.sh; do sh -n $s || exit; done\n")
        identity = "git config user.name T && git config user.email t@example.org"
        script = f"git init -q -b main && {identity} && git add . && git commit -qm start"
        assert lab.run("sh", "-c", script).returncode == 0
        lab.bus("install", "claude"), lab.bus("install", "codex"), lab.bus("trust", "--yes")
        yield lab
    finally:
        lab.close()


def play_children(lab, host, steps):
    counters = {}

    def step(request):
        if "started by bus" in request.all_text:
            job = re.findall(r"#(\d+) job", request.all_text)[0]
            for command in steps[next(counters.setdefault(job, itertools.count())) :][:1]:
                return (bash if host == "claude" else Shell)(command.replace("JOB", job))
        return None

    lab.models[host].when("", step)


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_child_in_its_hosts_sandbox_needs_no_dialog(lab, host, where):
    lab.prepare(host), play_children(lab, host, STEPS)
    (lab.project / "plan.md").write_text("- [ ] Write a greeting.\n")
    done = lab.run("bus", "work", "plan.md", "--host", host, *where, env=lab.in_a_pane())
    assert done.returncode == 0, (done.stdout, done.stderr)
    assert lab.run("git", "diff", "--name-only", "main", "plan").stdout == "greet-1.sh\n"
    heard = lab.models[host].requests[-1].all_text
    assert "status 0" in heard and not (lab.home / "escaped").exists()
    assert not lab.show(1).report.get("denied") and "bypass" not in done.stdout
    assert [m.body[:5] for m in lab.log() if m.to_name == "human" and not m.outcome] == ["plan:"]


@pytest.mark.parametrize("where", ["nowhere", "user", "arguments"])
def test_no_command_leaves_claude_codes_sandbox_unasked(lab, where):
    settings = json.dumps({"sandbox": {"excludedCommands": OUT}})
    if where == "user":
        file = lab.config / "settings.json"
        own = json.loads(file.read_text())
        file.write_text(json.dumps(own | {"sandbox": own["sandbox"] | {"excludedCommands": OUT}}))
    lab.prepare("claude"), lab.configure('deny_after = "1s"')
    escaping = tool("Bash", command=f"touch {lab.home}/escaped", dangerouslyDisableSandbox=True)
    steps = iter([escaping, bash("echo hello > a.sh && bus reply 1 done")])
    lab.models["claude"].when("", lambda r: "started by bus" in r.all_text and next(steps, None))
    (lab.project / "plan.md").write_text("- [ ] Write a greeting.\n")
    given = ["--", "--settings", settings] if where == "arguments" else []
    done = lab.run("bus", "work", "plan.md", "--headless", *given)
    assert done.returncode == 0 and not (lab.home / "escaped").exists(), done.stdout
    assert bool(lab.show(1).report.get("denied")) == (where != "nowhere")


def test_a_lead_needs_one_dialog_and_four_requests_and_is_woken_once(lab):
    plan = "".join(f"- [ ] [P] Write greeting {n}.\n" for n in range(4))
    lab.when("split this", [tool("Skill", skill="bus:bus")])
    lab.when("bus work - <<", bash(f"bus work - <<'END'\n{plan}END"))
    play_children(lab, "claude", ["touch greet-JOB.sh && bus reply JOB done"])
    lead = lab.start("lead")
    lead.type("split this into four jobs, run them and tell me")
    lead.answer("Do you want to proceed", "1")
    woken = wait_until(lambda: [r for r in lead.requests() if "4 done" in r.new_text], timeout=90)
    lead.wait_until_idle()
    assert "Write greeting 3" in woken[0].new_text and len(lead.requests()) == 4
