"""A job is done only when its check has passed."""

import pytest

from tests.support.played_child import COST, TOKENS
from tests.workers.project import CHECK


@pytest.mark.parametrize("where", [["--headless"], []], ids=["headless", "tmux"])
def test_a_failed_check_goes_back_to_the_same_conversation(project, home, where):
    project.script("LIE", "echo BROKEN > a.txt; reply 'all pass'", "rm a.txt; reply mended")
    home.bus("delegate", "--name", "kid", "LIE", "--check", CHECK, "--close", *where)
    job = project.ended(1)
    first, second = project.turns()
    assert first["session"] == second["session"] and "a.txt:BROKEN" in second["heard"]
    assert (job.status, job.report["check"]["rounds"]) == ("done", 2)
    assert (job.report["tokens"], job.report["cost_usd"]) == (2 * TOKENS, 2 * COST)
    assert project.outcome(job).startswith("mended\n\n(the check passed in round 2.)\n(")
