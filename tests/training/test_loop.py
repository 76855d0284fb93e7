import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from training import toy_task as toy

from sgm_jax.errors import InputError
from sgm_jax.reports.training import plot_training_curves
from sgm_jax.runtime.checkpoints import read_metrics
from sgm_jax.runtime.cluster import Cluster, join_cluster, listening_address
from sgm_jax.runtime.weights import load_weights
from sgm_jax.training.loop import train


def losses(folder):
    return [row["loss"] for row in read_metrics(folder)]


def start(*arguments, devices=1, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment |= {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu", **variables}
    command = [sys.executable, toy.__file__, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def by_hand():
    """The toy task's losses and last parameters, from gradients worked out on paper."""
    slope, velocity, values = np.zeros(3), np.zeros(3), []
    for step in range(1, 13):
        batch = [toy.example(step, index) for index in range(3)]
        inputs, targets = (np.concatenate(part) for part in zip(*batch, strict=True))
        errors = inputs @ slope - targets
        values.append(np.mean(errors**2))
        velocity = 0.5 * velocity + 2 * inputs.T @ errors / len(errors)
        slope = slope - 0.05 * velocity
    return values, slope


def test_one_device_follows_the_mean_gradient(tmp_path, by_hand):
    weights = train(toy.toy_task(), tmp_path, plot=plot_training_curves)
    np.testing.assert_allclose(losses(tmp_path), by_hand[0], rtol=1e-4)
    np.testing.assert_allclose(weights.parameters["layer"]["slope"], by_hand[1], rtol=1e-5)
    assert (tmp_path / "curves.png").exists()


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return str(free.getsockname()[1])


def finish(job):
    """The first line that each process printed, and how each ended."""
    try:
        printed = [process.communicate(timeout=280)[0] for process in job]
    finally:
        for process in job:
            process.kill()
    return [text.splitlines()[0] for text in printed], [process.returncode for process in job]


def test_sigterm_to_one_process_checkpoints_and_stops_both_and_slurm_resumes(tmp_path, by_hand):
    by_address = [tmp_path, "--coordinator", f"127.0.0.1:{free_port()}", "--process-id"]
    job = [start(*by_address, 0), start(*by_address, 1, "--terminate-at", 7)]
    assert finish(job) == (["GPU 0", "GPU 1"], [143, 143])
    assert len(losses(tmp_path)) == 6  # the examples of step 7 are drawn during step 6
    assert (tmp_path / "checkpoints" / "6").exists()

    slurm = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    slurm |= {"JAX_COORDINATOR_PORT": free_port(), "CUDA_VISIBLE_DEVICES": "0"}
    job = [
        start(tmp_path, "--distributed", SLURM_PROCID=rank, SLURM_LOCALID=rank, **slurm)
        for rank in "01"
    ]
    assert finish(job) == (["GPU 0", "GPU 0"], [0, 0])  # each was given one GPU, which is its first
    np.testing.assert_allclose(losses(tmp_path), by_hand[0], rtol=1e-4)


def test_the_coordinator_listens_on_all_interfaces_only_if_others_could_not_reach_it(monkeypatch):
    assert listening_address("localhost:7788", 2) == "localhost:7788"
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", "2")
    assert listening_address("192.0.2.1:7788", 2) == "192.0.2.1:7788"
    assert listening_address("localhost:7788", 2) == "[::]:7788"


def test_two_devices_killed_in_a_save_resume_on_one(tmp_path, by_hand):
    process = start(tmp_path, "--kill-in-save", 8, devices=2)
    assert process.communicate()[0].startswith("GPU all")
    assert process.returncode == -signal.SIGKILL
    np.testing.assert_allclose(losses(tmp_path), by_hand[0][:8], rtol=1e-4)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 9, "lo')
    asked = []
    train(toy.toy_task(example=lambda *at: asked.append(at[0]) or toy.example(*at)), tmp_path)
    assert min(asked) == 5
    np.testing.assert_allclose(losses(tmp_path), by_hand[0], rtol=1e-4)


def test_resuming_is_exact_and_remembers_the_best_weights(tmp_path):
    def interrupted(step, index):
        if step == 7:
            raise KeyboardInterrupt
        return toy.example(step, index)

    worsening = toy.toy_task(validate=lambda parameters: -toy.toy_task().validate(parameters))
    whole = train(worsening, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(worsening._replace(example=interrupted), tmp_path / "broken")
    first = load_weights(tmp_path / "broken")
    resumed = train(worsening, tmp_path / "broken")
    assert read_metrics(tmp_path / "broken") == read_metrics(tmp_path / "whole")
    np.testing.assert_equal(resumed.parameters, whole.parameters)
    np.testing.assert_equal(resumed.parameters, first.parameters)


def test_a_bad_example_is_skipped(tmp_path):
    def spoiled(step, index):
        inputs, targets = toy.example(step, index)
        return inputs, targets * (np.nan if step == 2 else 1)

    train(toy.toy_task(example=spoiled, steps=4), tmp_path)
    assert [loss is None for loss in losses(tmp_path)] == [False, True, False, False]


def test_other_settings_and_other_folders_are_refused(tmp_path):
    train(toy.toy_task(steps=1), tmp_path / "run")
    with pytest.raises(InputError, match="seed was 0 and is now 1; steps was 1 and is now 12"):
        train(toy.toy_task(settings={"seed": 1}), tmp_path / "run")
    with pytest.raises(InputError, match="holds no training run"):
        train(toy.toy_task(), tmp_path)
    with pytest.raises(InputError, match="not a weights file"):
        load_weights(tmp_path / "run" / "settings.json")


@pytest.mark.parametrize(
    "cluster",
    [Cluster(processes=2), Cluster(False, "127.0.0.1:1", 2, 2), Cluster(False, "127.0.0.1", 2, 0)],
)
def test_an_incomplete_cluster_is_refused(cluster):
    with pytest.raises(InputError, match="--"):
        join_cluster(cluster)
