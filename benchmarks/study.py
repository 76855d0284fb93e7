"""How far the statistics can be trusted, on made-up cells: `python -m benchmarks.study`."""

from dataclasses import replace

import numpy as np

import sgm_jax as sgm
from benchmarks.timing import print_header, print_row
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.editing import tip_edges
from sgm_jax.statistics.comparison import group_test
from sgm_jax.statistics.permutations import design_of

NOISE = sgm.Changes(turn=True)  # every branch swings and stretches; twigs are lost and added
STUDIES = 1000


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
            apart = [sgm.register(truth, g).distance for g in [sgm.mean(copies).graph, *copies]]
            results.append([apart[0], min(apart[1:]), apart[0] < min(apart[1:])])
        own, nearest, wins = np.mean(results, axis=0).tolist()
        print_row([name, own, nearest, f"{wins * trials:.0f} of {trials}"])


if __name__ == "__main__":
    for part in (means_of_copies, planted_differences, false_alarms):
        part(np.random.default_rng(0))
        print()
