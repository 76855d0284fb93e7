"""The settings of a training run, on graphs or on meshes."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from sgm_jax.errors import InputError
from sgm_jax.matching.metric import Metric, checked_metric

_RANGES = {
    "steps": (1, 10**9),
    "seed": (0, 2**31 - 1),
    "batch_size": (1, 4096),
    "learning_rate": (0, 1),
    "pairs": (1, 100_000),
    "altered": (0, 1),
    "nodes": (8, 512),
    "dimensions": (2, 3),
    "embedding": (1, 10_000),
    "interval": (1, 10**9),
}


@dataclass(frozen=True)
class Recipe:
    """What to train, on what pairs, and for how long."""

    method: Literal["sgm-net", "ngm", "pca-gm", "cie-h"] = "sgm-net"
    """SGM-net, or one of the baselines that its paper compares it with."""
    preset: Literal["default", "paper"] = "default"
    """For SGM-net: `paper` is the network as published, which needs a GPU or a lower --width."""
    steps: int = 1500
    """How many updates to make."""
    seed: int = 0
    """Fixes the pairs, their order and the first weights."""
    batch_size: int = 2
    """The pairs in a step, over all devices together. Make it a multiple of their number."""
    pairs: int = 400
    """How many pairs to draw for training."""
    altered: float = 0.15
    """The share of pairs that are two altered copies of one graph, and so have a known match."""
    nodes: int = 80
    """Larger graphs lose their shortest twigs until they have this many nodes."""
    dimensions: Literal[2, 3] = 2
    """Without --data: train on made-up retinas (2) or made-up cells (3)."""
    width: int | None = None
    """The width of the layers; by default the network's own."""
    learning_rate: float | None = None
    """Adam's highest rate; by default the network's own."""
    edge_weight: float = Metric().edge_weight
    """λ of the distance that the network learns to lower."""
    null_cost: float = Metric().null_cost
    """ε of that distance."""

    @property
    def metric(self) -> Metric:
        return checked_metric(self.edge_weight, self.null_cost)

    def check(self) -> None:
        """Refuse settings that no run could use."""
        _require_in_range(self, widest=1024)
        checked_metric(self.edge_weight, self.null_cost)


@dataclass(frozen=True)
class MeshRecipe:
    """What to train, and for how long."""

    preset: Literal["default", "paper"] = "default"
    """`paper` is the published model, which needs --pairs and does not find usable maps."""
    operator: Literal["gcn", "chebyshev", "sage", "tag", "feast"] = "sage"
    """The graph convolution between neighbouring points."""
    width: int | None = None
    """Channels per point: by default 96, and 32 for `paper`."""
    embedding: int = 500
    """For `paper`: the length of the reference's embedding."""
    fresh: bool = False
    """Start from random weights. Else the shipped ones are the start, if the network is theirs."""
    steps: int = 1000
    """How many updates to make."""
    batch_size: int = 1
    """The pairs in a step, over all devices together. Make it a multiple of their number."""
    learning_rate: float | None = None
    """The highest rate: by default 0.004 afresh, 0.001 from trained weights, 0.0003 for `paper`."""
    interval: int = 250
    """The steps from one validation and checkpoint to the next."""
    seed: int = 0
    """Fixes the pairs, their order and the first weights."""

    @property
    def channels(self) -> int:
        return self.width or (32 if self.preset == "paper" else 96)

    def settings(self, data: str) -> dict[str, Any]:
        """What a run stores with its weights."""
        return {"model": "mesh", "data": data, **asdict(self), "width": self.channels}

    def check(self) -> None:
        """Refuse settings that no run could use."""
        _require_in_range(self, widest=1536)
        if self.preset == "default" and self.channels % 6:
            raise InputError(f"--width is {self.width}, but must be a multiple of 6.")


def _require_in_range(recipe: Recipe | MeshRecipe, widest: int) -> None:
    for name, (least, most) in (_RANGES | {"width": (4, widest)}).items():
        value = getattr(recipe, name, None)
        if value is not None and not least <= value <= most:
            option = name.replace("_", "-")
            raise InputError(f"--{option} is {value}, but must be from {least} to {most:,}.")
