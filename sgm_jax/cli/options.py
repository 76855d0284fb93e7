"""Groups of options that several commands share."""

from dataclasses import dataclass
from typing import Annotated

import tyro

from sgm_jax.errors import InputError
from sgm_jax.registration.options import Mirror, Options
from sgm_jax.runtime.cluster import Cluster


@dataclass(frozen=True)
class Reading:
    """How graphs are read."""

    only: str | None = None
    """Keep only some branch types or mask colours, such as dendrite, artery, red,green or 3,4."""
    spacing: tuple[float, ...] | None = None
    """The sides X Y (Z) of a mask's pixel or voxel, in place of what the file says."""
    prune: float = 1.0
    """Drop a mask's twigs that are shorter than this many widths of the vessel they leave."""


_Switch = Annotated[bool, tyro.conf.arg(help_behavior_hint="")]


def _mirror(mirror: _Switch = False, no_mirror: _Switch = False) -> Mirror:
    """Two flags for three choices.

    Args:
        mirror: Mirror whenever that fits better at all, as for a left and a right eye. By default
            it must be clearly better.
        no_mirror: Never mirror.
    """
    if mirror and no_mirror:
        raise InputError("Give --mirror or --no-mirror, not both.")
    return "auto" if mirror == no_mirror else mirror


MirrorFlags = Annotated[Mirror, tyro.conf.arg(constructor=_mirror, name="")]


@dataclass(frozen=True, kw_only=True)
class Matching(Options):
    """How graphs are matched."""

    mirror: MirrorFlags = "auto"
    edge_weight: Annotated[float, tyro.conf.arg(aliases=["--lambda"])] = Options.edge_weight
    """The share of the distance that comes from the branches' shapes, from 0 to 1."""
    null_cost: Annotated[float, tyro.conf.arg(aliases=["--epsilon"])] = Options.null_cost
    """The cost of a node without a partner, in radii of the graph."""


# As the types of a command's parameters, these give flags such as `--only`, with no prefix.
# `vars(reading)` are the keywords of `load_graph`, and `vars(matching)` those of `register`.
ReadingOptions = Annotated[Reading, tyro.conf.arg(name="")]
MatchingOptions = Annotated[Matching, tyro.conf.arg(name="")]
ClusterOptions = Annotated[Cluster, tyro.conf.arg(name="")]
READING, MATCHING, ALONE = Reading(), Matching(), Cluster()
