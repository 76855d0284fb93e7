"""Independent jobs, dealt out to the cores or devices of this host and to the other hosts."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np

from sgm_jax.runtime.devices import gather

Job = TypeVar("Job")
Result = TypeVar("Result")


def worker_count() -> int:
    """A thread for each core of a CPU, and two for an accelerator, so that it never waits."""
    if jax.default_backend() != "cpu":
        return 2 * jax.local_device_count()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(cores or 1, jax.local_device_count())


def in_threads(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """The result of each job, in order. Compiled code releases the interpreter's lock."""
    devices = jax.local_devices()

    def on_a_device(index: int) -> Result:
        with jax.default_device(devices[index % len(devices)]):
            return work(jobs[index])

    pool = ThreadPoolExecutor(worker_count())
    try:
        yield from pool.map(on_a_device, range(len(jobs)))
    finally:
        pool.shutdown(cancel_futures=True)


def on_all_hosts(
    work: Callable[[np.ndarray], np.ndarray], items: np.ndarray, batch: int
) -> np.ndarray:
    """A float32 for each item, from `work` on batches of them. Every host passes the same items."""
    hosts, values = jax.process_count(), np.zeros(len(items), np.float32)
    starts = range(jax.process_index() * batch, len(items), hosts * batch)
    found = in_threads(work, [items[start : start + batch] for start in starts])
    for start, part in zip(starts, found, strict=True):
        values[start : start + batch] = part
    return gather(values[None]).sum(axis=0)


def as_on_leader(values: np.ndarray) -> np.ndarray:
    """The array that the first host passes, on every host."""
    return gather(values[None])[0]
