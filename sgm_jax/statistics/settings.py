"""The options that all statistics of many shapes share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from sgm_jax.errors import DETAILS, InputError
from sgm_jax.registration.options import Align, Mirror, Options, require_choice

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

    `mirror` flips some to the side of the majority: "auto" only if there clearly are two sides.
    """

    align: Align = "rigid"
    mirror: Mirror = "auto"  # type: ignore[assignment]
    progress: bool = False

    def __post_init__(self) -> None:
        if str(self.align) == "auto":  # one matrix must not mix two kinds of match
            object.__setattr__(self, "align", "rigid")
        if self.mirror not in (True, False, "auto"):
            raise InputError(f"mirror is {self.mirror!r}, but must be 'auto', True or False.")
        self.check()
        require_choice("measure", self.measure, get_args(Measure))
        require_choice("axons", self.axons, get_args(Axons))
        if self.detail not in DETAILS:
            span = f"from {DETAILS[0]} to {DETAILS[-1]}"
            raise InputError(f"detail is {self.detail}, but must be {span}.")

    @property
    def backbone_nodes(self) -> tuple[int, int]:
        return self.detail, 2 * self.detail // 3
