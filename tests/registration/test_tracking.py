"""`track`, against series whose history is known."""

import itertools

import numpy as np
import pytest
from small_graphs import load_text, swc_text

import sgm_jax as sgm
from benchmarks.tracking import JITTER_ONLY, accuracy
from sgm_jax.synthetic.series import growing_series

# A trunk of 10 that forks into twigs of 5 and 13, and a second trunk of 6.
PLANT = [
    (1, 1, 0, 0, 0, 1, -1),
    (2, 3, 0, 4, 0, 1, 1),
    (3, 3, 0, 10, 0, 1, 2),
    (4, 3, 3, 14, 0, 1, 3),
    (5, 3, 0, 15, 12, 1, 3),
    (6, 3, -6, 0, 0, 1, 1),
]
SPROUT = (7, 3, 4, 4, 0, 1, 2)
GROWTH = (8, 3, 6, 18, 0, 1, 4)


@pytest.fixture
def tracked(tmp_path):
    def run(*frames, **options):
        return sgm.track([load_text(tmp_path, swc_text(rows)) for rows in frames], **options)

    return run


def histories(tracks):
    lengths, events = tracks.lengths.round(6).tolist(), tracks.events[:, 1:].tolist()
    return sorted(zip(lengths, events, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_identities_and_events_of_a_series_with_turnover(seed):
    series = growing_series(sgm.branched_cell(60, seed), 10, seed)
    assert {"extended", "retracted", "appeared", "lost", "missed"} <= set(series.events.flat)
    tracks = sgm.track(series.graphs)
    assert min(accuracy(series, tracks)) >= 0.95
    totals = np.diff([graph.lengths.sum() for graph in series.graphs])
    np.testing.assert_allclose(tracks.changes[:, 1:].sum(axis=0), totals)
    np.testing.assert_allclose(sum(tracks.totals.values()), totals)


def test_jitter_alone_is_stable():
    series = growing_series(sgm.branched_cell(60, 5), 10, 5, JITTER_ONLY._replace(jitter=0.03))
    assert np.mean(sgm.track(series.graphs).events[:, 1:] == "stable") >= 0.95


def test_a_sprout_leaves_its_parent_whole_and_growth_has_a_rate(tracked):
    tracks = tracked(PLANT, [*PLANT, SPROUT, GROWTH], times=[1, 3])
    assert histories(tracks) == [
        ([0, 4], ["appeared"]),
        ([5, 10], ["extended"]),
        ([6, 6], ["stable"]),
        ([10, 10], ["stable"]),
        ([13, 13], ["stable"]),
    ]
    assert sorted(tracks.rates[:, 1].round(6)) == [0, 0, 0, 2, 2.5]
    assert tracked(PLANT, [*PLANT, GROWTH], min_change=6).counts["stable"] == 4


def test_a_missed_branch_keeps_its_identity_within_the_gap(tracked):
    without = [row for row in PLANT if row[0] != 4]
    assert histories(tracked(PLANT, without, PLANT)) == [
        ([5, 0, 5], ["missed", "stable"]),
        ([6, 6, 6], ["stable", "stable"]),
        ([10, 10, 10], ["stable", "stable"]),
        ([13, 13, 13], ["stable", "stable"]),
    ]
    longer = PLANT, without, without, PLANT
    assert tracked(*longer).counts["lost"] == tracked(*longer).counts["appeared"] == 1
    assert tracked(*longer, gap=2).counts["missed"] == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"times": [0, 1, 2]}, "2 frames but 3 times"),
        ({"times": [1, 1]}, "later than"),
        ({"times": [0, np.nan]}, "later than"),
        ({"min_change": -1}, "least change"),
        ({"gap": -1}, "gap"),
    ],
)
def test_bad_options_are_named(tracked, options, cause):
    with pytest.raises(sgm.InputError, match=cause):
        tracked(PLANT, PLANT, **options)


@pytest.mark.parametrize("plant", ["M01", "M06", "T03", "T05"])
def test_the_stem_of_a_real_plant_keeps_its_identity(real_data, plant):
    """In these plants the tracing starts at the foot of the stem in every frame."""
    tracks = sgm.track(frames_of(real_data, plant))
    stems = set()
    for graph, pieces in zip(tracks.graphs, tracks.pieces, strict=True):
        foot = graph.node_names.index("1")
        stems |= {p.branch for p in pieces if graph.edges[p.edge, 0] == foot and p.start == 0}
    assert len(stems) == 1


def frames_of(real_data, plant):
    return sgm.load_graphs(sorted(real_data.glob(f"longitudinal/*/{plant}_*")))[1]


def test_sure_identities_stay_when_a_frame_is_turned(real_data):
    before, after = frames_of(real_data, "T03")[7:9]

    def followed(signs, least):
        tracks = sgm.track([before, after.mapped(lambda points: points * signs)])
        chosen = tracks.seen.all(axis=1) & (tracks.confidence[:, 1] >= least)
        return set(map(tuple, tracks.lengths[chosen].round(4)))

    for one, other in itertools.permutations([(1, 1, 1), (-1, -1, 1)]):
        assert set() < followed(one, 0.9) <= followed(other, 0)


def test_no_branch_that_doubles_is_stable_in_a_plant_that_grows_fast(real_data):
    tracks = sgm.track(frames_of(real_data, "T03"))
    before, gained = tracks.lengths[:, :-1], tracks.changes[:, 1:]
    doubled = (before > 0) & (gained >= np.maximum(before, np.median(tracks.lengths[tracks.seen])))
    assert doubled.sum() > 5 and set(tracks.events[:, 1:][doubled]) == {"extended"}


def test_unrelated_specimens_are_flagged():
    cells = [sgm.branched_cell(20 + 5 * seed, seed) for seed in range(6)]
    assert not any(sgm.track(cells).same_structure)


def test_a_leaf_that_swings_is_not_lost(tracked):
    swung = [*PLANT[:4], (5, 3, 0, 22, 5, 1, 3), PLANT[5]]
    assert set(tracked(PLANT, swung).events[:, 1]) == {"stable"}
