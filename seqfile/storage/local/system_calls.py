"""The calls that differ between Linux, macOS and Windows."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
lazy import ctypes
lazy import ntpath
lazy import tempfile

if sys.platform != "win32":
    import fcntl
    import grp
    import pwd

O_BINARY: int = getattr(os, "O_BINARY", 0)
# Without O_NONBLOCK, opening a pipe that has taken a file's place would wait for a writer.
READ_FLAGS: int = os.O_RDONLY | O_BINARY | getattr(os, "O_NONBLOCK", 0)
DESCRIPTORS_TAKE_ATTRIBUTES = os.utime in os.supports_fd and os.chmod in os.supports_fd

HAS_NAMELESS_FILES = hasattr(os, "O_TMPFILE")

_NOT_OFFERED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM}
_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
_SYNC_FILE_RANGE_WRITE = 2
_NAME_BYTES = 255
_PATH_BYTES = 1023 if sys.platform == "darwin" else 4095


def open_without_waiting(path: str, flags: int) -> int:
    """An `opener` for reading."""
    return os.open(path, flags | READ_FLAGS)


@contextmanager
def scan_folder(path: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """`os.scandir`, through a descriptor where possible, so that no `stat` walks the whole path again."""
    with ExitStack() as stack:
        folder: str | int = path
        if os.scandir in os.supports_fd:
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, folder)
        yield stack.enter_context(os.scandir(folder))


def open_nameless(folder: str) -> int:
    """A new file that vanishes when closed, unless `give_name` is called. Needs HAS_NAMELESS_FILES."""
    return os.open(folder, os.O_WRONLY | os.O_TMPFILE, 0o600)


def give_name(descriptor: int, path: str) -> None:
    """Link an open file in at `path`, or raise FileExistsError."""
    # An absolute path ignores src_dir_fd, but giving one makes Python follow the link in /proc.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def umask() -> int:
    """The process's umask. Setting it is the last resort, since other threads would notice."""
    with suppress(OSError), open("/proc/self/status", "rb") as status:
        if found := re.search(rb"^Umask:\s*([0-7]+)$", status.read(), re.MULTILINE):
            return int(found[1], 8)
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


@cache
def user_name(uid: int) -> str:
    """The user's name, or the number where it has none."""
    try:
        return "" if sys.platform == "win32" else pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


@cache
def group_name(gid: int) -> str:
    """The group's name, or the number where it has none."""
    try:
        return "" if sys.platform == "win32" else grp.getgrgid(gid).gr_name
    except KeyError:
        return str(gid)


def set_owner(file: str | int, owner: str | None, group: str | None) -> None:
    """Change ownership by name or number, and never through a link."""
    numbers = account_number("user", owner) if owner else -1, account_number("group", group) if group else -1
    if sys.platform != "win32":
        os.chown(file, *numbers, follow_symlinks=isinstance(file, int))


@cache
def account_number(kind: str, name: str) -> int:
    """The number of the "user" or "group" that has this name, or whose number it is."""
    if sys.platform == "win32":
        raise PermissionError(errno.EPERM, "Windows has no such owners")
    with suppress(KeyError, ValueError):
        number = (
            int(name) if name.isdecimal() else (pwd.getpwnam if kind == "user" else grp.getgrnam)(name)[2]
        )
        if number < 2**32 - 1:
            return number
    raise PermissionError(errno.EPERM, f"no such user or group: {name}")


def set_mode(file: str | int, mode: int) -> None:
    """Set permission bits, where the disk has them: FAT and some shares refuse the file's own owner."""
    try:
        os.chmod(file, mode)
    except OSError as error:
        if error.errno not in _NOT_OFFERED or sys.platform == "win32" or os.stat(file).st_uid != os.geteuid():
            raise


def flush_to_disk(descriptor: int) -> None:
    """`fsync`, in the form that reaches the platter."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _NOT_OFFERED:
                raise
    os.fsync(descriptor)


def begin_flush(descriptor: int) -> None:
    """Have the system start writing out what it holds of a file, so that a later sync finds less to do."""
    if sync_file_range := _linux_call("sync_file_range"):
        sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), _SYNC_FILE_RANGE_WRITE)


def sync(path: str) -> None:
    """Make a file's content, or a folder's names, survive a power cut."""
    is_folder = os.path.isdir(path)
    if is_folder and sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else READ_FLAGS)
    try:
        flush_to_disk(descriptor)
    except OSError as error:
        if not (is_folder and error.errno in _NOT_OFFERED):
            raise
    finally:
        os.close(descriptor)


def sync_disks(folders: Iterable[str]) -> bool:
    """Sync all of each disk that holds one of `folders`. False if this system cannot."""
    disks = {}
    for folder in folders:
        with suppress(OSError):
            disks[os.stat(folder).st_dev] = folder
    for folder in disks.values():
        if not os.access(folder, os.R_OK) or not (syncfs := _linux_call("syncfs")):
            return False
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            if syncfs(descriptor):
                raise _last_error()
        finally:
            os.close(descriptor)
    return True


@cache
def _linux_call(name: str) -> Callable[..., int] | None:
    """A function of Linux's C library that Python does not offer."""
    return getattr(ctypes.CDLL(None, use_errno=True), name, None) if sys.platform == "linux" else None


def _last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def rename_without_replacing(source: str, target: str) -> None:
    """Rename, or raise FileExistsError, by the most atomic means that this disk has."""
    if "\0" in target:
        raise OSError(errno.EINVAL, "the name holds a NUL")
    if rename := _linux_call("renameat2"):
        if not rename(_AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target), _RENAME_NOREPLACE):
            return
        if ctypes.get_errno() not in _NOT_OFFERED:
            raise _last_error()
    if sys.platform != "win32" and not (os.path.isdir(source) or os.path.islink(source)):
        try:
            os.link(source, target)
        except OSError as error:
            if error.errno not in _NOT_OFFERED:
                raise
        else:
            os.unlink(source)
            return
    if os.path.lexists(target):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(source, target)


def name_problem(path: str) -> str | None:
    """Why this system cannot hold a file at `path`, if it cannot."""
    if sys.platform == "win32":
        return windows_name_problem(os.path.splitdrive(path)[1])
    if len(path) * 4 <= _NAME_BYTES and path.isascii():
        return None
    try:
        encoded = os.fsencode(path)
    except UnicodeEncodeError:
        return "cannot be written in this system's file name encoding"
    if len(encoded) > _PATH_BYTES:
        return f"the path is over {_PATH_BYTES} bytes"
    if len(encoded) > _NAME_BYTES and max(map(len, encoded.split(b"/"))) > _NAME_BYTES:
        return f"a component is over {_NAME_BYTES} bytes"
    return None


def windows_name_problem(path: str) -> str | None:
    """Why Windows cannot hold `path`, given without its drive."""
    if ntpath.isreserved(path) or "\\" in path:
        return 'Windows allows no device name, final dot or space, control character or any of <>:"\\|?*'
    if max(map(len, path.split("/"))) > _NAME_BYTES:
        return f"a component is over {_NAME_BYTES} characters"
    return None


def blindness(path: str) -> tuple[bool, bool]:
    """Whether the disk that holds `path`, or will, ignores letter case, and how accents are composed."""
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    try:
        with tempfile.NamedTemporaryFile(prefix="_seqpack-\u00e9", dir=path) as probe:
            folder, name = os.path.split(probe.name)
            spellings = name.replace("seqpack", "SEQPACK"), name.replace("\u00e9", "e\u0301")
            to_case, to_accents = (os.path.exists(os.path.join(folder, other)) for other in spellings)
            return to_case, to_accents
    except OSError:
        return False, False  # Then no file can be written there either.
