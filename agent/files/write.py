"""Writing a file so that only its content changes, and a failure changes nothing."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from ..protocol.errors import ToolError
from ..system.identity import require_workspace
from ..system.lock import editing
from .text import opened, require_regular

_NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EFBIG: "the file would be larger than the system allows",
}


class ChangedError(ToolError):
    """The file no longer holds what the writer last saw."""


def write_if_unchanged(
    path: Path, before: bytes | None, data: bytes | None, name: str, target: Path | None = None
) -> None:
    """Compare and write as one step for all Transom processes. None stands for no file.

    With a `target`, the file moves there.
    """
    with editing(path):
        with opened(path, name) as stream:
            now = stream.read(len(before or b"") + 1) if stream else None
        if now != before:
            raise ChangedError(f"{name} was changed by someone else; nothing was written.")
        target = target or path
        if data is not None and target == path:
            return write_bytes(path, data, name)
        if data is not None:  # the new one comes first, so that a crash leaves two
            if os.path.lexists(target):
                raise ToolError(f"{name} was not moved: its new name is taken.")
            write_bytes(target, data, mode=stat.S_IMODE(path.stat().st_mode))
        try:
            return path.unlink()
        except OSError as error:
            raise ToolError(f"Cannot remove {name}: {_reason(error)}.") from error


def check_writable(path: Path, name: str) -> None:
    """Raise what `write_bytes` would, as far as that is known without writing."""
    _inspect(path, name)


def write_bytes(path: Path, data: bytes, name: str = "", *, mode: int | None = None) -> None:
    """Create or replace a file. Links, owner, extended attributes and mode stay.

    `mode`, when given, sets the permission bits.
    """
    name = name or str(path)
    target, info = _inspect(path, name)
    made: list[Path] = []
    try:
        for folder in reversed(_missing_folders(target)):
            with suppress(FileExistsError):
                folder.mkdir()
                made.append(folder)
        if info is None:
            _replace(target, data, None, mode)
        else:
            _overwrite(target, data, info, stat.S_IMODE(info.st_mode) if mode is None else mode)
    except OSError as error:
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()
        outcome = "Nothing was changed."
        if isinstance(error, _NotRestoredError):
            outcome = "Its old content could not be put back, so the file may be damaged."
        raise ToolError(f"Cannot write {name}: {_reason(error)}. {outcome}") from error


class _NotRestoredError(OSError):
    """A write in place failed, and so did taking it back."""


def _inspect(path: Path, name: str) -> tuple[Path, os.stat_result | None]:
    """The real file behind any links, and its status when it exists."""
    try:
        target = Path(os.path.realpath(path))
        require_workspace(target)
        try:
            info = target.stat()
        except FileNotFoundError:
            folder = (_missing_folders(target) or [target])[-1].parent
            if not _writable(folder):
                raise ToolError(f"Cannot create {name}: its folder is read-only.") from None
            return target, None
        require_regular(info, name)
        if not _writable(target):
            raise ToolError(f"{name} is read-only, so it was not changed.")
    except NotADirectoryError:
        raise ToolError(f"Cannot create {name}: part of its path is a file.") from None
    except OSError as error:
        raise ToolError(f"Cannot write {name}: {_reason(error)}.") from error
    except ValueError:
        raise ToolError(f"{name!r} is not a valid path.") from None
    return target, info


def _missing_folders(target: Path) -> list[Path]:
    return [folder for folder in target.parents if not folder.exists()]


def _writable(path: Path) -> bool:
    # The system lets root write anything; the mode bits still say what the user meant.
    return bool(path.stat().st_mode & 0o222) and os.access(path, os.W_OK)


def _reason(error: OSError) -> str:
    return _NO_ROOM.get(error.errno or 0) or (error.strerror or str(error)).lower()


def _overwrite(target: Path, data: bytes, info: os.stat_result, mode: int) -> None:
    if info.st_nlink == 1 and _writable(target.parent):
        try:
            _replace(target, data, info, mode)
            return
        except OSError as error:
            # Otherwise the owner or an attribute cannot be copied, or the file is a mount point.
            if error.errno in _NO_ROOM or error.errno == errno.EIO:
                raise
    _write_in_place(target, data, mode)


def _replace(target: Path, data: bytes, info: os.stat_result | None, mode: int | None) -> None:
    """Write a new file beside the target, and rename it over the target."""
    temporary = target.with_name(f".transom-{os.urandom(6).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(temporary, flags, 0o666 if mode is None else 0o600)
    try:
        _write_at(descriptor, data, 0)
        if info is not None:
            fresh = os.fstat(descriptor)
            if (fresh.st_uid, fresh.st_gid) != (info.st_uid, info.st_gid):
                os.fchown(descriptor, info.st_uid, info.st_gid)
            _copy_attributes(target, descriptor)
        _set_mode(descriptor, mode)
        os.fsync(descriptor)
        (os.replace if info else _rename_to_new)(temporary, target)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    finally:
        os.close(descriptor)


def _rename_to_new(temporary: Path, target: Path) -> None:
    """Fails if the name was taken meanwhile: a folder that this write made is not yet locked."""
    try:
        os.link(temporary, target)
    except FileExistsError:
        raise
    except OSError:  # a file system without hard links
        os.replace(temporary, target)
    else:
        temporary.unlink()


def _copy_attributes(source: Path, descriptor: int) -> None:
    """Extended attributes, which include access control lists."""
    if sys.platform != "linux":
        raise OSError(errno.ENOTSUP, "Python reads extended attributes only on Linux")
    try:
        names = os.listxattr(source)
    except OSError as error:
        if error.errno == errno.ENOTSUP:
            return
        raise
    for inherited in set(os.listxattr(descriptor)).difference(names):
        os.removexattr(descriptor, inherited)
    for attribute in names:
        os.setxattr(descriptor, attribute, os.getxattr(source, attribute))


def _write_in_place(target: Path, data: bytes, mode: int) -> None:
    with target.open("r+b", buffering=0) as stream:
        descriptor = stream.fileno()
        old = stream.readall()
        try:
            # Growing comes first, so a full disk shows before an old byte is touched.
            _write_at(descriptor, data[len(old) :], len(old))
            _write_at(descriptor, data[: len(old)], 0)
            os.fsync(descriptor)
            os.ftruncate(descriptor, len(data))
        except BaseException as error:
            with suppress(OSError):
                os.ftruncate(descriptor, len(old))
                _write_at(descriptor, old, 0)
            if isinstance(error, OSError) and target.read_bytes() != old:
                raise _NotRestoredError(error.errno, error.strerror) from error
            raise
        # Writing clears set-id bits, and only the owner may set them again.
        with suppress(PermissionError):
            _set_mode(descriptor, mode)


def _set_mode(descriptor: int, mode: int | None) -> None:
    if mode is not None and stat.S_IMODE(os.fstat(descriptor).st_mode) != stat.S_IMODE(mode):
        os.fchmod(descriptor, stat.S_IMODE(mode))


def _write_at(descriptor: int, data: bytes, position: int) -> None:
    view = memoryview(data)
    while view:
        written = os.pwrite(descriptor, view, position)
        view, position = view[written:], position + written
