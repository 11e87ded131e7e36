"""Registers the feature `set_ups`."""

from ...plugins.api import Plugin
from ...settings.load import origin_of
from ...settings.portable import portable_plugins
from ...state.context import SessionContext
from ...state.local import SessionLocal


async def activate(plugin: Plugin) -> None:
    told = SessionLocal[set[str]](lambda _: set())

    def tell(ctx: SessionContext) -> None:
        if ctx.parent:
            return
        sources = (*origin_of(ctx.settings).claude.read.values(), *portable_plugins(ctx.settings))
        new = [each for source in sources for each in source.remarks if str(each) not in told[ctx]]
        told[ctx].update(map(str, new))
        if new:
            from ...state.named import name

            name(ctx, new)

    def settings_changed() -> None:
        for ctx in plugin.open_sessions:
            tell(ctx)

    plugin.on_session(tell)
    plugin.on_settings(settings_changed)
