"""`register_many` and `register_padded`: one engine, however the pairs are batched."""

import itertools
import json
import os
import pickle
import subprocess
import sys
from textwrap import dedent

import jax
import numpy as np
import pytest
import reference

import sgm_jax as sgm
from benchmarks.deformable import MOVED, f1
from sgm_jax.geometry.polylines import curve_lengths
from sgm_jax.registration import pair as pairs
from sgm_jax.runtime.devices import stack
from sgm_jax.synthetic.augmentation import random_rotation

CELLS = [sgm.branched_cell(nodes, nodes) for nodes in (9, 12, 14, 16, 24)]
PAIRS = list(itertools.permutations(CELLS, 2))


@pytest.fixture(scope="module")
def together():
    return sgm.register_many(PAIRS, align="rigid")


def test_a_batch_gives_what_register_gives(together):
    for result, graphs in zip(together, PAIRS, strict=True):
        alone = sgm.register(*graphs, align="rigid")
        np.testing.assert_array_equal(result.match, alone.match)
        np.testing.assert_array_equal(result.edge_distances, alone.edge_distances)
        np.testing.assert_array_equal(result.pose.rotation, alone.pose.rotation)
        assert result.distance == alone.distance


def test_each_result_is_in_the_terms_of_its_own_pair(together):
    for result, (first, second) in zip(together, PAIRS, strict=True):
        posed = first.mapped(result.pose.apply).mapped(sgm.frame_of(second).inward)
        expected = reference.distance_function(posed, sgm.normalised(second))(result.match)
        assert result.distance == pytest.approx(expected, rel=1e-4)
        alone = result.edge_match < 0
        np.testing.assert_allclose(
            result.edge_distances[alone] ** 2, posed.lengths[alone], rtol=0.05
        )


def on_two_devices(code):
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    return subprocess.check_output([sys.executable, "-c", dedent(code)], env=variables, text=True)


def test_two_devices_give_the_same_matches(together):
    code = (
        "import itertools, sgm_jax as sgm\n"
        "cells = [sgm.branched_cell(nodes, nodes) for nodes in (9, 12, 14)]\n"
        "found = sgm.register_many(itertools.combinations(cells, 2), align='rigid')\n"
        "print([result.match.tolist() for result in found])"
    )
    printed = on_two_devices(code)
    wanted = [PAIRS.index(graphs) for graphs in itertools.combinations(CELLS[:3], 2)]
    assert json.loads(printed) == [together[at].match.tolist() for at in wanted]


@pytest.mark.parametrize(("backend", "expected"), [("cpu", "[0, 1] 1"), ("gpu", "[0] 2")])
def test_a_cpus_devices_take_turns_and_accelerators_share_a_batch(backend, expected):
    code = f"""
        import jax
        from sgm_jax.runtime import batches
        jax.default_backend = lambda: "{backend}"
        used, spread, run = set(), 0, batches._run
        def watched(*batch):
            global spread
            used.add(getattr(jax.default_device.value, "id", 0))
            spread = max(spread, batch[2][0])
            return run(*batch)
        batches._run = watched
        squares = batches.run_plans(map(batches.Program(jax.numpy.square), range(7)))
        assert squares == [n * n for n in range(7)]
        print(sorted(used), spread)"""
    assert on_two_devices(code).strip() == expected


def test_each_graph_is_prepared_once_and_progress_is_shown(monkeypatch, capsys):
    prepared, original = [], pairs.canonical_form
    monkeypatch.setattr(
        pairs, "canonical_form", lambda g, **k: prepared.append(g) or original(g, **k)
    )
    sgm.register_many(PAIRS, align="rigid", progress=True)
    assert len(prepared) == len(CELLS)
    assert "20/20" in capsys.readouterr().err


def test_corrections_go_with_their_pairs_and_bad_input_is_named():
    pin = sgm.Corrections(pin=[(CELLS[0].node_names[2], None)])
    free, pinned = sgm.register_many([(CELLS[0], CELLS[0])] * 2, fixed=[None, pin])
    assert (free.match[2], pinned.match[2]) == (2, -1)
    assert sgm.register_many([]) == []
    with pytest.raises(sgm.InputError, match="corrections for 1"):
        sgm.register_many(PAIRS, fixed=[pin])
    with pytest.raises(sgm.InputError, match="two shape graphs"):
        sgm.register_many(CELLS)


def test_a_result_can_be_sent_to_another_process(together):
    again = pickle.loads(pickle.dumps(together[0]))
    np.testing.assert_array_equal(again.confidence, together[0].confidence)


def test_compiled_rounds_find_what_those_on_the_host_find():
    copies = [sgm.altered_pair(sgm.branched_cell(22, seed), seed, MOVED) for seed in range(32)]
    found = sgm.register_many([copy[:2] for copy in copies], align="deformable")
    assert (
        np.mean([f1(result.match, copy.match) for result, copy in zip(found, copies, strict=True)])
        > 0.95
    )
    for result, copy in zip(found[:8], copies, strict=False):
        alone = sgm.register(*copy[:2], align="deformable")
        np.testing.assert_array_equal(result.match, alone.match)
        np.testing.assert_allclose(result.confidence, alone.confidence, atol=0.01)


def test_the_pure_function_finds_planted_poses_under_vmap_grad_and_x64():
    cells, metric = [sgm.normalised(cell) for cell in CELLS[1:3]], sgm.Metric(0.6, 0.4)
    poses = [sgm.Pose(random_rotation(3, seed), np.array([seed, 2, -1])) for seed in (0, 1)]
    copies = [cell.mapped(pose.apply) for cell, pose in zip(cells, poses, strict=True)]
    sources, targets = (stack(list(map(sgm.pad_graph, side))) for side in (cells, copies))

    def loss(growth, source, target):
        source = source._replace(curves=growth * source.curves)
        found = sgm.register_padded(source, target, metric, jax.random.key(0))
        return found.distance, found

    with jax.enable_x64(True):
        batched = jax.vmap(jax.grad(loss, has_aux=True), (None, 0, 0))
        slopes, found = jax.device_get(jax.jit(batched)(np.float64(1.21), sources, targets))
    for at, (cell, pose) in enumerate(zip(cells, poses, strict=True)):
        assert found.match[at, : len(cell.nodes)].tolist() == list(range(len(cell.nodes)))
        np.testing.assert_allclose(found.pose.rotation[at], pose.rotation, atol=1e-3)
        np.testing.assert_allclose(found.pose.shift[at], pose.shift, atol=1e-3)
        # Each SRVF is √growth times its partner, so d_g = λ (√growth − 1) Σ ‖q‖.
        total = 0.6 * np.sqrt(curve_lengths(cell.curves)).sum()
        assert found.distance[at] == pytest.approx(0.1 * total, rel=0.01)
        assert slopes[at] == pytest.approx(total / 2.2, rel=0.01)
