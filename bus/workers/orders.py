"""What a supervisor is told as it starts. It comes through a pipe, since it holds secrets."""

import json
import os
from dataclasses import asdict, dataclass

from bus.workers.spending import Limits
from bus.workers.terms import Terms
from bus.workers.worktrees import Worktree


@dataclass(kw_only=True)
class Orders:
    database: str
    job: int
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
    def decode(cls, data: bytes) -> "Orders":
        fields = json.loads(data)
        terms = Terms(**fields["terms"] | {"limits": Limits.from_json(fields["terms"]["limits"])})
        worktree = fields["worktree"] and Worktree(**fields["worktree"])
        return cls(**fields | {"terms": terms, "worktree": worktree})
