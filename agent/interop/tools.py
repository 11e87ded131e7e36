"""Claude Code's names for tools, and Transom's."""

import re

TOOLS: dict[str, tuple[str, ...]] = {
    "Read": ("read_file",),
    "Write": ("write_file",),
    "Edit": ("edit_file",),
    "MultiEdit": ("edit_file",),
    "Glob": ("glob",),
    "LS": ("list_dir",),
    "Grep": ("grep",),
    "Bash": ("run_shell",),
    **dict.fromkeys(("BashOutput", "KillShell", "KillBash", "TaskOutput", "TaskStop"), ("job",)),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("web_search",),
    "TodoWrite": ("update_plan",),
    "AskUserQuestion": ("ask_user",),
    "Skill": ("use_skill",),
    "Agent": ("task",),
    "Task": ("task",),
}
NOTEBOOK_TOOLS = {"NotebookRead": "read_file", "NotebookEdit": "edit_file"}
ABSENT = frozenset(
    """PowerShell SlashCommand TodoRead TaskCreate TaskGet TaskList
    TaskUpdate EnterPlanMode ExitPlanMode EnterWorktree ExitWorktree ToolSearch LSP Monitor Cd
    ListMcpResourcesTool ReadMcpResourceTool""".split()  # noqa: SIM905
)
"""Tools that Transom does not have, so there is nothing to give or to forbid."""


def own_server_name(name: str) -> str:
    """Claude Code puts a plugin's name before that of its MCP server, and Transom does not."""
    return re.sub(r"^mcp__plugin_[^_]+_(?=[^_])", "mcp__", name)
