"""Many small jobs as few compiled calls, on every core and device of this host.

A job is a *plan*: a generator that yields the calls of pure functions that it needs next, is sent
their results, and at last returns its own. So it is plain Python, written for one pair of shapes.
`run_plans` takes many plans at once, and batches those of their calls that have the same function
and shapes: under `vmap` on an accelerator, and under `pmap` where there are several. A CPU gathers
faster with one call after another on each core. If it is split into devices, they take turns with
that same program: one under `pmap` would round otherwise, and break a few ties another way.
"""

import functools
import gc
import itertools
import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import PyTree

from sgm_jax.runtime.compilation import code_fills_memory_map, compiled, jit, on_accelerator
from sgm_jax.runtime.devices import on_local_devices

Job = TypeVar("Job")
Result = TypeVar("Result")

# The calls under one `vmap`. Each width is compiled apart, and in a wide one spare lanes cost time.
_WIDTHS = 1, 2, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 768, 1024
_MOST_IN_A_ROW = 16  # calls of one thread on a CPU, whose Python then finds its caches warm
_USUAL_MEMORY = 8e9  # of a device that does not say
# One batch runs while the next is packed. Two at once would need twice the memory, and on a CPU
# their batched LAPACK calls can wait for each other's threads for ever.
_ONE_BATCH = threading.Lock()


class Layout(NamedTuple):
    """How a tree of arrays is packed in two, since each transfer costs as much as a small step."""

    tree: Any
    leaves: tuple[tuple[tuple[int, ...], str], ...]  # the shape and the kind of each

    def pack(self, leaves: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        floats, others = [np.zeros(1)], [np.zeros(1, int)]  # so that neither is ever empty
        for leaf, (_, kind) in zip(leaves, self.leaves, strict=True):
            (floats if kind == "f" else others).append(leaf)
        return np.concatenate(floats, None, dtype="f4"), np.concatenate(others, None, dtype="i4")

    def unpack(self, buffers: Sequence[jax.Array]) -> PyTree:
        ends, leaves = [1, 1], []
        for shape, kind in self.leaves:
            which, size = kind != "f", math.prod(shape)
            leaf = buffers[which][ends[which] : ends[which] + size].reshape(shape)
            leaves.append(leaf != 0 if kind == "b" else leaf)
            ends[which] += size
        return jax.tree.unflatten(self.tree, leaves)


def _flattened(tree: PyTree) -> tuple[list[np.ndarray], Layout]:
    leaves, structure = jax.tree.flatten(tree)
    leaves = [np.asarray(leaf) for leaf in leaves]
    return leaves, Layout(structure, tuple([(leaf.shape, leaf.dtype.kind) for leaf in leaves]))


@dataclass(frozen=True, eq=False)
class Program:
    """A pure function, and the arguments that all its calls in a batch have in common.

    It is called as `function(*static, *shared, *arguments)`, and compiled for each `static`.
    """

    function: Callable
    static: tuple[Hashable, ...] = ()
    shared: tuple[PyTree, ...] = ()
    memory: float = 0  # about the bytes that one call needs
    on_host: bool = False  # it runs in NumPy, with no padding and nothing to compile
    brief: bool = False  # a call is too short to repay its start, so a CPU compiles a loop of them

    def __call__(self, *arguments: PyTree) -> "Plan[Any]":
        """The plan of one call."""
        return (yield [(self, arguments)])[0]

    @functools.cached_property
    def packed(self) -> tuple[Layout, tuple[np.ndarray, np.ndarray]]:
        leaves, layout = _flattened(self.shared)
        return layout, layout.pack(leaves)


Call = tuple[Program, tuple]
Plan = Generator[list[Call], list, Result]


def worth_compiling(jobs: int = 1) -> bool:
    """Whether so many jobs that NumPy can do in 0.1 s each repay the seconds of compiling."""
    return on_accelerator() or jobs >= 32


def plans_at_once() -> int:
    """How many plans `run_plans` has in hand: enough to fill every worker's batches."""
    return worker_count() * (_WIDTHS[-1] * jax.local_device_count() if on_accelerator() else 256)


def run_plans(
    plans: Iterable[Plan[Result]], on_done: Callable[[], object] = lambda: None
) -> list[Result]:
    """What each plan returns. Results come back in NumPy arrays."""
    waiting, lanes, room = enumerate(plans), defaultdict[Hashable, int](int), plans_at_once()
    results: dict[int, Result] = {}
    asking: list[tuple[int, Plan, list[Call]]] = []

    def resume(number: int, plan: Plan, answers: Any) -> None:
        try:
            while not (calls := plan.send(answers)):
                answers = []
            asking.append((number, plan, calls))
        except StopIteration as stop:
            results[number] = stop.value
            on_done()

    while True:
        while len(asking) < room and (fresh := next(waiting, None)):
            resume(*fresh, None)
        if not asking:
            return [results[number] for number in range(len(results))]
        asked, asking = asking, []
        calls = {
            (at, place): call for at, ask in enumerate(asked) for place, call in enumerate(ask[2])
        }
        answers: list[dict[int, Any]] = [{} for _ in asked]
        for (at, place), answer in _answers(calls, lanes):
            number, plan, own = asked[at]
            answers[at][place] = answer
            if len(answers[at]) == len(own):
                resume(number, plan, [answers[at][place] for place in range(len(own))])


def _answers(calls: dict[Any, Call], lanes: dict[Hashable, int]) -> Iterator[tuple[Any, Any]]:
    """The name and the result of each call. `lanes` remembers the widest batch of each kind."""
    groups = defaultdict(list)
    for name, (program, arguments) in calls.items():
        leaves, layout = (arguments, None) if program.on_host else _flattened(arguments)
        groups[program, layout].append((name, leaves))
    batches, in_a_row = [], min(len(calls) // (8 * worker_count()) or 1, _MOST_IN_A_ROW)
    for (program, layout), group in groups.items():
        kind = program.function, program.static, layout
        shape = 1, _MOST_IN_A_ROW if program.brief else 1
        if on_accelerator() and layout is not None:  # a narrower batch would be compiled anew
            devices = 1 if len(calls) == 1 else jax.local_device_count()
            lanes[kind] = max(lanes[kind], _lanes_for(-(-len(group) // devices), program.memory))
            shape = devices, lanes[kind]
        size = in_a_row if shape == (1, 1) else math.prod(shape)
        batches += [
            (program, layout, shape, group[at : at + size]) for at in range(0, len(group), size)
        ]

    def work(job: tuple) -> list[tuple[Any, Any]]:
        (program, layout, shape, group), device = job
        names, arguments = zip(*group, strict=True)
        with jax.default_device(device):
            return list(zip(names, _run(program, layout, shape, arguments), strict=False))

    chosen = jax.default_device.value  # which a new thread would not know of
    turns = [chosen] if chosen or on_accelerator() else [None, *jax.local_devices()[1:]]
    jobs = list(zip(batches, itertools.cycle(turns)))
    return itertools.chain.from_iterable(in_threads(work, jobs))


def _run(program: Program, layout: Layout | None, shape: tuple[int, int], calls: Sequence) -> list:
    """One batch, on so many devices with so many lanes each. Spare lanes repeat calls."""
    if layout is None:
        return [program.function(*program.static, *program.shared, *each) for each in calls]
    shared_layout, shared = program.packed
    run = _batched(program.function, program.static, (shared_layout, layout), *shape)
    buffers, axes = [layout.pack(leaves) for leaves in calls], [size for size in shape if size > 1]
    if not axes:
        found = []
        for each in buffers:
            found.append(jax.tree.flatten(run(shared, each)))
            found[-1][0][0].block_until_ready()  # or a thread's calls would all run at once
        return [jax.tree.unflatten(tree, map(np.asarray, leaves)) for leaves, tree in found]
    count = math.prod(shape)
    sides = zip(*itertools.islice(itertools.cycle(buffers), count), strict=True)
    stacked = [np.stack(side).reshape(*axes, -1) for side in sides]
    with _ONE_BATCH if on_accelerator() else nullcontext():
        leaves, tree = jax.tree.flatten(jax.device_get(run(shared, stacked)))
    leaves = [leaf.reshape(count, *leaf.shape[len(axes) :]) for leaf in leaves]
    return [jax.tree.unflatten(tree, row) for row in zip(*leaves, strict=True)]


def _lanes_for(calls: int, memory: float) -> int:
    """The first width that holds the calls, or else the last that fits in a quarter of a device."""
    room = _device_memory() / 4
    widths = [width for width in _WIDTHS if width == 1 or width * memory <= room]
    return next((width for width in widths if width >= calls), widths[-1])


def _device_memory() -> float:
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _USUAL_MEMORY)


@dataclass(frozen=True)
class _Unpacking:
    """A program's function of packed arguments, which its `repr` describes in full."""

    function: Callable
    static: tuple
    layouts: tuple[Layout, Layout]
    lanes: int

    @property
    def __name__(self) -> str:
        return self.function.__name__

    def __call__(self, shared: Sequence[jax.Array], own: Sequence[jax.Array]) -> PyTree:
        def one(own: Sequence[jax.Array]) -> PyTree:
            common, arguments = self.layouts[0].unpack(shared), self.layouts[1].unpack(own)
            return self.function(*self.static, *common, *arguments)

        with jax.default_matmul_precision("highest"):
            if self.lanes == 1:
                return one(own)
            return jax.vmap(one)(own) if on_accelerator() else jax.lax.map(one, own)


@functools.cache
def _batched(
    function: Callable, static: tuple, layouts: tuple, devices: int, lanes: int
) -> Callable:
    if code_fills_memory_map():  # whatever is needed again is compiled again
        _batched.cache_clear()
        jax.clear_caches()
        gc.collect()
    unpacking = _Unpacking(function, static, layouts, lanes)
    if devices == 1:
        return compiled(unpacking)
    return jax.enable_x64(False)(jit(on_local_devices(unpacking)))


def worker_count() -> int:
    """A thread for each core of a CPU, and two for accelerators, so that they never wait."""
    if on_accelerator():
        return 2
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """The result of each job, in order. Compiled code releases the interpreter's lock."""
    if len(jobs) == 1:
        yield work(jobs[0])
        return
    pool = ThreadPoolExecutor(worker_count())
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)
