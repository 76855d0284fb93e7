"""Work spread over devices and hosts. All use of `pmap` and `jax.distributed` is here."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Array, PyTree

from sgm_jax.errors import InputError


@dataclass(frozen=True)
class Cluster:
    """How the processes of one job find each other. By default there is only this one."""

    distributed: bool = False
    """Join the other processes of a SLURM, Open MPI or TPU job."""
    coordinator: str | None = None
    """HOST:PORT of process 0, for a job that is started by hand."""
    processes: int | None = None
    """With --coordinator: how many processes there are."""
    process_id: int | None = None
    """With --coordinator: which of them this is, from 0."""


def join_cluster(cluster: Cluster) -> None:
    """Wait for the job's other processes. Call it before any other use of JAX."""
    address, count, rank = cluster.coordinator, cluster.processes, cluster.process_id
    if (address, count, rank) == (None, None, None):
        if not cluster.distributed:
            return
        address, count, rank = _scheduled_job()
    if address is None or count is None or rank is None:
        raise InputError("Give --coordinator, --processes and --process-id together.")
    if not 0 <= rank < count:
        raise InputError(f"--process-id is {rank}, but must be from 0 to {count - 1}.")
    if not address.rpartition(":")[2].isdecimal() or ":" not in address:
        raise InputError(f"--coordinator is {address}, but must be HOST:PORT.")
    # That service would catch SIGTERM, and then stop nothing.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        address,
        count,
        rank,
        cluster_detection_method="deactivate",
        coordinator_bind_address=listening_address(address, count),
    )
    if "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        _take_own_gpu(count, rank)


def _scheduled_job() -> tuple[str | None, int | None, int | None]:
    """The coordinator, the count and this process, which JAX's public call keeps to itself."""
    from jax._src.clusters import ClusterEnv

    given = os.environ.get("JAX_COORDINATOR_ADDRESS")
    found = ClusterEnv.auto_detect_unset_distributed_params(given, None, None, None, None, 300)
    if None in found[:3]:
        advice = "Launch with srun or mpirun, or give --coordinator, --processes and --process-id."
        raise InputError(f"--distributed found no cluster. {advice}")
    return found[:3]


def listening_address(address: str, count: int) -> str:
    """Where the coordinator listens. Left alone, it would be on every interface.

    That is needed only if a scheduler's job spans hosts, and this host takes the coordinator's
    name for its loopback, as Debian does with its own name.
    """
    if chosen := os.environ.get("JAX_COORDINATOR_BIND_ADDRESS"):
        return chosen
    (host, _, port), here = address.rpartition(":"), os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE")
    if os.environ.get("SLURM_STEP_NUM_NODES", "1") == "1" and here in (None, str(count)):
        return address
    try:
        places = [found[4][0] for found in socket.getaddrinfo(host.strip("[]"), port)]
    except OSError as error:
        raise InputError(f"The coordinator's host {host} is not known: {error}.") from error
    return f"[::]:{port}" if all(ip_address(place).is_loopback for place in places) else address


def _take_own_gpu(count: int, rank: int) -> None:
    """Processes that see the same GPUs of one host take one each. A lone process takes all."""
    from jax._src.distributed import global_state  # a public exchange would claim all devices first

    store: Any = global_state.client
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    here = f"{socket.gethostname()} {visible}"
    store.key_value_set(f"sgm/places/{rank}", here)
    places = [store.blocking_key_value_get(f"sgm/places/{at}", 300_000) for at in range(count)]
    if places.count(here) > 1:
        own = places[:rank].count(here) % (len(visible.split(",")) if visible else count)
        for kind in ("cuda", "rocm"):
            jax.config.update(f"jax_{kind}_visible_devices", str(own))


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
