"""TLS and credentials. Every server here is the test's own, on loopback."""

import base64
import json
import socket
import ssl
import subprocess
from pathlib import Path

import nkeys
import pytest
from nacl.signing import SigningKey

from bus.errors import RefusedError, UsageError
from bus.link import credentials
from tests.support.tools import need

SECRET = "made-up-secret-for-this-test"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, good for a server and for a client."""
    folder = tmp_path_factory.mktemp("tls")
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    request += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    argv = [need("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(argv, check=True, capture_output=True)
    return cert, key


@pytest.fixture
def no_network(monkeypatch):
    def forbidden(*_, **__):
        pytest.fail("the check reached for the network")

    monkeypatch.setattr(socket, "getaddrinfo", forbidden)
    monkeypatch.setattr(socket, "socket", forbidden)


def secret_file(root, words=SECRET, name="secret", mode=0o600):
    """Saved as a Windows editor would save it."""
    path = Path(root) / name
    path.write_text(words + "\n", encoding="utf-8-sig", newline="\r\n")
    path.chmod(mode)
    return str(path)


def serve(fleet, config, pem=None, more_tls=""):
    tls = f'tls {{ cert_file: "{pem[0]}", key_file: "{pem[1]}"\n{more_tls} }}\n' if pem else ""
    fleet.server.config.write_text(tls + config)
    fleet.server.start()
    return fleet.machine("laptop")


def refusal(machine, *options, status=1):
    argv = ["link", "run", machine.server.url, "--as", "laptop", *options]
    error = machine.refusal(*argv, status=status)
    assert SECRET not in error
    return error


@pytest.mark.parametrize(
    "url", ["nats://hub.invalid", "tls://192.0.2.1", "[2001:db8::1]:4222", "localhost.invalid"]
)
def test_off_loopback_it_requires_credentials_and_tls(no_network, root, url):
    with pytest.raises(RefusedError, match="needs TLS and credentials"):
        credentials.checked(url)
    allowed = credentials.checked(url, token_file=secret_file(root))
    assert allowed.url.startswith("tls://")
    assert allowed.tls.verify_mode == ssl.CERT_REQUIRED and allowed.tls.check_hostname
    assert SECRET not in repr(allowed)


@pytest.mark.parametrize("url", ["nats://localhost", "127.0.0.1:4222", "NATS://[::1]:4222/"])
def test_on_loopback_it_needs_neither(no_network, url):
    assert credentials.checked(url).tls is None


@pytest.mark.parametrize(
    "url", [f"nats://me:{SECRET}@localhost", f"localhost?{SECRET}", "ws://localhost", ":x", ""]
)
def test_a_bad_address_is_refused_without_being_repeated(no_network, url):
    with pytest.raises((RefusedError, UsageError)) as refused:
        credentials.checked(url)
    assert SECRET not in str(refused.value)


def test_a_host_name_that_cannot_be_one_is_named_as_the_fault(no_network):
    with pytest.raises(UsageError, match="address is not valid"):
        credentials.checked("nats://hub..example")


def test_a_file_that_will_not_do_is_named(no_network, root):
    good = secret_file(root)
    for options, words in [
        ({"token_file": secret_file(root, name="open", mode=0o644)}, "chmod 600"),
        ({"token_file": secret_file(root, "", "empty")}, "is empty"),
        ({"token_file": f"{root}/missing"}, "cannot read"),
        ({"creds": good}, "not a NATS .creds file"),
        ({"ca": good}, "give PEM files"),
        ({"user": "me"}, "goes with --password-file"),
        ({"token_file": good, "nkey": good}, "only one of"),
    ]:
        with pytest.raises((RefusedError, UsageError), match=words):
            credentials.checked("localhost", **options)


def test_mail_crosses_over_tls_and_the_secret_is_kept_nowhere(idle_fleet, root, pem):
    laptop = serve(idle_fleet, f'authorization {{ token: "{SECRET}" }}', pem)
    box = idle_fleet.machine("box", "bob")
    options = ["--token-file", secret_file(root), "--ca", pem[0]]
    for machine in (laptop, box):
        machine.start(*options)
    laptop.until_knows(box)
    laptop.send("bob@box", "hello")
    assert box.receive("bob").body == "hello"
    assert laptop.status.server.startswith("tls://")
    kept = [path.read_bytes() for path in laptop.root.rglob("*") if path.is_file()]
    assert len(kept) > 2 and not any(SECRET.encode() in content for content in kept)

    laptop.kill()
    assert "certificate is not trusted" in refusal(laptop, *options[:2])
    wrong = secret_file(root, SECRET + "!", "wrong")
    assert "refused the credentials" in refusal(laptop, "--token-file", wrong, *options[2:])


def test_it_never_falls_back_to_plain_text(idle_fleet, root, pem):
    laptop = serve(idle_fleet, f'authorization {{ user: me, password: "{SECRET}" }}')
    options = ["--user", "me", "--password-file", secret_file(root)]
    assert "does not offer TLS" in refusal(laptop, *options, "--ca", pem[0])
    laptop.start(*options).until_connected()


def test_a_server_that_lets_anybody_in_is_refused(idle_fleet, root):
    laptop = serve(idle_fleet, "")
    assert "asks for no credentials" in refusal(laptop, "--token-file", secret_file(root))


def test_a_client_certificate_serves_as_credentials(idle_fleet, pem):
    laptop = serve(idle_fleet, "", pem, f'ca_file: "{pem[0]}", verify: true')
    assert "wants a client certificate" in refusal(laptop, "--ca", pem[0])
    laptop.start("--ca", pem[0], "--cert", pem[0], "--key", pem[1]).until_connected()


class Nkey:
    def __init__(self, prefix):
        self._key = SigningKey.generate()
        self.seed = nkeys.encode_seed(bytes(self._key), prefix).decode()
        self.public = nkeys.from_seed(bytearray(self.seed.encode())).public_key.decode()

    def issue(self, subject, **nats):
        def part(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

        claims = {"iss": self.public, "sub": subject.public, "nats": nats | {"version": 2}}
        head = {"typ": "JWT", "alg": "ed25519-nkey"}
        signed = ".".join(part(json.dumps(each).encode()) for each in (head, claims))
        return f"{signed}.{part(self._key.sign(signed.encode()).signature)}"


def test_an_nkey_serves_as_credentials(idle_fleet, root):
    user = Nkey(nkeys.PREFIX_BYTE_USER)
    laptop = serve(idle_fleet, f"authorization {{ users: [{{ nkey: {user.public} }}] }}")
    assert "seed" in refusal(laptop, "--nkey", secret_file(root))
    laptop.start("--nkey", secret_file(root, user.seed)).until_connected()


def test_a_creds_file_serves_as_credentials(idle_fleet, root):
    operator, user = Nkey(nkeys.PREFIX_BYTE_OPERATOR), Nkey(nkeys.PREFIX_BYTE_USER)
    system, account = Nkey(nkeys.PREFIX_BYTE_ACCOUNT), Nkey(nkeys.PREFIX_BYTE_ACCOUNT)
    limits = dict.fromkeys(["subs", "data", "payload"], -1)
    storage = dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    config = f"""
        operator: "{operator.issue(operator, type="operator")}"
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload: {{
            {system.public}: "{operator.issue(system, type="account")}"
            {account.public}: "{operator.issue(account, type="account", limits=limits | storage)}"
        }}
    """
    creds = [
        "-----BEGIN NATS USER JWT-----",
        account.issue(user, type="user", **limits),
        "------END NATS USER JWT------",
        "-----BEGIN USER NKEY SEED-----",
        user.seed,
        "------END USER NKEY SEED------",
    ]
    laptop = serve(idle_fleet, config)
    laptop.start("--creds", secret_file(root, "\n".join(creds))).until_connected()


def test_a_server_with_little_room_gets_a_smaller_stream_and_one_with_none_is_named(idle_fleet):
    laptop = serve(idle_fleet, "jetstream { max_file_store: 1MB }")
    assert "raise its max_file_store" in refusal(laptop)
    idle_fleet.server.kill()
    idle_fleet.server.config.write_text("jetstream { max_file_store: 100MB }")
    idle_fleet.server.start()
    laptop.start().until_connected()


def test_a_server_that_wants_credentials_says_which_options_give_them(idle_fleet):
    assert "--token-file" in refusal(serve(idle_fleet, f'authorization {{ token: "{SECRET}" }}'))
