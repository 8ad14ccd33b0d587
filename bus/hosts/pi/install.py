"""Installs into Pi: one folder in `extensions/`, which it loads by itself."""

from bus.hosts.pi import HOST, config_folder
from bus.hosts.relay_installer import RelayInstaller


class Pi(RelayInstaller):
    host = HOST
    package = "@earendil-works/pi-coding-agent"
    oldest = "1.11.0"
    kind = "extension"
    advice = "Start Pi as usual. Type /bus in a session to let mail wake it."
    scripts = {"index.js": "pi.js"}  # noqa: RUF012

    def __init__(self) -> None:
        super().__init__(config_folder(), "extensions")


INSTALLER = Pi
