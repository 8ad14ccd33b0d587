"""WebSockets as streams."""

import socket
import threading

import pytest
from websockets.sync.server import serve

from bus.errors import BusError
from tests.support.home import wait_until
from tests.watch.rig import observed
from tests.watch.streaming import follow, following, until_the_end


def test_frames_are_events_and_a_closed_socket_is_reported_without_its_token(
    home, watching, detached
):
    def talk(connection):
        connection.send(f"{connection.subprotocol} {connection.request.path}")
        for frame in ("", " \n", "\x1b[31mred\x1b[0m\n", b"\0" * 1234):
            connection.send(frame)
        connection.close(1001, "bedtime")

    with serve(talk, "127.0.0.1", 0, subprotocols=["v2"]) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}/feed?token=made-up-token"
        protocols = "--protocol", "v1", "--protocol", "v2"
        home.bus("watch", "add", "--name", "w", "--ws", url, *protocols)
        *events, end = until_the_end(watching)
    seen = [line for message in events for line in observed(message)]
    assert seen == ["v2 /feed?token=[redacted]", "red", "(a binary frame of 1,234 bytes)"]
    assert "1001 (going away) bedtime" in end.body
    stored = watching.stored()
    assert b"[redacted]" in stored and b"made-up" not in stored


def test_a_socket_is_closed_when_its_stream_is_stopped_or_refused(home, watching):
    def wait_for_the_close(connection):
        closed.append(list(connection))

    closed = []
    with serve(wait_for_the_close, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        with following(home, ws=url):
            with pytest.raises(BusError, match="you have a watch named w"):
                follow(home, ws=url)
            wait_until(lambda: len(closed) == 1)
        wait_until(lambda: len(closed) == 2)


def test_a_socket_is_not_followed_to_another_server(home, watching, site, other_site):
    site.answer("", 302, location=other_site.url.replace("http", "ws"))
    with pytest.raises(BusError, match="redirects, which is not followed"):
        follow(home, ws=site.url.replace("http", "ws"), subprotocols=["made-up-token"])
    assert other_site.requests == []


def test_a_socket_that_does_not_open_is_refused(home):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{deaf.getsockname()[1]}"
        assert "could not connect" in home.refusal("watch", "add", "--name", "w", "--ws", url)
    assert home.log() == []
