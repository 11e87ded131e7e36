"""Sessions in git worktrees: their set-up, `/land` and `/worktrees`."""
