"""A conversation keeps its mailbox when the real Claude Code moves it to another process."""

import pytest

from tests.support.home import wait_until


@pytest.fixture
def with_daemon(lab):
    yield lab
    lab.run("claude", "daemon", "stop", "--any")


@pytest.mark.parametrize("how", ["left arrow", "/background"])
def test_the_mailbox_its_job_and_its_arming_follow_a_conversation(with_daemon, how):
    lab = with_daemon
    bob = lab.start("bob").arm()
    job = lab.send("bob", "a long job", "--kind", "delegate")
    wait_until(lambda: lab.show(job).reminded and bob.info.activity == "idle", "it to hold the job")
    wait_until(lambda: "esc to interrupt" not in bob.screen(), "the host to be idle too")
    bob.press("Left") if how == "left arrow" else bob.type(how)
    bob.answer("Background anyway", "Enter")
    wait_until(lambda: lab.agent("bob").pid != bob.pid, "the mailbox to move", 60)
    wait_until(lambda: lab.agent("bob").will_wake, "it to be listened for", 60)

    sent = lab.send("bob", "still with us?")
    woken = lab.model.wait_for_request(lambda r: "still with us?" in r.new_text, timeout=60)
    assert woken.session_id == lab.agent("bob").session_id and "a long job" in woken.all_text
    wait_until(lambda: lab.show(sent).status == "done", "the receipt")
    assert lab.show(job).status == "claimed"
    assert lab.sql("SELECT name, status FROM agents WHERE kind = 'session'") == [("bob", "live")]
