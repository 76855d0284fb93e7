"""Nearest neighbours: the shapes closest to a query, and how well they tell its label."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.errors import InputError
from sgm_jax.statistics.distances import pair_distances
from sgm_jax.statistics.permutations import Labellings, memberships, p_values
from sgm_jax.statistics.study import Study

NEIGHBOURS = 5  # that vote on a label


class Neighbours(NamedTuple):
    """For each query, the closest shapes of the library, nearest first."""

    indices: Int[np.ndarray, "queries count"]
    distances: Float[np.ndarray, "queries count"]
    labels: list[str] | None  # of most of them; a tie goes to the nearest
    agreement: Float[np.ndarray, " queries"] | None  # the share of them with that label


def find_neighbours(
    study: Study,
    queries: Int[np.ndarray, " queries"],
    size: int,
    count: int,
    labels: Sequence[str] | None,
) -> Neighbours:
    """The study's first `size` graphs are the library. No query is its own neighbour."""
    if count < 1:
        raise InputError(f"count is {count}, but must be at least 1.")
    others: Bool[np.ndarray, "queries size"] = queries[:, None] != np.arange(size)
    count = min(count, others.sum(axis=1).min())
    if count == 0:
        raise InputError("The library holds nothing but the query.")
    rows, columns = np.nonzero(others)
    distances = np.full(others.shape, np.inf)
    pairs = np.column_stack([queries[rows], columns])
    distances[others] = pair_distances(study.forms, pairs, study.settings)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(distances, indices, axis=1)
    if labels is None:
        return Neighbours(indices, distances, None, None)
    winners = [Counter(labels[index] for index in row).most_common(1)[0] for row in indices]
    shares = np.array([votes / count for _, votes in winners])
    return Neighbours(indices, distances, [label for label, _ in winners], shares)


class Classification(NamedTuple):
    """Each specimen's group as told from the others, with its whole block held out."""

    predicted: Int[np.ndarray, " N"]
    confusion: Int[np.ndarray, "true predicted"]
    accuracy: float
    balanced_accuracy: float  # the mean over groups of the share that was told rightly
    chance: float  # of the balanced accuracy
    p_value: float


def cross_validate(
    distances: Float[np.ndarray, "N N"],
    blocks: Int[np.ndarray, " N"],
    labellings: Labellings,
    shares: Float[np.ndarray, " N"] | float = 1.0,
) -> Classification:
    """A vote counts for less the larger its group, so that no group wins by its size.

    In the balanced accuracy, each specimen counts for its share of its unit.
    """
    together = blocks[:, None] == blocks
    nearest = np.argsort(np.where(together, np.inf, distances), 1, kind="stable")[:, :NEIGHBOURS]
    by_rank = 1 + 1e-3 * 0.5 ** np.arange(nearest.shape[1])  # a tie goes to the nearest
    weights = by_rank * ~np.take_along_axis(together, nearest, axis=1)

    def predictions(members: np.ndarray) -> np.ndarray:
        # Sizes without the held-out block would favour its own group, and so give away its label.
        sizes = members.sum(axis=2, keepdims=True)
        return np.argmax(np.sum(members[..., nearest] * weights, axis=3) / sizes, axis=1)

    def balanced(members: np.ndarray) -> np.ndarray:
        right = members * (predictions(members)[:, None] == np.arange(members.shape[1])[:, None])
        return np.mean(np.sum(right * shares, axis=2) / np.sum(members * shares, axis=2), axis=1)

    scores = np.concatenate([balanced(few) for few in memberships(labellings, nearest.size)])
    groups, observed = labellings[0], next(memberships(labellings[:1], 1))
    predicted, count = predictions(observed)[0], observed.shape[1]
    confusion = np.zeros((count, count), int)
    np.add.at(confusion, (groups, predicted), 1)
    accuracy = float(np.mean(predicted == groups))
    return Classification(
        predicted, confusion, accuracy, float(scores[0]), 1 / count, float(p_values(scores))
    )
