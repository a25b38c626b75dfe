"""Opening a run's SQLite file: any number of readers, and one writer at a time."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from kbench.errors import InputError, StoppedEarly
from kbench.store.migrations import format_version, migrate, show_as_current
from kbench.store.reader import Reader

FILE_NAME = "run.sqlite"
EARLIER = "earlier"  # in a run's folder: the runs that it replaced
OLDEST_SQLITE = (3, 35)  # for ON CONFLICT with no column named
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


@contextmanager
def reading(folder: Path) -> Iterator[Reader]:
    """A run of any format, in the shape of the current one. It needs no write access, and changes nothing."""
    _check_sqlite(sqlite3.sqlite_version_info)
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no {FILE_NAME}. Give the folder that `kbench run` wrote."
        )
    with explained(folder), closing(_open_to_read(path)) as db:
        if not (version := format_version(db, path)):
            raise InputError(f"{path} holds no run yet. Start one there with `kbench run`.")
        db.execute("PRAGMA temp_store = MEMORY")  # the temporary folder may be full
        show_as_current(db, version)
        db.execute("PRAGMA query_only = ON")
        yield Reader(db)


def _open_to_read(path: Path) -> sqlite3.Connection:
    """SQLite wants side files even to read, and a run may lie on a disk that is read-only or full."""
    can_make_files = os.access(path.parent, os.W_OK)
    try:
        journal = Path(f"{path}-wal").stat().st_size
    except FileNotFoundError:
        journal = 0
    if journal:  # it holds results: `immutable` would skip them, and `rw` would move them into the file
        shared, alone = "mode=ro", f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"
        can_share = can_make_files or Path(f"{path}-shm").exists()
    else:  # only a connection that could write clears the side files away again
        shared, alone = "mode=rw", "immutable=1"
        can_share = can_make_files and os.access(path, os.W_OK)
    if can_share:
        try:
            return _connect(path, shared)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (*_NO_ROOM, sqlite3.SQLITE_CANTOPEN):
                raise
    return _connect(path, alone)


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    # On Windows, a network drive's address has a host, which SQLite takes only as the start of the path.
    address = re.sub("^file://(?!/)", "file:////", path.resolve().as_uri())
    db = sqlite3.connect(f"{address}?{mode}", uri=True, timeout=60)
    try:
        if "vfs" in mode:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the journal's index in memory
        db.execute("PRAGMA user_version")  # the first read makes the side files
    except sqlite3.Error:
        db.close()
        raise
    return db


@cache
def _check_sqlite(version: tuple[int, ...]) -> None:
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.OperationalError):
        db.execute("SELECT json('1')")  # a build before 3.38 may leave these functions out
        if version >= OLDEST_SQLITE:
            return
    raise InputError(
        f"kbench needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or later with its JSON functions, and this Python "
        f"has {'.'.join(map(str, version))}. Install kbench in a Python from python.org, uv or conda-forge."
    )


@contextmanager
def writing(folder: Path) -> Iterator[sqlite3.Connection]:
    """The file in the current format, under the folder's lock."""
    _check_sqlite(sqlite3.sqlite_version_info)
    path = folder / FILE_NAME
    with (
        explained(folder),
        locked(folder),
        # In a notebook the calls run on a thread of their own, while the opening thread waits.
        closing(sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False)) as db,
    ):
        version = format_version(db, path)
        # In WAL mode, NORMAL keeps every commit through a killed process without a disk flush for each.
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        migrate(db, version)
        try:
            yield db
        finally:
            with suppress(sqlite3.Error):  # closing does this too, but not while a reader has the file open
                db.execute("PRAGMA wal_checkpoint(PASSIVE)")


@contextmanager
def locked(folder: Path, name: str = "run") -> Iterator[None]:
    """Keep other writers out of a folder. The operating system frees the lock of a killed process."""
    lock = FileLock(folder / f".{name}.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing {folder}. Wait for it to finish, or stop it.") from None
    except (PermissionError, FileExistsError, NotADirectoryError) as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn a full disk, a damaged file and a forbidden one into their messages."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _NO_ROOM:
            raise StoppedEarly(f"Cannot write to {folder}: {error}. Free some space on that disk.") from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise InputError(
                f"{folder / FILE_NAME} is damaged: {error}. Restore it, or use another folder."
            ) from None
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise InputError(f"Cannot use {folder / FILE_NAME}: {error}. Check its permissions.") from None
        raise
