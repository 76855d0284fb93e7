"""Results that are slow to work out, kept on disk under a hash of what they follow from."""

import hashlib
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt64

from sgm_jax.runtime.files import atomic_file
from sgm_jax.runtime.scratch import remove_abandoned

FORMAT = 1
_ENTRY = np.dtype([("key", "<u8"), ("value", "<f4")])


def cached_arrays(folder: Path, name: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The arrays of this name in `folder`, after making and storing them if they are not there."""
    path = folder / f"{name}.v{FORMAT}.npz"
    if not path.exists():
        with atomic_file(path, overwrite=True) as scratch:
            np.savez(scratch, **make())
    with np.load(path) as file:
        return dict(file)


def look_up(folder: Path, keys: UInt64[np.ndarray, " count"]) -> Float[np.ndarray, " count"]:
    """The value recorded for each key, or NaN."""
    remove_abandoned(folder)
    values, order = np.full(len(keys), np.nan, np.float32), np.argsort(keys)
    ascending = keys[order]
    for page in folder.glob(f"*.v{FORMAT}.pairs") if len(keys) else ():
        entries = np.fromfile(page, _ENTRY)
        at = np.minimum(np.searchsorted(ascending, entries["key"]), len(keys) - 1)
        found = ascending[at] == entries["key"]
        values[order[at[found]]] = entries["value"][found]
    values[order] = values[order[np.searchsorted(ascending, ascending)]]  # for repeated keys
    return values


def record(
    folder: Path, keys: UInt64[np.ndarray, " count"], values: Float[np.ndarray, " count"]
) -> None:
    """Add a page of entries. No page is ever changed, so a kill loses at most the one in hand."""
    with atomic_file(folder / f"{uuid.uuid4().hex}.v{FORMAT}.pairs") as scratch:
        scratch.write_bytes(np.rec.fromarrays([keys, values], dtype=_ENTRY).tobytes())


def key_of(*parts: np.ndarray | bytes) -> np.uint64:
    """64 bits that stand for the contents. With another hash, stored units would be lost."""
    data = b"".join(part if isinstance(part, bytes) else part.tobytes() for part in parts)
    return np.frombuffer(hashlib.blake2b(data, digest_size=8).digest(), "<u8")[0]
