"""What other machines send, and the addresses of servers."""

import json
from contextlib import suppress
from urllib.parse import urlsplit

from hypothesis import given
from hypothesis import strategies as st

from bus.link import credentials, protocol
from tests.fuzz.inputs import SIGNS, mangled, or_refusal

LETTER = {"type": "letter", "id": 1, "sender": "ann", "to": "bob", "body": "hi", "note": "n"}
MARK = {"life": "0" * 16, "packed": 1, "confirmed": 1, "landed": 1, "landed_crc": 1}
PRESENCE = {"version": 1, "life": "0" * 16, "marks": {"a": MARK}, "roster": [["ann", "team"]]}


@given((mangled(LETTER) | mangled(PRESENCE)).map(json.dumps).map(str.encode) | st.binary())
def test_what_another_machine_sends_is_understood_or_malformed(data):
    packet = protocol.Packet("0" * 16, "f" * 16, 1, data)
    assert protocol.parse_packet(packet.encode()) == packet and protocol.parse_packet(data) is None
    with suppress(protocol.MalformedError):
        event = protocol.parse_event(data)
        assert [*map(protocol.parse_event, protocol.encode_events([event]).splitlines())] == [event]
    with suppress(protocol.MalformedError):
        assert protocol.parse_presence(data).version == 1


@given(
    st.sampled_from(["", "nats://", "tls://"]), st.sampled_from(["", "localhost", "[::1]"]), SIGNS
)
def test_only_loopback_is_a_server_that_needs_no_credentials(scheme, host, rest):
    if server := or_refusal(credentials.checked, scheme + host + rest):
        assert urlsplit(server.url).hostname in ("localhost", "::1")
