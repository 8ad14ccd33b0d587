"""Every error that bus raises. Its text names the cause and the next step."""


class BusError(Exception):
    exit_code = 1
    draft: int | None = None
    """When several drafts were sent together, the index of the one at fault."""

    def __init__(self, cause: str, fix: str | None = None) -> None:
        """Pass `fix` on its own if `doctor` or the link is to show it apart from the cause."""
        super().__init__(f"{cause}; {fix}" if fix else cause)
        self.cause, self.fix = cause, fix


class UsageError(BusError):
    """The call itself is wrong, whatever the database holds."""

    exit_code = 2


class NotFoundError(BusError):
    """No such agent, group or message, or more than one."""


class RefusedError(BusError):
    """The caller, or the message's state, does not allow it."""


class LimitError(BusError):
    """Past a stated limit of size, depth or number."""


class StoreError(BusError):
    """The database cannot be opened or written."""


def for_the_log(error: Exception) -> str:
    """bus's own errors explain themselves. Any other needs its type."""
    return str(error) if isinstance(error, BusError) else repr(error)
