"""Each fails if Textual moves a private part that `widgets/compat.py` uses."""

from textual.document._wrapped_document import WrappedDocument
from textual.widget import Widget

from support.views import showing
from transom.widgets.arrangement import Arrangement
from transom.widgets.compat import arrange_again, keymap_of, paint_now
from transom.widgets.inner_editor import InnerEditor
from transom.widgets.panes import Pane, Panes


async def test_the_keymap_can_be_read_back():
    async with showing(Widget()) as shown:
        shown.app.set_keymap({"view.up": "w"})
        assert keymap_of(shown.view) == {"view.up": "w"}


async def test_a_refresh_is_painted_without_a_turn_of_the_loop():
    painted = []

    class Painting(Widget):
        def render(self):
            painted.append(True)
            return "text"

    async with showing(Painting()) as shown:
        await shown.pilot.pause()
        painted.clear()
        shown.view.refresh()
        paint_now(shown.view)
        assert painted


async def test_children_move_though_their_container_keeps_its_size():
    tools = Pane("tools", "Tools", Widget())
    others = [Pane(name, name, Widget()) for name in ("conversation", "review")]
    panes = Panes([*others, tools], Arrangement())
    panes.styles.height = "1fr"
    async with showing(panes, (100, 20)) as shown:
        await shown.until(lambda: tools.region.width == 34)
        panes.arrangement.side_share = 50
        arrange_again(panes)
        await shown.until(lambda: tools.region.width != 34)
        assert tools.region.width == 50


async def test_an_editor_wraps_again_only_for_a_new_width(monkeypatch):
    async with showing(InnerEditor("word " * 40, line=0)) as shown:
        await shown.pilot.pause()
        widths = []
        monkeypatch.setattr(WrappedDocument, "wrap", lambda _, width, **__: widths.append(width))
        shown.view.indent_width = 2
        assert widths == []
        await shown.pilot.resize_terminal(30, 12)
        await shown.until(lambda: widths)
        assert widths == [shown.view.wrap_width]
