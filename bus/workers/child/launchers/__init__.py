"""The places where a child can run. tmux's is loaded only when used, since libtmux loads slowly."""

from bus.workers.child.launchers.base import Launcher, Place
from bus.workers.child.launchers.headless import HeadlessLauncher, NoTerminal
from bus.workers.child.launchers.pane import OwnPane


def launcher(*, is_headless: bool) -> Launcher:
    if is_headless:
        return HeadlessLauncher()
    from bus.workers.child.launchers.tmux import TmuxLauncher

    return TmuxLauncher()


def own_place(*, is_headless: bool) -> Place:
    return NoTerminal() if is_headless else OwnPane()
