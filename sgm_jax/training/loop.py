"""The one training loop, for graphs and meshes, on one device or many."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree

from sgm_jax.errors import InputError
from sgm_jax.runtime import devices
from sgm_jax.runtime.checkpoints import (
    append_metrics,
    check_settings,
    open_checkpoints,
    rewind_metrics,
    write_settings,
)
from sgm_jax.runtime.files import only_writer
from sgm_jax.runtime.progress import progress_bar
from sgm_jax.runtime.weights import FILE_NAME, Weights, load_weights, save_weights


class Task(NamedTuple):
    """What to learn.

    Attributes:
        settings: All that the losses depend on, as JSON values: the model, the seed, a digest of
            the data. They are stored with the weights, and a run resumes only with the same.
        parameters: Where training starts, in nested dictionaries.
        optimiser: With its schedule of learning rates.
        example: `example(step, index)` is that member of that step's batch. It depends on nothing
            but its arguments and the settings. A step's examples have equal shapes, and each
            new shape is compiled once.
        loss: `loss(parameters, example)`, a pure function that gives a scalar.
        validate: `validate(parameters)` scores held-out data. Lower is better.
        steps: How many updates to make. They are numbered from 1.
        batch_size: The examples in a step, over all devices together.
        interval: The steps from one validation and checkpoint to the next.
    """

    settings: dict[str, Any]
    parameters: PyTree
    optimiser: optax.GradientTransformation
    example: Callable[[int, int], PyTree]
    loss: Callable[[PyTree, Any], Array]
    validate: Callable[[PyTree], float]
    steps: int
    batch_size: int = 1
    interval: int = 100


class State(NamedTuple):
    parameters: PyTree
    moments: optax.OptState


def train(
    task: Task,
    folder: Path,
    *,
    plot: Callable[[Path], None] = lambda folder: None,
    show_progress: bool = True,
) -> Weights:
    """Train in `folder`, or resume the run there, and return the weights that validated best.

    Every process of a job makes this call, with a folder that all of them see. `plot(folder)`
    is called after each validation. On SIGTERM to any process, all finish their step, save a
    checkpoint and raise `SystemExit`.
    """
    settings = {**task.settings, "steps": task.steps, "batch_size": task.batch_size}
    leader = devices.is_leader()
    with _claimed(folder, settings), open_checkpoints(folder / "checkpoints") as checkpoints:
        fresh = State(task.parameters, jax.jit(task.optimiser.init)(task.parameters))
        done, (state, best) = checkpoints.latest(jax.device_get((fresh, np.array(np.inf))))
        if leader:
            rewind_metrics(folder, done)
        bar = progress_bar("Training", task.steps, done=done, show=show_progress and leader)
        with bar as advance, devices.stop_requests() as asked_to_stop:
            for step, loss, copies in descend(task, state, done):
                row, stopping = {"step": step, "loss": loss}, asked_to_stop() and step < task.steps
                due = step % task.interval == 0 or step == task.steps
                if due or stopping:
                    state = devices.first_copy(copies)
                if due:
                    score = row["validation"] = float(task.validate(state.parameters))
                if leader:
                    append_metrics(folder, row)
                    if due and score < best:
                        save_weights(folder / FILE_NAME, Weights(state.parameters, settings))
                    if due:
                        plot(folder)
                if due or stopping:  # it comes last: whatever a kill interrupts is then done again
                    best = np.fmin(best, row.get("validation", np.nan))
                    checkpoints.save(step, (state, np.array(best)))
                advance(note=f"step {step}: loss {loss:.4g}, validation {score:.4g}" if due else "")
                if stopping:
                    advance(0, f"Stopped by SIGTERM after step {step}. The same command resumes.")
                    raise SystemExit(128 + signal.SIGTERM)
    return load_weights(folder)


@contextmanager
def _claimed(folder: Path, settings: dict[str, Any]) -> Iterator[None]:
    for name in ("steps", "batch_size"):
        if settings[name] < 1:
            raise InputError(f"{name} is {settings[name]}, but must be at least 1.")
    check_settings(folder, settings)
    devices.wait_for_all("settings checked")
    with only_writer(folder) if devices.is_leader() else nullcontext():
        if devices.is_leader():
            write_settings(folder, settings)
        devices.wait_for_all("settings written")
        yield


def descend(task: Task, state: State, done: int) -> Iterator[tuple[int, float, State]]:
    """Each remaining step's number, its loss, and the replicated state after it."""

    def update(state: State, gradient: PyTree) -> State:
        changes, moments = task.optimiser.update(gradient, state.moments, state.parameters)
        moved = State(optax.apply_updates(state.parameters, changes), moments)
        finite = jnp.isfinite(optax.tree.norm(gradient))  # one bad example must not end a run
        return optax.tree.where(finite, moved, state)

    def batch(step: int) -> tuple[PyTree, np.ndarray]:
        return devices.local_share(lambda index: task.example(step, index), task.batch_size)

    # Compiled apart, so that a new shape of example does not compile the optimiser again.
    differentiate, apply = devices.mean_loss_and_gradient(task.loss), devices.on_each_device(update)
    state, examples = devices.replicate(state), batch(done + 1)
    for step in range(done + 1, task.steps + 1):
        loss, gradient = differentiate(state.parameters, *examples)
        state = apply(state, gradient)
        if step < task.steps:
            examples = batch(step + 1)  # while the devices work
        yield step, float(devices.first_copy(loss)), state
