"""A comparison in words: what it found, and a methods paragraph."""

from collections.abc import Iterator

import numpy as np

from sgm_jax import __version__
from sgm_jax.io.specimens import listed
from sgm_jax.reports.study.tables import permuted
from sgm_jax.statistics.comparison import LEVEL, Comparison
from sgm_jax.statistics.nearest import NEIGHBOURS
from sgm_jax.statistics.study import Study

_SLIGHT = 0.01  # of R² above chance
_POSES = {
    "none": "as they lay",
    "rigid": "after rigid registration",
    "deformable": "after deformable registration",
}


def findings(found: Comparison) -> list[str]:
    """The main result first, and then a sentence on each other part."""
    test, told = found.test, found.classification
    slight = test.effect_size - test.chance_effect_size < _SLIGHT
    verdict = f"The groups differ{' slightly' * slight} in shape"
    if test.p_value > LEVEL:
        verdict = "No difference in shape was shown"
    elif found.spread_only:
        verdict = "As whole shapes, the groups were shown to differ only in spread"
    allowing = "design allows" if test.exact else "design and its permutations allow"
    limit = f"The smallest p that this {allowing} is {test.smallest_p:.2g}"
    if test.smallest_p > LEVEL:
        limit += f", so it could not reach {LEVEL} whatever the shapes: it needs more replicates"
    differing = zip(found.measures, found.measure_tests.p_adjusted, strict=True)
    measures = [name.replace("_", " ") for name, p in differing if p <= LEVEL]
    adjusted = found.branch_tests.p_adjusted
    branches = [f"no. {at[0] + 1}" for at in found.ranked_branches if adjusted[at] <= LEVEL]
    unlike = found.spread.p_value <= LEVEL
    doubt = " With unlike spreads, some may merely vary more." * bool(branches and unlike)
    return [
        f"{verdict}: p = {test.p_value:.2g}, R² = {test.effect_size:#.3g} "
        f"({test.chance_effect_size:#.3g} by chance).",
        *_spread_findings(found),
        f"Labels were permuted {permuted(found)}. {limit}.",
        *_design_findings(found),
        *([_pair_findings(found)] if len(found.pairs) > 1 else []),
        _differing("plain measures", measures),
        _differing(f"the mean's {len(adjusted)} branches", branches) + doubt,
        f"Held-out specimens were told rightly with a balanced accuracy of "
        f"{told.balanced_accuracy:.0%} ({told.chance:.0%} by chance; p = {told.p_value:.2g}).",
    ]


def _differing(among: str, names: list[str]) -> str:
    """A test can show a difference, but never that there is none."""
    return f"Differences among {among}: {listed(names) or 'none was shown'}."


def _spread_findings(found: Comparison) -> Iterator[str]:
    if found.spread.p_value <= LEVEL:
        names, spreads = found.grouping.names, found.spread.distances.diagonal()
        most, least = np.nanargmax(spreads), np.nanargmin(spreads)
        yield (
            f"The spread is larger in {names[most]} than in {names[least]}: specimens lie "
            f"{spreads[most]:#.3g} apart against {spreads[least]:#.3g} "
            f"(p = {found.spread.p_value:.2g})."
        )


def _design_findings(found: Comparison) -> Iterator[str]:
    design = found.design
    cells = np.column_stack([design.strata, design.groups])[design.strata > 0]
    if found.grouping.blocked and len(np.unique(cells, axis=0)) < len(cells):
        yield (
            "A block with several labels was taken as one animal or image. If each group numbers "
            "its own from 1, name both columns, as in --block group,mouse."
        )
    if not found.grouping.blocked and len(design.groups) < len(design.units):
        yield "Copies of one shape within a group were counted as one specimen."


def _pair_findings(found: Comparison) -> str:
    if len(found.pairs) * min(test.smallest_p for test in found.pairs.values()) > LEVEL:
        return f"There are too few replicates for any pair of groups to reach a corrected {LEVEL}."
    pairs = [
        " and ".join(pair) + " (in spread)" * found.spread_explains(pair)
        for pair, p in found.pairs_adjusted.items()
        if p <= LEVEL
    ]
    return _differing("pairs of groups", pairs)


def methods(found: Comparison, by: str, block: str | None, seed: int) -> str:
    test, grouping = found.test, found.grouping
    blocks = f" (blocks: {block})" if grouping.blocked else ""
    tried = f"{test.labellings - 1:,} random permutations, seed {seed}"
    if test.exact:
        tried = f"all {test.labellings:,} possible labellings"
    return (
        f"{_distance_methods(found.study)} The {len(grouping.names)} levels of {by} were compared "
        f"by permutational analysis of variance of the distances (PERMANOVA; {tried}), with labels "
        f"permuted {permuted(found)}{blocks}, and each permuted unit weighing the same. The "
        "effect size R² is the share of the squared distances that lies between groups; where "
        "labels vary within blocks, it is the partial R² after blocks. Spreads were compared by "
        "permuting jackknife pseudo-values of each group's mean distance. Tests of pairs of "
        "groups were corrected by Holm's method. Plain measures were tested on ranks. The whole "
        f"graphs were matched, {_POSES[found.mean.align]}, to their Karcher mean, which was "
        "computed without the labels, and each of its branches was tested for presence, length "
        "and course. Plain measures and branches used the same scheme of permutation with "
        "Brown and Forsythe's statistic, and each family was corrected by the step-down maximum "
        f"of Westfall and Young. Specimens were classified by their {NEIGHBOURS} nearest "
        "neighbours, with votes balanced for group size and one "
        f"{'block' if grouping.blocked else 'specimen'} held out at a time."
    )


def _distance_methods(study: Study) -> str:
    settings = study.settings
    size = f"divided by {settings.unit:g}" if settings.unit else "scaled to an RMS radius of 1"
    steps = [f"The {len(study.graphs)} shapes were analysed with sgm-jax {__version__}."]
    if study.lost_axon.any():
        steps.append("Axons were left out.")
    if study.flipped.any():
        steps.append(f"Mirror images ({study.flipped.sum()}) were flipped to the others' side.")
    if settings.measure == "shape":
        fine, coarse = settings.backbone_nodes
        steps.append(
            f"Each was reduced to backbones of its main branches, of {fine} and {coarse} nodes."
        )
    steps.append(
        f"Every two were centred, {size}, and compared {_POSES[settings.align]} by the elastic "
        f"graph distance d (λ = {settings.edge_weight:g}, ε = {settings.null_cost:g})."
    )
    if settings.measure == "shape":
        steps.append("Their distance was 2d / (d + d₀), averaged over the two backbones,")
        steps.append("where d₀ is d with nothing matched.")
    return " ".join(steps)
