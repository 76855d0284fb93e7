"""Training either mesh network: its examples, its loss, its optimiser and its validation."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, PyTree

from sgm_jax.errors import InputError
from sgm_jax.geometry.components import distinct_edges
from sgm_jax.geometry.vectors import squared_distances
from sgm_jax.meshes.mesh import Mesh, MeshPair, checked
from sgm_jax.meshes.model.features import load_model, network_for
from sgm_jax.meshes.model.network import MeshNetwork
from sgm_jax.meshes.model.paper import (
    MeshGraph,
    PaperNetwork,
    Regression,
    l1_losses,
    mesh_graph,
)
from sgm_jax.meshes.model.tokens import gaussian
from sgm_jax.runtime.cache import digest
from sgm_jax.runtime.weights import Weights
from sgm_jax.synthetic.meshes import creature
from sgm_jax.training.loop import Task, train
from sgm_jax.training.mesh_pairs import (
    WHOLE_VIEWS,
    Kind,
    Scan,
    draw_family,
    kind_of,
    pair_stream,
)
from sgm_jax.training.recipes import MeshRecipe

Item = TypeVar("Item")

SHARPNESS = 24.0  # similarities are multiplied by this before the softmax
LABEL_RADIUS = 0.02  # in √area: how far from its true place a token still counts as right
VALIDATION_FAMILIES = 6
FRESH_RATE, TUNING_RATE = 4e-3, 1e-3  # from random weights, and from trained ones
MADE_UP_MESHES = 5
LEARNING_RATE = 3e-4  # of the paper's model


def train_meshes(
    out: str | Path,
    meshes: Sequence[Mesh] = (),
    recipe: MeshRecipe = MeshRecipe(),  # noqa: B008
    *,
    pairs: Sequence[MeshPair] = (),
    start: str | Path | None = None,
    plot: Callable[[Path], None] = lambda folder: None,
    show_progress: bool = True,
) -> Weights:
    """Train the mesh matcher in the folder `out`, or resume the run there.

    Afterwards `match_meshes(..., weights=out)` uses the weights that validated best.

    Args:
        out: The run's folder.
        meshes: Whole meshes with no labels, which are cut and bent into pairs.
        recipe: The network and the schedule.
        pairs: Meshes with known correspondence. With neither kind of data, meshes are made up.
        start: The folder or weights file of an earlier run, whose weights to start from.
        plot: Called with the folder after each validation.
        show_progress: Draw a progress bar.
    """
    task = mesh_task(meshes, pairs, recipe, start)
    return train(task, Path(out), plot=plot, show_progress=show_progress)


def mesh_task(
    meshes: Sequence[Mesh], pairs: Sequence[MeshPair], recipe: MeshRecipe, start: str | Path | None
) -> Task:
    """Every fifth unlabelled mesh is held out. With fewer, new views of the data validate."""
    recipe.check()
    parameters = _first_parameters(recipe, start)
    if recipe.preset == "paper":
        if meshes or not pairs:
            raise InputError(
                "The paper's model learns from --pairs with truth, and from no --data."
            )
        examples, held_examples = _split(examples_of(pairs))
        return paper_task(examples, held_examples or examples, recipe, parameters)
    if not (meshes or pairs):
        meshes = [creature(seed) for seed in range(1, MADE_UP_MESHES + 1)]
    kinds, held = _split([kind_of(checked(mesh)) for mesh in meshes])
    for target in dict.fromkeys(pair.target for pair in pairs):
        kinds.append(kind_of(target, [pair for pair in pairs if pair.target is target]))
    return _contrastive_task(kinds, held or kinds[::-1], recipe, parameters)


def _split(items: list[Item]) -> tuple[list[Item], list[Item]]:
    return [item for index, item in enumerate(items) if index % 5 != 4], items[4::5]


def _first_parameters(recipe: MeshRecipe, start: str | Path | None) -> PyTree | None:
    """Those of `start`, or else the shipped ones if they fit, or None to start afresh."""
    if recipe.fresh and start is not None:
        raise InputError("Give either --fresh or --start.")
    model = load_model(start)
    fits = model.network == network_for(recipe.settings(""))
    if start is not None and not fits:
        raise InputError(f"{start} holds another network. Repeat its preset, operator and width.")
    return jax.device_get(model.parameters) if fits and not recipe.fresh else None


def _contrastive_task(
    kinds: Sequence[Kind], held_out: Sequence[Kind], recipe: MeshRecipe, start: PyTree | None
) -> Task:
    """Validation is the mean distance by which the most similar token misses, in % of √area."""
    network = MeshNetwork(recipe.operator, recipe.channels)
    pairs, tests = pair_stream(kinds, recipe.seed), validation_pairs(held_out)
    rate = recipe.learning_rate or (FRESH_RATE if start is None else TUNING_RATE)
    if start is None:
        tokens = (view.tokens for view in tests[0])
        start = jax.jit(network.init)(jax.random.key(recipe.seed), *tokens)["params"]

    def similarities(parameters: PyTree, pair: tuple[Scan, Scan]) -> Float[Array, "n m"]:
        features: Any = network.apply({"params": parameters}, pair[0].tokens, pair[1].tokens)
        return features[0] @ features[1].T

    def loss(parameters: PyTree, pair: tuple[Scan, Scan]) -> Array:
        return contrastive_loss(similarities(parameters, pair), pair[0].places, pair[1].places)

    @jax.jit
    def error(parameters: PyTree, pair: tuple[Scan, Scan]) -> Array:
        missed = pair[1].places[similarities(parameters, pair).argmax(axis=1)] - pair[0].places
        return 100 * jnp.linalg.norm(missed[:, :3], axis=1).mean()

    meshes = [instance.mesh for kind in kinds for instance in kind.instances]
    data = digest(part for mesh in meshes for part in (mesh.faces, mesh.vertices.round(4)))[:16]
    return Task(
        settings=recipe.settings(data),
        parameters=start,
        optimiser=_optimiser(rate, recipe.steps),
        example=lambda step, index: pairs((step - 1) * recipe.batch_size + index),
        loss=loss,
        validate=lambda parameters: float(np.mean([error(parameters, pair) for pair in tests])),
        steps=recipe.steps,
        batch_size=recipe.batch_size,
        interval=recipe.interval,
    )


def validation_pairs(kinds: Sequence[Kind]) -> list[tuple[Scan, Scan]]:
    """The same pairs in every run, so that runs can be compared."""
    rng = np.random.default_rng(0)
    count = min(VALIDATION_FAMILIES, 2 * len(kinds))
    families = [draw_family(kinds[index % len(kinds)], rng) for index in range(count)]
    return [(view, views[0]) for views in families for view in views[WHOLE_VIEWS:]]


def contrastive_loss(
    similarities: Float[Array, "n m"],
    source_places: Float[ArrayLike, "n k"],
    target_places: Float[ArrayLike, "m k"],
) -> Array:
    """Cross-entropy both ways against soft labels, over the tokens that the other shape has too."""
    labels = gaussian(
        squared_distances(jnp.asarray(source_places), jnp.asarray(target_places)), LABEL_RADIUS
    )
    scores = SHARPNESS * similarities
    odds, rewards = jnp.exp(scores), labels * scores
    losses, shared = [], []
    for axis in (0, 1):
        losses.append(jnp.log(odds.sum(axis)) - rewards.sum(axis) / labels.sum(axis))
        shared.append(labels.max(axis) > np.exp(-2))
    total = jnp.sum(jnp.concatenate(losses), where=jnp.concatenate(shared))
    return total / jnp.maximum(jnp.concatenate(shared).sum(), 1)


def _optimiser(peak: float, steps: int) -> optax.GradientTransformation:
    """Muon, whose rate rises briefly and falls to zero over the last 70% of the steps."""

    def rate(step: Array) -> Array:
        rising, falling = (
            (step + 1) / min(60, steps / 10),
            (1 - step / steps) / 0.7,
        )
        return peak * jnp.minimum(jnp.minimum(rising, falling), 1)

    muon = optax.contrib.muon(rate, ns_steps=4, beta=0.93, weight_decay=0.03, consistent_rms=0.2)
    return optax.chain(optax.clip_by_global_norm(1.0), muon)


class PaperExample(NamedTuple):
    source: MeshGraph
    target: MeshGraph
    truth: Regression
    known: Bool[Array, "n"]


def examples_of(pairs: Sequence[MeshPair]) -> list[PaperExample]:
    """All padded to one size, so that one compiled step serves them."""

    def graphs(meshes: list[Mesh]) -> list[MeshGraph]:
        vertices = max(len(mesh.vertices) for mesh in meshes)
        edges = max(len(distinct_edges(mesh.sides())[0]) for mesh in set(meshes))
        made = {mesh: mesh_graph(mesh, vertices, edges) for mesh in set(meshes)}
        return [made[mesh] for mesh in meshes]

    sources, targets = graphs([p.source for p in pairs]), graphs([p.target for p in pairs])
    examples = []
    for pair, source, target in zip(pairs, sources, targets, strict=True):
        rows = np.zeros((len(source.points), 4), dtype=np.float32)
        rows[pair.vertices] = np.column_stack([pair.triangles + 1, pair.weights])
        truth = Regression._make([rows[:, 0], rows[:, 1:]])
        examples.append(PaperExample._make([source, target, truth, rows[:, 0] > 0]))
    return examples


def paper_task(
    taught: Sequence[PaperExample],
    held: Sequence[PaperExample],
    recipe: MeshRecipe,
    start: PyTree | None = None,
) -> Task:
    """Adam on the sum of the two L1 losses, in epochs. Validation is that sum on `held`."""
    network = PaperNetwork(recipe.operator, recipe.channels, recipe.embedding)

    @jax.jit
    def loss(parameters: PyTree, example: PaperExample) -> Array:
        found: Any = network.apply({"params": parameters}, example.source, example.target)
        return l1_losses(found, example.truth, example.known).sum()

    def example(step: int, index: int) -> PaperExample:
        epoch, place = divmod((step - 1) * recipe.batch_size + index, len(taught))
        return taught[np.random.default_rng([recipe.seed, epoch]).permutation(len(taught))[place]]

    if start is None:
        start = jax.jit(network.init)(jax.random.key(recipe.seed), *taught[0][:2])["params"]
    return Task(
        settings=recipe.settings(digest(jax.tree.leaves(list(taught)))[:16]),
        parameters=start,
        optimiser=optax.adam(recipe.learning_rate or LEARNING_RATE),
        example=example,
        loss=loss,
        validate=lambda parameters: float(np.mean([loss(parameters, each) for each in held])),
        steps=recipe.steps,
        batch_size=recipe.batch_size,
        interval=recipe.interval,
    )
