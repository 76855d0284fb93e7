"""Whether labelled groups differ: as wholes, in pairs, in plain measures, and at which branch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from sgm_jax.errors import MOST_GROUPS, PERMUTATIONS, InputError
from sgm_jax.statistics.descriptors import plain_measures
from sgm_jax.statistics.mean import Mean, karcher_mean
from sgm_jax.statistics.nearest import Classification, cross_validate
from sgm_jax.statistics.permutations import (
    Design,
    Labellings,
    design_of,
    family_p_values,
    holm,
    p_values,
)
from sgm_jax.statistics.spread import Spread, spread_test
from sgm_jax.statistics.study import Study
from sgm_jax.statistics.variance import feature_r2, feature_scores, permanova

LEVEL = 0.05  # up to which a p value is called significant
ASPECTS = ("presence", "length", "course")  # in which a branch may differ
_MOST_STATISTICS = 30_000_000  # held at once; many branches get fewer permutations


class Grouping(NamedTuple):
    """Each specimen's group, and its block, as indices."""

    names: list[str]
    groups: Int[np.ndarray, " N"]
    blocks: Int[np.ndarray, " N"]  # without blocks, each specimen is its own

    @property
    def blocked(self) -> bool:
        return bool(self.blocks.max() + 1 < len(self.blocks))


class GroupTest(NamedTuple):
    """A permutation test on a distance matrix."""

    p_value: float
    effect_size: float  # R², the share of the squared distances that lies between groups
    chance_effect_size: float  # its mean over the permutations
    smallest_p: float  # that the design and the number of permutations allow
    labellings: int  # how many were tried, the observed one included
    exact: bool  # whether those are all there are


class Tests(NamedTuple):
    """A family of tests. `p_adjusted` allows for all of them."""

    effect_size: np.ndarray
    p_value: np.ndarray
    p_adjusted: np.ndarray


@dataclass(frozen=True, eq=False)
class Comparison:
    """All that `compare` finds."""

    study: Study
    grouping: Grouping
    design: Design
    test: GroupTest
    spread: Spread
    pairs: dict[tuple[str, str], GroupTest]
    pairs_adjusted: dict[tuple[str, str], float]
    classification: Classification
    measures: dict[str, Float[np.ndarray, " N"]]
    measure_tests: Tests  # in the order of `measures`
    mean: Mean
    branch_tests: Tests  # [the mean's edges, `ASPECTS`]

    @property
    def p_value(self) -> float:
        return self.test.p_value

    @property
    def effect_size(self) -> float:
        return self.test.effect_size

    @property
    def spread_only(self) -> bool:
        """Whether the groups differ in spread, and that explains every difference between them."""
        apart = [pair for pair, test in self.pairs.items() if test.p_value <= LEVEL]
        explained = self.p_value > LEVEL or all(map(self.spread_explains, apart))
        return self.spread.p_value <= LEVEL and explained

    def spread_explains(self, pair: tuple[str, str]) -> bool:
        groups = map(self.grouping.names.index, pair)
        return self.spread.p_value <= LEVEL and self.spread.encloses(*groups)

    @property
    def ranked_branches(self) -> list[tuple[int, int]]:
        """Each edge of the mean with the aspect in which it differs most, the clearest first."""
        effects, plain, adjusted = self.branch_tests
        order = np.lexsort((-effects.ravel(), plain.ravel(), adjusted.ravel()))
        edges, aspects = np.divmod(order, len(ASPECTS))
        firsts = np.sort(np.unique(edges, return_index=True)[1])
        return list(zip(edges[firsts].tolist(), aspects[firsts].tolist(), strict=True))


def grouping_of(labels: Sequence, blocks: Sequence | None, count: int) -> Grouping:
    """Check the labels of `count` specimens. Groups come in order of first appearance."""
    blocks = range(count) if blocks is None else blocks
    for what, values in (("labels", labels), ("blocks", blocks)):
        if len(values) != count:
            raise InputError(f"There are {count} specimens, but {len(values)} {what}.")
        for at, value in enumerate(values):
            if value is None or str(value) in ("", "nan", "<NA>"):
                raise InputError(f"{what}[{at}] is {value!r}. Fill it in, or leave out the graph.")
    names, groups = _coded(labels)
    if len(names) < 2:
        raise InputError("A comparison needs two groups, and all specimens have the same label.")
    if len(names) > min(MOST_GROUPS, count - 1):
        found = f"{count} specimens have {len(names)} different labels"
        raise InputError(f"{found}. Compare up to {MOST_GROUPS} groups of several specimens.")
    codes = _coded(blocks)[1]
    return Grouping(names, groups, codes if codes.any() else np.arange(count))


def check_permutations(permutations: int, seed: int) -> None:
    if permutations not in PERMUTATIONS or seed < 0:
        span = f"from {PERMUTATIONS[0]} to {PERMUTATIONS[-1]:,}"
        raise InputError(f"permutations must be {span}, and the seed 0 or more.")


def group_test(
    distances: Float[np.ndarray, "N N"], design: Design, permutations: int, rng: np.random.Generator
) -> GroupTest:
    shares, scores = permanova(distances, design, design.labellings(permutations, rng))
    p_value, smallest = float(p_values(scores)), design.smallest_p(permutations)
    exact = len(shares) == design.arrangements
    return GroupTest(p_value, float(shares[0]), float(shares.mean()), smallest, len(shares), exact)


def compare_groups(study: Study, grouping: Grouping, permutations: int, seed: int) -> Comparison:
    rng, distances = np.random.default_rng(seed), study.distances
    design = _design(study, grouping, np.arange(len(distances)))
    test = group_test(distances, design, permutations, rng)
    pairs = _pair_tests(study, grouping, permutations, rng) or {tuple(grouping.names): test}
    adjusted = holm(np.array([pair.p_value for pair in pairs.values()]))
    labellings = design.labellings(permutations, rng)
    rows = [plain_measures(graph) for graph in study.graphs]
    measures = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
    related = grouping.blocks[study.originals]  # a repeat is held out with its original
    mean = karcher_mean(study)
    affordable = max(_MOST_STATISTICS // (len(ASPECTS) * len(mean.graph.edges)), 199)
    return Comparison(
        study=study,
        grouping=grouping,
        design=design,
        test=test,
        spread=spread_test(distances, related, design, labellings),
        pairs=pairs,
        pairs_adjusted=dict(zip(pairs, adjusted.tolist(), strict=True)),
        classification=cross_validate(distances, related, labellings, design.weights),
        measures=measures,
        measure_tests=_measure_tests(np.column_stack([*measures.values()]), design, labellings),
        mean=mean,
        branch_tests=branch_tests(
            mean, design, design.labellings(min(permutations, affordable), rng)
        ),
    )


def branch_tests(mean: Mean, design: Design, labellings: Labellings) -> Tests:
    """Length and course are tested among the specimens that have the branch, with both its ends.

    Where a fork is missing, the point at which a chain is cut is a guess, and no evidence.
    """
    present, velocities = mean.stacked("present"), mean.stacked("velocities").astype(float)
    shapes = velocities.reshape(*present.shape, -1)
    shapes /= np.linalg.norm(shapes, axis=2, keepdims=True) + 1e-100
    whole = np.zeros_like(present)
    for row, seen in zip(whole, mean.observations, strict=True):
        row[[own.edges[0] for own, _ in seen.chains if len(own.edges) == 1]] = True
    aspects = [
        (1.0 * present[..., None], np.ones_like(present)),
        (relative_lengths(mean)[..., None], whole),
        (shapes, whole),
    ]
    scores = np.stack([feature_scores(*aspect, design, labellings) for aspect in aspects], axis=-1)
    adjusted = family_p_values(scores.reshape(len(scores), -1)).reshape(scores.shape[1:])
    effects = np.stack([feature_r2(*aspect, design) for aspect in aspects], axis=-1)
    return Tests(effects, p_values(scores), adjusted)


def relative_lengths(mean: Mean) -> Float[np.ndarray, "N m"]:
    """The log of each branch's length over the mean's, and 0 where it is absent.

    Unless size counts, a specimen's median ratio is taken as its size. With its RMS radius, one
    longer branch would make all the others look shorter.
    """
    present, floor = mean.stacked("present"), 0.01 * mean.graph.lengths.mean()
    ratios = np.ma.array(mean.stacked("lengths"), mask=~present)
    if mean.study.settings.unit is None:
        ratios = ratios / np.ma.median(ratios / mean.graph.lengths, axis=1, keepdims=True)
    return np.ma.log((ratios + floor) / (mean.graph.lengths + floor)).filled(0)


def _design(study: Study, grouping: Grouping, at: Int[np.ndarray, " chosen"]) -> Design:
    """The design of these specimens. One that is there twice is one unit."""
    blocks = grouping.blocks[at] if grouping.blocked else None
    return design_of(grouping.groups[at], blocks, study.originals[at])


def _pair_tests(
    study: Study, grouping: Grouping, permutations: int, rng: np.random.Generator
) -> dict[tuple, GroupTest]:
    """A test for every two groups, if there are more than two."""
    names, groups = grouping.names, grouping.groups
    tests = {}
    for first, second in itertools.combinations(range(len(names)), 2) if len(names) > 2 else ():
        at = np.flatnonzero((groups == first) | (groups == second))
        part, design = study.distances[np.ix_(at, at)], _design(study, grouping, at)
        tests[names[first], names[second]] = group_test(part, design, permutations, rng)
    return tests


def _measure_tests(
    values: Float[np.ndarray, "N measures"], design: Design, labellings: Labellings
) -> Tests:
    """Tests on ranks, so that one outsize specimen decides nothing."""
    values = values.astype(np.float32)  # what differs only by rounding is tied
    ranks = np.column_stack(
        [sum(np.searchsorted(np.sort(x), x, side) for side in ("left", "right")) for x in values.T]
    )
    ranked = 1.0 * ranks[..., None], ~np.isnan(values)
    scores = feature_scores(*ranked, design, labellings)
    return Tests(feature_r2(*ranked, design), p_values(scores), family_p_values(scores))


def _coded(values: Sequence) -> tuple[list[str], Int[np.ndarray, " N"]]:
    codes = {name: code for code, name in enumerate(dict.fromkeys(map(str, values)))}
    return list(codes), np.array([codes[str(value)] for value in values])
