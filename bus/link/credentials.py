"""Checks the server's address, TLS and login, before any socket is opened.

Secrets come from files, so they are in no command line, and they are held only in memory.
"""

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from bus.errors import RefusedError, UsageError

_CREDS_MARKS = ("BEGIN NATS USER JWT", "BEGIN USER NKEY SEED")


@dataclass(frozen=True, repr=False)
class Access:
    url: str
    tls: ssl.SSLContext | None = None
    secrets: dict[str, str] = field(default_factory=dict)
    """Keyword arguments for `nats.connect`."""
    has_credentials: bool = False


def checked(
    url: str,
    *,
    creds: str | None = None,
    nkey: str | None = None,
    token_file: str | None = None,
    user: str | None = None,
    password_file: str | None = None,
    ca: str | None = None,
    cert: str | None = None,
    key: str | None = None,
) -> Access:
    scheme, host, port = _address(url)
    if bool(user) != bool(password_file) or bool(cert) != bool(key):
        raise UsageError("--user goes with --password-file, and --cert with --key; give both")
    files = {"user_credentials": creds, "nkeys_seed_str": nkey}
    files |= {"token": token_file, "password": password_file}
    secrets = {option: _secret(path) for option, path in files.items() if path}
    if len(secrets) > 1:
        raise UsageError("give only one of --creds, --nkey, --token-file and --password-file")
    # nats-py reads for ever in a file that lacks these marks.
    if creds and not all(mark in secrets["user_credentials"] for mark in _CREDS_MARKS):
        raise UsageError(f"{creds} is not a NATS .creds file; for a bare seed, use --nkey")
    has_credentials, is_local = bool(secrets or cert), _is_loopback(host)
    if not (is_local or has_credentials):
        raise RefusedError(
            f"{host} is not loopback, so the link needs TLS and credentials; give --creds, "
            "--nkey, --token-file, --user with --password-file, or --cert with --key"
        )
    needs_tls = not is_local or scheme == "tls" or ca or cert
    return Access(
        url=f"{'tls' if needs_tls else 'nats'}://{f'[{host}]' if ':' in host else host}:{port}",
        tls=_tls(ca, cert, key) if needs_tls else None,
        secrets=secrets | ({"user": user} if user else {}),
        has_credentials=has_credentials,
    )


def _address(url: str) -> tuple[str, str, int]:
    """Returns the scheme, host and port. No error quotes the URL, which may hold a password."""
    if "@" in url:
        raise RefusedError(
            "a password or token in the address shows in the process list; "
            "use --token-file, or --user with --password-file"
        )
    try:
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        is_bare = not (parts.path.strip("/") or parts.query or parts.fragment)
        if parts.scheme in ("nats", "tls") and parts.hostname and is_bare:
            parts.hostname.encode("idna")  # Raises if the socket would.
            return parts.scheme, parts.hostname, parts.port or 4222
    except ValueError:
        pass
    raise UsageError(
        "the server's address is not valid; write it as nats://HOST or tls://HOST:PORT"
    )


def _is_loopback(host: str) -> bool:
    """Judges by spelling alone, since what another name resolves to can change."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _secret(path: str) -> str:
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").strip()
        is_exposed = os.stat(path).st_mode & 0o004
    except OSError as error:
        raise UsageError(f"cannot read {path} ({error.strerror}); correct the path") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as that") from None
    if is_exposed:
        raise RefusedError(f"every user can read {path}; run `chmod 600 {path}`")
    if not secret:
        raise UsageError(f"{path} is empty; put the secret in it")
    return secret


def _tls(ca: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert and key:
            _secret(key)
            context.load_cert_chain(cert, key, password="")  # A service has nobody to prompt.
    except OSError as error:
        given = ", ".join(filter(None, (ca, cert, key)))
        raise UsageError(
            f"cannot load {given} ({error.strerror}); give PEM files, and a key with no passphrase"
        ) from None
    return context
