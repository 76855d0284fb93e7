"""`jax.jit` for calls from the host, with the settings that suit programs of many small steps.

JAX finds compiled code by the traced program, and tracing takes longer than all the rest of a
short command. A trace is found by what it follows from: this package's files, the version and
settings of JAX, the function, and the types of its arguments.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jax

from sgm_jax.runtime.cache import TRACES_VARIABLE
from sgm_jax.runtime.files import atomic_file

Result = TypeVar("Result")

# On a CPU, XLA shares even ten microseconds of work among threads, which only slows it. Other
# devices have no pass of this name.
_OPTIONS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def compiled(
    function: Callable[..., Result], *, static: Sequence[str] = ()
) -> Callable[..., Result]:
    """The function, compiled. JAX refuses it inside another `jit`.

    The command keeps its traces between runs, so it must take weights as arguments.
    """
    jitted = jax.jit(function, static_argnames=static, compiler_options=_OPTIONS)
    signature = inspect.signature(function)
    programs: dict[Hashable, Callable[..., Result]] = {}
    tracing = threading.Lock()  # or each thread of a study would trace and compile its own

    def call(*arguments: Any, **keywords: Any) -> Result:
        folder = os.environ.get(TRACES_VARIABLE)
        if not folder:
            return jitted(*arguments, **keywords)
        traced = signature.bind(*arguments, **keywords).arguments
        fixed = {name: traced.pop(name) for name in static if name in traced}
        leaves, tree = jax.tree.flatten(traced)
        key = *fixed.items(), tree, *map(jax.typeof, leaves)
        with tracing:
            if key not in programs:
                stored = stored_trace(Path(folder), partial(function, **fixed), traced)
                programs[key] = jax.jit(stored, compiler_options=_OPTIONS)
        return programs[key](**traced)

    return call


def stored_trace(folder: Path, function: Callable[..., Any], arguments: dict) -> Callable[..., Any]:
    """An equal function for keyword arguments like these, which takes no time to trace."""
    tree: Any
    leaves, tree = jax.tree.flatten(arguments)
    types = repr((tree, [*map(jax.typeof, leaves)]))
    try:
        path = folder / hashlib.sha256(pickle.dumps((_setting(), function, types))).hexdigest()
    except (pickle.PicklingError, AttributeError):  # a closure has no lasting name
        return function
    try:
        program, results = pickle.loads(path.read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        try:
            program, results = _trace(lambda *leaves: function(**tree.unflatten(leaves)), leaves)
        except NotImplementedError:  # a program that calls back to the host cannot be stored
            return function
        with contextlib.suppress(OSError), atomic_file(path, overwrite=True) as file:
            file.write_bytes(pickle.dumps((program, results)))
    call = jax.export.deserialize(program).call
    return lambda **arguments: results.unflatten(call(*jax.tree.leaves(arguments)))


def _trace(function: Callable[..., Any], leaves: list) -> tuple[bytearray, Any]:
    """The program and, apart, the tree of its results: JAX stores only trees of plain types."""
    traced = jax.jit(function)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(traced(*leaves)))
    program = jax.export.export(flat)(*leaves).serialize()
    return program, jax.tree.structure(traced.eval_shape(*leaves))


@functools.cache
def _setting() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    variables = sorted(item for item in os.environ.items() if item[0].startswith("JAX_"))
    return repr((code, variables, jax.__version__, jax.default_backend()))
