"""Reads a session's present branch into what every export format draws from."""

import base64
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import from_json

from ....context.replayed import reply_from, result_from
from ....protocol.errors import SessionError
from ....protocol.messages import AssistantMessage, Attachment, Json, ToolMessage, Usage
from ....protocol.text import counted, dollars, one_line
from ....store.audit import AuditLog
from ....store.entries import Entry, branch_to, parse_entries, parse_header
from ....store.log import LOG_NAME
from ....store.tree import said
from ....system.keys import each_text

Redact = Callable[[str], str]
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DECISION = ("allowed", "by", "level", "rules", "reason", "change")


@dataclass(frozen=True)
class Log:
    """A session's log as it is on disk. Reading takes no lock, so the session may be open."""

    folder: Path
    header: Json
    entries: dict[int, Entry]

    @classmethod
    def read(cls, folder: Path) -> "Log":
        path = folder / LOG_NAME
        try:
            lines = path.read_bytes().split(b"\n")[:-1]
        except OSError as error:
            raise SessionError(f"Cannot read {path}: {error.strerror}.") from error
        header = parse_header(b"".join(lines[:1]), path)
        return cls(folder, header, {each.id: each for each in parse_entries(lines[1:], path)})

    def branch(self) -> list[Entry]:
        return branch_to(self.entries, next(reversed(self.entries), None))


@dataclass(frozen=True)
class File:
    """An attachment."""

    name: str
    media_type: str
    image: Path | None
    """Its stored copy, if it is an image and is still there."""

    def data_url(self) -> str:
        data = self.image.read_bytes() if self.image else b""
        return f"data:{self.media_type};base64,{base64.b64encode(data).decode()}"


@dataclass
class Prompt:
    """A prompt, or a message that steered a running turn."""

    time: float
    text: str
    typed: str
    """What the user saw, such as the slash command that `text` came from."""
    files: list[File]
    steers: bool


@dataclass
class Call:
    """A tool call of the model's, or a command that the user typed."""

    time: float
    id: str
    name: str
    arguments: Json | str
    """A string when the model wrote no JSON object."""
    result: ToolMessage | None = None
    files: list[File] = field(default_factory=list[File])
    decision: Json = field(default_factory=Json)
    """The gate's part of its line in the audit log."""
    agents: list["Transcript"] = field(default_factory=list["Transcript"])

    @property
    def outcome(self) -> str:
        if (result := self.result) is None:
            return "no result"
        status = "" if result.status == "ok" and result.summary else result.status
        return ", ".join(filter(None, (status, result.summary)))

    @property
    def approval(self) -> str:
        """In words; "" where the permission level let it through."""
        decision = self.decision
        verb = "Allowed" if decision.get("allowed") else "Refused"
        match decision.get("by"):
            case "user":
                told = f"{verb} by the user"
            case "rule":
                told = f"{verb} by the rule {', '.join(map(str, decision.get('rules') or ()))}"
            case "nobody":
                told = "Refused, because nobody was there to ask"
            case _:
                told = "Refused" if decision.get("allowed") is False else ""
        return f"{told}; {change}" if told and (change := decision.get("change")) else told

    @property
    def diff(self) -> str:
        result = self.result
        is_diff = result and result.changed and result.exit_code is None
        return result.detail if result and is_diff else ""

    @property
    def changes(self) -> list[str]:
        """A line for each changed file."""
        if (result := self.result) is None:
            return []
        lines = [f"{c.change} {c.path} +{c.added} -{c.removed}" for c in result.changed]
        return lines + [f"and {result.more_changed:,} more"] * bool(result.more_changed)


@dataclass
class Step:
    """One reply of the model, with what became of its calls."""

    time: float
    reply: AssistantMessage
    calls: list[Call]

    @property
    def model(self) -> str:
        return self.reply.origin.split(" ", 2)[-1]


@dataclass
class Note:
    """What Transom told the model, or what happened to the conversation."""

    time: float
    kind: str
    """`note`, `compaction`, `eviction`, `turn_end` or `damage`."""
    title: str
    text: str = ""


@dataclass
class Transcript:
    """One agent's conversation. An item that is itself a transcript is a sub-agent's."""

    id: str
    time: float
    workspace: str
    title: str = ""
    system: str = ""
    items: list["Item"] = field(default_factory=list["Item"])
    usage: Usage = field(default_factory=Usage)
    """With that of sub-agents and side requests, as is `cost`."""
    cost: float | None = 0

    @property
    def steps(self) -> list[Step]:
        return [item for item in self.items if isinstance(item, Step)]

    def facts(self) -> dict[str, str]:
        """For a reader."""
        began = datetime.fromtimestamp(self.time, UTC).strftime("%Y-%m-%d %H:%M UTC")
        models = ", ".join(filter(None, dict.fromkeys(step.model for step in self.steps)))
        facts = {"Session": self.id, "Began": began, "Workspace": self.workspace, "Model": models}
        facts["Usage"] = f"{counted(len(self.steps), 'step')}, {spent(self.usage, self.cost)}"
        return {name: value for name, value in facts.items() if value}


Item = Prompt | Step | Call | Note | Transcript


def spent(usage: Usage, cost: float | None) -> str:
    cached = f" ({usage.cached_tokens:,} cached)" * bool(usage.cached_tokens)
    price = f", {dollars(cost)}" if cost else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{price}"


def sub_agent_logs(folder: Path) -> tuple[list[Log], list[str]]:
    """Those of every depth, oldest first, and why any other cannot be read."""
    logs: list[Log] = []
    problems: list[str] = []
    for path in sorted(folder.glob(f"agents/*/{LOG_NAME}")):
        try:
            logs.append(Log.read(path.parent))
        except SessionError:
            problems.append(f"The log of sub-agent {path.parent.name} is damaged or too new.")
    return sorted(logs, key=lambda log: log.header.get("created", 0)), problems


class Reader:
    """Builds the transcript of one session, with every text masked by `redact`."""

    def __init__(self, root: Log, agents: list[Log], redact: Redact) -> None:
        self._root, self._redact = root, redact
        self._children = defaultdict[str, list[Log]](list)
        names = {log.folder.name for log in agents}
        for log in agents:  # in a fork, the header still names the source session
            parent = log.header.get("parent")
            self._children[parent if parent in names else root.folder.name].append(log)
        self._audit = defaultdict[tuple[str, str], list[Json]](list)
        for row in sorted(_audit_rows(root), key=lambda row: row["time"]):
            self._audit[str(row.get("inside") or ""), str(row.get("call"))].append(row)

    def transcript(self, log: Log) -> Transcript:
        began, workspace = log.header.get("created", 0), self._redact(log.header["workspace"])
        whole = Transcript(log.folder.name, began, workspace)
        entries, children = log.branch(), self._children_by_entry(log)
        open_calls: list[Call] = []
        by_id: dict[str, Call] = {}
        first = ""
        for stored in entries:
            data = each_text(stored.data, self._redact)
            entry = Entry(stored.id, stored.parent, stored.time, stored.kind, data)
            match entry.kind:
                case "system":
                    whole.system = data["text"]
                case "name" | "rewind":
                    whole.title = data["name"]
                case "prompt" | "steer":
                    files, steers = _files(log, data), entry.kind == "steer"
                    whole.items.append(Prompt(entry.time, data["text"], said(entry), files, steers))
                    first = first or said(entry)
                case "reply":
                    reply = reply_from(data)
                    open_calls = [
                        Call(entry.time, each.id, each.name, self._arguments(each.arguments))
                        for each in reply.calls
                    ]
                    by_id |= {call.id: call for call in open_calls}
                    whole.items.append(Step(entry.time, reply, [*open_calls]))
                case "result":
                    at = [each.id for each in open_calls].index(data["call_id"])
                    self._finish(open_calls.pop(at), log, entry, whole.title)
                case "user_command":
                    whole.items.append(call := Call(entry.time, data["call_id"], data["name"], {}))
                    self._finish(call, log, entry, whole.title)
                case _:
                    whole.items += _notes(entry)
            if entry.kind in ("reply", "side_request") and (data["usage"] or data.get("origin")):
                whole.usage += Usage(**data["usage"]) if data["usage"] else Usage()
                cost = data.get("cost")
                whole.cost = None if cost is None or whole.cost is None else whole.cost + cost
            for child in children.get(entry.id, ()):
                caller = by_id.get(child.header.get("call", ""))
                (caller.agents if caller else whole.items).append(self.transcript(child))
        whole.title = one_line(whole.title or first, 80)
        return whole

    def _children_by_entry(self, log: Log) -> dict[int, list[Log]]:
        """Each goes with the last entry before its start, so a rewind leaves it out too."""
        entries = list(log.entries.values())
        found = defaultdict[int, list[Log]](list)
        for child in self._children.pop(log.folder.name, ()):
            began = child.header.get("created", 0)
            if at := bisect_right(entries, began, key=lambda entry: entry.time):
                found[entries[at - 1].id].append(child)
        return found

    def _finish(self, call: Call, log: Log, entry: Entry, name: str) -> None:
        call.result, call.files = result_from(entry.data), _files(log, entry.data)
        # Some servers use a call's id again. Its audit line is the first after its result.
        rows = self._audit.get(("" if log is self._root else name, call.id), [])
        if (at := bisect_right(rows, entry.time - 0.0005, key=lambda r: r["time"])) < len(rows):
            decided = {key: rows[at][key] for key in _DECISION if rows[at].get(key) not in ("", [])}
            call.decision = each_text(decided, self._redact)

    def _arguments(self, text: str) -> Json | str:
        with suppress(ValueError):
            if isinstance(given := from_json(text or "{}", allow_inf_nan=False), dict):
                return each_text(given, self._redact)  # JSON's escapes may have hidden a secret
        return text


def _audit_rows(log: Log) -> Iterator[Json]:
    """A fork's earlier calls are in the audit log of its source."""
    folder, header, seen = log.folder, log.header, {log.folder.name}
    while True:
        rows = AuditLog(folder, str, lambda _: None).read()
        yield from (row for row in rows if row and isinstance(row.get("time"), int | float))
        if not isinstance(source := header.get("copy_of"), str) or source in seen:
            return
        seen.add(source)
        folder = folder.parent / Path(source).name
        try:
            with (folder / LOG_NAME).open("rb") as file:
                header = parse_header(file.readline(), folder)
        except (OSError, SessionError):
            return


def _files(log: Log, data: Json) -> list[File]:
    files: list[File] = []
    for each in (Attachment(**fields) for fields in data.get("attachments", ())):
        path = log.folder / "attachments" / Path(each.file).name
        is_image = each.media_type in _IMAGES and path.is_file()
        files.append(File(each.name, each.media_type, path if is_image else None))
    return files


def _notes(entry: Entry) -> Iterator[Note]:
    time, data = entry.time, entry.data
    match entry.kind:
        case "note":
            yield Note(time, "note", "Note to the model", data["text"])
        case "compact":
            summary = "\n\n".join(data["notes"])
            yield Note(time, "compaction", "The conversation was compacted", summary)
        case "shorten":
            how = "Withdrew" if "withdrawn" in data else "Shortened"
            title = f"{how} {counted(len(data['texts']), 'earlier message')} in the model's context"
            yield Note(time, "eviction", title)
        case "turn_end" if data["status"] != "done":
            ended = {"failed": "failed", "paused": "paused"}.get(data["status"], "was interrupted")
            yield Note(time, "turn_end", f"The turn {ended}", data["reason"])
        case _:
            pass


def shown_arguments(call: Call) -> str:
    """Strings keep their own lines, which JSON would escape. What the target says is left out."""
    if isinstance(call.arguments, str):
        return call.arguments
    lines: list[str] = []
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if not (call.result and text == call.result.target):
            lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)
