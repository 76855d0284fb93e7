"""Where the command keeps compiled code between runs, and the hash that names all that is kept."""

import contextlib
import hashlib
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

TRACES_VARIABLE = "SGM_TRACE_CACHE"
_CODE_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_DAMAGE = r"Error reading persistent compilation cache entry for '(\w+)'"


def digest(parts: Iterable[Any]) -> str:
    """A name that follows from the contents of these arrays or strings of bytes alone."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part if isinstance(part, bytes) else part.tobytes())
    return state.hexdigest()


def file_digest(path: Path) -> str:
    """A name that follows from the contents of the file alone."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def keep_compiled_code() -> None:
    """Keep traces and compiled code on disk. Call it before JAX is imported.

    Settings that the user made in the environment win.
    """
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sgm-jax"
    os.environ.setdefault(_CODE_VARIABLE, str(caches / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault(TRACES_VARIABLE, str(caches / "traces"))
    os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # only a debugger reads them


def compile_quickly() -> None:
    """For a process that runs each program about once. Call it before JAX first computes.

    XLA's older code generator takes a third less time, and its code takes half as long again to
    give the same result. jaxlib has none after 0.10.
    """
    from jaxlib.version import __version__

    if __version__.startswith("0.10."):
        flags = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"--xla_cpu_use_fusion_emitters=false {flags}"


def heal_compiled_code() -> None:
    """From now on, delete the entries of a program of which JAX finds one damaged.

    JAX writes entries in place, so a kill can cut one short. It then warns and compiles afresh in
    every run, but never writes over a file that exists. The warning comes just before it tries.
    """
    show = warnings.showwarning

    def heal(message: Warning | str, *where: Any, **more: Any) -> None:
        if not (damaged := re.match(_DAMAGE, str(message))):
            show(message, *where, **more)
            return
        for entry in Path(os.environ[_CODE_VARIABLE]).glob(f"{damaged[1]}-*"):
            with contextlib.suppress(OSError):
                entry.unlink()

    warnings.filterwarnings("always", _DAMAGE)
    warnings.showwarning = heal
