"""A study: many graphs, made fit to compare with each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from sgm_jax.errors import MOST_SPECIMENS, InputError, require_at_most
from sgm_jax.geometry.transforms import reflected
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.canonical import frame_of, in_common_space
from sgm_jax.graphs.editing import only_types
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import APICAL, AXON, DENDRITE, UNDEFINED
from sgm_jax.runtime.devices import as_on_leader, is_leader
from sgm_jax.runtime.store import key_of, look_up, record
from sgm_jax.statistics import backbone
from sgm_jax.statistics.backbone import Forms, forms_of
from sgm_jax.statistics.chirality import find_chirality
from sgm_jax.statistics.distances import distance_matrix
from sgm_jax.statistics.settings import Settings

_TRACED_AXON = 0.15  # of a neuron's length; less is the stub that a tracing of dendrites has
_FEWEST_FOR_SIDES = 4  # fewer always agree on two sides, by chance


@dataclass(frozen=True, eq=False)
class Study:
    """The graphs as they are compared: in one space, on one side, and perhaps without axons."""

    graphs: list[ShapeGraph]
    forms: list[Forms]
    settings: Settings  # with the unit filled in, if size counts
    flipped: Bool[np.ndarray, " N"]
    unflipped: Bool[np.ndarray, " N"]  # clear mirror images of the rest, left so without `mirror`
    lost_axon: Bool[np.ndarray, " N"]

    @cached_property
    def distances(self) -> Float[np.ndarray, "N N"]:
        return distance_matrix(self.forms, self.settings)


def prepare_study(graphs: Sequence[ShapeGraph], settings: Settings) -> Study:
    if not graphs:
        raise InputError("A study needs at least one graph.")
    require_at_most(len(graphs), MOST_SPECIMENS, "specimens")
    graphs, lost_axon = _like_parts(in_common_space(graphs, settings.points), settings)
    if settings.keep_size and settings.unit is None:
        settings = replace(settings, unit=_unit(graphs, settings.cache))
    forms = [forms_of(graph, settings) for graph in graphs]

    flipped = unflipped = np.zeros(len(graphs), bool)
    if len(graphs) >= (2 if settings.mirror else _FEWEST_FOR_SIDES):
        shape = replace(settings, measure="shape")
        sides = find_chirality(
            forms if settings == shape else [forms_of(g, shape) for g in graphs], shape
        )
        flipped, unflipped = (sides.other & on for on in (settings.mirror, not settings.mirror))
        unflipped &= sides.clear
    for index in np.flatnonzero(flipped):
        graphs[index], forms[index] = (
            graphs[index].mapped(reflected),
            backbone.flipped(forms[index]),
        )
    return Study(graphs, forms, settings, flipped, unflipped, lost_axon)


def typical_radius(graphs: Sequence[ShapeGraph]) -> float:
    """The median RMS radius, to the few digits that a methods section would give."""
    return float(f"{np.median([frame_of(graph).scale for graph in graphs]):.4g}")


def _unit(graphs: Sequence[ShapeGraph], cache: str | Path | None) -> float:
    """The unit that these specimens had in an earlier run, so that new ones change no distance."""
    if cache is None:
        return typical_radius(graphs)
    keys = np.array([key_of(b"unit", graph.nodes) for graph in graphs])
    units = as_on_leader(look_up(Path(cache), keys))
    known = np.sort(units[~np.isnan(units)])
    unit = float(f"{known[len(known) // 2]:.4g}") if len(known) else typical_radius(graphs)
    if is_leader() and len(known) < len(keys):
        record(Path(cache), keys[np.isnan(units)], np.full(len(keys) - len(known), unit))
    return unit


def _like_parts(
    graphs: list[ShapeGraph], settings: Settings
) -> tuple[list[ShapeGraph], Bool[np.ndarray, " N"]]:
    """Axons go if only some neurons have theirs traced: that would outweigh all else."""
    shares = np.array([_axon_share(graph) for graph in graphs])
    comparable = np.mean(shares > _TRACED_AXON) >= 3 / 4 or settings.measure == "raw"
    lost = (shares > 0) & {"keep": False, "drop": True, "auto": not comparable}[settings.axons]
    return [_dendrites(g) if gone else g for g, gone in zip(graphs, lost, strict=True)], lost


def _axon_share(graph: ShapeGraph) -> float:
    """0 unless the types are a neuron's. Other tracings, as of arteries, give 2 another meaning."""
    types = graph.types
    if not np.isin(types, [DENDRITE, APICAL]).any() or types.max() > APICAL:
        return 0
    return float(graph.lengths[types == AXON].sum() / (graph.lengths.sum() or 1))


def _dendrites(graph: ShapeGraph) -> ShapeGraph:
    tracing = only_types(graph.tracing, np.array([UNDEFINED, DENDRITE, APICAL]))
    return graph_of(tracing, graph.curves.shape[1])
