"""The type of each stretch of a tree, where a program's types say something else.

Links run from parent to child.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from sgm_jax.geometry.vectors import norms
from sgm_jax.graphs.tracing import SOMA, UNDEFINED, Tracing

FORK, TIP = 5, 6  # as navis and Horta use these types; in other files they name whole branches
MARKS_IN_PLACE = 0.9  # editing leaves a few astray; of a real type, at most 2 in 3 would be
WIDEST_SOMA = 10  # in radii


def with_neurite_types(tracing: Tracing) -> Tracing:
    """Marks of forks and tips, and processes left as soma, get the type of their neurite.

    That is the type of the stretch before or, next to the soma, of the stretch after.
    """
    parents = np.arange(len(tracing.types))  # a root is its own
    parents[tracing.links[:, 1]] = tracing.links[:, 0]
    untyped = _marks(tracing) | _processes_typed_as_soma(tracing, parents)
    if not untyped.any():
        return tracing
    children = np.arange(len(parents))  # one for each sample, if possible with a type or a child
    promise = 2 * ~untyped + (tracing.degrees > 1)
    parent, child = tracing.links[np.argsort(promise[tracing.links[:, 1]], kind="stable")].T
    children[parent] = child
    types = np.where(untyped, UNDEFINED, tracing.types)
    for steps in (parents, children, parents):
        sources = last_reached(np.where(untyped, steps, np.arange(len(steps))))
        found = untyped & ~untyped[sources] & (types[sources] != SOMA)
        types, untyped = np.where(found, types[sources], types), untyped & ~found
    return replace(tracing, types=types)


def last_reached(steps: Int[np.ndarray, " samples"]) -> Int[np.ndarray, " samples"]:
    """Where following `steps` from each sample ends: one that steps to itself, or on a cycle."""
    for _ in range(len(steps).bit_length()):
        steps = steps[steps]
    return steps


def _marks(tracing: Tracing) -> Bool[np.ndarray, " samples"]:
    """The samples of types 5 and 6, if those lie on forks and tips and not along branches."""
    types, children = tracing.types, np.bincount(tracing.links[:, 0], minlength=len(tracing.types))
    marks = np.isin(types, [FORK, TIP])
    in_place = np.where(types == FORK, children > 1, tracing.degrees <= 1)
    return marks & (in_place[marks].sum() >= MARKS_IN_PLACE * marks.sum())


def _processes_typed_as_soma(
    tracing: Tracing, parents: Int[np.ndarray, " samples"]
) -> Bool[np.ndarray, " samples"]:
    """Runs of the soma's type that are thin and leave its ball, or that cross much of the cell."""
    typed, samples = tracing.types == SOMA, np.arange(len(parents))
    thickest = np.where(typed, tracing.radii, -np.inf).argmax()
    radius = tracing.radii[thickest]
    thin = typed & (tracing.radii <= radius / 2) & (radius > 0)
    outlined = radius == 0 and tracing.radii.any()  # where a process would have a radius
    if typed.sum() < 2 or outlined or (typed.all() and not _has_body(tracing, thickest)):
        return np.zeros_like(typed)
    processes = _far_runs(tracing, parents, thin, 2 * radius)
    processes |= thin & ~typed[parents[_run_starts(parents, thin)]]  # in the middle of a neurite
    across = max(WIDEST_SOMA * radius, np.ptp(tracing.points, axis=0).max() / 4)
    others = typed & ~processes & (samples != thickest)
    return processes | _far_runs(tracing, parents, others, across)


def _has_body(tracing: Tracing, thickest: np.intp) -> bool:
    """Whether all that is even a quarter as thick as this sample lies close round it."""
    radius = tracing.radii[thickest]
    thick = tracing.points[tracing.radii >= radius / 4]
    return norms(thick - tracing.points[thickest]).max() <= 2 * radius


def _run_starts(
    parents: Int[np.ndarray, " samples"], chosen: Bool[np.ndarray, " samples"]
) -> Int[np.ndarray, " samples"]:
    """For each chosen sample, the first of the unbroken run of chosen ones that leads to it."""
    return last_reached(np.where(chosen & chosen[parents], parents, np.arange(len(parents))))


def _far_runs(
    tracing: Tracing,
    parents: Int[np.ndarray, " samples"],
    chosen: Bool[np.ndarray, " samples"],
    limit: float,
) -> Bool[np.ndarray, " samples"]:
    """The runs of chosen samples that end far from their start. An outline comes back to it."""
    samples, runs = np.arange(len(parents)), _run_starts(parents, chosen)
    starts = np.where(tracing.types[parents[runs]] == SOMA, parents[runs], runs)
    reach = norms(tracing.points - tracing.points[starts])
    last = ~np.isin(samples, parents[chosen & (parents != samples)])
    farthest, ending = np.zeros((2, len(samples)))
    np.maximum.at(farthest, runs, reach)
    np.maximum.at(ending, runs[last], reach[last])
    return chosen & (ending > np.maximum(limit, 0.75 * farthest))[runs]
