"""`transom`: reads the command line, picks a way in, and turns errors into exit statuses."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from ...agent.protocol.errors import SettingsError, TransomError
from .. import BAD_USAGE, FAILED, INTERRUPTED, complain, settle_memory
from ..compat import lazy_dataclasses, lazy_sdk_types
from . import options as command_line


def program() -> None:
    """The command. It ends without freeing its objects one by one."""
    status: list[int] = []

    def leave() -> None:
        with suppress(OSError, ValueError, AttributeError):  # a stream may be closed, or missing
            sys.stdout.flush()
            sys.stderr.flush()
        if status:
            os._exit(status[0])

    atexit.register(leave)  # the first to be registered is the last to run
    status.append(main())


def main(argv: Sequence[str] | None = None) -> int:
    # Start-up makes many objects and no garbage; `settle_memory` turns the collector back on.
    gc.disable()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # an ASCII locale must not lose the answer
            stream.reconfigure(errors="replace")
    try:
        status = _run(sys.argv[1:] if argv is None else argv)
        if sys.stdout:
            sys.stdout.flush()  # output that cannot be written is a failure
        return status
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader of our output left, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except TransomError as error:
        complain(str(error))
        return BAD_USAGE if isinstance(error, SettingsError) else FAILED
    except Exception as error:
        from ...agent.store.diagnostics import unexpected

        complain(unexpected(error))
        return FAILED
    finally:
        settle_memory()


def _run(argv: Sequence[str]) -> int:
    options = command_line.parse(argv)
    lazy_dataclasses.install()
    lazy_sdk_types.install()
    if options.subcommand:
        settle_memory()
        return options.run(options)
    if options.local is not None and (options.prompt is not None or sys.stdout.isatty()):
        from .local import start_local

        start_local(options)
    if options.prompt is not None:
        from .headless import run_headless

        return run_headless(options)
    from ..early_input import taking_keys

    with taking_keys():
        _import_textual()
        from ..tui.app import run_interactive

        return run_interactive(options)


def _import_textual() -> None:
    """A typed key waits for the next frame. Frames are drawn only when something has changed."""
    given = "TEXTUAL_FPS" in os.environ
    os.environ.setdefault("TEXTUAL_FPS", "240")
    import_module("textual.constants")
    if not given:
        del os.environ["TEXTUAL_FPS"]  # not for the programs that Transom starts
