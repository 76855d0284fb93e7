"""The scheduler, and the branches that only an accelerator takes, on a CPU that poses as one."""

import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import sgm_jax as sgm
from sgm_jax.geometry.arrays import segment_sum
from sgm_jax.matching.quadratic import assign, gumbel_search
from sgm_jax.runtime import batches
from sgm_jax.runtime.batches import Program, run_plans


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


@pytest.fixture
def shapes(monkeypatch):
    """The devices and lanes of each batch that is run."""
    seen, run = [], batches._run
    monkeypatch.setattr(batches, "_run", lambda *batch: seen.append(batch[2]) or run(*batch))
    return seen


def collatz_step(factor, state):
    value, odd = state["value"], state["value"] % 2 == 1
    return {"value": jnp.where(odd, factor * value + 1, value // 2), "odd": odd}


def collatz(program, value, width):
    """How many steps lead to 1. Plans differ in length, and their calls in shape."""
    state, steps = {"value": np.full(width, value), "odd": np.zeros(width, bool)}, 0
    while state["value"][0] != 1:
        state, steps = (yield from program(state)), steps + 1
    return steps


@pytest.mark.parametrize(("backend", "brief"), [("cpu", False), ("cpu", True), ("gpu", True)])
def test_plans_of_any_length_get_their_own_results_in_order(backend, brief, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(batches, "plans_at_once", lambda: 5)
    program, done = Program(collatz_step, shared=(3,), brief=brief), []
    plans = (collatz(program, value, 1 + value % 2) for value in range(1, 13))
    assert run_plans(plans, lambda: done.append(1)) == [0, 1, 7, 2, 5, 8, 16, 3, 19, 6, 14, 9]
    assert len(done) == 12


@pytest.mark.parametrize(
    ("calls", "memory", "lanes"),
    [(1, 0, [1]), (5, 0, [8]), (1500, 0, [1024] * 2), (9, 4e8, [4] * 3)],
)
def test_batches_fit_the_job_and_the_memory(gpu, shapes, monkeypatch, calls, memory, lanes):
    monkeypatch.setattr(batches, "_device_memory", lambda: 8e9)
    program = Program(jnp.square, memory=memory)
    assert run_plans(map(program, range(calls))) == [n * n for n in range(calls)]
    assert [shape[1] for shape in shapes] == lanes


def test_only_one_batch_is_on_the_device_at_a_time(gpu, monkeypatch):
    running, most = [], []

    def run(shared, stacked):
        running.append(1)
        time.sleep(0.01)
        most.append(len(running))
        running.pop()
        return stacked[1][:, 1]

    monkeypatch.setattr(batches, "_batched", lambda *kind: run)
    monkeypatch.setattr(batches, "_lanes_for", lambda *job: 2)
    assert run_plans(map(Program(abs), range(8))) == list(range(8))
    assert most == [1] * 4


def test_a_plan_may_ask_for_several_calls_or_for_none():
    def squares(count):
        return (yield [(program, (n,)) for n in range(count)])

    program = Program(jnp.square)
    assert run_plans(map(squares, [3, 0, 2])) == [[0, 1, 4], [], [0, 1]]


def test_a_gpus_segment_sums_do_not_depend_on_the_order_of_their_terms(gpu):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(3000, 2)) * 10 ** rng.uniform(-20, 20, (3000, 1))).astype(np.float32)
    at, order = rng.integers(50, size=3000), rng.permutation(3000)
    at[at == 7] = 8
    add = jax.jit(lambda values, at: segment_sum(values, at, 50))
    np.testing.assert_array_equal(add(values, at), add(values[order], at[order]))
    exact, sizes = (np.eye(50)[at].T @ terms for terms in (values, np.abs(values)))
    assert (np.abs(add(values, at) - exact) <= 2e-7 * sizes).all()
    np.testing.assert_array_equal(jax.grad(lambda v: add(v, at)[3, 0])(values)[:, 0], at == 3)


def test_an_accelerators_assignment_is_the_best_one(gpu):
    scores = np.random.default_rng(0).normal(size=(4, 7, 5))
    for table, match in zip(scores, np.asarray(jax.jit(jax.vmap(assign))(scores)), strict=True):
        gains = np.maximum(table, 0)
        best = gains[linear_sum_assignment(gains, maximize=True)].sum()
        assert table[match >= 0, match[match >= 0]].sum() == pytest.approx(best)


def test_an_accelerators_gumbel_search_and_exact_gains_are_those_of_a_cpu(monkeypatch):
    graphs = [sgm.pad_graph(sgm.normalised(sgm.branched_cell(9, seed))) for seed in (0, 1)]

    def search():
        problem = sgm.build_problem(*graphs, sgm.Metric(), exact=True)
        key, decide = jax.random.key(0), lambda noise: assign(noise / 9 + problem.node_gains + 1)
        return problem.edge_gains, gumbel_search(problem, decide, key, 21)

    gains, match = jax.jit(lambda: search())()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    other_gains, other_match = jax.jit(lambda: search())()
    np.testing.assert_allclose(other_gains, gains, atol=1e-5)
    np.testing.assert_array_equal(other_match, match)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's mappings")
def test_old_programs_go_before_the_memory_map_is_full():
    code = """
        import mmap, jax.numpy as jnp
        from sgm_jax.runtime import batches
        def run(function):
            assert batches.run_plans([batches.Program(function)(1.0)]) == [1]
            print(batches._batched.cache_info().currsize)
        run(jnp.square), run(jnp.sqrt)
        limit = int(open("/proc/sys/vm/max_map_count").read())
        held = [mmap.mmap(-1, 1) for _ in range(int(0.76 * limit))]
        run(jnp.abs)"""
    if int(Path("/proc/sys/vm/max_map_count").read_text()) > 100_000:
        pytest.skip("this system's limit is too high to fill")
    assert subprocess.check_output([sys.executable, "-c", dedent(code)]).split() == [
        b"1",
        b"2",
        b"1",
    ]
