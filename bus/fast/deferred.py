"""Lets a short-lived process load only the modules that it turns out to use.

A send can reach the code for jobs, pools and recovery, but seldom does. After `start`, a line such
as `from bus.messages import places` gives a stand-in, which loads the module at its first use.
"""

import sys

_PACKAGES = ("bus.messages", "bus.store", "bus.system", "bus.wake")
_waiting: list["_StandIn"] = []


class _StandIn:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> object:
        return getattr(self._load(), name)

    def _load(self) -> object:
        __import__(self.__name__)
        self.__dict__ = vars(module := sys.modules[self.__name__])
        return module


def start() -> None:
    for package in _PACKAGES:

        def stand_in_for(name: str, package: str = package) -> _StandIn:
            if name.startswith("_"):
                raise AttributeError(name)
            _waiting.append(_StandIn(f"{package}.{name}"))
            return _waiting[-1]

        __import__(package)
        vars(sys.modules[package])["__getattr__"] = stand_in_for


def finish() -> None:
    """Loads all that was put off. Call it before a long wait, in which bus may be upgraded."""
    while _waiting:
        _waiting.pop()._load()
