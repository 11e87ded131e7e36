"""Git worktrees for sessions and sub-agents: making them, and bringing their work home."""
