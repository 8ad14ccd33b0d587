"""The worktrees in which children work, and the repository that they belong to."""
