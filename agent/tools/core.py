"""The tools that need no plugin, in the order of a request."""

from .patching import ApplyPatch
from .reading import Glob, Grep, ListDir, ReadFile
from .shell import RunShell
from .writing import EditFile, WriteFile

CORE_TOOLS = (
    *(ReadFile(), WriteFile(), EditFile(), ApplyPatch()),
    *(ListDir(), Glob(), Grep(), RunShell()),
)
