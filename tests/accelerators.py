"""`make accelerators`: compile every program for an H100 and lower it for a TPU, with neither here.

The package is told that its backend is a GPU, and so takes the branches that only an accelerator
takes. Each program that it calls is also compiled for the GPU, by XLA's CUDA plugin. Where a job
goes on from a program's result, that comes from the CPU, and is checked against a planted answer.
This finds what a compiler refuses. It says nothing of speed.

    python tests/accelerators.py [JOB...]
"""

import contextlib
import logging
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = " ".join(
    [
        "--xla_gpu_enable_triton_gemm=false",  # tuning it needs a device
        "--xla_gpu_disable_gpuasm_optimizations",  # these only save time
        "--xla_backend_optimization_level=0",
        "--xla_cpu_use_fusion_emitters=false",
    ]
)
logging.getLogger("jax._src.xla_bridge").disabled = True  # the plugin misses its driver

import jax
import numpy as np
from jax.experimental import topologies

import sgm_jax as sgm

H100 = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 1 << 16,
    "registers_per_core_limit": 1 << 16,
    "block_dim_limit_x": (1 << 31) - 1,
    "block_dim_limit_y": (1 << 16) - 1,
    "block_dim_limit_z": (1 << 16) - 1,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "l2_cache_size": 50 << 20,
    "device_memory_size": 80 << 30,
    "memory_bandwidth": 3350 * 10**9,
}
DESCRIPTION = " ".join(f"{name}: {value}" for name, value in H100.items())
TARGET = (
    f'platform_name: "CUDA" dnn_version_info {{ major: 9 }} gpu_device_info {{ {DESCRIPTION} }}'
)
(GPU,) = topologies.get_topology_desc("", "cuda", target_config=TARGET, topology="1x1x1").devices
REAL_JIT, SEEN, LAST = jax.jit, set(), []


class Enough(Exception):
    """The program that a job is about has been compiled, and its result is not needed."""


def checked(function, **options):
    """`jax.jit`, which also compiles for both accelerators at each new type of arguments."""
    jitted, name = REAL_JIT(function, **options), function.__name__

    def on_the_gpu(leaf):
        where = jax.sharding.SingleDeviceSharding(GPU)
        is_array = isinstance(leaf, np.ndarray | jax.Array)
        return (
            jax.ShapeDtypeStruct(leaf.shape, jax.typeof(leaf).dtype, sharding=where)
            if is_array
            else leaf
        )

    def call(*arguments, **keywords):
        given = arguments, keywords
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(given)):
            traced, start = jitted.trace(*arguments, **keywords), time.perf_counter()
            if (id(traced.jaxpr), jitted) not in SEEN:
                SEEN.add((id(traced.jaxpr), jitted))
                traced.lower(lowering_platforms=("tpu",))
                placed, named = jax.tree.map(on_the_gpu, given)
                kernels = jitted.lower(*placed, **named).compile().as_text().count(" fusion(")
                print(
                    f"  {name}: {kernels} kernels, {time.perf_counter() - start:.0f} s", flush=True
                )
            if name in LAST:
                raise Enough
        return jitted(*arguments, **keywords)

    return call


@contextlib.contextmanager
def up_to(program):
    LAST[:] = [program]
    try:
        yield
    except Enough:
        return
    finally:
        LAST.clear()
    raise AssertionError(f"{program} was never called")


def pose_as_a_gpu():
    """Libraries are loaded first, so that only this package's programs are watched."""
    import flax.linen, optax, orbax.checkpoint  # noqa: E401, F401, I001

    jax.default_backend = lambda: "gpu"
    jax.jit = checked
    jax.pmap = lambda function, axis_name: checked(jax.vmap(function, axis_name=axis_name))


CELLS = [sgm.branched_cell(nodes, nodes) for nodes in (20, 24)]
COPIES = [
    sgm.altered_copy(cell, 0, sgm.Changes(lost_tips=0, clutter=0, turn=True)) for cell in CELLS
]
RETINAS = [sgm.vessel_network(12, seed) for seed in range(2)]


@mock.patch("sgm_jax.runtime.batches._WIDTHS", (2,))  # so that no program is compiled twice
def batches():
    for align in ("rigid", "deformable"):
        found = sgm.register_many([copy[:2] for copy in COPIES], align=align)
        for result, copy in zip(found, COPIES, strict=True):
            np.testing.assert_array_equal(result.match, copy.match)
    assert sgm.register(*CELLS).align == "rigid"  # after all the starts of the deformable search
    assert sgm.track([CELLS[0], COPIES[0].target, CELLS[0]]).seen.all()


def least_distance():
    found = sgm.register(RETINAS[0], RETINAS[0], align="none", effort="best")
    assert found.match.tolist() == list(range(12)) and found.lower_bound <= found.distance < 1e-3
    with up_to("starting_poses"):
        sgm.register(*(sgm.vessel_network(400, seed) for seed in range(2)), align="rigid")


def methods():
    for method in ("sgm-net", "fgm", "ngm", "cie-h", "pca-gm"):
        with up_to("register_pair"):
            sgm.register(*RETINAS, align="none", method=method)


def studies():
    with up_to("shape_distance"):
        sgm.pairwise_distances(CELLS, detail=12)
    from sgm_jax.registration import geodesic
    from sgm_jax.statistics import mean, observation

    curves = np.float32(CELLS[0].curves)
    observation._aligned_srvfs(curves, curves), geodesic._best_warps(curves, curves)
    mean._curve_between(curves, curves[:, 0], curves[:, 1]), geodesic._blend(0.5, *[curves] * 3)


def meshes():
    from sgm_jax.synthetic.meshes import creature

    assert sgm.match_meshes(creature(0, 600), creature(0, 600)).quality > 0.8


def training():
    from sgm_jax.synthetic.meshes import creature

    with tempfile.TemporaryDirectory() as folder:
        with up_to("training_step"):
            sgm.train_graphs(Path(folder, "a"), RETINAS, sgm.Recipe(pairs=1, batch_size=1))
        with up_to("training_step"):
            sgm.train_meshes(Path(folder, "b"), [creature(0, 600)])


JOBS = {job.__name__: job for job in (batches, least_distance, methods, studies, meshes, training)}

if __name__ == "__main__":
    pose_as_a_gpu()
    for name in sys.argv[1:] or JOBS:
        print(name, flush=True)
        JOBS[name]()
    print(f"{len(SEEN)} programs compile for an H100 and lower for a TPU.")
