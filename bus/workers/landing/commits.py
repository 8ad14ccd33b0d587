"""Makes the one commit that stands for a job."""

import re
import textwrap

from bus import text
from bus.messages.model import Message
from bus.system import git
from bus.workers.landing.record import JobRecord
from bus.workers.landing.terms import LandingTerms
from bus.workers.worktrees import repository

_WIDTH = 72
_LONGEST_BODY = 20_000
_SIGNERS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}


def title_of(job: Message) -> str:
    """Returns the job's subject, or else its first line, or the first sentence of a long one."""
    if job.subject and job.subject.strip():
        return text.line(job.subject)
    first = next((line for line in job.body.splitlines() if re.search(r"\w", line)), "")
    title = text.line(re.sub(r"^\s*(#+|[-*])\s+(\[.\]\s+)?", "", first), 1000)
    if len(title) > _WIDTH:
        title = re.split(r"(?<=\w\w)[.:;] (?=\w)| \(", title)[0]
    if len(title) > _WIDTH:
        cut = textwrap.shorten(title, _WIDTH, placeholder="…")
        return cut if cut != "…" else text.line(title, _WIDTH)
    return title.removesuffix(".") or f"Job {job.id}"


def signing_in(root: str) -> dict[str, str]:
    """Returns all of git's settings that choose a signer, if the user signs commits."""

    def setting(name: str, *options: str) -> str | None:
        return git.ask(root, "config", *options, "--get", name)

    if setting("commit.gpgSign", "--type=bool") != "true":
        return {}
    kind = setting("gpg.format") or "openpgp"
    program = setting(f"gpg.{kind}.program") or (kind == "openpgp" and setting("gpg.program"))
    found = {"gpg.format": kind, f"gpg.{kind}.program": program or _SIGNERS.get(kind, "")}
    key = "user.signingKey" if setting("user.signingKey") else "gpg.ssh.defaultKeyCommand"
    return found | {key: setting(key) or ""}


def make(record: JobRecord, tree: str, parent: str) -> str:
    """Notes in the record whether a signature was wanted and could not be had."""
    assert record.work and record.terms.root
    report = text.visible(record.work.reply["body"]).strip()
    if len(report) > _LONGEST_BODY:
        report = f"{report[:_LONGEST_BODY]}…"
    message = "\n\n".join(filter(None, [record.title, report, f"Bus-Job: {record.job}\n"]))
    commit, record.is_unsigned = signed(record.terms, tree, parent, message)
    return commit


def signed(terms: LandingTerms, tree: str, parent: str, message: str) -> tuple[str, bool]:
    """Returns a commit, and whether it lacks a signature that the user asks for."""
    try:
        return repository.new_commit(f"{terms.root}", tree, [parent], message, terms.signing), False
    except git.GitError:
        if not terms.signing:
            raise
    return repository.new_commit(f"{terms.root}", tree, [parent], message), True
