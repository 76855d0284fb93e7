"""The options that all statistics of many shapes share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from sgm_jax.errors import DETAILS, InputError
from sgm_jax.registration.options import Align, Options, require_choice

Measure = Literal["shape", "raw"]
Axons = Literal["auto", "keep", "drop"]


@dataclass(frozen=True, kw_only=True)
class Measuring:
    """How shapes are compared."""

    keep_size: bool = False
    """Let size count, in one unit for the whole study, which is stored."""
    measure: Measure = "shape"
    """shape: of the main branches, from 0 to 1. raw: d_g, which mostly counts branches."""
    detail: int = 48
    """How many nodes the shape measure gives to the main branches."""
    axons: Axons = "auto"
    """auto leaves out the axons of neurons, unless three in four have theirs traced."""
    cache: Path | None = None
    """Where each pair's distance is kept for later runs, if not in OUT/.pairs."""


@dataclass(frozen=True, kw_only=True)
class Settings(Measuring, Options):
    """How the shapes of a study are compared.

    All pairs are matched in one way, or their distances could not be compared. So `align="auto"`
    means "rigid", and `mirror="auto"` is settled once for each specimen: if there clearly are two
    sides, those of the rarer one are flipped.
    """

    align: Align = "rigid"
    progress: bool = False

    def __post_init__(self) -> None:
        if self.align == "auto":
            object.__setattr__(self, "align", "rigid")
        self.check()
        require_choice("measure", self.measure, get_args(Measure))
        require_choice("axons", self.axons, get_args(Axons))
        if self.detail not in DETAILS:
            span = f"from {DETAILS[0]} to {DETAILS[-1]}"
            raise InputError(f"detail is {self.detail}, but must be {span}.")

    @property
    def matching(self) -> dict[str, Any]:
        """The keywords for `register`. Only `mirror=True` lets it mirror a single pair."""
        return super().matching | {"mirror": self.either_side}

    @property
    def backbone_nodes(self) -> tuple[int, int]:
        return self.detail, 2 * self.detail // 3
