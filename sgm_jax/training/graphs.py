"""Training SGM-net or a baseline: the pairs to learn from, and the task for the loop."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PyTree

from sgm_jax.errors import InputError
from sgm_jax.geometry.arrays import padded
from sgm_jax.graphs.canonical import in_common_space, normalised
from sgm_jax.graphs.padded import Capacity, PaddedGraph, pad_graph
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.matching.association import Budget
from sgm_jax.matching.metric import Metric
from sgm_jax.matching.problem import Problem, build_problem
from sgm_jax.matching.quadratic import match_gain
from sgm_jax.matching.solver import Breadth, Schedule, solve
from sgm_jax.networks.catalogue import network_for
from sgm_jax.networks.matcher import Matcher, Solve, Targets
from sgm_jax.runtime.cache import digest
from sgm_jax.runtime.compilation import compiled
from sgm_jax.runtime.store import cached_arrays
from sgm_jax.runtime.weights import Weights
from sgm_jax.synthetic.augmentation import altered_pair
from sgm_jax.synthetic.graphs import branched_cell, trimmed, vessel_network
from sgm_jax.training.loop import Task, train
from sgm_jax.training.recipes import Recipe

_SIZE_SPREAD = 0.3  # of the logarithm, between two unrelated graphs of a pair
_MOST_PRUNED = 2.0  # a made-up graph grows to up to this many times its size, and is cut back
_LONG_SEARCH = (
    Schedule(wide_steps=20, narrow_steps=20, restarts=3),
    Breadth(wide=Budget(pairs=48, links=100), narrow=Budget(pairs=8, links=12)),
)

_HELD_OUT = 0.15  # of the graphs
_MOST_VALIDATION_PAIRS = 40
_LONGEST_INTERVAL = 250  # steps between two checkpoints
_GRADIENT_LIMIT = 0.1  # the norm of each part's gradient


class Pairing(NamedTuple):
    """Two graphs, and their true match if it is known."""

    source: ShapeGraph
    target: ShapeGraph
    match: Int[np.ndarray, " n"] | None


class Example(NamedTuple):
    """A pair, ready for a loss."""

    source: PaddedGraph
    target: PaddedGraph
    targets: Targets


def made_up_graphs(
    count: int, nodes: int, dimensions: int, rng: np.random.Generator
) -> list[ShapeGraph]:
    """Retinas in 2D or cells in 3D, of half to all of `nodes` nodes."""
    make = vessel_network if dimensions == 2 else branched_cell
    sizes = rng.integers(nodes // 2, nodes + 1, count).tolist()
    grown = (make(round(size * _MOST_PRUNED ** rng.random()), rng) for size in sizes)
    return [trimmed(graph, size, rng) for graph, size in zip(grown, sizes, strict=True)]


def alike(graphs: Sequence[ShapeGraph], nodes: int, rng: np.random.Generator) -> list[ShapeGraph]:
    """The distinct graphs, in one space and with at most `nodes` nodes. Short twigs go first."""
    distinct = list({digest_of([graph]): graph for graph in graphs}.values())
    graphs = in_common_space(distinct)
    small = [trimmed(graph, nodes, rng) if len(graph.nodes) > nodes else graph for graph in graphs]
    return in_common_space(small, graphs[0].curves.shape[1] if graphs else None)


def hold_out(
    graphs: Sequence[ShapeGraph], share: float, rng: np.random.Generator
) -> tuple[list[ShapeGraph], list[ShapeGraph]]:
    """The graphs to train on, and a share of others."""
    if len(graphs) < 2:
        raise InputError("Training needs at least two different graphs: one is held out.")
    shuffled = [graphs[index] for index in rng.permutation(len(graphs))]
    held = max(1, round(share * len(graphs)))
    return shuffled[held:], shuffled[:held]


def unrelated_pair(graphs: Sequence[ShapeGraph], rng: np.random.Generator) -> Pairing:
    """Two different graphs, most likely of like size."""
    first = int(rng.integers(len(graphs)))
    sizes = np.log([len(graph.nodes) for graph in graphs])
    misfit = np.abs(sizes - sizes[first]) / _SIZE_SPREAD - rng.gumbel(size=len(graphs))
    misfit[first] = np.inf
    return Pairing(graphs[first], graphs[int(misfit.argmin())], None)


def draw_pairs(
    graphs: Sequence[ShapeGraph], count: int, altered: float, rng: np.random.Generator
) -> list[Pairing]:
    """Pairs in their frames. A share `altered` are two altered copies of one graph, with truth."""
    pairs = (
        altered_pair(graphs[int(rng.integers(len(graphs)))], rng)
        if len(graphs) == 1 or rng.random() < altered
        else unrelated_pair(graphs, rng)
        for _ in range(count)
    )
    return [Pairing(normalised(one), normalised(other), truth) for one, other, truth in pairs]


def shared_capacity(pairs: Iterable[Pairing]) -> Capacity:
    """Room for any of the pairs' graphs, so that training compiles one program."""
    sizes = [(len(graph.nodes), len(graph.edges)) for pair in pairs for graph in pair[:2]]
    return Capacity(*(8 * (-(-max(*counts, 1) // 8)) for counts in zip(*sizes, strict=True)))


def prepare_example(pair: Pairing, capacity: Capacity, metric: Metric, cache: Path) -> Example:
    """Pad a pair, and work out its costs and search for its match unless `cache` holds them."""
    source, target = pad_graph(pair.source, capacity), pad_graph(pair.target, capacity)
    name = _name_of((*source, *target, np.array(metric)))
    costs = cached_arrays(cache, name, lambda: _search(source, target, metric))
    known = None if pair.match is None else padded(pair.match, capacity.nodes, np.int32, -1)
    costs["truth"] = costs["searched"] if known is None else known
    return Example(source, target, Targets(**costs))


@compiled
def _search(source: PaddedGraph, target: PaddedGraph, metric: Metric) -> dict[str, Array]:
    problem = build_problem(source, target, metric, exact=True)
    match = solve(problem, jax.random.key(0), *_LONG_SEARCH)
    return {"edge_gains": problem.edge_gains, "searched": match}


def digest_of(graphs: Iterable[ShapeGraph]) -> str:
    return _name_of(part for graph in graphs for part in (graph.nodes, graph.edges, graph.curves))


def _name_of(arrays: Iterable[np.ndarray | Array]) -> str:
    parts = ((repr(array.shape).encode(), np.asarray(array, "<f4")) for array in arrays)
    return digest(itertools.chain.from_iterable(parts))[:24]


def train_graphs(
    out: str | Path,
    graphs: Sequence[ShapeGraph] | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008
    *,
    cache: str | Path | None = None,
    plot: Callable[[Path], None] = lambda folder: None,
    show_progress: bool = True,
) -> Weights:
    """Train a network in the folder `out`, or resume the run there.

    Afterwards `register(..., weights=out)` uses the weights that validated best.

    Args:
        out: The run's folder.
        graphs: What to learn from; no labels are needed. By default, made-up graphs.
        recipe: The network and the schedule.
        cache: Where the pairs' edge costs are kept, which runs may share; by default in `out`.
        plot: Called with the folder after each validation.
        show_progress: Draw a progress bar.
    """
    task = graph_task(graphs, recipe, Path(cache or Path(out) / "costs"))
    return train(task, Path(out), plot=plot, show_progress=show_progress)


def graph_task(graphs: Sequence[ShapeGraph] | None, recipe: Recipe, cache: Path) -> Task:
    """The task of a recipe. Validation is the percentage of a long search's gain that is missed."""
    recipe.check()
    network, metric = network_for(recipe.method, recipe.preset, recipe.width), recipe.metric
    rng = np.random.default_rng(recipe.seed)
    data = "made up" if graphs is None else digest_of(graphs)
    if graphs is None:
        count = recipe.pairs // 4 + 12
        graphs = made_up_graphs(count, recipe.nodes, recipe.dimensions, rng)
    taught, held = hold_out(alike(graphs, recipe.nodes, rng), _HELD_OUT, rng)
    checks = min(recipe.pairs // 4 + 1, _MOST_VALIDATION_PAIRS)
    pairs = draw_pairs(taught, recipe.pairs, recipe.altered, rng)
    pairs += draw_pairs(held, checks, recipe.altered, rng)
    capacity = shared_capacity(pairs)

    def prepared(number: int) -> Example:
        return prepare_example(pairs[number], capacity, metric, cache)

    def example(step: int, index: int) -> tuple[Example, np.int32]:
        chance = np.random.default_rng([recipe.seed, step, index])
        return prepared(int(chance.integers(recipe.pairs))), chance.integers(2**31, dtype=np.int32)

    def validate(parameters: PyTree) -> float:
        held_out = map(prepared, range(recipe.pairs, len(pairs)))
        found, searched = np.sum(
            [_gains(parameters, each, network, metric) for each in held_out], 0
        )
        return float(100 * (1 - found / max(searched, 1e-12)))

    source, target = (pad_graph(graph, capacity) for graph in pairs[0][:2])
    return Task(
        settings={**asdict(recipe), "dimensions": source.nodes.shape[1], "data": data},
        parameters=first_weights(network, source, target, recipe.seed),
        optimiser=_adam(recipe.learning_rate or network.learning_rate, recipe.steps),
        example=example,
        loss=functools.partial(_loss, network, metric),
        validate=validate,
        steps=recipe.steps,
        batch_size=recipe.batch_size,
        interval=min(max(recipe.steps // 4, 1), _LONGEST_INTERVAL),
    )


@functools.partial(jax.jit, static_argnames="network")
def first_weights(network: Matcher, source: PaddedGraph, target: PaddedGraph, seed: int) -> PyTree:
    """The untrained weights. The graphs serve only to show their shapes."""
    # This generator compiles many times faster than the default one.
    key = jax.random.key(seed, impl="unsafe_rbg")
    return network.init(key, build_problem(source, target, Metric()))["params"]


def _adam(rate: float, steps: int) -> optax.GradientTransformation:
    """Adam, with the gradient clipped part by part: one part's spike must not silence the rest."""

    def clip(gradient: PyTree, _: PyTree) -> PyTree:
        limited = optax.projections.projection_l2_ball
        return {name: limited(part, _GRADIENT_LIMIT) for name, part in gradient.items()}

    schedule = optax.warmup_cosine_decay_schedule(rate / 10, rate, steps // 30, steps, rate / 100)
    return optax.chain(optax.stateless(clip), optax.adam(schedule, b2=0.99))


def _shown(network: Matcher, metric: Metric, example: Example) -> Problem:
    """The problem as `register` would hand it to the network."""
    problem = build_problem(example.source, example.target, metric)
    return problem._replace(edge_gains=example.targets.edge_gains) if network.exact else problem


def _loss(
    network: Matcher, metric: Metric, parameters: PyTree, drawn: tuple[Example, Array]
) -> Any:
    example, seed = drawn
    problem, key = _shown(network, metric, example), jax.random.key(seed)
    return network.apply({"params": parameters}, problem, example.targets, key, method="loss")


@functools.partial(compiled, static=["network"])
def _gains(
    parameters: PyTree, example: Example, network: Matcher, metric: Metric
) -> Float[Array, "2"]:
    """What d_g falls by under the network's match, and under that of the long search."""
    problem, targets = _shown(network, metric, example), example.targets
    match = Solve(network)(problem, jax.random.key(0), (parameters, 1))
    exact = problem._replace(edge_gains=targets.edge_gains)
    return jax.vmap(match_gain, (None, 0))(exact, jnp.stack([match, targets.searched]))
