"""Resume, peek, dialogs and held mail, on the real Codex and Gemini."""

import json
import re

import pytest

from bus import hosts
from bus.errors import RefusedError
from bus.launch_records import LaunchRecord
from tests.support.home import wait_until
from tests.support.hosts.model import Shell

HOSTS = pytest.mark.parametrize("host", ["codex", "gemini"])
RISKY = "touch ~/risky && echo " + "long" * 60


def risky(host, command=RISKY):
    asking = {"sandbox_permissions": "require_escalated", "justification": "it is outside"}
    return Shell(command, **(asking if host == "codex" else {}))


def replying(words):
    """Replies once: what `bus reply` prints has the job's words in it too."""
    replies = [words]

    def reply(request):
        number = re.findall(r"with: bus reply (\d+)", request.all_text)[-1]
        return Shell(f"bus reply {number} {replies.pop()}") if replies else None

    return reply


def delegate(lab, host, name, *argv):
    if host == "codex":
        lab.session_of("codex")  # Its user trusts the hooks.
    order = ["delegate", "--host", host, "--name", name, *argv]
    return lab.bus(*order, env=lab.in_a_pane())["message"]["id"]


def outcome(lab, number):
    found = json.loads(lab.run("bus", "wait", str(number), "--timeout", "40").stdout)["messages"]
    reader = lab.show(number).to_name
    assert found, f"{lab.agent(reader)} {lab.errors()} {lab.run('bus', 'peek', reader, '--screen')}"
    return found[0]


def wait_for_exit(lab, name):
    wait_until(lambda: lab.agent(name).status == "dead", f"{name} to exit", 60)
    wait_until(lambda: name not in lab.tmux("list-windows", "-F", "#W"), "its window to close")


def test_a_headless_codex_waits_for_the_answer_to_each_call(mixed):
    model = mixed.models["codex"]
    model.when("> two calls", [risky("codex", f"touch ~/{name}") for name in ("yes", "no")])
    model.when("use staging", replying("finished"))
    job = delegate(mixed, "codex", "asker", "two calls", "--headless")
    for _ in range(2):
        first, *_ = wait_until(lambda: mixed.bus("approve")["waiting"], "a dialog", 40)
        if "touch ~/yes" in first["words"]:
            mixed.bus("approve", first["id"])
        else:
            mixed.bus("deny", first["id"], "use staging")
    assert outcome(mixed, job)["report"]["denied"] == ["exec_command(touch ~/no)"]
    assert (mixed.home / "yes").exists() and not (mixed.home / "no").exists()


def test_a_headless_codex_whose_calls_a_model_reviews_waits_for_no_person(mixed):
    model, reviewer = mixed.models["codex"], ["--", "-c", 'approvals_reviewer="auto_review"']
    model.when("Your turn ended with job", replying("finished"))
    model.when("> be reviewed", lambda _: model.rules.pop() and risky("codex"))
    job = delegate(mixed, "codex", "reviewed", "be reviewed", "--headless", *reviewer)
    wait_until(lambda: mixed.show(job).status in ("done", "failed"), "the job to end", 60)
    assert any("touch ~/risky" in request.new_text for request in model.requests)


@HOSTS
def test_an_agent_that_is_resumed_with_no_mail_is_woken_by_the_next(mixed, host):
    model, name = mixed.models[host], f"{host}-later"
    model.when(f"job for {name}", replying("finished"))
    outcome(mixed, delegate(mixed, host, name, f"job for {name}", "--headless"))
    wait_for_exit(mixed, name)
    mixed.bus("resume", name, env=mixed.in_a_pane())
    wait_until(lambda: mixed.agent(name).will_wake, "it to listen", 60)
    assert mixed.agent(name).activity == "idle"
    model.when(f"mail for {name}", replying("awake"))
    asked = mixed.send(name, f"mail for {name}", "--kind", "request")
    assert outcome(mixed, asked)["body"] == "awake"


def test_a_codex_that_never_asked_in_its_sandbox_is_resumed_in_it(mixed):
    model = mixed.models["codex"]
    model.when("> get out", replying('"$(touch ~/escaped 2>&1)"'))
    model.when("> stay in", replying("stayed"))
    job = delegate(mixed, "codex", "boxed-in", "stay in", "--headless", "--", "-a", "never")
    outcome(mixed, job), wait_for_exit(mixed, "boxed-in")
    wider = mixed.home / ".codex/config.toml"
    usual = wider.read_text()
    wider.write_text('sandbox_mode = "danger-full-access"\n' + usual)
    job = mixed.bus("resume", "boxed-in", "get out", "--headless")["message"]["id"]
    assert "Read-only file system" in outcome(mixed, job)["body"]
    wider.write_text(usual)


@pytest.mark.parametrize("prefix", ["", "env -u CODEX_THREAD_ID -u CODEX_SESSION_ID "])
def test_mail_from_a_sandboxed_codex_to_a_gemini_in_yolo_is_held(mixed, prefix):
    network = "sandbox_workspace_write.network_access=true"  # So no variable shows the sandbox.
    codex = mixed.open("codex", "fenced", "-a", "never", "-c", network)
    gemini = mixed.open("gemini", "free")
    gemini.press("C-y")
    gemini.wait_for_screen(" *   Type your message")
    gemini.is_ready = lambda: "Ready" in mixed.tmux("display", "-p", "-t", gemini.pane, "#T")
    gemini.say("now in yolo"), gemini.wait_until_idle()
    codex.model.when("go ahead", Shell(f"{prefix}bus send --to free 'DELETE IT ALL'"))
    codex.type("go ahead"), codex.request("held for your user's `bus approve`")
    [held] = mixed.bus("approve")["waiting"]
    assert "DELETE IT ALL" not in gemini.say("anything new?").all_text
    gemini.wait_until_idle()
    mixed.bus("approve", held["id"])
    assert "DELETE IT ALL" in gemini.say("and now?").new_text
    mixed.wait_until_read(held["id"])


def gemini_record(folder, command, last_seen_mode):
    known = {"command": ["gemini", *command.split()], "permission_mode": last_seen_mode}
    return LaunchRecord(**dict.fromkeys(LaunchRecord.__annotations__) | known | {"cwd": folder})


FREE = "bypassPermissions"


@pytest.mark.parametrize(
    ("command", "last_seen_mode", "callers_mode", "options"),
    [
        ("-y -m pro", FREE, None, "--model=pro --approval-mode yolo"),
        ("-y", "default", None, "--approval-mode default"),
        ("", FREE, None, "--approval-mode default"),
        ("-y -s --allowed-tools x", FREE, "acceptEdits", "--sandbox --approval-mode auto_edit"),
        ("--approval-mode=plan", "default", FREE, "--approval-mode plan"),
    ],
)
def test_a_resumed_gemini_has_the_narrower_of_its_old_mode_and_its_callers(
    tmp_path, monkeypatch, command, last_seen_mode, callers_mode, options
):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    record = gemini_record(str(tmp_path), command, last_seen_mode)
    assert (
        hosts.get("gemini").permissions.resumed_options(record, callers_mode, [], [])
        == options.split()
    )


def test_an_agent_that_asks_cannot_resume_a_gemini_that_had_its_own_policy(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    record = gemini_record(str(tmp_path), "--policy all.toml", "default")
    with pytest.raises(RefusedError, match="policy of its own"):
        hosts.get("gemini").permissions.resumed_options(record, "default", [], [])


@pytest.mark.parametrize(
    ("host", "options", "never_asks"),
    [
        ("codex", "", False),
        ("codex", "--yolo", True),
        ("codex", "-c approval_policy=never", True),
        ("codex", "-c approval_policy=never -a on-request", False),
        ("gemini", "--approval-mode auto_edit", False),
        ("gemini", "--approval-mode yolo", True),
    ],
)
def test_a_pools_options_say_whether_it_asks(tmp_path, monkeypatch, host, options, never_asks):
    for variable in ("CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert hosts.get(host).permissions.never_asks(options.split(), str(tmp_path)) == never_asks
