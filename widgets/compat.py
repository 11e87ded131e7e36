"""Every use that widgets make of Textual's private parts. `test_compat.py` checks each."""

from typing import Any

from textual.app import App
from textual.dom import DOMNode
from textual.widget import Widget


def app_of(node: DOMNode) -> App[Any]:
    """A node's app, with the type argument that Textual leaves out."""
    return node.app  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]


def keymap_of(node: DOMNode) -> dict[str | None, str]:
    """The user's keys by binding id. Textual can set them, but has no way to read them."""
    return vars(app_of(node))["_keymap"]


def arrange_again(container: Widget) -> None:
    """Lay out the children anew. Textual reuses its last result while the size is the same."""
    container._clear_arrangement_cache()  # pyright: ignore[reportPrivateUsage]
    container.refresh(layout=True)


def paint_now(widget: Widget) -> None:
    """A refresh takes four turns of the event loop, and any other task's work can come between."""
    dirty: Any = widget
    if dirty._repaint_required:
        dirty._repaint_required = False
        dirty.screen._dirty_widgets.add(widget)
        dirty.screen._on_timer_update()


class WrapsOnce:
    """A mixin for a TextArea, which otherwise wraps its whole text for each setting and layout."""

    _wrapped_at = 0

    def _rewrap_and_refresh_virtual_size(self) -> None:
        area: Any = super()
        if area.wrap_width != self._wrapped_at:
            self._wrapped_at = area.wrap_width
            area._rewrap_and_refresh_virtual_size()
