"""The lines around the diff: the tabs of what waits, the head line and the keys."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from rich.cells import cell_len

from ...agent.protocol.text import counted, one_line
from ..lines.line import Piece, cells_of, on, padded
from ..text_width import shortened
from .escaped import EscapedLine, spelled
from .item import Item

Bar = list[Piece]
Hint = tuple[str, str]
"""A key and what it does."""

CHANGE_WORDS = {"create": "new ", "delete": "deleted ", "modify": "", "rename": "renamed "}
_TAB_WIDTH = 24


def idle_line(paths: Sequence[str], width: int) -> Bar:
    if not paths:
        return [(" No files changed", "faint")]
    left, right = (f" {counted(len(paths), 'file')} changed  ", ""), ("  /diff  /undo ", "faint")
    room = width - cells_of([left, right])
    names = ", ".join(one_line(path) for path in paths[:50])
    if cell_len(names) > room:
        names = ", ".join(one_line(PurePosixPath(path).name) for path in paths[:50])
    return _spread([left, (shortened(names, room), "muted")], [right], width)


def counts(added: int, removed: int) -> Bar:
    return [
        (f"+{added:,} " if added else "", "success"),
        (f"-{removed:,} " if removed else "", "error"),
    ]


def tabs(items: Sequence[Item], current: Item, width: int, *, reverse_video: bool) -> Bar:
    """One tab for each approval; as many as fit around the current one."""
    at = items.index(current)
    count = f" {at + 1}/{len(items)} ", "muted"

    def tab(index: int) -> Bar:
        item = items[index]
        name = PurePosixPath(item.files[0].path).name if item.is_edit else item.approval.title
        if item.approval.kind in ("command", "changes") and item.text:
            name = f"$ {item.text[: _TAB_WIDTH * 2]}"
        asker = shortened(spelled(item.approval.asker), _TAB_WIDTH // 2)
        role = "primary bold" if index == at else "muted"
        line = [
            ("›" if index == at else " ", role),
            (f"{asker}: " if asker else "", "secondary"),
            (shortened(spelled(name), _TAB_WIDTH), role),
            ("*" if item.edited or item.left_out else "", "warning"),
            (" !" if item.approval.reason else "", "warning bold"),
            (" ", ""),
        ]
        if index == at:  # in reverse video, colours would turn into patches
            line = [(text, "cursor") for text, _ in line] if reverse_video else on("cursor", line)
        return [*line, (" ", "")]

    line, first, last = tab(at), at, at
    room = width - cells_of([count]) - 4
    for _ in items:
        if last + 1 < len(items) and cells_of(line + (after := tab(last + 1))) <= room:
            line, last = line + after, last + 1
        if first > 0 and cells_of((before := tab(first - 1)) + line) <= room:
            line, first = before + line, first - 1
    more = [("… " if cut else "", "muted") for cut in (first, last + 1 < len(items))]
    return [count, more[0], *line, more[1]]


def title_of(item: Item) -> str:
    title = f"$ {item.text}" if item.is_changes and item.text else item.approval.title
    if item.is_edit and item.files[0].path not in title:
        title = f"{title} {item.files[0].path}".strip()
    return spelled(title)


def title_fits(item: Item, width: int) -> bool:
    """With room to spare for the rest of the head line, which changes as the user chooses."""
    asker = min(cell_len(spelled(item.approval.asker)), _TAB_WIDTH) + 7 * bool(item.approval.asker)
    rest = len(_effect(item)) + (24 if item.files else 16)
    one_row = not (item.is_changes and "\n" in item.text)
    return one_row and cell_len(title_of(item)) + asker + rest <= width


def head(item: Item, width: int, totals: tuple[int, int], state: str = "") -> Bar:
    """`totals` are the lines added and removed. `state` replaces the cursor's position."""
    flags = ["asked again"] * item.asked_again + ["edited"] * item.edited
    if item.comments:
        flags.append(counted(len(item.comments), "comment"))
    if item.left_out:
        flags.append(f"{item.left_out_count} left out" if len(item.stops) > 1 else "left out")
    state = state or _position(item)
    right = [("".join(f" {flag} " for flag in flags), "warning")]
    right.append((f" {state} " if state else "", "muted"))
    asker = shortened(spelled(item.approval.asker), _TAB_WIDTH)
    left = [(" ", ""), (f"{asker} asks: " if asker else "", "secondary")]
    effect = _effect(item)
    room = width - cells_of([*left, *right]) - len(effect)
    is_below = item.is_changes and item.text and not title_fits(item, width)
    title = shortened("This command" if is_below else title_of(item), room, keep_end=item.is_edit)
    facts = [("  ", ""), *counts(*totals)]
    fits = cell_len(title) + cells_of(facts) <= room
    return _spread([*left, (title, "bold"), (effect, ""), *(facts if fits else ())], right, width)


def editing(item: Item) -> str:
    """The head line's state while the editor is open. It names the file if the title does not."""
    if not item.is_changes:
        return "editing"
    path = spelled(item.files[item.current.file].path)
    return f"editing {shortened(path, _TAB_WIDTH, keep_end=True)}"


def key_lines(hints: Sequence[Hint], width: int, limit: int, *, live: bool) -> list[Bar]:
    """Hints in order of importance; those that do not fit into `limit` lines are dropped."""
    lines: list[Bar] = [[]]
    for index, (key, description) in enumerate(hints, 1):
        hint = [
            (f" {key} ", "primary bold" if live else "muted"),
            (f"{description} ", "muted" if live else "faint"),
        ]
        if cells_of(lines[-1] + hint) > width:
            # The last hint is not worth a line of its own.
            if len(lines) == limit or index == len(hints):
                continue
            lines.append([])
        lines[-1] += hint
    return lines


def rule_lines(rules: Sequence[str], width: int) -> list[Bar]:
    lines = [[(" Allow this now, and from now on:", "bold")]]
    for rule in rules:
        text = EscapedLine(rule, width - 5)
        for row in range(len(text)):
            lines.append([("   ↪ " if row else "   • ", "muted"), *text.row(row, "accent bold")])
    return lines


def _effect(item: Item) -> str:
    return f"   would change {counted(len(item.files), 'file')}" if item.is_changes else ""


def _position(item: Item) -> str:
    if item.is_edit:
        return f"hunk {item.stop + 1}/{len(item.stops)}" if len(item.stops) > 1 else ""
    return f"file {item.current.file + 1}/{len(item.files)}" if len(item.files) > 1 else ""


def _spread(left: Bar, right: Bar, width: int) -> Bar:
    return [*padded(left, width - cells_of(right)), *right]
