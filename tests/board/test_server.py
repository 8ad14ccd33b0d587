"""The command, and who may ask."""

import os
import re
import signal
import socket
import sys

import httpx
import psutil
import pytest

from bus.board import auth
from tests.board.rig import PLAIN, Served
from tests.support.home import wait_until

MAIL = {"to": "human", "body": "Hello."}


def test_only_the_boards_own_page_with_the_secret_is_answered(home, board):
    wrong = "/" + "x" * 32
    for path in ("/", "/page.js", "/events", f"{wrong}/", f"{wrong}/events", "/%C3%A9/"):
        assert board.ask("GET", path).status_code == 403
    for path in ("/send", f"{wrong}/send"):
        assert board.ask("POST", path, json=MAIL).status_code == 403
    for headers in [
        {"origin": "http://elsewhere.test"},
        {"origin": f"http://127.0.0.1:{board.port + 1}"},
        {"origin": "null"},
        {"host": f"elsewhere.test:{board.port}"},
        {"host": "localhost.elsewhere.test"},
    ]:
        assert board.ask("POST", "send", json=MAIL, headers=headers).status_code == 403
        assert board.ask("GET", "", headers=headers).status_code == 403
    assert board.ask("POST", "send", data=MAIL).status_code == 415
    assert board.ask("GET", "send").status_code in (404, 405)
    assert home.log() == []
    assert board.ask("POST", "send", json=MAIL, headers={"origin": board.origin}).is_success
    assert [message.body for message in home.log()] == ["Hello."]

    policy = board.ask("GET", "").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert board.ask("GET", "").headers["referrer-policy"] == "strict-origin"
    listening = psutil.Process(board.process.pid).net_connections()
    assert {c.laddr.ip for c in listening if c.status == "LISTEN"} == {"127.0.0.1"}


def test_bad_input_is_refused_with_its_cause_and_the_largest_body_is_taken(home, board):
    as_json = {"content-type": "application/json"}
    for status, words, path, options in [
        (413, "8 MiB", "send", {"json": MAIL | {"body": "x" * (8 << 20)}}),
        (411, "size", "send", {"content": iter([b"{}"]), "headers": as_json}),
        (409, "1 MiB", "send", {"json": MAIL | {"body": "x" * (1 << 20) + "x"}}),
        (400, "Invalid JSON", "send", {"content": b"[" * 100_000, "headers": as_json}),
        (400, "body: Field required", "send", {"json": {"to": "human"}}),
        (400, "me: Extra", "send", {"json": MAIL | {"me": "bob"}}),
        (404, "no agent 'bob'", "send", {"json": MAIL | {"to": "bob"}}),
        (404, "no message", "cancel", {"json": {"id": 1 << 70, "seen": "unread"}}),
        (404, "no card", "move", {"json": {"key": "x", "column": "pending", "seen": ""}}),
        (400, "seen: Field required", "move", {"json": {"key": "1", "column": "pending"}}),
        (404, "no message", "retry", {"json": {"seen": {"1": ""}}}),
    ]:
        answer = board.ask("POST", path, **options)
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert board.ask("GET", "events?cards=0").status_code == 400
    assert home.log() == []
    assert board.ask("POST", "send", json=MAIL | {"body": '"' * (1 << 20)}).is_success


def test_each_run_has_its_own_secret_which_is_stored_nowhere(home):
    board, second = Served(home), Served(home)
    secret = board.url.split("/")[-2]
    assert board.ask("POST", "cards", json={"subject": "A card"}).is_success
    assert secret not in second.url and len(secret) >= 32
    process = psutil.Process(board.process.pid)
    assert secret not in repr([process.cmdline(), process.environ()])
    files = [path for path in home.root.rglob("*") if path.is_file()]
    assert home.db in files
    assert not any(secret.encode() in path.read_bytes() or secret in str(path) for path in files)


def test_the_browser_is_opened_with_an_address_that_works_once(home, port):
    opener, record = home.root / "opener", home.root / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" > {record}\n')
    opener.chmod(0o700)
    board = Served(home, "--port", port, env={"BROWSER": str(opener)})
    opened = wait_until(lambda: record.exists() and record.read_text().strip())
    assert board.port == port and board.url.split("/")[-2] not in opened
    ticket = opened.removeprefix(board.origin)
    assert board.origin + board.ask("GET", ticket).headers["location"] == board.url
    assert board.ask("GET", ticket).status_code == 403
    assert "--port" in home.refusal("board", "--no-open", "--port", port)


@pytest.mark.parametrize("has_tables", sorted({False, sys.platform == "linux"}))
def test_another_user_who_read_that_address_can_neither_use_nor_spoil_it(monkeypatch, has_tables):
    monkeypatch.setattr(auth, "_HAS_SOCKET_TABLES", has_tables)
    monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process()])
    gate = auth.Guard(None, "secret")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        request = {
            "path": gate.issue_ticket(),
            "headers": [(b"host", b"localhost")],
            "client": client.getsockname(),
            "server": server.getsockname(),
        }
        unseen = request | {"client": ("127.0.0.1", 1)}
        assert gate.own_answer(unseen).status_code == 403
        with monkeypatch.context() as as_another_user:
            as_another_user.setattr(auth, "_TRUSTED_USERS", {os.getuid() + 1})
            assert gate.own_answer(request).status_code == 403
        assert gate.own_answer(request).headers["location"] == "/secret/"


def test_an_agents_session_is_told_to_ask_the_person(home):
    assert "ask the person" in home.refusal("board", "--no-open", env=home.session("bob").env)


@pytest.mark.parametrize("port", ["65536", "-1", "http"])
def test_a_port_that_cannot_be_is_a_usage_error(home, port):
    assert "port" in home.refusal("board", "--no-open", "--port", port, status=2)


def test_ctrl_c_ends_it_quietly_while_a_page_is_open(home):
    board = Served(home)
    with httpx.stream("GET", board.url + "events", **PLAIN) as stream:
        lines = stream.iter_lines()
        assert next(line for line in lines if line.startswith("data: {"))
        board.process.send_signal(signal.SIGINT)
        assert board.process.wait(30) == 130
    assert board.process.stderr.read() == ""


def test_list_watch_is_the_live_overview_in_a_terminal(home, person):
    def screen():
        return home.tmux("capture-pane", "-p")

    home.tmux("new-session", "-d", "-x", "120", "-y", "30", "bus list --watch")
    wait_until(lambda: "No agents" in screen())
    bob = home.session("bob")
    bob.prompt()
    person.send("bob", "[red]Port it", kind="delegate")
    wait_until(lambda: re.search(r"bob +busy +1 .*human → bob.*\[red\]Port it", screen(), re.S))
    bob.crash()
    wait_until(lambda: re.search(r"bob +exited", screen()))
