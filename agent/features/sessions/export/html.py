"""A transcript as one HTML page, which has no script and makes no request."""

from collections.abc import Iterator
from html import escape

from markdown_it import MarkdownIt

from ....protocol.text import one_line, verbatim
from .transcript import Call, File, Note, Prompt, Step, Transcript, shown_arguments, spent

# Links and images stay as they were written, so every address can be read and none is loaded.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable(
    ["link", "image", "autolink", "reference"]
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_DIFF_CLASSES = {"+": "added", "-": "removed", "@": "dim"}
_STYLE = """
:root { color-scheme: light dark; --page: #fff; --ink: #1f2328; --dim: #606a75; --box: #f5f6f8;
  --line: #d8dce1; --accent: #2563c9; --good: #1a7f37; --bad: #c62828 }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --ink: #dfe3e8; --dim: #949daa;
  --box: #1d2128; --line: #343b45; --accent: #7db1ff; --good: #62c877; --bad: #ff8a80 } }
body { max-width: 56rem; margin: 0 auto; padding: 1.5rem 1rem 4rem; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin: 0 0 .5rem }
.reply :is(h1, h2, h3) { font-size: 1.1rem; margin: 1rem 0 .4rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; margin: 0 0 1rem }
dd { margin: 0 }
dl, .dim, .note > summary { color: var(--dim); font-size: .85rem }
p { margin: .5rem 0 }
pre, code { font: 13px/1.45 ui-monospace, Menlo, Consolas, monospace }
pre { margin: .4rem 0; padding: .5rem .7rem; border-radius: 6px; background: var(--box);
  white-space: pre-wrap; tab-size: 4 }
pre .dim { font-size: inherit }
table { border-collapse: collapse } td, th { border: 1px solid var(--line); padding: .2rem .6rem }
img { display: block; max-width: 100%; max-height: 30rem; margin: .4rem 0 }
summary { cursor: pointer }
.prompt { margin: 1.6rem 0 .8rem; padding: .6rem .9rem; border-left: 3px solid var(--accent);
  background: var(--box) }
.text { white-space: pre-wrap }
.note { margin: .3rem 0 } .note > .text { color: var(--dim); padding-left: 1rem }
.call { margin: .4rem 0; padding: .3rem .7rem; border: 1px solid var(--line); border-radius: 6px }
.agent { margin: .5rem 0; padding-left: .9rem; border-left: 2px solid var(--line) }
.agent .prompt { margin-top: .6rem }
.usage { text-align: right; font-size: .75rem }
.added { color: var(--good) } .removed, .failed { color: var(--bad) }
"""


def render(transcript: Transcript) -> str:
    title = _text(transcript.title)
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{title}</h1>",
            *_conversation(transcript, "You"),
            "</body>\n</html>\n",
        ]
    )


def _conversation(transcript: Transcript, asker: str) -> Iterator[str]:
    facts = (f"<dt>{name}</dt><dd>{_text(text)}</dd>" for name, text in transcript.facts().items())
    yield f"<dl>{''.join(facts)}</dl>"
    if transcript.system:
        yield _note("System prompt", transcript.system)
    for item in transcript.items:
        match item:
            case Prompt():
                who = f"{asker}, during the turn" if item.steers else asker
                yield f'<section class="prompt"><div class="dim">{who}</div>'
                yield f'<div class="text">{_text(item.typed)}</div>'
                if item.text != item.typed:
                    yield _note("Sent as", item.text)
                yield from _files(item.files)
                yield "</section>"
            case Step():
                yield from _step(item)
            case Call():
                yield from _call(item, f"{asker} ran")
            case Note():
                yield _note(item.title, item.text, is_open=item.kind == "turn_end")
            case Transcript():
                yield from _sub_agent(item)


def _step(step: Step) -> Iterator[str]:
    reply = step.reply
    if reply.reasoning.strip():
        yield _note("Thinking", reply.reasoning)
    if reply.text:
        yield f'<div class="reply">{_MARKDOWN.render(verbatim(reply.text))}</div>'
    if reply.truncated:
        yield _note("The output limit cut this reply short", "")
    for call in step.calls:
        yield from _call(call, call.name)
    if reply.usage:
        yield f'<div class="dim usage">{spent(reply.usage, reply.cost)}</div>'


def _call(call: Call, name: str) -> Iterator[str]:
    result = call.result
    went_well = result and result.status == "ok" and not result.exit_code
    yield f'<details class="call"{" open" * bool(call.diff or call.files)}><summary>'
    yield f"<b>{_text(name)}</b> <code>{_text(result.target if result else '')}</code>"
    yield f'<span class="dim{"" if went_well else " failed"}">{_text(call.outcome)}</span>'
    if call.approval:
        yield f'<span class="dim">· {_text(call.approval)}</span>'
    yield "</summary>"
    arguments, text = shown_arguments(call), result.text if result else ""
    if call.diff:
        lines = call.diff.rstrip("\n").split("\n")
        yield f"<pre>{chr(10).join(map(_diff_line, lines))}</pre>"
        yield _note("Arguments and result", f"{arguments}\n\n{text}".strip("\n"))
    else:
        yield from _code(arguments)
        for agent in call.agents:
            yield from _sub_agent(agent)
        yield from _code(text)
        yield from _code("\n".join(call.changes))
    yield from _files(call.files)
    yield "</details>"


def _sub_agent(transcript: Transcript) -> Iterator[str]:
    yield f'<section class="agent"><b>Sub-agent {_text(transcript.title)}</b>'
    yield from _conversation(transcript, "Task")
    yield "</section>"


def _note(title: str, text: str, *, is_open: bool = False) -> str:
    if not text:
        return f'<p class="dim">{_text(title)}</p>'
    start = "" if is_open else f": {one_line(text, 90)}"
    summary, body = f"<summary>{_text(title + start)}</summary>", _text(text)
    state = " open" * is_open
    return f'<details class="note"{state}>{summary}<div class="text">{body}</div></details>'


def _files(files: list[File]) -> Iterator[str]:
    for each in files:
        if each.image:
            yield f'<img alt="{_text(each.name)}" src="{each.data_url()}">'
        yield f'<div class="dim">Attached: {_text(each.name)}</div>'


def _code(text: str) -> Iterator[str]:
    if text:
        yield f"<pre>{_text(text.rstrip())}</pre>"


def _diff_line(line: str) -> str:
    kind = _DIFF_CLASSES.get(line[:1])
    return f'<span class="{kind}">{_text(line)}</span>' if kind else _text(line)


def _text(text: str) -> str:
    return escape(verbatim(text))
