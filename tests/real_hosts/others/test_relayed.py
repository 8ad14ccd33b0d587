"""A child over the Agent Client Protocol."""

import re

from tests.support.hosts.model import Shell


def test_a_child_runs_over_acp(mixed):
    def reply(request):
        number = re.findall(r"with: bus reply (\d+)", request.all_text)[-1]
        return Shell(f"bus reply {number} finished")

    mixed.models["opencode"].when("> acp job", reply)
    job = mixed.bus("delegate", "--acp", "opencode acp", "--name", "kid", "acp job")["message"][
        "id"
    ]
    [outcome] = mixed.bus("wait", job, "--timeout", "40")["messages"]
    assert outcome["body"].startswith("finished") and outcome["report"]["cost_usd"] > 0
