"""Where the usual tools keep their caches, logins and sockets, and which variables are secret."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

from bus.system import host_lists

# The folders in which a tool is installed are left out: the user runs what is in those.
_CACHES = {
    "sh": "~/.cache",
    "npm": "~/.npm",
    "pnpm": "~/.local/share/pnpm/store ~/.local/state/pnpm $PNPM_HOME/store",
    "yarn": "~/.yarn/berry",
    "bun": "~/.bun/install/cache",
    "cargo": "~/.cargo/registry ~/.cargo/git $CARGO_HOME/registry $CARGO_HOME/git",
    "go": "~/go/pkg $GOPATH/pkg",
    "java": "~/.m2/repository ~/.m2/wrapper ~/.gradle $GRADLE_USER_HOME",
    "dotnet": "~/.nuget/packages",
    "dart": "~/.pub-cache",
}
"""Each is made if its tool is installed, since a confined tool could not make it."""

_OTHER_CACHES = "~/Library/Caches ~/Library/pnpm/store ~/.pnpm-store ~/.ccache ~/.bundle/cache"
_NAMES_A_CACHE = re.compile(r".*CACHE(_?DIR|_HOME|_FOLDER)?|CARGO_TARGET_DIR", re.I)
_TEMPORARY = "$TMPDIR /tmp /var/tmp /dev/shm /private/var/folders"
_DEVICES = "null zero full random urandom tty ptmx pts dri kfd nvidia*"

_LOGINS = """
    ~/.ssh ~/.gnupg $GNUPGHOME ~/.password-store ~/.local/share/keyrings ~/Library/Keychains
    ~/.aws $AWS_SHARED_CREDENTIALS_FILE ~/.azure ~/.config/gcloud $GOOGLE_APPLICATION_CREDENTIALS
    ~/.kube $KUBECONFIG ~/.oci ~/.config/doctl ~/.config/rclone ~/.vault-token ~/.config/sops
    ~/.terraform.d/credentials.tfrc.json ~/.docker/config.json ~/.pypirc ~/.gem/credentials
    ~/.config/gh $XDG_CONFIG_HOME/gh $GH_CONFIG_DIR ~/.config/glab-cli ~/.config/github-copilot
    ~/.bash_history ~/.zsh_history ~/.local/share/fish/fish_history
    ~/.mozilla ~/.config/google-chrome/Default ~/.config/chromium/Default
"""
_REGISTRY_LOGINS = """
    ~/.netrc ~/.git-credentials ~/.config/git/credentials ~/.npmrc
    ~/.cargo/credentials ~/.cargo/credentials.toml $CARGO_HOME/credentials.toml
"""
_HAS_A_LOGIN = re.compile(rb"_auth|token|password|://[^/\s]+@")

_SECRET = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|WEBHOOK)S?(_|$)"
    r"|(^|_)(KEYS?|PASS|AUTH|PAT|DSN|JWT)(_|$)|(MYSQL|DB)_PWD|^OP_SESSION",
    re.I,
)
_OF_A_REGISTRY = re.compile(
    r"(NPM|NODE_AUTH|YARN|PIP|UV|POETRY|PDM|CARGO_REGISTRIES|BUNDLE|COMPOSER|ORG_GRADLE)_", re.I
)
OF_SOCKETS = ("TMUX", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS")


def expand(patterns: Iterable[str], env: Mapping[str, str]) -> list[str]:
    """Returns real paths. A pattern that needs a variable which is not set gives none."""
    found = []
    for pattern in patterns:
        with suppress(KeyError, ValueError):
            path = Template(re.sub(r"^~(?=/|$)", "$HOME", pattern)).substitute(
                {"HOME": os.path.expanduser("~")} | {k: v for k, v in env.items() if v}
            )
            found += [os.path.realpath(path)] if os.path.isabs(path) else []
    return found


def scratch(env: Mapping[str, str]) -> list[str]:
    """Returns the caches and temporary folders."""
    caches = [value for name, value in env.items() if _NAMES_A_CACHE.fullmatch(name)]
    for tool, patterns in _CACHES.items():
        caches += patterns.split() if shutil.which(tool, path=env.get("PATH")) else []
    for folder in (made := expand(caches, env)):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    return made + expand(f"{_OTHER_CACHES} {_TEMPORARY}".split(), env)


def devices() -> list[str]:
    if sys.platform == "darwin":
        return ["/dev"]
    found = [path for name in _DEVICES.split() for path in glob.glob(f"/dev/{name}")]
    # A browser writes to /proc to enter its own sandbox. root could change the kernel there.
    return found + ["/proc"] * bool(os.geteuid())


def logins(env: Mapping[str, str]) -> list[str]:
    return expand([*_LOGINS.split(), *host_lists.words("logins")], env)


def registry_logins(env: Mapping[str, str]) -> list[str]:
    """Leaves out a file that only has settings, which a check may need."""
    found = []
    for path in expand(_REGISTRY_LOGINS.split(), env):
        with suppress(OSError):
            found += [path] if _HAS_A_LOGIN.search(Path(path).read_bytes()) else []
    return found


def sockets(env: Mapping[str, str]) -> list[str]:
    """Returns those of tmux, ssh-agent and the session bus. Each acts with the user's rights."""
    named = [env.get("TMUX", "").partition(",")[0], env.get("SSH_AUTH_SOCK", "")]
    named += re.findall(r"unix:path=([^,;]+)", env.get("DBUS_SESSION_BUS_ADDRESS", ""))
    user = os.getuid()
    usual = [f"{folder}/tmux-{user}" for folder in ("/tmp", "$TMUX_TMPDIR")]
    for folder in ("$XDG_RUNTIME_DIR", f"/run/user/{user}"):
        usual += [f"{folder}/{name}" for name in ("bus", "systemd", "gnupg", "keyring", "gcr")]
    return [os.path.realpath(path) for path in named if os.path.isabs(path)] + expand(usual, env)


def is_secret(variable: str, *, for_setup: bool) -> bool:
    if variable.startswith("GIT_CONFIG_KEY_") or (for_setup and _OF_A_REGISTRY.match(variable)):
        return False
    return bool(_SECRET.search(variable)) or variable in OF_SOCKETS
