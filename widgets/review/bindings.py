"""Review's keys, and how its key line offers them."""

from collections.abc import Iterable
from functools import partial

from textual.binding import Binding, BindingType

from ..keys import grouped_binding, key_label
from .bars import Hint
from .item import Item

_bind = partial(grouped_binding, "review")


BINDINGS: list[BindingType] = [
    _bind("y", "apply", "apply", "apply", show=True),
    _bind("n", "refuse", "refuse", "refuse", show=True),
    _bind("space", "leave_out", "leave_out", "leave out", show=True),
    _bind("j", "move(1)", "next", "next hunk or file"),
    _bind("k", "move(-1)", "previous", "previous hunk or file"),
    _bind("l,right", "switch(1)", "next_approval", "next approval"),
    _bind("h,left", "switch(-1)", "previous_approval", "previous approval"),
    _bind("Y", "apply_all", "apply_all", "apply all edits"),
    _bind("N", "refuse_all", "refuse_all", "refuse all edits"),
    _bind("e", "edit", "edit", "edit", show=True),
    _bind("E", "external", "external", "$EDITOR"),
    _bind("c", "comment", "comment", "comment", show=True),
    _bind("f", "advise", "advise", "advise", show=True),
    _bind("a", "always", "always", "always", show=True),
    _bind("s", "split", "side_by_side", "side by side"),
    _bind("o", "output", "output", "all of a command's output"),
    _bind("escape,q", "close", "close", "close", show=True),
    _bind("ctrl+s", "save", "save", "save", show=True),
    _bind("enter", "confirm", "confirm", "confirm", show=True),
    _bind("ctrl+j,shift+enter", "newline", "newline", "new line"),
    _bind("escape", "cancel", "cancel", "cancel", show=True),
    _bind("delete", "skip", "skip", "skip the question"),
    _bind("down", "step(1)", "down", "scroll down"),
    _bind("up", "step(-1)", "up", "scroll up"),
    _bind("pagedown", "page(1)", "page_down", "page down"),
    _bind("pageup", "page(-1)", "page_up", "page up"),
    _bind("home", "edge(-1)", "top", "to the top"),
    _bind("end", "edge(1)", "bottom", "to the bottom"),
]

_YES = {"command": "run", "confirm": "yes", "restore": "restore"}

_HINT_ORDER = (
    ("apply",),
    ("refuse",),
    ("save",),
    ("confirm",),
    ("cancel",),
    ("close",),
    ("skip",),
    ("leave_out",),
    ("next", "previous"),
    ("previous_approval", "next_approval"),
    ("edit",),
    ("comment",),
    ("output",),
    ("advise",),
    ("always",),
    ("apply_all", "refuse_all"),
    ("zoom",),
    ("side_by_side",),
    ("external",),
    ("newline",),
)


def wording(item: Item, mode: str, edits: int, side_by_side: bool) -> dict[str, str]:
    """What a key does to this item, where that is not its description; "" hides it."""
    editing_file = mode == "edit" and item.edits_files
    confirm = {"rules": "allow and remember", "advise": "refuse with this advice"}
    confirm |= {"comment": "done", "look": "answer", "answer": "answer"}
    left_out = item.current in item.left_out
    optional = left_out and item.files[item.current.file].optional
    put_back = "include" if optional else "put back"
    has_hunks = len(item.stops) > len(item.files)
    stop = "hunk" if item.is_edit else "file or hunk" if has_hunks else "file"
    return {
        "apply": _YES.get(item.approval.kind, "apply"),
        "refuse": "no" if item.approval.kind == "confirm" else "refuse",
        "leave_out": put_back if left_out else "leave out",
        "next": "" if len(item.stops) < 2 else stop,
        "output": "less output" if item.output_expanded else "all output",
        "previous_approval": "switch",
        "apply_all": "all edits" if edits > 1 else "",
        "side_by_side": "unified" if side_by_side else "side by side",
        "save": "save" if editing_file else "",
        "confirm": "" if editing_file else confirm.get(mode, "save"),
        "newline": "" if editing_file else "new line",
    }


def hints(
    own: Iterable[Binding], outer: Iterable[Binding], words: dict[str, str], *, focused: bool
) -> list[Hint]:
    """From Review's `own` applicable bindings, and the app's for zooming and for coming here."""
    found: dict[str, Hint] = {}
    for binding in own:
        name = (binding.id or "").removeprefix("review.")
        found.setdefault(name, (key_label(binding), binding.description))
    way_in: list[Hint] = []
    for binding in outer:
        if binding.id == "pane.zoom":
            found.setdefault("zoom", (key_label(binding), binding.description.lower()))
        elif binding.id == "review.focus" and not focused:
            way_in = way_in or [(key_label(binding), "to review, then")]
    return way_in + [
        ("/".join(found[name][0] for name in names), words.get(names[0], found[names[0]][1]))
        for names in _HINT_ORDER
        if all(name in found for name in names) and words.get(names[0]) != ""
    ]
