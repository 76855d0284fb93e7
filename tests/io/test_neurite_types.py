"""Each stretch of an SWC file has its neurite's type, whatever the program wrote."""

import numpy as np
import pytest
from small_graphs import CELL, load_text, swc_text

import sgm_jax as sgm
from sgm_jax.graphs.editing import length_by_type
from sgm_jax.statistics.descriptors import describe
from sgm_jax.statistics.settings import Settings
from sgm_jax.statistics.study import prepare_study


def typed(*types):
    return [(row[0], kind, *row[2:]) for row, kind in zip(CELL, types, strict=True)]


def chain(count, step, radius, parent=1, kind=1):
    """Samples from 10 on, along x."""
    return [
        (10 + at, kind, step * (at + 1), 0, 0, radius, 9 + at if at else parent)
        for at in range(count)
    ]


TWO_FORKS = [(10, 5, 0, 0, 7, 1, 1), (11, 6, 0, 0, 9, 1, 10), (12, 5, 3, 0, 7, 1, 10)]
TWO_FORKS += [(13, 4, 4, 0, 7, 1, 12), (14, 6, 5, 0, 7, 1, 13), (15, 6, 3, 5, 7, 1, 12)]
LENGTHS = {
    "forks and tips": (typed(1, 3, 5, 6, 6, 2, 6), {2: 10, 3: 23}),
    "tips alone": (typed(1, 3, 3, 6, 6, 2, 6), {2: 10, 3: 23}),
    "forks and tips of no type": (typed(1, 0, 5, 6, 6, 0, 6), {0: 33}),
    "forks next to the soma": (typed(1, 3, 5, 6, 6, 2, 6) + TWO_FORKS, {2: 10, 3: 23, 4: 19}),
    "5 and 6 as real types": (typed(1, 5, 5, 5, 5, 6, 6), {5: 23, 6: 10}),
    "an axon from a fork": (typed(1, 3, 3, 3, 2, 3, 3), {2: 13, 3: 20}),
    "an axon from a dendrite's end": (typed(1, 3, 3, 3, 3, 3, 2), {2: 6, 3: 27}),
    "the soma's type within a dendrite": (typed(1, 3, 1, 1, 3, 2, 2), {2: 10, 3: 23}),
    "a thin process as soma": (CELL + chain(20, 10, 0.5), {0: 200, 2: 10, 3: 10, 4: 13}),
    "a thick process as soma": (CELL + chain(20, 10, 2), {0: 200, 2: 10, 3: 10, 4: 13}),
    "an axon's start as soma": (
        [*CELL, *chain(3, 3, 0.3), (13, 2, 20, 0, 0, 0.3, 12)],
        {2: 30, 3: 10, 4: 13},
    ),
    "a process as soma, with no radii": (
        [(*row[:5], 0, row[6]) for row in CELL + chain(20, 10, 0)],
        {0: 200, 2: 10, 3: 10, 4: 13},
    ),
    "all as soma": ([(1, 1, 0, 0, 0, 10, -1), *chain(4, 21, 0.5)], {0: 84}),
}


@pytest.mark.parametrize("case", LENGTHS)
def test_only_keeps_the_length_of_each_type_round_one_soma(tmp_path, case):
    rows, lengths = LENGTHS[case]
    graph = load_text(tmp_path, swc_text(rows))
    reported = describe(graph)["length_by_type"]
    assert reported == pytest.approx({str(kind): length for kind, length in lengths.items()})
    assert not graph.nodes[graph.soma].any()
    for kind, length in lengths.items():
        part = sgm.load_graph(tmp_path / "cell.swc", only=[kind])
        assert (part.lengths.sum(), part.components.max()) == (pytest.approx(length), 0)


@pytest.mark.parametrize("other", [3, 7])
def test_an_axon_is_dropped_even_as_the_lesser_part_of_a_branch(tmp_path, other):
    graph = load_text(tmp_path, swc_text(typed(1, other, other, other, other, 2, other)))
    study = prepare_study([graph], Settings(axons="drop", mirror=False))
    assert length_by_type(study.graphs[0]) == pytest.approx({other: 29})


def test_the_thin_outline_of_a_soma_is_no_process(tmp_path):
    turns = np.arange(1, 12) * np.pi / 6
    ring = [
        (10 + at, 1, 20 * np.sin(turn), 0, 20 * np.cos(turn) - 20, 0.1, 9 + at if at else 1)
        for at, turn in enumerate(turns)
    ]
    assert load_text(tmp_path, swc_text(CELL + ring)).lengths.sum() == pytest.approx(33)


def test_a_long_soma_without_radii_is_no_process(tmp_path):
    soma = [(1, 1, 0, 0, 0, 0, -1), *chain(4, 2, 0)]
    neurites = [(20, 2, 4, 5, 0, 0.5, 11), (21, 3, 4, -7, 0, 0.5, 11)]
    assert length_by_type(load_text(tmp_path, swc_text(soma + neurites))) == {2: 5, 3: 7}


def test_the_arteries_keep_their_types(real_data):
    for file in sorted(real_data.glob("arteries/*.swc"))[::8]:
        rows = np.loadtxt(file)
        types = sgm.load_graph(file).tracing.types
        np.testing.assert_array_equal(types, rows[rows[:, 0].argsort(), 1])
