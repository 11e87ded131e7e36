"""Makes, finds and removes a project's worktrees. Everything here blocks."""

import filecmp
import os
import re
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..checkpoints.tree import CACHES
from ..files.ignore import read_regular
from ..protocol.errors import ToolError
from ..protocol.text import counted, one_line
from ..settings.home import WORKTREES
from ..settings.schema import Settings
from ..settings.workspace_state import forget_place, worktrees_folder
from ..system import lock
from ..system.project import (
    common_git_folder,
    git_folder,
    linked_worktrees,
    made_from,
    main_checkout,
    project_root,
)
from ..system.repository import Repository
from .checkout import INCLUDE_FILE, Checkout, read_version
from .record import Record

_NAME = re.compile(r"(?!HEAD$|.*\.\.|.*\.lock$)\w([\w.+-]{0,58}[\w+-])?")
_LOCK_SECONDS = 600
_MOST_NAMED = 12


@dataclass(frozen=True)
class Worktree(Checkout):
    """A linked worktree, made by Transom or by hand."""

    git_folder: Path = Path()

    @property
    def name(self) -> str:
        return self.root.name

    @cached_property
    def record(self) -> Record:
        return Record(self.git_folder)

    @property
    def exists(self) -> bool:
        return os.path.exists(self.root / ".git")

    @property
    def branch(self) -> str:
        """Empty on a detached HEAD."""
        head = os.fsdecode(read_regular(f"{self.git_folder}/HEAD")).strip()
        name = head.partition("ref: refs/heads/")[2]
        return Repository(self.root).branch() if name == ".invalid" else name  # reftable

    def home(self) -> Checkout:
        """The checkout that it was made from, where its work lands."""
        root = made_from(self.root) or main_checkout(self.root)
        if root == self.root or not os.path.exists(root / ".git"):
            raise ToolError(
                f"{self.name} has no checkout to land in; use /land {self.name} in one."
            )
        return Checkout(root, self.trusted)

    def base(self, other: Checkout) -> str:
        """The commit from which its own work begins."""
        tips = [tip for tip in (other.head(), self.record.read().get("start")) if tip]
        for known in (tips, tips[:1]):  # git may have pruned the start, after a rebase
            if known and (commit := self.line("merge-base", "--end-of-options", "HEAD", *known)):
                return commit
        raise ToolError(f"{self.name} shares no history with {other.root}.")

    def hold(self) -> ExitStack:
        """Until the result is closed, no process removes it."""
        held = ExitStack()
        with suppress(OSError):  # a repository that is read-only
            descriptor = held.enter_context(lock.lock_file(self.record.folder / "in-use"))
            lock.try_lock(descriptor, shared=True)
        return held


class Worktrees:
    """The worktrees of the project that a workspace belongs to."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.here = Checkout(project_root(settings.workspace), settings.trust)
        self._shelf = settings.home / WORKTREES

    def all(self, name: str = "") -> list[Worktree]:
        found = linked_worktrees(self.here.root, name).items()
        return [Worktree(root, self.here.trusted, folder) for root, folder in found]

    def own(self) -> Worktree | None:
        """The one that the workspace lies in."""
        root = self.here.root
        linked = self.all(root.name) if os.path.isfile(root / ".git") else ()
        return next((each for each in linked if each.root == root), None)

    def find(self, name: str) -> Worktree | None:
        """One that Transom made."""
        return next(
            (each for each in self.all(name) if each.name == name and self.is_ours(each)), None
        )

    def is_ours(self, worktree: Worktree) -> bool:
        return worktree.root.parent.parent == self._shelf

    def workspace_in(self, checkout: Checkout) -> Path:
        """The folder there that stands for the workspace, if there is one."""
        folder = checkout.root / self._settings.workspace.relative_to(self.here.root)
        return folder if folder.is_dir() and folder.resolve() == folder else checkout.root

    def make_workspace_in(self, worktree: Worktree) -> Path:
        """Git checks out no folder that is empty or untracked, but the work belongs there."""
        folder = worktree.root / self._settings.workspace.relative_to(self.here.root)
        if folder.resolve() == folder:
            with suppress(OSError):  # the branch has a file there
                folder.mkdir(parents=True, exist_ok=True)
        return self.workspace_in(worktree)

    def open(self, name: str) -> Worktree:
        """The one of this name, which is made on the branch of that name if need be."""
        if not _NAME.fullmatch(name):
            raise ToolError(
                f"`{one_line(name, 80)}` cannot name a worktree. Use up to 60 letters, digits, "
                "`-` and `_`, as in fix-total: no path, and no leading `-`."
            )
        own = self.own()
        source = own.home() if own and self.is_ours(own) else self.here
        with self._changing() as folder:
            if not (found := self.find(name)):
                return self._add(folder / name, source)
            self._mend(found, source)
            return found if found.record.path.exists() else self._furnish(found, source)

    def copy(self, prefix: str) -> Worktree:
        """A new one on no branch, which holds the workspace's uncommitted work too."""
        with self._changing() as folder:
            if not (head := self.here.head()):
                raise self._without_commit(self.here)
            root = folder / f"{prefix}-{os.urandom(3).hex()}"
            self._check_out(self.here, "--detach", str(root), head)
        made = Worktree(root, self.here.trusted, git_folder(root))
        try:
            paths, _ = self.here.differing(head)
            for path in paths:
                made.delete(path)
            for path in paths:
                made.copy_from(self.here, path)
            began = {path: made.record.keep(read_version(root, path)) for path in paths}
            return self._furnish(made, self.here, start=head, began=began, news=[])
        except BaseException as error:
            self.remove(made)
            if isinstance(error, OSError):
                raise ToolError(f"Cannot copy the uncommitted work: {error}") from error
            raise

    def at_stake(self, worktree: Worktree) -> list[str]:
        """A line for each kind of work that removing it would lose, or leave only on its branch."""
        found: list[str] = []
        home = self._home_of(worktree)
        if commits := self._unmerged(worktree, home):
            fate = (
                f"stay on the branch {worktree.branch}" if worktree.branch else "are on no branch"
            )
            found.append(listed(f"Unmerged commits, which {fate}", commits))
        index = f"--git-dir={worktree.git_folder}", "diff", "--cached", "-z", "--name-only"
        changed, inner, ignored = self.here.names(*index), list[str](), list[str]()
        if worktree.exists:
            files, inner = worktree.differing("HEAD")
            changed = sorted({*changed, *files})
            inner += (at for at in worktree.submodules() if any((worktree.root / at).glob("*")))
            ignored = [name for name in worktree.ignored() if not _is_spare(worktree, home, name)]
        for title, names in (
            (
                "Uncommitted files, which are deleted",
                [_with_fate(worktree, home, n) for n in changed],
            ),
            ("Submodules and inner repositories, which are deleted", sorted({*inner})),
            ("Ignored files, which are deleted", ignored),
        ):
            found += [listed(title, names)] * bool(names)
        return found

    @contextmanager
    def unused(self, worktree: Worktree) -> Generator[None]:
        with lock.locked(worktree.record.folder / "in-use") as is_free:
            if not is_free:
                raise ToolError(f"A session is open in {worktree.name}; close that first.")
            yield

    def remove(self, worktree: Worktree) -> str:
        """Whatever it holds. Returns its branch, if that stays."""
        branch, is_new = worktree.branch, worktree.record.read().get("start")
        is_merged = not self._unmerged(worktree, self._home_of(worktree))
        with self._changing():
            self.here.git("worktree", "remove", "--force", str(worktree.root))
        is_spare = branch == worktree.name and is_new and is_merged
        return "" if is_spare and self.here.line("branch", "-D", branch) else branch

    def _home_of(self, worktree: Worktree) -> Checkout:
        with suppress(ToolError):
            return worktree.home()
        return Checkout(main_checkout(self.here.root), self.here.trusted)

    def _unmerged(self, worktree: Worktree, home: Checkout) -> list[str]:
        head = f"worktrees/{worktree.git_folder.name}/HEAD"
        merged = [f"^{tip}" for tip in [home.head()] if tip]
        log = "log", "-z", "--no-show-signature", "--format=%h %s"
        return self.here.names(*log, head, *merged, "--")

    @contextmanager
    def _changing(self) -> Generator[Path]:
        """Gives the folder for this project's worktrees. Git cannot add two at once."""
        root, home = self.here.root, self._settings.home
        if not os.path.exists(root / ".git"):
            raise ToolError(f"A worktree needs a git repository, and {root} is in none.")
        if home.is_relative_to(main := main_checkout(root)):
            raise ToolError(
                f"A worktree would lie inside {main}; set TRANSOM_HOME to a folder outside."
            )
        folder = worktrees_folder(home, main)
        try:
            home.mkdir(0o700, parents=True, exist_ok=True)
            with lock.locked(folder / ".lock", _LOCK_SECONDS) as is_held:
                if not is_held:
                    raise ToolError(f"Another process keeps {folder} locked.")
                yield folder
        except OSError as error:
            raise ToolError(
                f"Cannot write {error.filename or folder}: {error.strerror}."
            ) from error

    def _add(self, root: Path, source: Checkout) -> Worktree:
        name = root.name
        if root.is_dir() and any(root.iterdir()):
            raise ToolError(
                f"{root} is no worktree of this repository. Move it, or use another name."
            )
        try:
            self._check_out(source, "--no-track", "-b", name, str(root), "HEAD")
            loose = read_regular(f"{common_git_folder(root)}/refs/heads/{name}").decode().strip()
            start = loose or source.head()
        except ToolError:  # the cause is looked for only now, so that opening takes one process
            if not source.head():
                raise self._without_commit(source) from None
            if not source.line("rev-parse", "-q", "--verify", f"refs/heads/{name}"):
                raise
            holder = source.line("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{name}")
            if holder:
                cure = "work there with -C" if os.path.isdir(holder) else "run `git worktree prune`"
                problem = f"The branch {name} is checked out in {holder}"
                raise ToolError(f"{problem}. Use another name, or {cure}.") from None
            self._check_out(source, str(root), name)
            start = ""
        return self._furnish(Worktree(root, source.trusted, git_folder(root)), source, start=start)

    def _check_out(self, source: Checkout, *args: str) -> None:
        source.git("worktree", "add", "--quiet", *args)

    def _without_commit(self, source: Checkout) -> ToolError:
        if (done := source.attempt("rev-parse", "--git-dir")).returncode:
            return source.failure(done)
        return ToolError(f"A worktree starts from a commit, and {source.root} has none yet.")

    def _furnish(self, made: Worktree, source: Checkout, **more: object) -> Worktree:
        """The record is written last, so this is done again if it was cut short."""
        if not (made.git_folder / "index").exists():  # git itself was killed
            made.git("reset", "--quiet", "--hard")
            made.attempt("worktree", "unlock", str(made.root))
        origin = "on its existing branch" if more.get("start") == "" else "from the last commit"
        news = [f"Made the worktree {made.name} in {made.root}, {origin}."]
        failed: list[str] = []
        for path in (included := source.included()):
            try:
                made.copy_from(source, path)
            except OSError as error:
                failed.append(f"{path} ({error.strerror or error})")
        if copied := len(included) - len(failed):
            news.append(f"Copied {counted(copied, 'file')} that {INCLUDE_FILE} names.")
        news += [listed("Could not copy", failed)] * bool(failed)
        if submodules := made.submodules():
            news.append(
                f"Its submodules are empty ({one_line(', '.join(submodules))}): `git submodule "
                "update --init` fills them. Work inside them does not land."
            )
        if source.withheld_filters:
            news.append("The repository's own git filters did not run, as it is not trusted.")
        with made.record.changing() as facts:
            facts.update({"checkout": str(source.root), "setup": "due", "news": news} | more)
        return made

    def _mend(self, found: Worktree, source: Checkout) -> None:
        """After its folder was deleted by hand, or its project was moved."""
        if found.exists and (linked := git_folder(found.root)).is_dir():
            if linked.samefile(found.git_folder):
                return
            raise ToolError(
                f"The worktree {found.name} belongs to {main_checkout(found.root)}, of which this "
                "project is a copy. Open it there, or use another name."
            )
        is_gone = not (found.root.is_dir() and any(found.root.iterdir()))
        found.root.mkdir(parents=True, exist_ok=True)
        (found.root / ".git").write_bytes(os.fsencode(f"gitdir: {found.git_folder}\n"))
        if is_gone:  # the index still has what was staged, which pruning it would lose
            found.git("checkout-index", "--all", "--force", "--index")
            told = (
                f"The folder of the worktree {found.name} had been deleted. It is back with what "
                "was committed or staged; git had no copy of anything else."
            )
            for workspace in {found.root, self.workspace_in(found)}:
                forget_place(self._settings.home, workspace)  # so that its sessions stay its own
            self._furnish(found, source, news=[told])


def _with_fate(worktree: Worktree, home: Checkout, path: str) -> str:
    same = worktree.exists and read_version(worktree.root, path) == read_version(home.root, path)
    return f"{path} (the checkout has the same)" if same else path


def _is_spare(worktree: Worktree, home: Checkout, name: str) -> bool:
    """Whether an ignored file is a cache, or a copy of the checkout's."""
    with suppress(OSError):
        is_cache = Path(name).name in CACHES
        return is_cache or filecmp.cmp(worktree.root / name, home.root / name, shallow=False)
    return False


def listed(title: str, names: list[str]) -> str:
    more = [f"and {len(names) - _MOST_NAMED:,} more"] * (len(names) > _MOST_NAMED)
    return "\n  • ".join([f"{title}:", *map(one_line, names[:_MOST_NAMED]), *more])
