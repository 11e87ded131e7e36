"""Each fails if a library moves a private part that `app/compat/` uses."""

import ast
import inspect
import sys
from importlib import import_module
from pathlib import Path

import grimp
import pytest
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

from support.terminal import transom
from transom.app.compat.textual_app import PatchedApp
from transom.app.compat.textual_input import TerminalDriver, add_alt_keys

LIBRARIES = ("textual", "rich", "uvicorn", "fastapi", "starlette", "acp", "openai")
COMPAT = ("transom.app.compat", "transom.widgets.compat")


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_uses(module):
    """Its imports of private modules and names, and its classes' uses of inherited ones."""
    tree = ast.parse(Path(module.__file__).read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if parts[0] in LIBRARIES and any(map(is_private, parts)):
                    yield ".".join(parts)
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            inherited = set()
            for base in getattr(module, node.name).__mro__:
                if base.__module__.partition(".")[0] in LIBRARIES:
                    init = getattr(vars(base).get("__init__"), "__code__", None)
                    inherited.update(vars(base), init.co_names if init else ())
            used = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
            used.update(getattr(each, "name", "") for each in node.body)
            yield from (f"{node.name}.{name}" for name in used & inherited if is_private(name))


def test_only_compat_uses_private_parts():
    names = grimp.build_graph("transom.app", "transom.widgets", cache_dir=None).modules
    found = {
        name: sorted(private_uses(import_module(name))) for name in names - {"transom.app.__main__"}
    }
    assert {
        name: uses for name, uses in found.items() if uses and not name.startswith(COMPAT)
    } == {}
    assert found["transom.app.compat.textual_app"] == [
        "PatchedApp._close_messages_no_wait",
        "PatchedApp._css_update_count",
        "PatchedApp._current_mode",
        "PatchedApp._exit",
        "PatchedApp._exit_renderables",
        "PatchedApp._fatal_error",
        "PatchedApp._handle_exception",
        "PatchedApp._init_mode",
        "PatchedApp._print_error_renderables",
    ]


@pytest.mark.parametrize("sent, key", [("\x1b\r", "alt+enter"), ("\x1b3", "alt+3")])
def test_alt_keys_are_read_as_such(sent, key):
    add_alt_keys()
    assert [event.key for event in XTermParser().feed(sent)] == [key]


def test_the_driver_still_starts_our_input_loop_and_stops_it_by_our_event():
    source = inspect.getsource(LinuxDriver)
    assert "self.run_input_thread()" in source and "self.exit_event.set()" in source
    assert TerminalDriver.run_input_thread is not LinuxDriver.run_input_thread


@pytest.mark.parametrize("base, prints", [(App, True), (PatchedApp, False)])
def test_a_crash_prints_no_local_variable(base, prints, capfd):
    class Crashing(base):
        def on_mount(self):
            key = "-".join(["sk", "secret"])
            raise ValueError(len(key))

    app = Crashing()
    app.run(headless=True)
    assert app.return_code == 1
    assert ("sk-secret" in "".join(capfd.readouterr())) == prints


DATACLASS = """
import dataclasses, pickle
from transom.app.compat import lazy_dataclasses
lazy_dataclasses.install()

@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Point:
    x: int
    y: int = 2

one = Point(1)
try:
    one.x = 5
except dataclasses.FrozenInstanceError:
    print(one, one < Point(2), len({one, Point(1, 2)}), pickle.loads(pickle.dumps(one)) == one)
print(Point.__eq__.__module__ == lazy_dataclasses.__name__)
"""


def test_a_dataclass_behaves_the_same_with_its_methods_compiled_late(workspace):
    done = transom(workspace, program=(sys.executable, "-P", "-c", DATACLASS))
    is_late = sys.version_info < (3, 13)
    assert done.stdout == f"Point(x=1, y=2) True 1 True\n{is_late}\n", done.stderr


def test_the_sdks_types_load_on_first_use(workspace):
    script = (
        "import sys; from transom.app.compat import lazy_sdk_types; lazy_sdk_types.install();"
        "import openai.types.chat as chat; name = 'openai.types.chat.chat_completion_deleted';"
        "print(name in sys.modules, chat.ChatCompletionDeleted.__module__ == name)"
    )
    done = transom(workspace, program=(sys.executable, "-P", "-c", script))
    assert done.stdout.split() == ["False", "True"], done.stderr
