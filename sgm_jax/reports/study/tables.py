"""The results of a study as tables and summaries, in the user's own names and units."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from sgm_jax.graphs.tracing import type_label
from sgm_jax.io.specimens import listed
from sgm_jax.io.tables import Columns
from sgm_jax.reports.match import picked
from sgm_jax.statistics.comparison import ASPECTS, LEVEL, Comparison
from sgm_jax.statistics.mean import Mean
from sgm_jax.statistics.study import Study


def study_summary(study: Study, names: Sequence[str]) -> dict[str, Any]:
    """What was compared, and what was done to it first."""
    settings = {k: v for k, v in vars(study.settings).items() if k not in ("cache", "progress")}
    return {
        "specimens": list(names),
        "unit": study.settings.unit,
        "flipped": list(compress(names, study.flipped)),
        "needs_mirror": list(compress(names, study.unflipped)),
        "axon_left_out": list(compress(names, study.lost_axon)),
        "repeats": [[names[at] for at in copies] for copies in study.repeats],
        "settings": settings,
    }


def study_notes(study: Study, names: Sequence[str]) -> list[str]:
    """What a reader must know about how the specimens were treated."""
    flipped, notes = list(compress(names, study.flipped)), []
    if flipped or study.settings.either_side:
        which = f": {listed(flipped, 50)}. Pass --no-mirror if sides should count" * bool(flipped)
        notes.append(
            f"Flipped {len(flipped)} of {len(names)} specimens, as mirror images of the "
            f"others{which}."
        )
    if study.repeats:
        which = listed([" = ".join(names[at] for at in copies) for copies in study.repeats])
        notes.append(f"Warning: the same shape is there twice: {which}.")
    if study.lost_axon.any():
        reason = ", because not all cells have theirs traced (--axons keep overrides this)"
        notes.append(f"Axons were left out{reason if study.settings.axons == 'auto' else ''}.")
    if study.settings.unit:
        notes.append(f"Size counts, in a unit of {study.settings.unit:g} of the files' own.")
    return notes


def mean_branch_table(mean: Mean) -> Columns:
    """A row for each branch of the mean. Pictures and other tables refer to it by its number."""
    graph, lengths = mean.graph, _branch_lengths(mean)
    return {
        "branch": list(range(1, len(graph.edges) + 1)),
        "nodes": graph.branch_names,
        "presence": mean.presence.tolist(),
        "length": lengths.mean(axis=0).filled(np.nan).tolist(),
        "length_sd": lengths.std(axis=0, ddof=1).filled(np.nan).tolist(),
        "radius": [radius or None for radius in graph.radii.tolist()],
        "type": [type_label(code) for code in graph.types.tolist()],
    }


def node_matches(mean: Mean, names: Sequence[str]) -> Columns:
    """For each specimen and each node of the mean, the specimen's node in its place."""
    specimens = zip(mean.study.graphs, mean.matches, strict=True)
    return {
        "specimen": [name for name in names for _ in mean.graph.nodes],
        "mean_node": mean.graph.node_names * len(names),
        "node": [node for graph, match in specimens for node in picked(graph.node_names, match)],
    }


def branch_matches(mean: Mean, names: Sequence[str]) -> Columns:
    """For each specimen and each branch of the mean, the nodes along what it has in that place."""
    count, walks = len(mean.graph.edges), []
    for graph, seen in zip(mean.study.graphs, mean.observations, strict=True):
        along = {
            edge: " to ".join(graph.node_names[node] for node in other.nodes)
            for own, other in seen.chains
            for edge in own.edges
        }
        walks += [along.get(edge) for edge in range(count)]
    return {
        "specimen": [name for name in names for _ in range(count)],
        "mean_branch": list(range(1, count + 1)) * len(names),
        "nodes": walks,
        "length": _branch_lengths(mean).filled(np.nan).ravel().tolist(),
    }


def specimen_table(
    found: Comparison, names: Sequence[str], blocks: Sequence[str] | None
) -> Columns:
    groups = found.grouping.names
    return {
        "specimen": list(names),
        "group": picked(groups, found.grouping.groups),
        **({"block": list(blocks)} if blocks else {}),
        "predicted_group": picked(groups, found.classification.predicted),
        **{name: values.tolist() for name, values in found.measures.items()},
        "distance_to_mean": found.mean.distances.tolist(),
    }


def group_table(found: Comparison) -> Columns:
    """Each group's size, and its spread: the mean distance between specimens of two blocks."""
    members = _members(found)
    blocks = [len(set(found.grouping.blocks[member])) for member in members]
    return {
        "group": found.grouping.names,
        "specimens": members.sum(axis=1).tolist(),
        **({"blocks": blocks} if found.grouping.blocked else {}),
        "spread": found.spread.distances.diagonal().tolist(),
    }


def pair_table(found: Comparison) -> Columns:
    return {
        "group_a": [first for first, _ in found.pairs],
        "group_b": [second for _, second in found.pairs],
        "effect_size": [test.effect_size for test in found.pairs.values()],
        "p_value": [test.p_value for test in found.pairs.values()],
        "p_adjusted": list(found.pairs_adjusted.values()),
        "smallest_p": [test.smallest_p for test in found.pairs.values()],
    }


def measure_table(found: Comparison) -> Columns:
    """Each plain measure's median in each group, and its test. One that no file has is left out."""
    values = np.ma.masked_invalid(np.column_stack([*found.measures.values()]))
    known = values.count(axis=0) > 0
    medians = {
        f"median {name}": np.ma.median(values[member], axis=0).filled(np.nan)
        for name, member in zip(found.grouping.names, _members(found), strict=True)
    }
    columns = {"measure": list(found.measures), **medians, **found.measure_tests._asdict()}
    return {name: list(compress(column, known)) for name, column in columns.items()}


def branch_test_table(found: Comparison) -> Columns:
    """A row for each branch of the mean, the clearest difference first."""
    edges, aspects = np.array(found.ranked_branches).T
    tests, mean = found.branch_tests, found.mean
    lengths, present = _branch_lengths(mean)[:, edges], mean.stacked("present")[:, edges]
    groups = list(zip(found.grouping.names, _members(found), strict=True))
    return {
        "branch": (edges + 1).tolist(),
        "nodes": picked(mean.graph.branch_names, edges),
        "differs_most_in": picked(ASPECTS, aspects),
        **{name: values[edges, aspects].tolist() for name, values in tests._asdict().items()},
        **{
            f"p_adjusted_{name}": tests.p_adjusted[edges, at].tolist()
            for at, name in enumerate(ASPECTS)
        },
        **{f"presence {name}": present[member].mean(axis=0).tolist() for name, member in groups},
        **{
            f"length {name}": lengths[member].mean(axis=0).filled(np.nan).tolist()
            for name, member in groups
        },
    }


def comparison_summary(found: Comparison) -> dict[str, Any]:
    accuracy = {k: v for k, v in found.classification._asdict().items() if k != "predicted"}
    branches = _records(branch_test_table(found))
    return {
        **found.test._asdict(),
        "permuted": permuted(found),
        "spread_p_value": found.spread.p_value,
        "spread_only": found.spread_only,
        "groups": _records(group_table(found)),
        "pairs": _records(pair_table(found)),
        "classification": accuracy,
        "measures": _records(measure_table(found)),
        "differing_branches": [row for row in branches if row["p_adjusted"] <= LEVEL],
    }


def permuted(found: Comparison) -> str:
    """Among what the labels were exchanged."""
    if not found.grouping.blocked:
        return "among specimens"
    within = found.design.strata > 0
    ways = ["among whole blocks"] * (not within.all()) + ["within blocks"] * bool(within.any())
    return " and ".join(ways)


def _members(found: Comparison) -> np.ndarray:
    return found.grouping.groups == np.arange(len(found.grouping.names))[:, None]


def _branch_lengths(mean: Mean) -> np.ma.MaskedArray:
    return np.ma.array(mean.stacked("lengths"), mask=~mean.stacked("present"))


def _records(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
