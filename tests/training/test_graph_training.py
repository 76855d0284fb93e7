"""Training on graphs: the pairs, the networks' losses and the command."""

import jax
import numpy as np
import optax
import pytest

import sgm_jax as sgm
from sgm_jax.cli.main import main
from sgm_jax.runtime.checkpoints import read_metrics
from sgm_jax.runtime.weights import load_weights
from sgm_jax.training import graphs as graph_pairs
from sgm_jax.training.graphs import graph_task

GRAPHS = [sgm.vessel_network(13, seed) for seed in range(14)]
SMALL = {"pairs": 12, "nodes": 13, "batch_size": 1, "width": 8}


@pytest.fixture(autouse=True)
def hasty_compiler():
    """These programs run for a moment, so optimising them would be most of the time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def test_the_command_learns_from_a_folder_and_resumes(tmp_path, capsys):
    for number, graph in enumerate(GRAPHS):
        sgm.save_graph(graph, tmp_path / "graphs" / f"{number}.npz")
    command = ["train", "graphs", "--out", f"{tmp_path}/run", "--data", f"{tmp_path}/graphs"]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    command += ["--preset", "paper", "--steps", "200", "--learning-rate", "0.005"]
    main(command)
    rows = read_metrics(tmp_path / "run")
    assert [row["step"] for row in rows] == list(range(1, 201))
    assert (tmp_path / "run" / "curves.png").exists()
    assert "--weights" in capsys.readouterr().out

    task = graph_task(GRAPHS, sgm.Recipe(preset="paper", **SMALL), tmp_path / "run" / "costs")
    unseen = [sgm.vessel_network(13, seed) for seed in range(20, 26)]
    pairs = graph_pairs.draw_pairs(unseen, 6, 0.5, np.random.default_rng(0))
    room, loss = sgm.Capacity(*map(len, task.example(1, 0)[0].source[:2])), jax.jit(task.loss)
    held_out = [graph_pairs.prepare_example(p, room, sgm.Metric(), tmp_path / "c") for p in pairs]
    trained = load_weights(tmp_path / "run").parameters
    before, after = (
        np.mean([loss(weights, (each, 0)) for each in held_out])
        for weights in (task.parameters, trained)
    )
    assert after < before - 0.02

    main(command)
    assert read_metrics(tmp_path / "run") == rows
    with pytest.raises(SystemExit, match="seed was 0 and is now 1"):
        main([*command, "--seed", "1"])


def test_steps_on_one_pair_lower_the_default_networks_loss(tmp_path):
    task = graph_task(GRAPHS, sgm.Recipe(steps=20, **SMALL), tmp_path)

    @jax.jit
    def step(parameters, moments, example):
        loss, gradient = jax.value_and_grad(task.loss)(parameters, example)
        changes, moments = task.optimiser.update(gradient, moments)
        return optax.apply_updates(parameters, changes), moments, loss

    state, losses = (task.parameters, jax.jit(task.optimiser.init)(task.parameters)), []
    for _ in range(task.steps):
        *state, loss = step(*state, task.example(1, 0))
        losses.append(loss)
    assert losses[-1] < losses[0] - 0.1


def test_costs_are_found_again_by_content(tmp_path, monkeypatch):
    task = graph_task(GRAPHS, sgm.Recipe(preset="paper", **SMALL), tmp_path)
    first = task.example(1, 0)
    monkeypatch.setattr(graph_pairs, "_search", None)
    np.testing.assert_equal(task.example(1, 0), first)


def test_held_out_graphs_are_never_trained_on():
    rng = np.random.default_rng(0)
    graphs = graph_pairs.alike([*GRAPHS, *GRAPHS, sgm.branched_cell(30, 0)], 13, rng)
    taught, held = graph_pairs.hold_out(graphs, 0.2, rng)
    assert (len(taught), len(held)) == (12, 3)
    assert len({graph_pairs.digest_of([graph]) for graph in taught + held}) == 15
    assert {graph.nodes.shape for graph in graphs} == {(13, 3)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--steps", "0"], "--steps is 0"),
        (["--nodes", "5000"], "from 8 to 512"),
        (["--method", "ngm", "--preset", "paper"], "no network 'ngm' with preset 'paper'"),
        (["--data", "one.swc"], "at least two different graphs"),
    ],
)
def test_bad_settings_are_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sgm.save_graph(sgm.branched_cell(10, 0), "one.swc")
    with pytest.raises(SystemExit, match=message):
        main(["train", "graphs", "--out", "run", *options])
    assert not (tmp_path / "run").exists()
