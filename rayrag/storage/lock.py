"""One writer per folder. A writer that died holds nothing."""

import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from rayrag.errors import UserError
from rayrag.storage.location import Location

HEARTBEAT_SECONDS = 3.0
_MISSED_BEATS = 5


def locked(folder: Location) -> AbstractContextManager[None]:
    return _lease(folder) if folder.is_remote else _file_lock(folder)


def _in_use(folder: Location) -> UserError:
    return UserError(f"another rayrag command is writing {folder}: wait for it, or choose another --out")


@contextmanager
def _file_lock(folder: Location) -> Iterator[None]:
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{folder.path}/.lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _in_use(folder) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """S3 has no locks. Each writer keeps rewriting a file of its own, and yields to any other that moves."""
    leases = folder / ".leases"
    mine = leases / uuid.uuid4().hex
    mine.write_json(0)
    done = threading.Event()
    heart = threading.Thread(target=_beat, args=(mine, done), daemon=True)
    heart.start()
    try:
        others = {lease: _read(lease) for lease in leases.files() if lease != mine}
        for _ in range(_MISSED_BEATS if others else 0):
            time.sleep(HEARTBEAT_SECONDS)
            if any(_read(lease) not in (beat, None) for lease, beat in others.items()):
                raise _in_use(folder)
        for lease in others:
            lease.delete()
        yield
    finally:
        done.set()
        heart.join()
        mine.delete()


def _read(lease: Location) -> bytes | None:
    try:
        return lease.read_bytes()
    except FileNotFoundError:
        return None


def _beat(lease: Location, done: threading.Event) -> None:
    while not done.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            if not lease.is_file():  # another writer took this one for dead, and now owns the folder
                os.kill(os.getpid(), signal.SIGINT)
                return
            lease.write_json(time.time())
