"""Work spread over devices and hosts. All use of `pmap` is here."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Array, PyTree


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Hold SIGTERM back, and yield a test of whether any process has had one.

    Every process must make the test equally often, so that all stop at the same step.
    """
    asked = threading.Event()
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            before = signal.signal(signal.SIGTERM, lambda *_: asked.set())
            undo.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield lambda: bool(gather(np.array([asked.is_set()])).any())


def is_leader() -> bool:
    """Whether this is the one process that writes files and shows progress."""
    return jax.process_index() == 0


def wait_for_all(name: str) -> None:
    """Return once every process has come to the place of this name."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def replicate(tree: PyTree) -> PyTree:
    """A copy of the tree on each local device, along a new leading axis."""
    count = jax.local_device_count()
    return on_each_device(lambda copy: copy)(stack([tree] * count))


def first_copy(tree: PyTree) -> PyTree:
    """The inverse of `replicate`, in NumPy arrays."""
    return jax.tree.map(lambda copies: np.asarray(copies)[0, ...], tree)


def on_each_device(function: Callable) -> Callable:
    """`function`, compiled for arguments whose leading axis runs over the local devices."""
    return jax.pmap(function, axis_name="devices")


def on_local_devices(function: Callable[[PyTree, PyTree], PyTree]) -> Callable:
    """`function` of what all devices share and of each one's own, with no other host's part."""
    return jax.pmap(function, "devices", in_axes=(None, 0), devices=jax.local_devices())


def stack(trees: Sequence[PyTree]) -> PyTree:
    """Trees of equal shapes as one, along a new leading axis, on the host."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def local_share(item: Callable[[int], PyTree], count: int) -> tuple[PyTree, np.ndarray]:
    """This process's part of `count` items as [devices, items, ...], and which places are real.

    Only those items are made. Where the devices do not divide `count`, the last one is repeated.
    """
    each, devices = -(-count // jax.device_count()), jax.local_device_count()
    places = np.arange(each * devices).reshape(devices, each) + jax.process_index() * each * devices
    rows = np.minimum(places, count - 1).tolist()
    items = {index: item(index) for index in sorted(set().union(*rows))}
    return stack([stack([items[index] for index in row]) for row in rows]), places < count


def mean_loss_and_gradient(loss: Callable[[PyTree, Any], Array]) -> Callable:
    """A function of replicated parameters and a `local_share` of examples.

    It gives the mean of `loss(parameters, example)` over all hosts' real examples, and the
    gradient of that mean, both replicated.
    """

    def local_sum(parameters: PyTree, examples: PyTree, real: Array) -> Array:
        if len(real) == 1:  # a batch axis of one still makes gathers and scatters slower
            return real[0] * loss(parameters, jax.tree.map(lambda rows: rows[0], examples))
        return jnp.sum(jax.vmap(loss, (None, 0))(parameters, examples), where=real)

    def training_step(parameters: PyTree, examples: PyTree, real: Array) -> tuple[Array, PyTree]:
        local = jax.value_and_grad(local_sum)(parameters, examples, real)
        sums, count = jax.lax.psum((local, jnp.sum(real)), "devices")
        return jax.tree.map(lambda total: total / count, sums)

    return on_each_device(training_step)


def gather(tree: PyTree) -> PyTree:
    """Every process's NumPy arrays, which have equal shapes, joined along their first axis."""
    return tree if jax.process_count() == 1 else multihost_utils.process_allgather(tree, tiled=True)


def as_on_leader(values: np.ndarray) -> np.ndarray:
    """The array that the first host passes, on every host."""
    return gather(values[None])[0]
