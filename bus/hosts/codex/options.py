"""Reads a Codex child's options, and says what they come to in a headless run."""

from bus.config_files.json_toml import prevailing
from bus.errors import RefusedError
from bus.hosts.codex import rules
from bus.hosts.codex.transcript import NO_SANDBOX
from bus.hosts.command_lines import values_of

_APPROVAL = ("-a", "--ask-for-approval")
_APPROVAL_KEYS = ("approval_policy",)
_SANDBOX = ("-s", "--sandbox")
_BYPASS = {"--yolo", "--dangerously-bypass-approvals-and-sandbox"}
_SANDBOX_KEYS = ("default_permissions", "sandbox_mode")


def for_exec(options: list[str]) -> list[str]:
    """`codex exec` takes the approval policy only as a setting."""
    spelled, words = [], iter(options)
    for word in words:
        flag, _, value = word.partition("=")
        if flag in _APPROVAL:
            spelled += ["--config", f'approval_policy="{value or next(words, "")}"']
        else:
            spelled.append(word)
    return spelled


def sandbox(config: str, options: list[str], folder: str) -> str:
    """Returns the sandbox or permission profile that a session with these options starts in."""
    if _BYPASS & set(options):
        return NO_SANDBOX
    given = _given(options, _SANDBOX, _SANDBOX_KEYS)
    _, chosen = prevailing(rules.settings(config, folder), *_SANDBOX_KEYS)
    usual = "workspace-write" if rules.is_trusted(config, folder) else "read-only"
    return str([chosen or usual, *given][-1])


def approval(config: str, options: list[str], folder: str) -> str:
    """Returns the approval policy that a session with these options starts with."""
    if _BYPASS & set(options):
        return "never"
    _, chosen = prevailing(rules.settings(config, folder), *_APPROVAL_KEYS)
    return str([chosen or "on-request", *_given(options, _APPROVAL, _APPROVAL_KEYS)][-1])


def overridden(old: list[str], new: list[str]) -> list[str]:
    """Adds options to pairs of a flag and its value. Codex refuses a flag that is given twice."""
    if _BYPASS & set(new):
        return new
    has_approval = bool(_given(new, _APPROVAL, _APPROVAL_KEYS))
    has_sandbox = bool(_given(new, _SANDBOX, _SANDBOX_KEYS))
    pairs = zip(old[::2], old[1::2], strict=True)
    kept = (pair for pair in pairs if not (has_approval if pair[0] in _APPROVAL else has_sandbox))
    return [*(word for pair in kept for word in pair), *new]


def _given(options: list[str], flags: tuple[str, ...], keys: tuple[str, ...]) -> list[str]:
    """Returns the values given to a setting, by its keys or its flags. The last prevails."""
    overrides = (each.partition("=") for each in values_of(options, "-c", "--config"))
    given = [value.strip("\"' ") for key, _, value in overrides if key.strip() in keys]
    return given + values_of(options, *flags)


def require_a_headless_start(config: str, options: list[str], folder: str) -> None:
    """`codex exec` does not ask whether to trust its folder, nor for leave to run `bus reply`."""
    if not rules.is_trusted(config, folder):
        fix = "start `codex` there once, and trust it when asked"
        raise RefusedError(f"Codex does not trust {folder}", fix)
    has_a_profile = values_of(options, "-p", "--profile")  # That may choose another sandbox.
    if sandbox(config, options, folder) in ("read-only", ":read-only") and not has_a_profile:
        raise RefusedError(
            "a headless child could not report from Codex's read-only sandbox",
            "add `-- --sandbox workspace-write`, or leave out --headless",
        )
