"""How the processes of a job find each other. All use of `jax.distributed` is here.

The command reads `Cluster` for its options, so JAX is imported late.
"""

import os
import signal
import socket
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any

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
    import jax

    on_sigterm = signal.getsignal(signal.SIGTERM)
    jax.distributed.initialize(
        address,
        count,
        rank,
        cluster_detection_method="deactivate",
        coordinator_bind_address=listening_address(address, count),
    )
    signal.signal(signal.SIGTERM, on_sigterm)  # JAX now catches it, and would stop nothing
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
    import jax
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
