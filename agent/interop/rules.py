"""Claude Code's permission rules, as deny and ask rules of Transom's."""

import re
from fnmatch import fnmatchcase

from ..protocol.text import did_you_mean
from ..system.hosts import check_domain
from .tools import ABSENT, NOTEBOOK_TOOLS, TOOLS, own_server_name

_RULE = re.compile(r"([\w*.-]+)\s*(?:\((.*)\))?", re.DOTALL)
_PROJECT_DIR = r'("?)\$\{?CLAUDE_PROJECT_DIR\}?\1/'
_READERS = ("Read", "Grep", "Glob", "LS", "NotebookRead")
_WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_ALSO = {"Read": ("grep",), "Edit": ("write_file",), "WebFetch": ("browser_open",)}
"""What else a rule for a whole tool must cover, or it would be easy to get round."""
_PARAMETER = re.compile(r"(run_in_background|timeout|dangerouslyDisableSandbox|model|isolation):")
_BEYOND_WORDS = re.compile(r"[;&|<>()`\n]|^\w+=|\S\*.|\*\S", re.DOTALL)


class Unsupported(ValueError):
    """The rule is right, and Transom has none like it."""


def translate(rule: str, anchor: str = ".", *, denies: bool = False) -> list[str]:
    """`anchor` is where a path with one leading slash starts. Raises `ValueError` with a clause."""
    if not ((found := _RULE.fullmatch(rule.strip())) and " ".join(rule.split()).isprintable()):
        raise ValueError("a rule looks like Bash(git push *) or Read(./.env)")
    tool, body = found[1], re.sub(_PROJECT_DIR, "./", (found[2] or "").strip())
    if tool in NOTEBOOK_TOOLS and body in ("", "*"):
        body = "*.ipynb"
    if body in ("", "*"):
        names = _whole(tool)  # `shell(*)` is for what is typed into a running job
        return [*(f"tool({name})" for name in names), *["shell(*)"] * ("run_shell" in names)]
    if _PARAMETER.match(body) and body.partition(":")[2] != "*":
        raise Unsupported("no rule of Transom's looks at that argument")
    if tool == "Bash":
        return [shell_rule(body)]
    if tool in _READERS or tool in _WRITERS:
        # In Claude Code, a file that may not be read may not be edited either.
        kinds = ["write"] if tool in _WRITERS else ["read", "write"] if denies else ["read"]
        return [f"{kind}({_path(body, anchor)})" for kind in kinds]
    if tool == "WebFetch":
        if not body.startswith("domain:"):
            raise ValueError("it must look like WebFetch(domain:example.com)")
        return [f"web({check_domain(body.removeprefix('domain:'))})"]
    if tool in ("Agent", "Task"):
        return [f"tool(task:{body.lower().replace('general-purpose', 'general')})"]
    if not _whole(tool):
        return []
    raise Unsupported(f"Transom can restrict {tool} only as a whole")


def shell_rule(pattern: str) -> str:
    """Claude Code matches text, where a `*` crosses spaces. Words are surer, if they suffice."""
    pattern = re.sub(r":\*$", " *", pattern).strip()
    if _BEYOND_WORDS.search(pattern):
        return f"line({pattern})"
    return f"shell({pattern} *)" if re.search(r"\S\*$", pattern) else f"shell({pattern})"


def _whole(tool: str) -> list[str]:
    if tool.startswith("mcp__"):
        is_server = "*" not in tool and "__" not in tool.removeprefix("mcp__")
        name = f"{tool}__*" if is_server else tool
        return list(dict.fromkeys([name, own_server_name(name)]))
    known = [name for name in TOOLS if fnmatchcase(name, tool)]
    names = [own for name in known for own in (*TOOLS[name], *_ALSO.get(name, ()))]
    if "*" in tool:
        names.append(tool)
    elif not known and tool not in ABSENT:
        guess = did_you_mean(tool.capitalize(), TOOLS)
        raise (ValueError if guess else Unsupported)(f"there is no tool {tool}.{guess}".rstrip("."))
    return list(dict.fromkeys(names))


def _path(pattern: str, anchor: str) -> str:
    if pattern.startswith("!"):
        raise Unsupported("Transom makes no exceptions, so the rules before it hold there too")
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("/"):
        return re.sub(r"[*?\[\\]", r"\\\g<0>", anchor) + pattern
    # A restriction on one folder's contents holds for a folder of that name at any depth.
    return f"**/{pattern}" if re.fullmatch(r"(?!~/|\.\.?/|\*\*/)[^/]+/\*\*", pattern) else pattern
