"""The oldest version of each real host that bus claims to work with."""

import time
from contextlib import closing

import pytest

from tests.support import tools
from tests.support.hosts.lab import MixedLab
from tests.support.hosts.model import Shell
from tests.support.lab import bash


@pytest.mark.parametrize("host", tools.OLDEST)
def test_mail_wakes_the_oldest_version_and_reaches_it_mid_turn(root, monkeypatch, host):
    monkeypatch.setitem(tools.HOSTS, host, (tools.OLDEST[host], tools.HOSTS[host][1]))
    with closing(MixedLab(root)) as lab:
        lab.bus("install", host, *(["--tmux-wake"] if host == "gemini" else []))
        if host == "claude":
            agent, model, command = lab.start("bob").arm(), lab, bash("bus whoami")
        else:
            agent = lab.open(host, "bob").arm()
            model, command = agent.model, Shell("bus whoami")
        model.when("get to work", lambda _: lab.send("bob", "mind the gap") and command)
        since = time.time()
        sent = lab.send("bob", "get to work")
        assert "get to work" in agent.request("", since=since).new_text
        assert agent.info.agent_id in agent.request("mind the gap", since=since).new_text
        lab.wait_until_read(sent)
        assert lab.errors() == ""
