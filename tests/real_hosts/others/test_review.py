"""The real Claude Code and Codex, each as author and as reviewer."""

import re

import pytest

from tests.support.hosts.model import Shell
from tests.support.lab import bash


@pytest.mark.parametrize(("author", "reviewer"), [("claude", "codex"), ("codex", "claude")])
def test_one_host_reviews_the_others_work(mixed, author, reviewer):
    def does(host, words, command):
        def reply(request):
            job = re.findall(r"#(\d+) job", request.all_text)[0]
            return (bash if host == "claude" else Shell)(command.format(job))

        mixed.models[host].when(words, reply)

    mixed.prepare("codex")
    identity = "-c user.name=T -c user.email=t@example.org"
    script = f"git init -q -b main && git {identity} commit -q --allow-empty -m start"
    assert mixed.run("sh", "-c", script).returncode == 0
    branch = f"by-{author}"
    does(author, "> Write seven", "echo seven > n && bus reply {} written")
    does(author, "> Use a digit", "echo 7 > n && bus reply {} mended")
    does(reviewer, "> +7", "cat n && bus reply {} fine")
    does(reviewer, "> +seven", "bus reply {} --fail 'Use a digit.'")
    allowed = ("--", "--allowedTools", "Bash") if author == "claude" else ()
    order = "--host", author, "--headless", "--into", branch, "--review", reviewer, "--wait"
    done = mixed.run("bus", "delegate", "--name", branch, "Write seven.", *order, *allowed)
    assert "its reviewer approved it in round 2" in done.stdout, (done.stdout, done.stderr)
    assert mixed.run("git", "show", f"{branch}:n").stdout == "7\n"
