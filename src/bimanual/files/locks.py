"""One writer for each output folder and each rewritten file. The kernel releases a lock when its process dies."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bimanual.files.errors import InputError, unwritable

_held: set[tuple[int, Path]] = set()
"""Each locked file, with the thread that holds it."""


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(path, "cannot make this folder", error) from None


@contextmanager
def lock_folder(path: Path, empty: bool = False) -> Iterator[None]:
    """Be the only writer of a folder for the length of the block.

    The folder is made if need be, and removed again if nothing was put in it. The lock adds no file to it.

    Args:
        path: The folder.
        empty: Refuse a folder that holds anything.

    Raises:
        InputError: Another process is writing there, or the folder cannot be used.
    """
    made = [folder for folder in (path, *path.parents) if not folder.exists()]

    def open_folder() -> int:
        make_folder(path)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    with _locked(path, open_folder, wait=False):
        try:
            if empty and any(path.iterdir()):
                raise InputError(f"{path} is not empty. Choose another --out.")
            yield
        finally:
            with suppress(OSError):  # only an empty folder can be removed
                for folder in made:
                    folder.rmdir()


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Wait to be the only writer of a file. Hold this from reading the file until its new version is in place.

    A rewrite replaces the file itself, so the lock is on a hidden one beside it. One thread may nest these blocks.
    """
    key = threading.get_ident(), path.parent.resolve() / path.name
    if key in _held:
        yield
        return
    lock = key[1].with_name(f".lock.{key[1].name}")
    with _locked(lock, lambda: os.open(lock, os.O_RDWR | os.O_CREAT, 0o666), wait=True):
        _held.add(key)
        try:
            yield
        finally:
            _held.discard(key)
            lock.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, open_path: Callable[[], int], wait: bool) -> Iterator[None]:
    while True:
        descriptor = open_path()
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise InputError(
                    f"{path}: another `bimanual` command is writing here. Wait for it to end, or choose another --out."
                ) from None
            if _is_still(path, descriptor):  # the last holder may have removed it on leaving
                yield
                return
        finally:
            os.close(descriptor)


def _is_still(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
