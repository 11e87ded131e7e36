"""Where a path lies: inside or outside, secret, protected.

Paths are absolute strings here, since a look at a tree asks about thousands of them.
"""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ..settings.home import SKILL_FOLDERS, WORKTREES
from ..system.paths import real, within
from ..system.project import SETUP_PATHS, in_main_checkout, project_folders

# Names are compared without case, as the usual macOS file system does.
_SECRET_NAME = re.compile(
    r"""\.env(\..+)? | \.envrc | [._]netrc | \.git-credentials | \.pgpass | \.pypirc
    | \.vault-token | \.htpasswd | id_(rsa|dsa|ecdsa|ed25519)([_-][\w-]+)? | ssh_host_\w+_key
    | .+\.(key|p12|pfx|ppk|jks|keystore) | credentials\.json | client_secret.*\.json
    | service[_-]account.*\.json | application_default_credentials\.json""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_ENV_TEMPLATE = re.compile(
    r"\.env\.(.*\.)?(example|sample|template|tmpl|tpl|dist|defaults?|schema)(\..*)?", re.IGNORECASE
)
_SECRET_PLACE = re.compile(
    r"""( /(\.ssh|\.aws|\.azure|\.gnupg|\.password-store|\.config/gcloud)
        | /(\.kube/config|\.docker/config\.json|\.config/gh/hosts\.yml|\.cargo/credentials(\.toml)?)
        | ^/proc/.+/environ | ^/etc/g?shadow
        | \.git/worktrees/[^/]+/transom  # copies of any files, under other names
    )(?=/|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_OWN_SECRET_NAME = re.compile(
    r"config\.ya?ml(\..*)? | mcp\.json | tokens-v\d+"
    r"| (.*[._-])?(keys?|tokens?|credentials|secrets?|auth)(\.(json|ya?ml|toml|txt))?",
    re.VERBOSE | re.IGNORECASE,
)
_OWN_SECRET_FOLDER = re.compile(r"/(keys|tokens(-v\d+)?)$")
_GIT_FOLDER = re.compile(r"/\.git(?=/|$)", re.IGNORECASE)
_MEMORY = re.compile(r"/(wiki/[^/]+|roles/[^/]+/transom)\.md")
"""Notes like `TRANSOM.md`: they run nothing and set nothing."""
_MEMORY_PLACE = re.compile(r"/(\.transom/wiki(/[^/]+\.md)?|(\.transom/roles/[^/]+/)?TRANSOM\.md)$")
_LARGEST_KEY = 32_768


def has_secret_name(name: str) -> bool:
    """Whether a file's name alone makes it a secret."""
    return bool(_SECRET_NAME.fullmatch(name)) and not _ENV_TEMPLATE.fullmatch(name)


def _spellings(paths: Iterable[str | Path]) -> list[str]:
    return list(dict.fromkeys(s for path in paths for s in (os.path.abspath(path), real(path))))


def _start_of(path: str) -> bytes:
    """The first bytes of a regular file; a FIFO or a device is never opened."""
    try:
        status = os.stat(path)
        # The kernel's files claim to be regular and empty, and reading some of them blocks.
        if not stat.S_ISREG(status.st_mode) or not status.st_size or within(path, "/sys"):
            return b""
        with open(path, "rb") as file:
            return file.read(_LARGEST_KEY)
    except (OSError, ValueError):
        return b""


def _holds_private_key(path: str, name: str) -> bool:
    if name.lower().endswith(".pem"):
        start = _start_of(path)
        return b"PRIVATE KEY" in start or not (b"CERTIFICATE-" in start or b"PUBLIC KEY" in start)
    if "." in name:
        return False
    return re.match(rb"-----BEGIN [A-Z ]*PRIVATE KEY", _start_of(path)) is not None


class Places:
    """Classifies paths: inside or outside the workspace, secret, protected."""

    def __init__(
        self,
        workspace: Path,
        home: Path,
        add_dirs: Sequence[Path],
        protected: Sequence[Path],
        readable: Sequence[Path],
    ) -> None:
        self.workspace = real(workspace)
        self.roots = [self.workspace, *map(real, add_dirs)]
        self._readable = [real(folder) for folder in readable]
        self._homes = _spellings([home])
        self._protected = protected

    def is_inside(self, target: str) -> bool:
        return any(within(target, root) for root in self.roots) or self._is_shared_memory(target)

    def is_readable(self, target: str) -> bool:
        return self.is_inside(target) or any(within(target, root) for root in self._readable)

    def show(self, path: str) -> str:
        """A path as a reason names it."""
        return os.path.relpath(path, self.workspace) if within(path, self.workspace) else path

    def secret_root(self, path: str) -> str | None:
        """The secret file, or the folder of secrets, that this path is or lies in."""
        folder, _, name = path.rpartition("/")
        if place := _SECRET_PLACE.search(path):
            return place.string[: place.end()]
        if has_secret_name(name):
            # A virtual environment is sometimes called `.env`.
            return None if os.path.isdir(path) else path
        if self._is_own_folder(folder) and _OWN_SECRET_NAME.fullmatch(name):
            return path
        if self._is_own_folder(os.path.dirname(folder)) and _OWN_SECRET_FOLDER.search(folder):
            return folder
        if not self.is_readable(path):
            # Nothing outside is opened before the user has agreed, so the name must decide.
            return path if name.lower().endswith((".pem", ".npmrc")) else None
        if name == ".npmrc" and re.search(rb"_auth|_password", _start_of(path)):
            return path
        return path if _holds_private_key(path, name) else None

    def protected_root(self, path: str) -> str | None:
        """The file or folder of git's or Transom's own that this path is or lies in."""
        if git := _GIT_FOLDER.search(path):
            return path[: git.end()]
        folded = path.lower()
        for home in (each for each in self._homes if self._holds(f"{each}/{WORKTREES}")):
            if within(folded, home.lower()) and not within(path, f"{home}/{WORKTREES}"):
                return path[: len(home)]  # a worktree lies in the home, but is no part of it
        for root in self._protected_roots:
            if within(folded, root.lower()) and not self._is_memory(root, folded[len(root) :]):
                return path[: len(root)]
        for shelf in (shelf for shelf in self._skill_shelves if within(folded, shelf)):
            if folded.endswith("/skill.md"):
                return os.path.dirname(path)
            # Skills may be nested, so any folder on the way down can be one.
            above = (str(each) for each in Path(path).parents if len(str(each)) > len(shelf))
            return next(filter(_is_skill, above), None)
        return None

    def _is_memory(self, root: str, rest: str) -> bool:
        is_projects = root in self._in_project(".transom") and root not in self._homes
        return is_projects and _MEMORY.fullmatch(rest) is not None

    def _is_shared_memory(self, target: str) -> bool:
        """A linked worktree keeps its notes and its wiki in the main checkout."""
        if not (found := _MEMORY_PLACE.search(target)):
            return False
        original = in_main_checkout(Path(self.workspace))
        return str(original) == target[: found.start()] != self.workspace

    def _is_own_folder(self, folder: str) -> bool:
        return folder in self._homes or folder.lower().endswith("/.transom")

    @cached_property
    def _skill_shelves(self) -> list[str]:
        return [shelf.lower() for shelf in _spellings(self._in_project("skills"))]

    @cached_property
    def _protected_roots(self) -> list[str]:
        roots: list[str | Path] = [*self._in_project(".git", *SETUP_PATHS), *self._protected]
        # A workspace that lies in the home is the user's to edit; a home that lies inside is not.
        roots += [home for home in self._homes if home == self.workspace or not self._holds(home)]
        for shelf in self._in_project(*SKILL_FOLDERS):
            roots += _skills_in(shelf)
        return _spellings(roots)

    @cached_property
    def _project(self) -> list[Path]:
        return project_folders(Path(self.workspace))

    def _in_project(self, *names: str) -> list[str]:
        """These names in each folder from the project's root down to the workspace."""
        return [os.path.join(folder, name) for folder in self._project for name in names]

    def _holds(self, folder: str) -> bool:
        return within(self.workspace, folder)


def _skills_in(shelf: str) -> list[str]:
    try:
        folders = [f"{shelf}/{name}" for name in os.listdir(shelf)]
    except OSError:
        return []
    return list(filter(_is_skill, folders))


def _is_skill(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{name}.md") for name in ("SKILL", "skill", "Skill"))
