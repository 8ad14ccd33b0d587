"""The commands for the morning."""

import sys
from typing import Any

from bus import text
from bus.api.whole import Bus
from bus.cli import output
from bus.cli.options import Annotated, Argument, AsJson, Option
from bus.messages.model import PEER_DATA


def review(
    branch: Annotated[
        str | None, Argument(metavar="BRANCH", help="By default, that of the last pool here.")
    ] = None,
    job: Annotated[
        int | None, Option("--job", metavar="N", help="One job in full, with its diff.")
    ] = None,
    markdown: Annotated[bool, Option("--markdown", help="As the body of a pull request.")] = False,
    as_json: AsJson = None,
) -> None:
    """Show what a night has done, and what waits for you.

    Example:
      bus review
      bus review --markdown | gh pr create --head plan --title Plan --body-file -
    """
    from bus.workers.morning import words

    with Bus() as bus:
        if job is not None:
            return _show_one(bus.review_job(job), as_json)
        found = bus.review(branch)
    if markdown:
        return output.line(text.visible(words.markdown(found)))
    said = "" if as_json else f"{PEER_DATA}\n{words.plain(found)}"
    return output.result(bool(as_json), said, trust=PEER_DATA, **vars(found))


def _show_one(found: dict[str, Any], as_json: bool | None) -> None:
    if as_json:
        return output.json(trust=PEER_DATA, **found)
    parts = {"The brief": found["brief"], "The child's words": found["words"]}
    for name, flag in found["flags"].items():
        parts[f"Flag: {name}"] = "\n".join([*flag["files"], flag["reason"]])
    for number, each in enumerate(found["reviews"], 1):
        parts[f"Review {number}: {each['verdict']}"] = each["words"]
    lines = [f"#{found['id']} {found['subject']} ({found['status']})", found["summary"]]
    lines += [f"\n{title}\n{text.quoted(said)}" for title, said in parts.items() if said]
    return _page(text.visible("\n".join([*filter(None, lines), "", found["diff"]])))


def _page(words: str) -> None:
    import os
    import subprocess

    from bus.system import git

    if pager := sys.stdout.isatty() and git.ask(".", "var", "GIT_PAGER"):
        env = {"LESS": "FRX"} | os.environ  # As git sets it.
        subprocess.run(
            pager, shell=True, input=words.encode(errors="replace"), env=env, check=False
        )
    else:
        output.line(words)


def reject(
    number: Annotated[int, Argument(metavar="N", help="A job that has landed.")],
    why: Annotated[str | None, Argument(metavar="WHY", help="For the revert, and a redo.")] = None,
    with_dependents: Annotated[
        bool, Option("--with-dependents", help="Also take out the later jobs that need it.")
    ] = False,
    redo: Annotated[bool, Option("--redo", help="Queue it again, with WHY and its diff.")] = False,
    as_json: AsJson = None,
) -> None:
    """Take a landed job out again, by a revert that is checked. Only you can, not an agent.

    Example:
      bus reject 4 'It skips the test.' --redo
    """
    with Bus() as bus:
        done = bus.reject(number, why, with_dependents=with_dependents, redo=redo)
    lines = [f"Took out {text.ids(done.jobs)}, with {done.commit[:10]}."]
    lines.append("If you have merged its branch already, merge it again.")
    lines += [f"Failed, since they need that: {text.ids(done.failed)}."] * bool(done.failed)
    lines += [f"Queued for `bus work`: {text.ids(done.queued)}."] * bool(done.queued)
    output.result(as_json, " ".join(lines), **done.as_json())
