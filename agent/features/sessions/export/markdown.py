"""A transcript as Markdown that holds no HTML and loads no image."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from ....protocol.text import fenced, one_line, verbatim
from .transcript import Call, File, Note, Prompt, Step, Transcript, shown_arguments

_PARSER = MarkdownIt("commonmark")
_SYNTAX = re.compile(r"[\\`*\[\]<>&~]|(?<!\w)_|_(?!\w)")


def render(transcript: Transcript) -> str:
    facts = (f"- {name}: {_escaped(value)}" for name, value in transcript.facts().items())
    blocks = [f"# {_escaped(transcript.title)}", *_conversation(transcript, "You", "Transom")]
    return "\n\n".join([*blocks, "---", "\n".join(facts)]) + "\n"


def _conversation(transcript: Transcript, asker: str, agent: str) -> Iterator[str]:
    speaker = ""
    waiting: list[str] = []  # notes are stored before the prompt that they go with
    for item in transcript.items:
        match item:
            case Prompt():
                who, blocks = asker, [_prose(item.typed), *_files(item.files)]
                if item.text != item.typed:
                    blocks += ["*Sent as:*", _code(item.text)]
            case Step():
                who, blocks = agent, [*_step(item)]
            case Call():
                who, blocks = asker, [*_call(item)]
            case Note():
                waiting += [f"*{item.title}*", *[_code(item.text)] * bool(item.text)]
                if item.kind != "note":
                    yield from waiting
                    waiting = []
                continue
            case Transcript():
                who, blocks = agent, [_sub_agent(item)]
        before, after = ([], waiting) if isinstance(item, Prompt) else (waiting, [])
        yield from before
        if who != speaker:
            yield f"## {(speaker := who)}"
        yield from filter(None, [*blocks, *after])
        waiting = []
    yield from waiting


def _step(step: Step) -> Iterator[str]:
    if thinking := step.reply.reasoning.strip():
        yield _quoted(f"*Thinking*\n\n{_prose(thinking)}")
    yield _prose(step.reply.text)
    if step.reply.truncated:
        yield "*The output limit cut this reply short*"
    for call in step.calls:
        yield from _call(call)


def _call(call: Call) -> Iterator[str]:
    result = call.result
    parts = [f"**{_escaped(call.name)}**", _span(result.target if result else "")]
    line = " ".join(filter(None, parts)) + f" ({_escaped(call.outcome)})"
    yield f"{line}. {_escaped(call.approval)}." if call.approval else line
    if not call.diff and (arguments := shown_arguments(call)):
        yield _code(arguments)
    yield from map(_sub_agent, call.agents)
    if call.diff:
        yield _code(call.diff, "diff")
    if result and result.text:
        yield _code(result.text)
    if call.changes and not call.diff:
        yield "\n".join(f"- {_escaped(line)}" for line in call.changes)
    yield from _files(call.files)


def _sub_agent(transcript: Transcript) -> str:
    blocks = _conversation(transcript, "Task", f"Sub-agent {_escaped(transcript.title)}")
    return _quoted("\n\n".join(blocks))


def _files(files: list[File]) -> Iterator[str]:
    return (f"*Attached:* {_span(each.name)}" for each in files)


def _prose(text: str) -> str:
    """As it was written, unless a viewer would run or load a part, or it leaves a block open."""
    text = verbatim(text).strip("\n")
    tokens = _PARSER.parse(f"{text}\n\n---")
    inline = [child for token in tokens for child in token.children or ()]
    is_active = any(
        token.type in ("html_block", "html_inline", "image")
        or (token.type == "text" and "![" in token.content)  # another message may define it
        for token in (*tokens, *inline)
    )
    return fenced(text) if is_active or tokens[-1].type != "hr" else text


def _code(text: str, language: str = "") -> str:
    return fenced(verbatim(text).rstrip("\n"), language)


def _span(text: str) -> str:
    if not (line := one_line(text, len(text))):
        return ""
    ticks = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", line))])
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def _escaped(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", one_line(text, 1000))


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}" if line else ">" for line in re.split(r"\r\n|\r|\n", text))
