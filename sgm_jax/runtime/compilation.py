"""`jax.jit` for calls from the host: with the options that suit each device, and traces on disk.

JAX finds compiled code by the traced program, and tracing takes longer than all the rest of a
short command. So the command also keeps traces, in JAX's own portable format. One is found by what
it follows from: this package's files, the version and settings of JAX, the function, and the types
of its arguments. A program that calls back to SciPy has no such form, and is traced each time.
"""

import contextlib
import functools
import importlib
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax

from sgm_jax.runtime.cache import TRACES_VARIABLE, digest
from sgm_jax.runtime.files import atomic_file

Result = TypeVar("Result")

# On a CPU, XLA would share even ten microseconds of work among threads, which only slows it, and
# would make three kernels of every sum, which is an eighth of all compiling.
_ON_A_CPU = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter"}
_TRACING = threading.Lock()  # or each thread of a job would trace and compile its own


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def jit(function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    """`jax.jit`, with the compiler's options for the device in use."""
    return jax.jit(function, compiler_options=None if on_accelerator() else _ON_A_CPU, **options)


def compiled(
    function: Callable[..., Result], *, static: Sequence[str] = ()
) -> Callable[..., Result]:
    """The function, compiled in single precision. JAX refuses it inside another `jit`.

    Its trace may outlive the process, so it must take weights as arguments, and the `repr` of a
    static argument must tell all about it.
    """
    signature = inspect.signature(function)
    jitted = functools.cache(lambda backend: jit(function, static_argnames=static))
    programs: dict[Hashable, Callable[..., Result]] = {}

    def call(*arguments: Any, **keywords: Any) -> Result:
        folder, backend = os.environ.get(TRACES_VARIABLE), jax.default_backend()
        if not folder:
            return jitted(backend)(*arguments, **keywords)
        traced = signature.bind(*arguments, **keywords).arguments
        fixed = {name: traced.pop(name) for name in static if name in traced}
        leaves, tree = jax.tree.flatten(traced)
        key = backend, *fixed.items(), tree, *map(jax.typeof, leaves)
        if key not in programs:
            with _TRACING:
                if key not in programs:
                    programs[key] = _stored(Path(folder), function, fixed, traced)
        return programs[key](*leaves)

    @functools.wraps(function)
    def in_single_precision(*arguments: Any, **keywords: Any) -> Result:
        with jax.enable_x64(False):
            return call(*arguments, **keywords)

    return in_single_precision


def code_fills_memory_map() -> bool:
    """Whether the process has used three quarters of the mappings that Linux allows it.

    A program for a CPU takes three for each kernel, so the fortieth or so would end the process.
    """
    try:
        limit = int(Path("/proc/sys/vm/max_map_count").read_bytes())
        return Path("/proc/self/maps").read_bytes().count(b"\n") > 0.75 * limit
    except OSError:  # on another system
        return False


def import_while_compiling(module: str) -> None:
    """Import a slow module once XLA sets to work, which leaves the interpreter idle for seconds."""
    importing = threading.Thread(target=importlib.import_module, args=[module])

    def start(event: str, **_: Any) -> None:
        if event.endswith("compile_requests_use_cache") and importing.ident is None:
            importing.start()

    if module not in sys.modules:
        jax.monitoring.register_event_listener(start)


def _stored(folder: Path, function: Callable, fixed: dict, traced: dict) -> Callable:
    """The function of the leaves of arguments like these, by way of its trace on disk."""
    leaves, tree = jax.tree.flatten(traced)

    def flat(*leaves: Any) -> Any:
        return function(**fixed, **jax.tree.unflatten(tree, leaves))

    flat.__name__ = function.__name__
    identity = function.__module__, function, fixed, tree, [*map(jax.typeof, leaves)]
    name = re.sub(r" at 0x\w+", "", repr((_setting(), jax.default_backend(), identity)))
    if "<locals>" in name:  # two closures may have one name
        return jit(flat)
    _register_named_tuples(("sgm_jax.", function.__module__))
    path, program = folder / f"{flat.__name__}-{digest([name.encode()])}", b""
    with contextlib.suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b"\n")
        program = content if checksum.decode(errors="replace") == digest([content]) else b""
    if not program:
        try:
            program = bytes(jax.export.export(jax.jit(flat))(*leaves).serialize())
        except NotImplementedError:  # it calls back to the host
            return jit(flat)
        with contextlib.suppress(OSError), atomic_file(path, overwrite=True) as file:
            file.write_bytes(digest([program]).encode() + b"\n" + program)
    call = functools.partial(jax.export.deserialize(bytearray(program)).call)
    return jit(functools.update_wrapper(call, flat, ["__name__"], []))


def _register_named_tuples(prefixes: tuple[str, ...]) -> None:
    """Let a stored trace name the types of its results, from these modules and no others."""
    for name, module in list(sys.modules.items()):
        for kind in list(vars(module).values()) if name.startswith(prefixes) else ():
            if isinstance(kind, type) and hasattr(kind, "_fields") and kind.__module__ == name:
                _register(kind)


@functools.cache
def _register(kind: type) -> None:
    name = f"{kind.__module__}.{kind.__name__}"
    jax.export.register_namedtuple_serialization(kind, serialized_name=name)


@functools.cache
def _setting() -> str:
    code = digest(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    variables = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    return repr((code, variables, jax.__version__))
