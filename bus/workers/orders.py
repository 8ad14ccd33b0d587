"""What a supervisor is told as it starts. It comes through a pipe, since it holds secrets."""

import json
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

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Orders":
        fields = json.loads(data)
        terms = Terms(**fields["terms"] | {"limits": Limits.from_json(fields["terms"]["limits"])})
        worktree = fields["worktree"] and Worktree(**fields["worktree"])
        return cls(**fields | {"terms": terms, "worktree": worktree})
