"""How far the statistics can be trusted, on made-up cells: `python -m benchmarks.study`."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import sgm_jax as sgm
from benchmarks.timing import print_header, print_row
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.editing import tip_edges
from sgm_jax.statistics.comparison import group_test
from sgm_jax.statistics.permutations import design_of

NOISE = sgm.Changes(turn=True)  # every branch swings and stretches; twigs are lost and added
STUDIES = 1000
# The cells of each animal, in two groups.
DESIGNS = {
    "3 and 15 in both groups": ([3, 15] * 3, [3, 15] * 3),
    "3 in one group, 15 in the other": ([3] * 6, [15] * 6),
    "Mostly 3, one of 15": ([3, 3, 3, 3, 15], [3, 3, 3, 3, 15]),
    "From 1 to 15": ([1, 2, 4, 7, 11, 15], [1, 1, 3, 5, 9, 15]),
    "4 animals of 3, 8 of 15": ([3] * 4, [15] * 8),
    "8 animals of 3, 4 of 15": ([3] * 8, [15] * 4),
}


def false_alarms(rng: np.random.Generator) -> None:
    """Studies drawn from 24 animals, whose cells are copies of a cell of their own."""
    animals = np.repeat(np.arange(24), 4)
    models = [sgm.branched_cell(int(rng.integers(30, 60)), rng) for _ in range(24)]
    cells = [sgm.altered_copy(models[animal], rng, NOISE).target for animal in animals]
    distances, rejected = sgm.pairwise_distances(cells), np.zeros(4)
    for _ in range(STUDIES):
        chosen = rng.permutation(24)[:14]
        at = np.concatenate([rng.permutation(4)[: rng.integers(2, 5)] + 4 * one for one in chosen])
        by_animal = np.isin(animals[at], chosen[:7])
        designs = [
            design_of(rng.permutation(by_animal)),
            design_of(by_animal, animals[at]),
            design_of(np.arange(len(at)) % 2, animals[at]),
            design_of(by_animal),
        ]
        tests = [group_test(distances[np.ix_(at, at)], design, 199, rng) for design in designs]
        rejected += [test.p_value <= 0.05 for test in tests]
    print_header("Labels, with no true difference", f"Rejected of {STUDIES:,}")
    kinds = ["at random", "by animal, with blocks", "within animals, with blocks"]
    for kind, count in zip([*kinds, "by animal, blocks ignored"], rejected, strict=True):
        print_row([kind, f"{count / STUDIES:.1%}"])


def rejects(
    distances: np.ndarray, points: np.ndarray, design: tuple[list, list], rng: np.random.Generator
) -> list[bool]:
    """Whether p ≤ 0.05 for cells with their animals as blocks, and for the animals' mean points."""
    sizes, groups = np.concatenate(design), np.repeat([0, 1], list(map(len, design)))
    animals = np.repeat(np.arange(len(sizes)), sizes)
    means = np.array([points[animals == one].mean(axis=0) for one in range(len(sizes))])
    tests = [
        group_test(distances, design_of(groups[animals], animals), 999, rng),
        group_test(cdist(means, means), design_of(groups), 999, rng),
    ]
    return [test.p_value <= 0.05 for test in tests]


def point_study(design: tuple[list, list], differ: bool, rng: np.random.Generator) -> list[bool]:
    """Cells are points in five dimensions, which scatter twice as widely as their animals."""
    sizes = np.concatenate(design)
    centres = rng.normal(size=(len(sizes), 5))
    centres[: len(design[0])] += 1.5 * differ
    points = centres.repeat(sizes, axis=0) + 2 * rng.normal(size=(sizes.sum(), 5))
    return rejects(cdist(points, points), points, design, rng)


def unequal_animals(rng: np.random.Generator) -> None:
    """Each animal flattens its 15 cells by a factor of its own. Twelve of 24 do so by more."""
    factors = np.exp(rng.normal(np.repeat([0, -0.8], 12), 0.2)).repeat(15)
    cells = [sgm.branched_cell(40, rng).mapped(partial(np.multiply, [1, 1, z])) for z in factors]
    distances = sgm.pairwise_distances(cells)
    centring = np.eye(len(cells)) - 1 / len(cells)
    variances, axes = np.linalg.eigh(-0.5 * centring @ distances**2 @ centring)
    points = axes * np.sqrt(variances.clip(0))  # principal coordinates, which can be averaged

    def cell_study(design: tuple[list, list], differ: bool, rng: np.random.Generator) -> list[bool]:
        animals = rng.permutation(24)
        first = animals[animals < 12] if differ else animals[:12]
        second = np.setdiff1d(animals, first)
        chosen = [*first[: len(design[0])], *rng.permutation(second)[: len(design[1])]]
        drawn = zip(chosen, np.concatenate(design), strict=True)
        at = np.concatenate([15 * one + rng.permutation(15)[:size] for one, size in drawn])
        return rejects(distances[np.ix_(at, at)], points[at], design, rng)

    print_header("Cells an animal", "Of", "False alarms", "On means", "Power", "On means")
    for kind, study in (("points", point_study), ("cells", cell_study)):
        for name, design in DESIGNS.items():
            runs = [
                [study(design, differ, rng) for differ in (False, True)] for _ in range(STUDIES)
            ]
            print_row([name, kind, *(f"{share:.1%}" for share in np.mean(runs, axis=0).flat)])


def with_changed_twig(graph: sgm.ShapeGraph, edge: int, matrix: np.ndarray) -> sgm.ShapeGraph:
    """The graph with one twig mapped linearly about its base."""
    tracing, _, paths = graph.traced
    samples = paths.take(np.array([edge])).samples
    samples = samples if graph.degrees[graph.edges[edge, 1]] == 1 else samples[::-1]
    points = tracing.points.copy()
    points[samples] = points[samples[0]] + (points[samples] - points[samples[0]]) @ matrix
    return graph_of(replace(tracing, points=points))


def planted_differences(rng: np.random.Generator, trials: int = 5) -> None:
    """Twelve copies of a cell against twelve in which its longest twig is changed."""
    changes = {"1.6 times as long": 1.6 * np.eye(3), "turned": np.roll(np.eye(3), 1, axis=0)}
    print_header("One twig is", "p ≤ 0.05", "Ranked first, p ≤ 0.05", "Other branches flagged")
    for name, matrix in changes.items():
        results = []
        for _ in range(trials):
            cell = sgm.branched_cell(40, rng)
            edge = max(tip_edges(cell, cell.lengths), key=cell.lengths.__getitem__)
            models = [cell] * 12 + [with_changed_twig(cell, edge, matrix)] * 12
            copies = [sgm.altered_copy(model, rng, NOISE).target for model in models]
            found = sgm.compare(copies, [0] * 12 + [1] * 12, permutations=999)
            # A twig turned far enough is on the mean twice, once as each group has it.
            fits = [
                sgm.register(models[at], found.mean.graph, align="deformable") for at in (0, -1)
            ]
            chains = fits[0].chains + fits[1].chains
            right = [at for own, other in chains if edge in own.edges for at in other.edges]
            flagged = np.flatnonzero(found.branch_tests.p_adjusted.min(axis=1) <= 0.05)
            first = found.ranked_branches[0][0]
            located = first in right and first in flagged
            results.append([found.p_value <= 0.05, located, len(np.setdiff1d(flagged, right))])
        found_in, located_in, others = np.sum(results, axis=0)
        print_row([name, f"{found_in} of {trials}", f"{located_in} of {trials}", others / trials])


def means_of_copies(rng: np.random.Generator, trials: int = 5) -> None:
    print_header("Ten noisy copies of", "d_g of the mean", "Of the nearest copy", "Mean is nearer")
    for name, make in (("a cell", sgm.branched_cell), ("a retina", sgm.vessel_network)):
        results = []
        for _ in range(trials):
            truth = make(40, rng)
            copies = [sgm.altered_copy(truth, rng, NOISE).target for _ in range(10)]
            apart = [
                sgm.register(truth, graph, align="rigid").distance
                for graph in [sgm.mean(copies).graph, *copies]
            ]
            results.append([apart[0], min(apart[1:]), apart[0] < min(apart[1:])])
        own, nearest, wins = np.mean(results, axis=0).tolist()
        print_row([name, own, nearest, f"{wins * trials:.0f} of {trials}"])


if __name__ == "__main__":
    for part in (means_of_copies, planted_differences, false_alarms, unequal_animals):
        part(np.random.default_rng(0))
        print()
