"""A study: many graphs, made fit to compare with each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from sgm_jax.errors import MOST_SPECIMENS, InputError, require_at_most
from sgm_jax.geometry.transforms import reflected
from sgm_jax.graphs.building import graph_of
from sgm_jax.graphs.canonical import frame_of, in_common_space
from sgm_jax.graphs.editing import length_by_type, only_types
from sgm_jax.graphs.shape_graph import ShapeGraph
from sgm_jax.graphs.tracing import APICAL, AXON, DENDRITE
from sgm_jax.runtime.devices import as_on_leader, is_leader
from sgm_jax.runtime.store import key_of, look_up, record
from sgm_jax.statistics import backbone
from sgm_jax.statistics.backbone import Forms, forms_of
from sgm_jax.statistics.chirality import find_chirality
from sgm_jax.statistics.distances import distance_matrix
from sgm_jax.statistics.repeats import first_copies
from sgm_jax.statistics.settings import Settings

_TRACED_AXON = 0.15  # of a neuron's length; less is the stub that a tracing of dendrites has
_CUSTOM_TYPES = 0.25  # of its dendrites' length, the most that types above 4 have in a neuron
_FEWEST_FOR_SIDES = 4  # fewer always agree on two sides, by chance


@dataclass(frozen=True, eq=False)
class Study:
    """The graphs as they are compared: in one space, on one side, and perhaps without axons."""

    graphs: list[ShapeGraph]
    forms: list[Forms]
    settings: Settings  # with the unit filled in, if size counts
    flipped: Bool[np.ndarray, " N"]
    unflipped: Bool[np.ndarray, " N"]  # clear mirror images of the rest, under `mirror=False`
    lost_axon: Bool[np.ndarray, " N"]

    @cached_property
    def distances(self) -> Float[np.ndarray, "N N"]:
        return distance_matrix(self.forms, self.settings)

    @cached_property
    def originals(self) -> Int[np.ndarray, " N"]:
        """For each specimen itself, or else the earlier one that it repeats."""
        return first_copies(self.graphs, self.settings.unit)

    @property
    def repeats(self) -> list[list[int]]:
        """Each set of specimens that are one shape."""
        repeated = np.flatnonzero(np.bincount(self.originals) > 1)
        return [np.flatnonzero(self.originals == first).tolist() for first in repeated]


def prepare_study(graphs: Sequence[ShapeGraph], settings: Settings) -> Study:
    if not graphs:
        raise InputError("A study needs at least one graph.")
    require_at_most(len(graphs), MOST_SPECIMENS, "specimens")
    graphs, lost_axon = _like_parts(in_common_space(graphs, settings.points), settings)
    if settings.keep_size and settings.unit is None:
        settings = replace(settings, unit=_unit(graphs, settings.cache))
    forms = [forms_of(graph, settings) for graph in graphs]
    other = _other_side(graphs, forms, settings)
    flipped = other & bool(settings.mirror)
    for index in np.flatnonzero(flipped):
        graphs[index] = graphs[index].mapped(reflected)
        forms[index] = backbone.flipped(forms[index])
    return Study(graphs, forms, settings, flipped, other & ~flipped, lost_axon)


def _other_side(
    graphs: list[ShapeGraph], forms: list[Forms], settings: Settings
) -> Bool[np.ndarray, " N"]:
    """The specimens of the rarer side. Unless `mirror` is True, the sides must be clear."""
    if len(graphs) < (2 if settings.either_side else _FEWEST_FOR_SIDES):
        return np.zeros(len(graphs), bool)
    shape = replace(settings, measure="shape")
    backbones = forms if settings == shape else [forms_of(graph, shape) for graph in graphs]
    sides = find_chirality(backbones, shape)
    return sides.other & (sides.clear or settings.either_side)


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
    lost = (shares > 0) & (settings.axons == "drop")
    if settings.axons == "auto" and settings.measure != "raw":
        shares *= [_is_neuron(graph) for graph in graphs]
        lost = (shares > 0) & (np.mean(shares > _TRACED_AXON) < 3 / 4)
    if bare := (np.flatnonzero(lost & (shares > 1 - 1e-9)) + 1).tolist():
        raise InputError(f"Specimen {bare[0]} is all axon. Leave it out, or keep the axons.")
    return [_without_axon(g) if gone else g for g, gone in zip(graphs, lost, strict=True)], lost


def _axon_share(graph: ShapeGraph) -> float:
    return length_by_type(graph).get(AXON, 0) / float(graph.lengths.sum() or 1)


def _is_neuron(graph: ShapeGraph) -> bool:
    """Other tracings give the types other meanings: an arterial tree's 2 to 7 are its arteries.

    A neuron may have types above 4 too, as for spines, but they are a small part of it.
    """
    dendrites = graph.lengths[np.isin(graph.types, [DENDRITE, APICAL])].sum()
    return bool(graph.lengths[graph.types > APICAL].sum() < _CUSTOM_TYPES * dendrites)


def _without_axon(graph: ShapeGraph) -> ShapeGraph:
    tracing = only_types(graph.tracing, np.setdiff1d(graph.tracing.types, AXON))
    return graph_of(tracing, graph.curves.shape[1])
