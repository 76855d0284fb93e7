"""Hidden folders for unfinished work, which one run holds at a time and no stop leaves for good.

A run holds an operating-system lock beside its folder. The lock ends with the process, however
that ends, so a folder whose lock is free is what a killed run left.
"""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sgm_jax.errors import InputError

_PREFIX = ".sgm-partial-"
_STOPS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def scratch_folder(parent: Path, name: str, *, target: Path, wait: float) -> Iterator[Path]:
    """An empty folder in `parent`, since a rename is atomic only within one file system.

    If another run holds the folder of this name for `wait` seconds more, `target` is refused.
    """
    scratch = parent / f"{_PREFIX}{name}"
    with _made(parent), _held(scratch, wait) as held:
        if not held:
            raise InputError(f"Another run is writing {target}. Wait, or choose another place.")
        scratch.mkdir()
        yield scratch


def remove_abandoned(parent: Path) -> None:
    """Delete the scratch folders in `parent` that no running process holds."""
    with suppress(OSError):  # such as another user's, in a shared folder
        for name in {entry.name.removesuffix(".lock") for entry in parent.glob(f"{_PREFIX}*")}:
            with _held(parent / name, wait=0):
                pass


@contextmanager
def _held(scratch: Path, wait: float) -> Iterator[bool]:
    """Whether the folder's lock was had. If so, the folder is deleted before and after."""
    import filelock  # slow to import, and commands that write nothing should not wait for it

    lock = scratch.with_name(f"{scratch.name}.lock")
    try:
        holding = filelock.FileLock(lock).acquire(timeout=wait)
    except filelock.Timeout:
        yield False
        return
    with holding:
        try:
            shutil.rmtree(scratch, ignore_errors=True)
            yield True
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            # filelock tries again if the file that it locked is gone. Windows refuses to delete
            # an open file, and there filelock does so on release.
            with suppress(OSError):
                lock.unlink()


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make the folder and its parents, and afterwards delete the new ones that are still empty."""
    new = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        with suppress(OSError):
            for place in new:
                place.rmdir()


@contextmanager
def exit_when_stopped() -> Iterator[None]:
    """Let a signal that would end the process at once raise SystemExit, so that clean-up runs."""

    def stop(number: int, _: object) -> None:
        # Python drops an exception that lands in a callback of the garbage collector.
        again = threading.Timer(2, signal.raise_signal, [number])
        again.daemon = True
        again.start()
        raise SystemExit(128 + number)

    with ExitStack() as undo:
        for number in _STOPS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                undo.callback(signal.signal, number, signal.signal(number, stop))
        yield
