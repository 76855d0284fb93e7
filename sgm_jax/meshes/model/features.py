"""Trained networks, their features for every point of two shapes, and the scale between them."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from sgm_jax.errors import InputError
from sgm_jax.geometry.vectors import directions, norms
from sgm_jax.meshes.model.network import Geometry, MeshNetwork
from sgm_jax.meshes.model.paper import PaperNetwork
from sgm_jax.meshes.model.tokens import tokenise
from sgm_jax.meshes.preprocess.shape import SAMPLINGS, Shape, interpolation
from sgm_jax.meshes.preprocess.surface import Sampling
from sgm_jax.runtime.compilation import compiled
from sgm_jax.runtime.weights import load_weights

Network = MeshNetwork | PaperNetwork

# The square roots of the shares of a whole that a part is tried as: from all to a tenth.
PART_SCALES = (1.0, 0.8, 0.63, 0.5, 0.39, 0.3)  # tried in turn, a factor of 1.25 apart
WHOLE = 0.96  # a scale from which on a shape counts as whole
UNLIKE, ALIKE = 0.82, 0.94  # cosines between features: as of unrelated places, and of partners


class Model(NamedTuple):
    network: Network
    parameters: PyTree

    def call(self, method: str, *inputs: PyTree) -> Any:
        """One of the network's methods, compiled."""
        return _call(self.network, method, self.parameters, inputs)


@partial(compiled, static=["network", "method"])
def _call(network: Network, method: str, parameters: PyTree, inputs: tuple) -> Any:
    return network.apply({"params": parameters}, *inputs, method=method)


def network_for(settings: Mapping[str, Any]) -> Network:
    if settings.get("preset") == "paper":
        return PaperNetwork(settings["operator"], settings["width"], settings["embedding"])
    return MeshNetwork(settings["operator"], settings["width"])


def load_model(path: Path | str | None) -> Model:
    """The model in a weights file or a training run's folder, or else the shipped one."""
    if path is None:
        return _shipped_model()
    parameters, settings = load_weights(path)
    if settings.get("model") != "mesh":
        raise InputError(f"{path} holds no mesh matcher. `sgm train meshes` makes one.")
    return Model(network_for(settings), jax.device_put(parameters))


@cache
def _shipped_model() -> Model:
    return load_model(Path(__file__).with_name("weights.npz"))


class Seen(NamedTuple):
    """A shape, and `encode(draw, size)`: what the network makes of one sampling at one size."""

    shape: Shape
    model: Model
    encode: Callable[[int, float], tuple[Array, Geometry]]


def seen_by(model: Model, shape: Shape) -> Seen:
    @lru_cache(maxsize=2 * SAMPLINGS)
    def encode(draw: int, size: float) -> tuple[Array, Geometry]:
        return model.call("encode", tokenise(shape.samplings[draw], size))

    return Seen(shape, model, encode)


def _token_features(source: Seen, target: Seen, draw: int, scale: float) -> list[np.ndarray]:
    """The source is `scale` times as large as in its frame. The larger shape counts as whole."""
    encoded = source.encode(draw, min(scale, 1.0)), target.encode(draw, min(1 / scale, 1.0))
    return list(map(np.asarray, source.model.call("compare", *encoded)))


class Trial(NamedTuple):
    """A quick match: how much it stretches a part, how evenly, and its mean cosine."""

    scale: float
    evenness: float
    likeness: float


def find_scale(part: Seen, whole: Seen) -> Trial:
    """The factor that brings a part to the size of the whole.

    The network is shown the part at several sizes. The most even of those matches wins, and is
    measured for how much it stretches the part.
    """
    own, other = part.shape.samplings[0], whole.shape.samplings[0]
    trials = []
    for size in PART_SCALES:
        source, target = _token_features(part, whole, 0, size)
        cosines = source @ target.T
        odds = np.exp(30 * cosines)
        scale, evenness = _stretch(own, odds @ other.points / odds.sum(axis=1, keepdims=True))
        scale = 1.0 if scale > WHOLE else max(scale, 0.2)
        trials.append(Trial(scale, evenness, cosines.max(axis=1).mean()))
        if trials[-1].likeness > ALIKE and scale > WHOLE * size:
            break  # it is no smaller than this
    return max(trials, key=lambda trial: trial.evenness)


def _stretch(sampling: Sampling, images: Float[np.ndarray, "n 3"]) -> tuple[float, float]:
    """The usual ratio of distances after and before, and the share of pairs that keep to it."""
    one, other = np.nonzero((sampling.geodesics > 0.1) & (sampling.geodesics < 0.3))
    if not len(one):
        return 1.0, 0.0
    after, before = (norms(at[one] - at[other]) + 1e-9 for at in (images, sampling.points))
    ratios = np.log(after / before)
    usual = np.median(ratios)
    return float(np.exp(usual)), float(np.exp(-(((ratios - usual) / 0.15) ** 2)).mean())


def learned_features(source: Seen, target: Seen, scale: float) -> list[Float[np.ndarray, "n c"]]:
    """Unit features on both surfaces, averaged over the samplings."""
    draws = [_token_features(source, target, draw, scale) for draw in range(SAMPLINGS)]
    features = []
    for side, shape in enumerate((source.shape, target.shape)):
        blends = (interpolation(shape.surface, sampling) for sampling in shape.samplings)
        total = np.sum([blend @ draw[side] for blend, draw in zip(blends, draws, strict=True)], 0)
        features.append(directions(total).astype(np.float32))
    return features
