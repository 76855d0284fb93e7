"""The options of matching, for Python and for the command, which reads them without loading JAX."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from sgm_jax.errors import InputError
from sgm_jax.matching.metric import Effort, Metric, checked_metric

Align = Literal["auto", "rigid", "deformable", "none"]
Mirror = bool | Literal["auto"]
Name = str | int

METHODS = ("default", "sgm-net", "fgm", "ngm", "pca-gm", "cie-h")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How graphs are matched."""

    align: Align = "auto"
    """deformable: the true partners, under a smooth warp. rigid: the pose of least distance.
    none: as they lie. auto: deformable for one structure seen twice, and else rigid."""
    mirror: Mirror = "auto"
    """Mirror where that is clearly better (auto), better at all (True), or never."""
    separate_types: bool = False
    """Never match branches of unlike types, such as an artery and a vein."""
    unit: float | None = None
    """Make size count: divide every graph by this length, instead of by its own radius."""
    effort: Effort = "default"
    """How long to search. best also proves how far the distance can be from the least."""
    method: str = "default"
    """The solver: default, sgm-net, or one of the baselines fgm, ngm, pca-gm and cie-h."""
    weights: Path | None = None
    """The folder that `sgm train graphs` wrote, for a learned method."""
    edge_weight: float = Metric().edge_weight
    """The share of the distance that comes from the branches' shapes, from 0 to 1."""
    null_cost: float = Metric().null_cost
    """The cost of a node without a partner, in radii of the graph."""
    points: int | None = None
    """The points on each branch's curve, if not 17."""

    def check(self) -> None:
        """Refuse options that no match could use."""
        require_choice("align", self.align, get_args(Align))
        require_choice("effort", self.effort, get_args(Effort))
        require_choice("method", self.method, METHODS)
        if self.mirror not in (True, False, "auto"):
            raise InputError(f"mirror is '{self.mirror}', but must be True, False or 'auto'.")
        checked_metric(self.edge_weight, self.null_cost)
        if self.points is not None and self.points < 2:
            raise InputError(f"A curve needs at least 2 points, not {self.points}.")

    @property
    def thorough(self) -> bool:
        """Whether they ask for a certain search for the least distance."""
        return self.effort == "best" or self.method != "default" or self.weights is not None

    @property
    def either_side(self) -> bool:
        """Whether a mirrored pose is as welcome as a plain one."""
        return self.mirror != "auto" and bool(self.mirror)

    @property
    def metric(self) -> Metric:
        return Metric(float(self.edge_weight), float(self.null_cost))

    @property
    def matching(self) -> dict[str, Any]:
        """The keywords for `register`, also of a type that adds others."""
        return {name: getattr(self, name) for name in Options.__dataclass_fields__}


class Corrections(NamedTuple):
    """Pairs of nodes by the user's own names. Pinning a node to None leaves it unmatched."""

    pin: Iterable[tuple[Name | None, Name | None]] = ()
    forbid: Iterable[tuple[Name, Name]] = ()


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{option} is '{value}', but must be one of: {', '.join(choices)}.")
