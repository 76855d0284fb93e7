"""The options that all statistics of many shapes share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

from sgm_jax.errors import InputError
from sgm_jax.limits import DETAILS
from sgm_jax.matching.problem import Metric, checked_metric
from sgm_jax.matching.solver import Effort
from sgm_jax.registration.register import Align, require_choice

Measure = Literal["shape", "raw"]
Axons = Literal["auto", "keep", "drop"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How the shapes of a study are compared. Those not described here are `register`'s.

    Attributes:
        measure: "shape" is 2d / (d + d(G, ∅) + d(H, ∅)), from 0 to 1, where d is d_g between the
            registered outlines. "raw" is d_g between the whole graphs, as `register` gives it.
        detail: The nodes of the finer of two outlines, over which the shape measure is averaged.
        keep_size: Let size count. Unless `unit` is given, the median RMS radius is the unit.
        mirror: Flip mirror images, such as left and right eyes, to the side of the majority.
        axons: "auto" leaves out the axons of neurons, unless three in four have theirs traced
            or the measure is "raw".
        cache: A folder that keeps each pair's distance, so that none is worked out twice.
        progress: Show progress on standard error.
    """

    measure: Measure = "shape"
    detail: int = 48
    keep_size: bool = False
    mirror: bool = False
    axons: Axons = "auto"
    cache: str | Path | None = None
    progress: bool = False

    align: Align = "rigid"
    method: str = "default"
    effort: Effort = "default"
    separate_types: bool = False
    unit: float | None = None
    edge_weight: float = Metric().edge_weight
    null_cost: float = Metric().null_cost
    points: int | None = None
    weights: str | Path | None = None

    def __post_init__(self) -> None:
        choices = {"measure": Measure, "axons": Axons, "align": Align, "effort": Effort}
        for option, kind in choices.items():
            require_choice(option, getattr(self, option), get_args(kind))
        checked_metric(self.edge_weight, self.null_cost)
        if self.detail not in DETAILS:
            span = f"from {DETAILS[0]} to {DETAILS[-1]}"
            raise InputError(f"detail is {self.detail}, but must be {span}.")
        if self.points is not None and self.points < 2:
            raise InputError(f"A curve needs at least 2 points, not {self.points}.")

    @property
    def outline_nodes(self) -> tuple[int, int]:
        return self.detail, 2 * self.detail // 3

    @property
    def metric(self) -> Metric:
        return checked_metric(self.edge_weight, self.null_cost)

    @property
    def matching(self) -> dict[str, Any]:
        """The keywords for `register`."""
        names = [field.name for field in fields(self)]
        return {name: getattr(self, name) for name in names[names.index("align") :]}
