"""A least-squares task for the loop's tests, which also run it as a process of its own.

python toy_task.py FOLDER [--kill-in-save STEP] [--terminate-at STEP]
    [--coordinator ADDRESS --process-id N | --distributed]
"""

import argparse
import os
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sgm_jax.runtime.cluster import Cluster, join_cluster
from sgm_jax.training.loop import Task, train

TRUTH = np.array([1.0, -2.0, 0.5], np.float32)


def example(step, index):
    inputs = np.random.default_rng([step, index]).normal(size=(4 + step % 2, 3))
    return inputs.astype(np.float32), (inputs @ TRUTH).astype(np.float32)


def toy_task(**changes):
    return Task(
        settings={"seed": 0},
        parameters={"layer": {"slope": np.zeros(3, np.float32)}},
        optimiser=optax.sgd(0.05, momentum=0.5),  # unlike Adam, it shows a gradient's scale
        example=example,
        loss=lambda parameters, pair: jnp.mean(
            (pair[0] @ parameters["layer"]["slope"] - pair[1]) ** 2
        ),
        validate=lambda parameters: np.abs(parameters["layer"]["slope"] - TRUTH).sum(),
        steps=12,
        batch_size=3,
        interval=4,
    )._replace(**changes)


def die_before_commit(step):
    """SIGKILL this process when the step's checkpoint is written but not yet in place."""

    def watch(event, arguments):
        if event == "os.rename" and Path(arguments[1]).parts[-2:] == ("checkpoints", step):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kill-in-save")
    parser.add_argument("--terminate-at", type=int)
    parser.add_argument("--distributed", action="store_true")
    parser.add_argument("--coordinator")
    parser.add_argument("--process-id", type=int)
    options = parser.parse_args()
    if options.coordinator:
        join_cluster(Cluster(False, options.coordinator, 2, options.process_id))
    join_cluster(Cluster(options.distributed))
    if options.kill_in_save:
        die_before_commit(options.kill_in_save)
    print("GPU", jax.config.read("jax_cuda_visible_devices"), flush=True)

    def terminating(step, index):
        if step == options.terminate_at:
            os.kill(os.getpid(), signal.SIGTERM)
        return example(step, index)

    train(toy_task(example=terminating), options.folder)
