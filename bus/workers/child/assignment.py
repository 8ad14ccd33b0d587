"""What a supervisor is told as it starts. It comes through a pipe, since it holds secrets."""

import json
import os
from dataclasses import asdict, dataclass

from bus import launch_records
from bus.hosts.base import CHILD_VARIABLE
from bus.hosts.events import Launch
from bus.messages import children
from bus.system import tmux
from bus.workers.options import Reviewer, Terms
from bus.workers.spending import Limits
from bus.workers.worktrees.worktree import Worktree

_TO_MAKE_IT_AGAIN = ("root", "folder", "branch", "into")


@dataclass
class Reviewed:
    """The job that a child is the reviewer of."""

    job: int
    secret: str
    host_options: list[str]
    """Settled by the command that asked for reviews, whose permissions bound them."""


@dataclass(kw_only=True)
class Assignment:
    database: str
    job: int
    """0 for an agent that is resumed with none."""
    agent_id: str
    name: str
    terms: Terms
    folder: str
    worktree: Worktree | None
    is_continuing: bool
    """The worktree is an earlier try's."""
    host_options: list[str]
    env: dict[str, str]
    closes: bool
    is_pooled: bool
    parent: str | None = None
    """The session that started it."""
    retries: int | None = None
    """The failed job that the caller named, whose work this one goes on with."""
    session_id: str | None = None
    """The conversation to resume."""
    reviews: Reviewed | None = None

    def launch(self, prompt: str, session_id: str | None) -> Launch:
        return Launch(
            name=self.name,
            options=self.host_options,
            prompt=prompt,
            is_headless=self.terms.is_headless,
            session_id=session_id,
            command=self.terms.command,
        )

    def host_variables(self) -> dict[str, str]:
        """Returns the host's environment. Call it in the supervisor, whose pane it names."""
        server, pane = (None, None) if self.terms.is_headless else tmux.here()
        for_its_record: dict[str, object] = {
            "agent_id": self.agent_id,
            "parent": self.parent,
            "options": [word for word in self.host_options if len(word) < 1000],
            "command": self.terms.command,
            "folder": self.terms.folder,
            "worktree": self.worktree
            and {name: getattr(self.worktree, name) for name in _TO_MAKE_IT_AGAIN},
            "is_pooled": self.is_pooled,
            "chosen": self.terms.chosen,
            "tmux": server,
            "pane": pane,
        }
        own = {CHILD_VARIABLE: self.agent_id, launch_records.VARIABLE: json.dumps(for_its_record)}
        own |= {children.SEAL: self.reviews.secret} if self.reviews else {}
        return self.env | own | {"BUS_DB": self.database}

    @property
    def original_folder(self) -> str:
        """The child's folder or, for a worktree, the same folder in the caller's checkout."""
        if not (self.worktree and self.terms.root):
            return self.folder
        inside = os.path.relpath(self.folder, self.worktree.folder)
        return os.path.normpath(os.path.join(self.terms.root, inside))

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Assignment":
        fields = json.loads(data)
        terms = Terms(**fields["terms"] | {"limits": Limits.from_json(fields["terms"]["limits"])})
        worktree = fields["worktree"] and Worktree(**fields["worktree"])
        terms.reviewer = fields["terms"]["reviewer"] and Reviewer(**fields["terms"]["reviewer"])
        reviews = fields["reviews"] and Reviewed(**fields["reviews"])
        return cls(**fields | {"terms": terms, "worktree": worktree, "reviews": reviews})
