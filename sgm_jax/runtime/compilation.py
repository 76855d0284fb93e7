"""`jax.jit` for calls from the host, with the settings that suit programs of many small steps."""

import inspect
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import jax

from sgm_jax.runtime.cache import TRACES_VARIABLE
from sgm_jax.runtime.traces import stored_trace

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
