import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.study import DESIGNS, point_study
from sgm_jax import InputError
from sgm_jax.statistics.comparison import group_test, grouping_of
from sgm_jax.statistics.nearest import cross_validate
from sgm_jax.statistics.pca import embed
from sgm_jax.statistics.permutations import design_of, family_p_values, holm, p_values
from sgm_jax.statistics.spread import spread_test
from sgm_jax.statistics.variance import feature_r2, feature_scores


def run_test(values, groups, blocks=None, permutations=9999, seed=0):
    points = np.reshape(values, (len(values), -1))
    design, rng = design_of(np.array(groups), blocks), np.random.default_rng(seed)
    return group_test(cdist(points, points), design, permutations, rng)


def test_on_a_line_it_is_the_exact_analysis_of_variance():
    samples = np.split(np.random.default_rng(0).normal(size=8) + np.arange(8) / 3, [3, 6])
    found = run_test(np.concatenate(samples), [0, 0, 0, 1, 1, 1, 2, 2])
    truth = stats.permutation_test(
        samples,
        lambda *parts, axis: stats.f_oneway(*parts, axis=axis).statistic,
        alternative="greater",
    )
    assert found.exact and found.labellings == 560
    assert found.p_value == pytest.approx(truth.pvalue)
    assert found.effect_size / (1 - found.effect_size) * 5 / 2 == pytest.approx(truth.statistic)


def test_before_and_after_is_the_paired_test():
    rng = np.random.default_rng(1)
    before = 100 * rng.normal(size=7)
    after = before + rng.normal(0.8, 1, 7)
    found = run_test([*before, *after], [0] * 7 + [1] * 7, np.tile(np.arange(7), 2))
    truth = stats.permutation_test([after - before], np.mean, permutation_type="samples")
    assert found.p_value == pytest.approx(truth.pvalue)


@pytest.mark.parametrize(
    ("groups", "blocks", "smallest"),
    [
        ("aaabbb", None, 2 / 20),
        ("aabbb", None, 1 / 10),
        ("aabbcc", None, 6 / 90),
        ("aaaabbbbb", "112344556", 2 / 20),
        ("abababab", "11223344", 2 / 16),
        ("ababaabb", "11223456", 2 / 24),
    ],
)
def test_groups_far_apart_reach_the_smallest_p_and_no_less(groups, blocks, smallest):
    values = [ord(group) + 1e-3 * at for at, group in enumerate(groups)]
    found = run_test(values, list(groups), blocks and np.array(list(blocks)))
    assert found.smallest_p == pytest.approx(smallest)
    assert found.p_value == pytest.approx(smallest)


@pytest.mark.parametrize("within", [False, True])
def test_with_strong_blocks_and_no_difference_it_rejects_one_study_in_twenty(within):
    rng, rejected = np.random.default_rng(2), 0
    for seed in range(1000):
        blocks = np.repeat(np.arange(14), rng.integers(2, 6, 14))
        points = 3 * rng.normal(size=(14, 4))[blocks] + rng.normal(size=(len(blocks), 4))
        groups = np.arange(len(blocks)) % 2 if within else blocks % 2
        rejected += run_test(points, groups, blocks, 99, seed).p_value <= 0.05
    assert 30 <= rejected <= 70


def test_animals_of_three_and_fifteen_cells_give_the_test_on_their_means():
    rng, animals = np.random.default_rng(7), np.repeat(np.arange(10), [3, 15] * 5)
    values = rng.normal(size=10)[animals] + rng.normal(size=len(animals)) + (animals < 5)
    means = np.bincount(animals, values) / np.bincount(animals)
    truth = stats.permutation_test(
        [means[:5], means[5:]], lambda a, b, axis: a.mean(axis) - b.mean(axis)
    )
    assert run_test(values, animals < 5, animals).p_value == pytest.approx(truth.pvalue)
    design = design_of(animals < 5, animals)
    features = values[:, None, None], np.ones((len(values), 1), bool)
    scores = feature_scores(*features, design, design.labellings(999, rng))
    assert p_values(scores) == pytest.approx(truth.pvalue)


def test_a_few_animals_of_few_cells_raise_no_more_false_alarms():
    rng, design = np.random.default_rng(8), DESIGNS["4 animals of 3, 8 of 15"]
    ours, on_means = np.mean([point_study(design, False, rng) for _ in range(250)], axis=0)
    assert ours < 0.07 < on_means


def test_within_blocks_the_effect_size_is_a_regressions_partial_r2():
    rng, blocks = np.random.default_rng(9), np.repeat(np.arange(4), 10)
    groups = (np.arange(40) % 10 == 0) ^ (blocks % 2 == 1)  # 9:1, and then 1:9
    values = 5 * rng.normal(size=4)[blocks] + 6 * groups + rng.normal(size=40)
    reduced = np.eye(4)[blocks]
    before, after = (np.linalg.lstsq(x, values)[1][0] for x in (reduced, np.c_[reduced, groups]))
    partial = pytest.approx(1 - after / before)
    assert run_test(values, groups, blocks, 99).effect_size == partial
    features = values[:, None, None], np.ones((40, 1), bool)
    assert feature_r2(*features, design_of(groups, blocks)) == partial


def test_a_small_group_that_varies_more_is_seldom_taken_to_lie_elsewhere():
    rng, groups = np.random.default_rng(10), np.arange(28) < 8
    design, values = design_of(groups), np.where(groups, 3, 1) * rng.normal(size=(1000, 28))
    features = values.T[..., None], np.ones((28, 1000), bool)
    ours = p_values(feature_scores(*features, design, design.labellings(199, rng)))
    pooled = stats.ttest_ind(values[:, :8], values[:, 8:], axis=1).pvalue
    assert np.mean(ours <= 0.05) < 0.1 < 0.15 < np.mean(pooled <= 0.05)


@pytest.mark.parametrize(("scale", "shift"), [(1, 4), (3, 0)])
def test_unlike_spreads_are_found_and_a_shift_is_not_taken_for_them(scale, shift):
    rng, design, spreads = np.random.default_rng(11), design_of(np.arange(24) < 10), []
    for _ in range(200):
        points = rng.normal(size=(24, 4))
        points[:10] = scale * points[:10] + shift
        labellings = design.labellings(99, rng)
        spreads.append(spread_test(cdist(points, points), np.arange(24), design, labellings))
    assert np.mean([(s.p_value <= 0.05) == (scale > 1) for s in spreads]) > 0.9
    assert np.mean([s.encloses(0, 1) == (scale > 1) for s in spreads]) > 0.95


def test_many_tests_raise_a_false_alarm_in_one_study_in_twenty_and_find_the_true_one():
    rng, design, alarms = np.random.default_rng(3), design_of(np.arange(20) % 2), 0
    for _ in range(400):
        features, known = rng.normal(size=(20, 30, 2)), rng.random((20, 30)) < 0.8
        features[::2, 7] += 4
        p = family_p_values(feature_scores(features, known, design, design.labellings(99, rng)))
        assert p[7] <= 0.05
        alarms += np.delete(p, 7).min() <= 0.05
    assert 8 <= alarms <= 30


def test_a_feature_that_never_varies_has_no_effect():
    design = design_of(np.arange(9) % 2)
    labellings = design.labellings(99, np.random.default_rng(0))
    shares = feature_scores(np.full((9, 1, 1), 0.1), np.ones((9, 1), bool), design, labellings)
    assert not shares.any() and family_p_values(shares) == [1]


def test_holm_is_closed_testing_with_bonferroni():
    p = np.array([0.04, 0.01, 0.5, 0.03])
    subsets = [list(c) for size in range(1, 5) for c in itertools.combinations(range(4), size)]
    truth = [max(len(s) * p[s].min() for s in subsets if at in s) for at in range(4)]
    np.testing.assert_allclose(holm(p), truth)


def test_classification_holds_out_whole_blocks():
    rng = np.random.default_rng(4)
    blocks, groups = np.repeat(np.arange(8), 6), np.arange(48) % 2
    points = rng.normal(size=(48, 3)) + groups[:, None] + 2 * rng.normal(size=(8, 3))[blocks]
    labellings = design_of(groups, blocks).labellings(99, rng)
    found = cross_validate(cdist(points, points), blocks, labellings)
    truth = cross_val_predict(
        KNeighborsClassifier(5), points, groups, groups=blocks, cv=LeaveOneGroupOut()
    )
    np.testing.assert_array_equal(found.predicted, truth)
    assert found.balanced_accuracy == pytest.approx(np.mean(truth == groups))


def test_classification_of_noise_is_no_better_than_chance():
    rng, groups, scores = np.random.default_rng(6), np.arange(30) % 3, []
    for _ in range(200):
        points = rng.normal(size=(30, 5))
        scores.append(cross_validate(cdist(points, points), np.arange(30), groups[None]).accuracy)
    assert np.mean(scores) < 0.34


def test_points_of_a_plane_are_embedded_as_they_lie():
    points = np.random.default_rng(5).normal(size=(9, 2))
    found, shares = embed(cdist(points, points))
    np.testing.assert_allclose(cdist(found, found), cdist(points, points), atol=1e-9)
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "cause"), [("aaaa", "two groups"), ("abcd", "different labels"), ("ab", "2 labels")]
)
def test_labels_that_make_no_comparison_are_refused(labels, cause):
    with pytest.raises(InputError, match=cause):
        grouping_of(list(labels), None, 4)
