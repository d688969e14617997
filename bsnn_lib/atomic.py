"""Writing a file so that a reader sees all of it or none of it, even after a crash, and sharing it with colleagues."""

import itertools
import os
import platform
import re
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil

HOST = f"{zlib.crc32(platform.node().encode(errors='replace')):08x}"
PARTIAL = re.compile(r"\.partial-(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{32}(\..*)?")
ABANDONED = 24 * 3600  # seconds without a write, after which another machine's partial file counts as left behind


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path`, or a link's target, only if the block succeeds."""
    if path.exists() and not path.is_file():  # A device or a pipe can be written to, but must not be replaced.
        with _naming(path):
            yield path
        return
    target = path.resolve()
    with _naming(path), _partial_beside(target) as partial:
        if target.exists():
            partial.touch(0o600)  # The file may be private, and so is its successor while it is written.
        yield partial
        _flush(partial)
        if target.exists():
            _inherit_access(target, partial)
        partial.replace(target)
    with suppress(OSError):  # Not every system can flush a folder.
        _flush(target.parent)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_new(path: Path, content: bytes) -> Path:
    """Write to `path` or, if that is taken, to the first free name such as `scan (2).png`. Return the name used."""
    with _naming(path), _partial_beside(path) as partial:
        partial.write_bytes(content)
        _flush(partial)
        for number in itertools.count(1):
            free = path if number == 1 else path.with_stem(f"{path.stem} ({number})")
            with suppress(FileExistsError):
                free.touch(exist_ok=False)
                break
        return partial.replace(free)


def locked(path: Path) -> AbstractContextManager:
    """Take turns with other processes, of any user, that read `path` and then replace it."""
    from filelock import FileLock  # It imports asyncio, which most commands never need.

    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The file stays empty, and the next user must be able to open it for writing.
    return FileLock(target.with_name(f".{target.name}.lck"), mode=0o666)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Name `path` in errors that name only its temporary file or, as on a full disk, none."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or PARTIAL.fullmatch(Path(str(error.filename)).name)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent)
    partial = path.with_name(f".partial-{HOST}-{os.getpid()}-{uuid4().hex}{path.suffix}")
    try:
        yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


def _sweep(folder: Path) -> None:
    """Remove the partial files that killed processes left behind."""
    for file in folder.glob(".partial-*"):
        with suppress(OSError):
            if (name := PARTIAL.fullmatch(file.name)) and (
                (name["host"] == HOST and not psutil.pid_exists(int(name["pid"])))
                or time.time() - file.stat().st_mtime > ABANDONED
            ):
                file.unlink()


def _flush(path: Path) -> None:
    """Wait until a file or a folder is on the disk. A network drive may only now report that it is full."""
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _inherit_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group, mode and access list of `old`, as far as this user may, and never more access."""
    before, written = old.stat(), new.stat()
    if hasattr(os, "chown"):
        for owner in before.st_uid, -1:  # Only root can give a file away.
            with suppress(OSError):
                os.chown(new, owner, before.st_gid)
                break
    with suppress(OSError):  # Some drives have no modes.
        shutil.copystat(old, new)
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
        if new.stat().st_gid != before.st_gid:  # Another group gets only what everyone had.
            new.chmod(before.st_mode & 0o707 | (before.st_mode & 0o007) << 3)
