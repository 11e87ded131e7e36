"""`transom NAME`. Each is a module here, with `configure(parser)` and `run(options) -> int`."""

SUBCOMMANDS = {
    "setup": "choose, test and save a model",
    "init": "write a starter AGENTS.md and .transom/config.yaml",
    "doctor": "check the settings, model, tools and terminal",
    "sessions": "list, search, export, recover or delete sessions",
    "skills": "list, check, create or install skills",
    "plugins": "list, search, install or remove plugins",
    "acp": "let an editor drive Transom (Agent Client Protocol)",
    "serve": "serve sessions over HTTP, and run the schedule",
    "undo": "take back the last turn's changes",
    "redo": "bring back what was just undone",
}
