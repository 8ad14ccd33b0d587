"""Limits and permissions of a NATS account, on the test's own server on loopback."""

import json

import pytest

from tests.link.test_access import SECRET, refusal, secret_file, serve
from tests.support.home import wait_until

PUBLISH = ["$JS.API.>", "$JS.ACK.>", "$JS.FC.>", "$KV.BUS_MACHINES.>", "bus.>", "_INBOX.>"]
SUBSCRIBE = ["bus.>", "_INBOX.>"]


def account(limits="max_file: -1", publish=PUBLISH, subscribe=SUBSCRIBE):
    permissions = json.dumps({"publish": publish, "subscribe": subscribe})
    user = f'{{ user: me, password: "{SECRET}", permissions: {permissions} }}'
    jetstream = f"jetstream: {{ {limits} }}," if limits else ""
    return f"accounts {{ TEAM: {{ {jetstream} users: [{user}] }} }}"


@pytest.fixture
def login(root):
    return "--user", "me", "--password-file", secret_file(root)


@pytest.mark.parametrize(
    "limits",
    [
        "max_bytes_required: true",
        "max_bytes_required: true, max_file: 64MB",
        "disk_max_stream_bytes: 10MB",
        "max_file: 100MB",
    ],
)
def test_mail_crosses_an_account_with_limits_and_the_documented_permissions(
    idle_fleet, login, limits
):
    laptop = serve(idle_fleet, account(limits)).start(*login).until_connected()
    box = idle_fleet.machine("box", "bob").start(*login)
    laptop.until_knows(box)
    laptop.send("bob@box", "hello")
    assert box.receive("bob").body == "hello"
    laptop.until_drained()
    assert "trying again" not in laptop.remarks.read_text() + box.remarks.read_text()


@pytest.mark.parametrize(
    ("limits", "remedy"),
    [
        ("disk_max_stream_bytes: 1MB", "raise its disk_max_stream_bytes"),
        ("max_bytes_required: true, max_file: 1MB", "the account's max_file"),
        ("max_streams: 1", "raise its max_streams"),
        ("max_ack_pending: 1", "max_ack_pending is too low"),
    ],
)
def test_a_limit_that_leaves_no_room_is_named(idle_fleet, login, limits, remedy):
    assert remedy in refusal(serve(idle_fleet, account(limits)), *login)


def test_an_account_without_jetstream_is_named(idle_fleet, login):
    laptop = serve(idle_fleet, account(limits=None)).start(*login)
    wait_until(lambda: "enable it for this account" in laptop.remarks.read_text())


@pytest.mark.parametrize(
    ("verb", "missing", "refused"),
    [
        ("publish", "$JS.API.>", "$JS.API.STREAM.INFO.KV_BUS_MACHINES;"),
        ("publish", "$KV.BUS_MACHINES.>", "$KV.BUS_MACHINES.laptop;"),
        ("publish", "bus.>", "bus.running.laptop;"),
        ("subscribe", "_INBOX.>", "_INBOX."),
    ],
)
def test_a_missing_permission_is_named(idle_fleet, login, verb, missing, refused):
    allowed = [each for each in (PUBLISH if verb == "publish" else SUBSCRIBE) if each != missing]
    error = refusal(serve(idle_fleet, account(**{verb: allowed})), *login)
    assert f"{verb} to {refused}" in error and f"allow {missing} in the user's {verb}" in error
